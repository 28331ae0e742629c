"""HTML's character references, such as &eacute;."""

import re
from functools import lru_cache
from html import unescape

import cython

_LONG_NUMBER = re.compile(r"&#(?=\d{9})0*+(\d{0,8})\d*+")  # int() refuses thousands of digits
_LONGEST_REFERENCE = cython.declare(cython.Py_ssize_t, 34)


def unescaped(text: str) -> str:
    """As html.unescape, but each of the few references that a page repeats is looked up once."""
    pieces = text.split("&")
    for at in range(1, len(pieces)):
        piece: str = pieces[at]
        end = piece.find(";", 0, _LONGEST_REFERENCE) + 1
        if end:
            pieces[at] = _remembered(piece[:end]) + piece[end:]
        elif len(piece) <= _LONGEST_REFERENCE:
            pieces[at] = _remembered(piece)
        else:
            pieces[at] = _resolved(piece)
    return "".join(pieces)


def _resolved(after_ampersand: str) -> str:
    return unescape(_LONG_NUMBER.sub(r"&#0\1", "&" + after_ampersand))


_remembered = lru_cache(maxsize=512)(_resolved)
