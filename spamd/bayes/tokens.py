"""The textParse rule, and the loop that applies it: it cuts folded text into tokens, and hashes each."""

import re
from collections.abc import Set
from typing import NamedTuple

import cython

from spamd.bayes.arrays import ZERO_16, ZERO_64, Integers
from spamd.bayes.folding import FILLER, UNSPACED, fold

IS_COMPILED: bool = cython.compiled
Hashes = cython.typedef(cython.ulonglong[::1])  # type: ignore[misc]
Numbers = cython.typedef(cython.ushort[::1])  # type: ignore[misc]
Flags = cython.typedef(cython.uchar[::1])  # type: ignore[misc]

_NON_WORD = re.compile(r"\W+")

# Flags by code point, filled as characters turn up: going through all of Unicode would add a second to every start.
_KNOWN = cython.declare(cython.uchar, 1)
_VISIBLE = cython.declare(cython.uchar, 2)
_LETTER = cython.declare(cython.uchar, 4)
_FLAGS = bytearray(0x110000)

# The hash is FNV-1a, over code points.
_FNV_START = cython.declare(cython.ulonglong, 0xCBF29CE484222325)
_FNV_PRIME = cython.declare(cython.ulonglong, 0x100000001B3)
_64_BITS = cython.declare(cython.ulonglong, 0xFFFFFFFFFFFFFFFF)

# The two kinds of token: what the rule keeps, and a run between white space.
WORDS, CHUNKS = 0, 1
_SHORTEST_WORD = cython.declare(cython.Py_ssize_t, 3)

Section = list[tuple[str, str]]  # texts, each with a title that sets its tokens apart: a header's name, or nothing
Places = dict[int, tuple[str, str, int, int]]  # for each token its title, its text, and its start and end in that


class Tokens(NamedTuple):
    hashes: Integers  # none is 0, but a 0 follows each text's tokens
    chunks: Integers  # how many chunks of its text precede each of these
    starts: list[int]  # where each section's tokens of each kind begin, at 2 * section + kind; and then their ends


def text_parse(text: str) -> list[str]:
    r"""Split on non-word characters, keep what is longer than two characters, and lower-case it.

    The textbook splits on `\W*`. Since Python 3.7 that splits between all characters and so leaves nothing.
    """
    return [word.lower() for word in _NON_WORD.split(text) if len(word) > 2]


def words_of(text: str) -> list[str]:
    """The words that the filter sees in a text."""
    places: Places = {}
    tokens = scan([[("", fold(text))]], frozenset(), places)
    words = [places[at] for at in range(tokens.starts[WORDS], tokens.starts[2 + WORDS] - 1)]
    return [folded[start:end].replace(FILLER, "") for _, folded, start, end in words]


@cython.locals(hashes=Hashes, numbers=Numbers, flags=Flags, flag=cython.uchar, code=cython.uint, number=cython.ushort)
@cython.locals(word=cython.Py_ssize_t, chunk=cython.Py_ssize_t, room=cython.Py_ssize_t, has_stop_words=cython.bint)
def scan(sections: list[Section], stop_words: Set[str], places: Places | None = None) -> Tokens:
    """Both kinds of token at one reading. If `places` is given, it is filled in."""
    title: str
    text: str
    section: list  # type: ignore[type-arg]
    word = chunk = room = 0  # where the next of each kind goes: the chunks lie behind all the words
    for section in sections:
        for _, text in section:
            chunk += len(text) // (_SHORTEST_WORD + 1) + 2
            room += len(text) // 2 + 2
    found, numbered, starts = ZERO_64 * (chunk + room), ZERO_16 * (chunk + room), [word, chunk]
    hashes, numbers, flags, has_stop_words = found, numbered, _FLAGS, len(stop_words) > 0
    for section in sections:
        for title, text in section:
            of_title = _FNV_START
            for character in title:
                of_title = _extended(of_title, ord(character))
            of_word = of_chunk = of_title = _extended(of_title, ord(" "))
            at = word_start = chunk_start = number = 0
            for character in text + " ":
                code = ord(character)
                if not (flag := flags[code]):
                    flag = flags[code] = _classified(code)
                if flag & _LETTER:
                    of_word = _extended(of_word, code)
                else:
                    if at - word_start >= _SHORTEST_WORD and not (has_stop_words and text[word_start:at] in stop_words):
                        hashes[word], numbers[word] = of_word or 1, number
                        if places is not None:
                            places[word] = title, text, word_start, at
                        word += 1
                    of_word, word_start = of_title, at + 1
                if flag & _VISIBLE:
                    of_chunk = _extended(of_chunk, code)
                else:
                    if at > chunk_start and not (has_stop_words and text[chunk_start:at] in stop_words):
                        hashes[chunk], numbers[chunk] = of_chunk or 1, number
                        if places is not None:
                            places[chunk] = title, text, chunk_start, at
                        chunk += 1
                    of_chunk, number, chunk_start = of_title, number + (at > chunk_start), at + 1
                at += 1
            numbers[word] = numbers[chunk] = number
            word, chunk = word + 1, chunk + 1
        starts.append(word)
        starts.append(chunk)
    return Tokens(found, numbered, starts)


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
