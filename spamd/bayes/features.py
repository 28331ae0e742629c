"""A message's features. Each is a 64-bit key: the number of its field in the top byte, and a hash of its text below."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cython
import xxhash

from spamd.bayes.arrays import ZERO_16, ZERO_32, ZERO_64, Integers
from spamd.bayes.fields import GROUPS, OWNED, SENDER, Field
from spamd.bayes.folding import FILLER, fold
from spamd.bayes.sections import sections_of
from spamd.bayes.tokens import WORDS, scan
from spamd.mail.message import Message, read_message

Keys = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Tallies = cython.typedef(cython.ushort[::1])  # type: ignore[misc]
Places = cython.typedef(cython.uint[::1])  # type: ignore[misc]

_MIX = cython.declare(cython.ulonglong, 0xD6E8FEB86659FD93)
_64_BITS = cython.declare(cython.ulonglong, 0xFFFFFFFFFFFFFFFF)
_OWNED_BIT = cython.declare(cython.ulonglong, OWNED << 56)
_OWN_SHARE = cython.declare(cython.uint, 7)  # an owner's features have one part in so many of the site's shares
_OWN_ONLY_SHARE = cython.declare(cython.uint, 1 << 15)
_FIRST_OWN_ONLY = cython.declare(cython.ulonglong, GROUPS.index(SENDER))
# Keeps a sender from choosing words that all want one place in `_collected`. It changes no result.
_SALT = cython.declare(cython.ulonglong, int.from_bytes(os.urandom(8)) | 1)


class Features(NamedTuple):
    keys: Integers  # distinct
    shares: Integers  # how much each counts in this message


# From how often each feature occurs, and how many features each field has, to the shares.
ShareOut = Callable[[Integers, list[int]], Integers]


class Extractor:
    def __init__(self, fields: Sequence[Field], share_out: ShareOut, stop_words: Iterable[str] = ()) -> None:
        self._fields = list(enumerate(fields, 1))
        self._scans = list(dict.fromkeys((field.section, field.unit) for field in fields))
        self._plan = [
            (number, field.pairs, self._scans.index((field.section, field.unit))) for number, field in self._fields
        ]
        self._share_out = share_out
        self.stop_words = frozenset([fold(word).strip() for word in stop_words])

    def features(self, message: Message) -> Features:
        sections = sections_of(message)
        # Words and their pairs need only one scan.
        tokens = [scan(getattr(sections, section), unit, self.stop_words) for section, unit in self._scans]
        keys, occurrences, sizes = _collected([(number, pairs, tokens[at]) for number, pairs, at in self._plan])
        return Features(keys, self._share_out(occurrences, sizes))

    def names(self, message: Message) -> dict[int, tuple[str, str]]:
        """The field and the text behind each key."""
        sections = sections_of(message)
        named: dict[int, tuple[str, str]] = {}
        for number, field in self._fields:
            places: list[tuple[str, str, int, int]] = []
            tokens = scan(getattr(sections, field.section), field.unit, self.stop_words, places)
            for at in range(len(tokens) - 1):
                key = _key(number, field.pairs, tokens[at], tokens[at + 1])
                if key and key not in named:
                    title, text, start, _ = places[at]
                    end = places[at + 1 if field.pairs else at][3]
                    quoted = " ".join(text[start:end].replace(FILLER, "").split())
                    named[key] = field.name, f"{title}: {quoted}" if title else quoted
        return named

    def word_key(self, word: str, field: str) -> int:
        """The key of one folded word in the field of that name; of anything else, a key that no feature has."""
        tokens = scan([("", word.ljust(3, FILLER))], WORDS, frozenset())
        return _key(self.number_of(field), False, tokens[0], 0) if len(tokens) == 2 else 1

    def number_of(self, field: str) -> int:
        """What the keys of that field have in their top byte."""
        return [each.name for _, each in self._fields].index(field) + 1


@cython.locals(keys=Keys, shares=Tallies, salt=cython.ulonglong)
def owned(features: Features, owner: str) -> Features:
    """The same features as that owner's, which only the owner's lessons hold."""
    found = Features(features.keys[:], features.shares[:])
    keys, shares, salt = found.keys, found.shares, xxhash.xxh3_64_intdigest(owner.encode()) >> 8
    for at in range(len(keys)):
        shares[at] = _OWN_ONLY_SHARE if keys[at] >> 56 >= _FIRST_OWN_ONLY else shares[at] // _OWN_SHARE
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


@cython.cfunc
@cython.locals(tokens=Keys, keys=Keys, occurrences=Tallies, places=Places, size=cython.ulonglong)
@cython.locals(place=cython.Py_ssize_t, number=cython.int, pairs=cython.bint)
def _collected(fields: list[tuple[int, bool, Integers]]) -> tuple[Integers, Integers, list[int]]:
    """From each field's number, pairing and tokens: the distinct keys, how often each occurs, and each field's size."""
    most = sum([len(field[2]) for field in fields])
    found, counted, sizes = ZERO_64 * most, ZERO_16 * most, []
    keys, occurrences, count = found, counted, 0
    # An open-addressed set. Each place holds 0, or one more than where its key stands in `keys`.
    size = 4 * most + 1
    places = ZERO_32 * size
    for number, pairs, tokens in fields:
        before = count
        for at in range(len(tokens) - 1):
            key = _key(number, pairs, tokens[at], tokens[at + 1])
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
        sizes.append(count - before)
    return found[:count], counted[:count], sizes


def preload() -> None:
    """Load what is otherwise loaded on first use: before a fork, so that it is shared and stalls no session."""
    read_message(b"Subject: caf\xe9 cr\xe8me br\xfbl\xe9e\r\n\r\n")
    fold("\u4e2d\u6587")
