"""A message's features. Each is a 64-bit key: the number of its field in the top byte, and a hash of its text below."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cython
import xxhash

from spamd.bayes.arrays import ZERO_16, ZERO_32, ZERO_64, Integers
from spamd.bayes.fields import OWNED, Field
from spamd.bayes.folding import FILLER, fold
from spamd.bayes.sections import BODY, UNSEEN, sections_of
from spamd.bayes.tokens import WORDS, Section, Tokens, scan
from spamd.mail.message import Message, read_message

Keys = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Tallies = cython.typedef(cython.ushort[::1])  # type: ignore[misc]
Places = cython.typedef(cython.uint[::1])  # type: ignore[misc]

_MIX = cython.declare(cython.ulonglong, 0xD6E8FEB86659FD93)
_64_BITS = cython.declare(cython.ulonglong, 0xFFFFFFFFFFFFFFFF)
_OWNED_BIT = cython.declare(cython.ulonglong, OWNED << 56)
OWN_PART = 7  # an owner's features have one part in so many of the site's shares
_OWN_SHARE = cython.declare(cython.uint, OWN_PART)
# Keeps a sender from choosing words that all want one place in the set of keys. It changes no result.
_SALT = cython.declare(cython.ulonglong, int.from_bytes(os.urandom(8)) | 1)


class Text(NamedTuple):
    """The body, or a text that is not seen."""

    name: str
    length: int  # in chunks
    runs: list[int]  # where its fields begin in `members` and `chunks`, and where the last ends


class Features(NamedTuple):
    keys: Integers  # distinct
    shares: Integers  # how much each counts in this message. One with none stands apart, and counts in full
    unseen: Integers = ZERO_64 * 0  # the keys that only unseen texts have. They are judged, but not learned
    # For the views: each time that a feature occurs in a text, its place in `keys + unseen`, and its chunk.
    members: Integers = ZERO_32 * 0
    chunks: Integers = ZERO_16 * 0
    texts: tuple[Text, ...] = ()  # the body first


# From how often each feature occurs, and how many features each field has, to the shares.
ShareOut = Callable[[Integers, list[int]], Integers]


@cython.cclass
class _Source:
    """A field, and the tokens that it is made of."""

    number: cython.int
    tokens_at: cython.Py_ssize_t  # in Tokens.starts
    pairs: cython.bint
    most: cython.Py_ssize_t
    is_text: cython.bint

    def __init__(self, number: int, field: Field, section: int) -> None:
        self.number, self.tokens_at, self.pairs, self.most = number, 2 * section + field.unit, field.pairs, field.most
        self.is_text = field.section == BODY

    @cython.cfunc
    def span(self, starts: list[int]) -> tuple[cython.Py_ssize_t, cython.Py_ssize_t]:
        """The tokens at which its features can begin."""
        start: cython.Py_ssize_t = starts[self.tokens_at]
        stop: cython.Py_ssize_t = starts[self.tokens_at + 2] - 1
        if self.most > 0:
            stop = min(stop, start + self.most)
        elif self.most < 0:
            start = max(start, stop + self.most)
        return start, max(start, stop - self.pairs)


class Extractor:
    def __init__(self, fields: Sequence[Field], share_out: ShareOut, stop_words: Iterable[str] = ()) -> None:
        self._fields = list(enumerate(fields, 1))
        self._sections = list(dict.fromkeys([field.section for field in fields]))
        self._sources = [_Source(number, field, self._sections.index(field.section)) for number, field in self._fields]
        # Unseen texts are further sections, and each has the body's fields.
        of_the_body = [(number, field) for number, field in self._fields if field.section == BODY]
        self._unseen_sources = [
            [_Source(number, field, len(self._sections) + at) for number, field in of_the_body]
            for at in range(len(UNSEEN) if of_the_body else 0)
        ]
        self._share_out = share_out
        self.stop_words = frozenset([fold(word).strip() for word in stop_words])

    def _scanned(self, message: Message, places: dict | None = None) -> tuple[Tokens, list[tuple[str, list[_Source]]]]:  # type: ignore[type-arg]
        """Its tokens, and the sources of the seen message and of each unseen text."""
        whole = sections_of(message)
        sections: list[Section] = [getattr(whole, name) for name in self._sections]
        readings = [(BODY, self._sources)]
        for at in range(min(len(whole.unseen), len(self._unseen_sources))):
            sections.append([("", whole.unseen[at][1])])
            readings.append((whole.unseen[at][0], self._unseen_sources[at]))
        return scan(sections, self.stop_words, places), readings

    @cython.locals(hashes=Keys, numbers=Tallies, keys=Keys, occurrences=Tallies, members=Places, chunks=Tallies)
    @cython.locals(places=Places, size=cython.ulonglong, place=cython.Py_ssize_t, source=_Source, starts=list)
    @cython.locals(learned=cython.Py_ssize_t, length=cython.int, sources=list)
    def features(self, message: Message) -> Features:
        (hashes, numbers, starts), readings = self._scanned(message)
        most = 0
        for _, sources in readings:
            for source in sources:
                start, stop = source.span(starts)
                most += stop - start
        keys, occurrences = found, counted = ZERO_64 * most, ZERO_16 * most
        members, chunks = found_members, found_chunks = ZERO_32 * most, ZERO_16 * most
        # An open-addressed set. Each place holds 0, or one more than where its key stands in `keys`.
        size = 4 * most + 1
        places = ZERO_32 * size
        count = learned = in_texts = length = 0
        sizes, texts = [], []
        for name, sources in readings:
            runs = [in_texts]
            for source in sources:
                before = count
                start, stop = source.span(starts)
                for at in range(start, stop):
                    key = _key(source.number, source.pairs, hashes[at], hashes[at + 1])
                    if not key:
                        continue
                    place = ((key * _SALT & _64_BITS) >> 32) * size >> 32
                    while places[place] and keys[places[place] - 1] != key:
                        place = place + 1 if place + 1 < len(places) else 0
                    if not places[place]:
                        keys[count] = key
                        count += 1
                        places[place] = count
                    occurrences[places[place] - 1] += 1
                    if source.is_text:
                        members[in_texts], chunks[in_texts] = places[place] - 1, numbers[at]
                        in_texts += 1
                if source.is_text:
                    last: cython.Py_ssize_t = starts[source.tokens_at + 2] - 1
                    length = numbers[last]
                    runs.append(in_texts)
                if name == BODY:
                    sizes.append(count - before)
                    learned = count
            texts.append(Text(name, length, runs))
        shares, unseen = self._share_out(counted[:learned], sizes), found[learned:count]
        return Features(
            found[:learned], shares, unseen, found_members[:in_texts], found_chunks[:in_texts], tuple(texts)
        )

    @cython.locals(source=_Source)
    def names(self, message: Message) -> dict[int, tuple[str, str]]:
        """The field and the text behind each key, unseen ones too."""
        places: dict[int, tuple[str, str, int, int]] = {}
        (hashes, _, starts), readings = self._scanned(message, places)
        named: dict[int, tuple[str, str]] = {}
        for _, sources in readings:
            for source in sources:
                first, stop = source.span(starts)
                for at in range(first, stop):
                    key = _key(source.number, source.pairs, hashes[at], hashes[at + 1])
                    if key and key not in named:
                        title, text, start, _ = places[at]
                        quoted = " ".join(text[start : places[at + source.pairs][3]].replace(FILLER, "").split())
                        named[key] = self._fields[source.number - 1][1].name, f"{title}: {quoted}" if title else quoted
        return named

    def word_key(self, word: str, field: str) -> int:
        """The key of one folded word in the field of that name; of anything else, a key that no feature has."""
        hashes, _, starts = scan([[("", word.ljust(3, FILLER))]], frozenset())
        return _key(self.number_of(field), False, hashes[0], 0) if starts[2 + WORDS] == 2 else 1

    def number_of(self, field: str) -> int:
        """What the keys of that field have in their top byte."""
        return [each.name for _, each in self._fields].index(field) + 1


@cython.locals(keys=Keys, shares=Tallies, unseen=Keys, salt=cython.ulonglong)
def owned(features: Features, owner: str) -> Features:
    """The same features as that owner's, which only the owner's lessons hold."""
    found = Features(features.keys[:], features.shares[:], features.unseen[:])
    keys, shares, unseen, salt = found.keys, found.shares, found.unseen, xxhash.xxh3_64_intdigest(owner.encode()) >> 8
    for at in range(len(unseen)):
        unseen[at] = unseen[at] ^ salt | _OWNED_BIT
    for at in range(len(keys)):
        shares[at] = shares[at] // _OWN_SHARE
        keys[at] = keys[at] ^ salt | _OWNED_BIT
    return found


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(
    field: cython.ulonglong, pairs: cython.bint, token: cython.ulonglong, following: cython.ulonglong
) -> cython.ulonglong:
    """Of the feature that begins at a token; 0 if none does."""
    if not token or (pairs and not following):
        return 0
    return field << 56 | _mixed(_mixed(token) ^ following if pairs else token) >> 8


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _mixed(hashed: cython.ulonglong) -> cython.ulonglong:
    return (hashed ^ hashed >> 32) * _MIX & _64_BITS


def preload() -> None:
    """Load what is otherwise loaded on first use: before a fork, so that it is shared and stalls no session."""
    read_message(b"Subject: caf\xe9 cr\xe8me br\xfbl\xe9e\r\n\r\n")
    fold("\u4e2d\u6587 \u0436")
