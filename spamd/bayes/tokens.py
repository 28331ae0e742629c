"""The textParse rule, and the loop that applies it: it cuts folded text into tokens, and hashes each."""

import re
from collections.abc import Set
from typing import NamedTuple

import cython

from spamd.bayes.arrays import ZERO_64, Integers
from spamd.bayes.folding import FILLER, UNSPACED, fold

IS_COMPILED: bool = cython.compiled
Hashes = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Flags = cython.typedef(cython.uchar[::1])  # type: ignore[misc]

_NON_WORD = re.compile(r"\W+")

# Flags by code point, filled as characters turn up: going through all of Unicode would add a second to every start.
_KNOWN, _VISIBLE, _LETTER = 1, 2, 4
_FLAGS = bytearray(0x110000)

# The hash is FNV-1a, over code points.
_FNV_START = cython.declare(cython.ulonglong, 0xCBF29CE484222325)
_FNV_PRIME = cython.declare(cython.ulonglong, 0x100000001B3)
_64_BITS = cython.declare(cython.ulonglong, 0xFFFFFFFFFFFFFFFF)


class Unit(NamedTuple):
    """A token is a run of characters with this flag."""

    flag: int
    shortest: int


WORDS = Unit(_LETTER, 3)
CHUNKS = Unit(_VISIBLE, 1)


def text_parse(text: str) -> list[str]:
    r"""Split on non-word characters, keep what is longer than two characters, and lower-case it.

    The textbook splits on `\W*`. Since Python 3.7 that splits between all characters and so leaves nothing.
    """
    return [word.lower() for word in _NON_WORD.split(text) if len(word) > 2]


def words_of(text: str) -> list[str]:
    """The words that the filter sees in a text."""
    places: list[tuple[str, str, int, int]] = []
    scan([("", fold(text))], WORDS, frozenset(), places)
    return [folded[start:end].replace(FILLER, "") for _, folded, start, end in places if end]


@cython.locals(hashes=Hashes, flags=Flags, flag=cython.uchar, code=cython.uint)
@cython.locals(shortest=cython.Py_ssize_t, room=cython.Py_ssize_t)
def scan(
    section: list[tuple[str, str]],
    unit: Unit,
    stop_words: Set[str],
    places: list[tuple[str, str, int, int]] | None = None,
) -> Integers:
    """For each (title, text), the hash of each token under that title, and then a 0. No hash is 0.

    If `places` is given, each entry adds its title, text, start and end to it.
    """
    title: str
    text: str
    flag, shortest = unit
    room = 0
    for _, text in section:
        room += len(text) // (shortest + 1) + 2
    found = ZERO_64 * room
    hashes, flags, count, has_stop_words = found, _FLAGS, 0, len(stop_words) > 0
    for title, text in section:
        of_title = _FNV_START
        for character in title + " ":
            of_title = _extended(of_title, ord(character))
        hashed, start, at = of_title, 0, 0
        for character in text + " ":
            code = ord(character)
            if not flags[code]:
                flags[code] = _classified(code)
            if flags[code] & flag:
                hashed = _extended(hashed, code)
            else:
                if at - start >= shortest and not (has_stop_words and text[start:at] in stop_words):
                    hashes[count] = hashed or 1
                    count += 1
                    if places is not None:
                        places.append((title, text, start, at))
                hashed, start = of_title, at + 1
            at += 1
        count += 1
        if places is not None:
            places.append((title, text, 0, 0))
    return found[:count]


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _extended(hashed: cython.ulonglong, code: cython.uint) -> cython.ulonglong:
    return (hashed ^ code) * _FNV_PRIME & _64_BITS


def _classified(code: int) -> int:
    character = chr(code)
    if not _NON_WORD.match(character) or UNSPACED.match(character):
        return _KNOWN | _VISIBLE | _LETTER
    return _KNOWN if character <= " " or character.isspace() else _KNOWN | _VISIBLE
