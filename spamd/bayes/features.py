"""A message's features: 64-bit keys whose top four bits name the field, each with its share of the message."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from spamd.bayes.tokens import Keys, Offsets, Scan, fold
from spamd.mail.html import render
from spamd.mail.message import Message, fair_shares, read_message

TOKENIZER_VERSION = 1  # raise it when any stored message would get other features: the counts are then rebuilt
WHOLE_SHARE = 1 << 15

FIELDS = (
    *("", "header pair", "header chunk", "subject word", "subject pair", "subject chunk"),
    *("body word", "body pair", "body chunk", "opening chunk", "opening pair", "markup"),
)
BODY_WORD, SUBJECT_WORD = FIELDS.index("body word"), FIELDS.index("subject word")

# Characters read of each section. Together they stay under tokens.MOST_CHARACTERS.
_HEADERS, _SUBJECT, _BODY, _MARKUP = 16_000, 1_000, 96_000, 12_000
_MOST_HEADERS = 200
_OPENING = 30  # chunks; as a field of their own they cut ranking errors by 3 to 9% on every public set

# Other filters' verdicts, and what delivery or a mailbox adds, drops or rewrites.
_IGNORED_PREFIXES = ("x-spam", "x-original-spam", "x-mozilla-", "x-gm-", "x-imap", "x-evolution", "x-rspamd", "x-sieve")
_IGNORED = frozenset(
    {
        *("subject", "return-path", "delivered-to", "x-original-to", "envelope-to", "delivery-date", "bcc"),
        *("resent-bcc", "status", "x-status", "x-keywords", "x-uid", "x-uidl", "content-length", "lines"),
        *("x-account-key", "x-gmail-labels", "x-label", "x-bogosity"),
    }
)
_MIX = np.uint64(0xD6E8FEB86659FD93)
_FOUR, _HALF = np.uint64(4), np.uint64(32)
_FIELD_BITS = np.arange(1, len(FIELDS) + 1, dtype=np.uint64) << np.uint64(60) | np.uint64(1)  # keys are odd


class Features(NamedTuple):
    keys: Keys  # sorted and distinct
    shares: NDArray[np.uint16]  # out of WHOLE_SHARE; for the textbook methods, occurrences


class _Tokens(NamedTuple):
    hashes: Keys
    before: Offsets
    last: Offsets

    def pairs(self, count: int) -> "_Tokens":
        """Each of the first `count` tokens with the one after it."""
        count = max(0, min(count, len(self.hashes) - 1))
        left = self.hashes[:count] * _MIX
        left ^= left >> _HALF
        return _Tokens(left + self.hashes[1 : count + 1], self.before, self.last[1:])


_Selection = tuple[_Tokens, slice | Offsets]


class Extractor:
    """Gives every field, or with `words_only` the words of subject and body as the textbook has them."""

    def __init__(self, *, words_only: bool, stop_words: Iterable[str] = ()) -> None:
        self._words_only = words_only
        self.stop_hashes = np.unique(np.array([_hash(fold(word).strip()) for word in stop_words], np.uint64))

    def features(self, message: Message) -> Features:
        keys = self._keys(self._select(message)[2])
        keys.sort()
        fresh = np.empty(len(keys) + 1, np.bool_)
        fresh[0] = fresh[-1] = True
        np.not_equal(keys[1:], keys[:-1], out=fresh[1:-1])
        keys = keys[fresh[:-1]]
        if self._words_only:
            return Features(keys, np.diff(fresh.nonzero()[0]).astype(np.uint16))
        edges = keys.searchsorted(_FIELD_BITS)
        sizes = edges[1:] - edges[:-1]
        counted = sizes.tolist()
        shares = [(size + 40) ** -0.35 for size in counted]
        length = math.sqrt(sum([size * share * share for size, share in zip(counted, shares, strict=True)]))
        scale = WHOLE_SHARE / (length or 1)
        return Features(keys, np.array([round(share * scale) for share in shares], np.uint16).repeat(sizes))

    def names(self, message: Message) -> dict[int, tuple[str, str]]:
        """The field and the text behind each key."""
        text, header_ends, selections = self._select(message)
        keys = iter(self._keys(selections).tolist())
        named: dict[int, tuple[str, str]] = {}
        for tokens, which in selections:
            for before, last in zip(tokens.before[which].tolist(), tokens.last[which].tolist(), strict=True):
                key = next(keys)
                if key not in named:
                    header = next((f"{name}: " for name, end in header_ends if last < end), "")
                    named[key] = FIELDS[key >> 60], header + " ".join(text[before + 1 : last + 1].split())
        return named

    def _keys(self, selections: list[_Selection]) -> Keys:
        groups = [tokens.hashes[which] for tokens, which in selections]
        fields = _FIELD_BITS[BODY_WORD - 1 : BODY_WORD] if self._words_only else _FIELD_BITS[:-1]
        return _keyed(np.concatenate(groups), fields.repeat(list(map(len, groups))))

    def _select(self, message: Message) -> tuple[str, list[tuple[str, int]], list[_Selection]]:
        """The scanned text, where each header ends in it, and the tokens of each field in the order of FIELDS."""
        names, values = _headers(message)
        sections = [*values, fold(message.subject[:_SUBJECT])[:_SUBJECT], *_body_and_markup(message)]
        ends = list(accumulate([len(section) + 1 for section in sections]))
        scan = Scan("\n".join(sections))
        words = self._tokens(scan, *scan.words())
        bounds = np.array([0, *ends])
        word_edges = words.last.searchsorted(bounds)
        subject, body, markup = word_edges[-4:-1].tolist()
        header_ends = list(zip(names, ends, strict=False))
        if self._words_only:
            return scan.text, header_ends, [(words, slice(subject, markup))]

        chunks = self._tokens(scan, *scan.chunks(ends[-2]))
        chunk_edges = chunks.last.searchsorted(bounds)
        subject_chunk, body_chunk = chunk_edges[-4:-2].tolist()
        salts = np.array(list(map(_salt, names)), np.uint64)
        word_salts = salts.repeat(word_edges[1:-3] - word_edges[:-4])
        words.hashes[:subject] += word_salts
        chunks.hashes[:subject_chunk] += salts.repeat(chunk_edges[1:-3] - chunk_edges[:-4])
        pairs = words.pairs(markup)
        opening = _Tokens._make(column[body_chunk : body_chunk + _OPENING] for column in chunks)
        everything = slice(_OPENING)
        return (
            scan.text,
            header_ends,
            [
                (pairs, (word_salts[1:] == word_salts[:-1]).nonzero()[0]),
                (chunks, slice(subject_chunk)),
                (words, slice(subject, body)),
                (pairs, slice(subject, max(subject, body - 1))),
                (chunks, slice(subject_chunk, body_chunk)),
                (words, slice(body, markup)),
                (pairs, slice(body, max(body, markup - 1))),
                (chunks, slice(body_chunk, None)),
                (opening, everything),
                (opening.pairs(_OPENING), slice(max(0, len(opening.hashes) - 1))),
                (words, slice(markup, None)),
            ],
        )

    def _tokens(self, scan: Scan, before: Offsets, last: Offsets) -> _Tokens:
        hashes = scan.hashes(before, last)
        if not len(self.stop_hashes):
            return _Tokens(hashes, before, last)
        kept = self.stop_hashes.take(self.stop_hashes.searchsorted(hashes), mode="clip") != hashes
        return _Tokens(hashes[kept], before[kept], last[kept])


def preload() -> None:
    """Load what is otherwise loaded on first use: before a fork, so that it is shared and stalls no session."""
    Extractor(words_only=False).features(read_message(b"Subject: caf\xe9 cr\xe8me br\xfbl\xe9e\r\n\r\n"))
    fold("\u4e2d\u6587")


def word_key(word: str, field: int = BODY_WORD) -> int:
    """The key of one folded word."""
    return int(_keyed(np.array([_hash(word)], np.uint64), _FIELD_BITS[field - 1 : field])[0])


def _keyed(hashes: Keys, fields: Keys) -> Keys:
    hashes *= _MIX
    hashes >>= _FOUR
    hashes |= fields
    return hashes


def _hash(word: str) -> int:
    word = word[:_BODY]
    return int(Scan(word).hashes(np.array([0]), np.array([len(word)]))[0])


@lru_cache(maxsize=2048)
def _salt(name: str) -> int:
    """What sets a header's tokens apart from those of others; 0 for a header that is never a feature."""
    return 0 if name in _IGNORED or name.startswith(_IGNORED_PREFIXES) else xxhash.xxh3_64_intdigest(name.encode())


def _headers(message: Message) -> tuple[list[str], list[str]]:
    fields = [field for field in message.headers if _salt(field[0])]
    del fields[_MOST_HEADERS // 2 : max(0, len(fields) - _MOST_HEADERS // 2)]
    return [name for name, _ in fields], _within([fold(value) for _, value in fields], _HEADERS)


def _body_and_markup(message: Message) -> tuple[str, str]:
    texts, markup = [], []
    for kind, details, text, shown in message.parts:
        markup.append(f"{kind} {details}")
        if shown and text:
            if kind == "text/html":
                text, tags = render(text)
                markup.append(tags)
            texts.append(text)
    body = "\n".join(_within([fold(text) for text in _within(texts, _BODY)], _BODY))
    return body, fold("\n".join(_within(markup, _MARKUP)))[:_MARKUP]


def _within(texts: list[str], budget: int) -> list[str]:
    """Cut texts to a budget, keeping both ends of each: filler in front must not hide what follows."""
    if sum(map(len, texts)) <= budget:
        return texts
    texts = [" ".join(text.split()) for text in texts]
    return [
        text if len(text) <= share else f"{text[: share // 2]} {text[len(text) - share // 2 :]}"
        for text, share in zip(texts, fair_shares(list(map(len, texts)), budget), strict=True)
    ]
