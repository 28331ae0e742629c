"""A message's features: odd 64-bit keys whose top byte names the field, each with its share of the message.

Most of the cost is in the number of numpy calls, not in their size, so several messages can be done in one go.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from spamd.bayes.sections import Sections, sections_of
from spamd.bayes.tokens import FILLER, MOST_CHARACTERS, Keys, Offsets, Tokens, constant, fold, scan
from spamd.mail.message import Message, read_message

TOKENIZER_VERSION = 3  # raise it when any stored message would get other features: the counts are then rebuilt
WHOLE_SHARE = 1 << 15

# From the top of a key: three bits for the message while a group is sorted, three for the section, two for the form.
_PAIR, _CHUNK, _SECTION, _MESSAGE = 1 << 56, 1 << 57, 1 << 58, 1 << 61
_MARKUP, SUBJECT, BODY, _HEADER, _OPENING = range(_SECTION + 1, 6 * _SECTION, _SECTION)
_FIELDS = {
    _MARKUP: "markup",
    SUBJECT: "subject word",
    SUBJECT + _PAIR: "subject pair",
    SUBJECT + _CHUNK: "subject chunk",
    BODY: "body word",
    BODY + _PAIR: "body pair",
    BODY + _CHUNK: "body chunk",
    _HEADER + _PAIR: "header pair",
    _HEADER + _CHUNK: "header chunk",
    _OPENING + _CHUNK: "opening chunk",
    _OPENING + _CHUNK + _PAIR: "opening pair",
}
_GROUP = 8
_GROUP_CHARACTERS = 48_000  # past this the arrays no longer fit the processor's cache
_OWNERS = range(0, _GROUP * _MESSAGE, _MESSAGE)
_FIELD_STARTS = np.array([*(owner + start for owner in _OWNERS for start in _FIELDS), (1 << 64) - 1], np.uint64)
_HASH_BITS, _KEY_BITS = constant(_PAIR - 1), constant(_MESSAGE - 1)
_AS_PAIR, _AS_CHUNK, _MIX = constant(_PAIR), constant(_CHUNK), constant(0xD6E8FEB86659FD93)
_DAMPING, _FALL, _WHOLE = np.array(40.0), np.array(-0.35), np.array(float(WHOLE_SHARE))
_SHORTEST = np.array(0.25)  # only a message without features has a shorter vector of shares


class Features(NamedTuple):
    keys: Keys  # sorted and distinct
    shares: NDArray[np.uint16]  # out of WHOLE_SHARE; for the textbook methods, occurrences


class _Keyed(NamedTuple):
    tokens: Tokens
    singles: Keys  # for each token
    pairs: Keys  # for each token with the next; 0 across sections
    wanted_singles: list[slice]
    wanted_pairs: list[slice]


class Extractor:
    """Gives every field, or with `words_only` the words of subject and body as the textbook has them."""

    def __init__(self, *, words_only: bool, stop_words: Iterable[str] = ()) -> None:
        self._words_only = words_only
        self.stop_hashes = np.array(
            sorted({hashed for word in stop_words for hashed in _hashes(fold(word))}), np.uint64
        )

    def features(self, message: Message) -> Features:
        return self._features([sections_of(message)])[0]

    def features_of_each(self, messages: Iterable[Message]) -> list[Features]:
        """The same as one at a time, and quicker."""
        return [features for group in _groups(list(map(sections_of, messages))) for features in self._features(group)]

    def _features(self, group: list[Sections]) -> list[Features]:
        _, singles, pairs, wanted_singles, wanted_pairs = self._keyed(group)
        keys = np.concatenate([*map(singles.__getitem__, wanted_singles), *map(pairs.__getitem__, wanted_pairs)])
        keys.sort()
        fresh = np.empty(len(keys) + 1, np.bool_)
        fresh[0] = fresh[-1] = True
        np.not_equal(keys[1:], keys[:-1], fresh[1:-1])
        keys = keys[fresh[:-1]]
        edges = keys.searchsorted(_FIELD_STARTS[: len(_FIELDS) * len(group) + 1])
        starts = edges[:: len(_FIELDS)].tolist()
        first = starts[0]  # before it lies the 0 that stands for no pair
        keys = keys[first:] & _KEY_BITS
        shares = np.diff(fresh.nonzero()[0]).astype(np.uint16) if self._words_only else _shares(edges[1:] - edges[:-1])
        spans = pairwise([start - first for start in starts])
        return [Features(keys[start:end], shares[start:end]) for start, end in spans]

    def names(self, message: Message) -> dict[int, tuple[str, str]]:
        """The field and the text behind each key."""
        sections = sections_of(message)
        tokens, singles, pairs, wanted_singles, wanted_pairs = self._keyed([sections])
        cuts = tokens.cuts.tolist()
        titles = ["", "", *(f"{name}: " for name in sections.names), ""]
        titles = ["", *titles[:-1], *titles]  # for the words, then for the chunks
        named: dict[int, tuple[str, str]] = {}
        for keys, wanted, further in ((singles.tolist(), wanted_singles, 0), (pairs.tolist(), wanted_pairs, 1)):
            for at in (at for stretch in wanted for at in range(len(keys))[stretch]):
                if keys[at] and keys[at] not in named:
                    title = titles[bisect_right(cuts, at) - 1]
                    named[keys[at]] = _FIELDS[keys[at] & -_PAIR | 1], title + tokens.quote(at, at + further)
        return named

    def _keyed(self, group: list[Sections]) -> _Keyed:
        # Like sections lie together, in an order that leaves what each form wants of them in few stretches.
        markups, subjects, bodies, names, values, openings, _ = zip(*group, strict=True)
        count, owners = len(group), _OWNERS[: len(group)]
        texts = [*markups, *subjects, *bodies]
        kinds = (_MARKUP, BODY if self._words_only else SUBJECT, BODY)
        labels = [owner + kind for kind in kinds for owner in owners]
        for owner, its_names, its_values in zip(owners, names, values, strict=True):
            texts += its_values
            labels += map(owner.__add__, map(_header_label, its_names))
        worded = len(texts)
        texts += openings
        labels = [*labels, *labels[count:], *map(_OPENING.__add__, owners)]

        tokens = scan(texts, worded, count)
        if len(self.stop_hashes):
            tokens = tokens.without(self.stop_hashes)
        cuts = tokens.cuts
        subject, header, chunk, opening = map(cuts.item, (count, 3 * count, worded, -1 - count))
        marks = np.fromiter(labels, np.uint64, len(labels))
        of_chunks = marks[worded:]
        of_chunks |= _AS_CHUNK
        marks = marks.repeat(cuts[1:] - cuts[:-1])
        singles = tokens.hashes & _HASH_BITS
        singles ^= marks
        pairs = singles[:-1] * _MIX
        pairs += singles[1:]
        pairs &= _HASH_BITS
        pairs ^= marks[1:]
        pairs |= _AS_PAIR
        np.putmask(pairs, marks[1:] != marks[:-1], 0)
        if self._words_only:
            return _Keyed(tokens, singles, pairs, [slice(subject, header)], [])
        return _Keyed(
            tokens, singles, pairs, [slice(header), slice(chunk, None)], [slice(subject, chunk), slice(opening, None)]
        )


def _groups(messages: list[Sections]) -> Iterator[list[Sections]]:
    group: list[Sections] = []
    size = 0
    for sections in messages:
        if group and (len(group) == _GROUP or size + sections.size > _GROUP_CHARACTERS):
            yield group
            group, size = [], 0
        group.append(sections)
        size += sections.size
    if group:
        yield group


def _shares(sizes: Offsets) -> NDArray[np.uint16]:
    """From the number of features in each field of each message."""
    counted = sizes.reshape(-1, len(_FIELDS)).astype(np.float64)
    shares: NDArray[np.float64] = (counted + _DAMPING) ** _FALL
    shares /= np.maximum(np.sqrt(np.add.reduce(counted * shares * shares, 1, keepdims=True)), _SHORTEST)
    shares *= _WHOLE
    return np.rint(shares).astype(np.uint16).repeat(sizes)


@lru_cache(maxsize=2048)
def _header_label(name: str) -> int:
    """What sets a header's tokens apart from those of others."""
    return _HEADER | xxhash.xxh3_64_intdigest(name.encode()) % _PAIR


def preload() -> None:
    """Load what is otherwise loaded on first use: before a fork, so that it is shared and stalls no session."""
    Extractor(words_only=False).features(read_message(b"Subject: caf\xe9 cr\xe8me br\xfbl\xe9e\r\n\r\n"))
    fold("\u4e2d\u6587")


def word_key(word: str, section: int = BODY) -> int:
    """The key of one folded word; of anything else, a key that no feature has."""
    hashes = _hashes(word.ljust(3, FILLER))
    return (hashes[0] % _PAIR ^ section) if hashes else 1


def is_word_of(section: int, keys: Keys) -> NDArray[np.bool_]:
    return (keys >= section) & (keys < section + _PAIR)


def _hashes(token: str) -> list[int]:
    """Its hash, if it has no white space inside."""
    hashes = scan([token[: MOST_CHARACTERS - 1]], 0, 0).hashes
    return hashes.tolist() if len(hashes) == 1 else []
