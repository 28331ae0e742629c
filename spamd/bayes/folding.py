"""Brings text into the one form in which the model reads it."""

import re
import unicodedata

import cython

from spamd.bayes.disguises import unmasked
from spamd.bayes.normal import normalised

# Takes the short words of scripts without spaces past the length rule. It shows as a space, and is folded to one.
FILLER = "\u3164"

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
_OTHER_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff"  # Thai to Khmer, and kana
UNSPACED = re.compile(f"([{_HAN}]{{1,512}})|[{_OTHER_UNSPACED}]+")

_JAMO = re.compile("[\u1100-\u11ff]")  # like marks, they join the letter before them
_SHORT_GAP = cython.declare(cython.Py_ssize_t, 16)  # characters of ASCII that are not worth ending a stretch for

# By code point, filled as characters turn up: going through all of Unicode would add a second to every start.
_PLAIN, _SPECIAL = 1, 2
_KINDS = cython.declare(bytearray, bytearray(0x110000))


def fold(text: str, disguised: list[str] | None = None) -> str:
    """Undo disguises, lower-case, drop invisible characters, and cut scripts without spaces into words.

    If `disguised` is given, a text that was is added to it.
    """
    if text.isascii():
        return text.lower()
    text, is_disguised = unmasked(text)
    if is_disguised and disguised is not None:
        disguised.append(text)
    # ASCII is lower-cased ten times as quickly as other text, and that four times as quickly as special characters
    # are folded. So the words that are not ASCII are taken apart from the rest, in stretches.
    text = text.replace("\xa0", " ").replace(FILLER, " ")
    pieces = []
    done = word_start = 0
    at = start = last_other = -1
    is_special: cython.bint = False
    for character in text + " ":
        at += 1
        if character <= " ":
            if start >= 0 and (at - last_other > _SHORT_GAP or at == len(text)):
                pieces.append(text[done:start].lower())
                pieces.append(_fold_special(text[start:at]) if is_special else text[start:at].lower())
                done, start, is_special = at, -1, False
            word_start = at
        elif character > "\x7f":
            start, last_other = word_start if start < 0 else start, at
            is_special = is_special or not _is_plain(ord(character))
    pieces.append(text[done:].lower())
    return "".join(pieces)


@cython.cfunc
def _is_plain(code: cython.uint) -> cython.bint:
    if not _KINDS[code]:
        character = chr(code)
        joins = unicodedata.category(character).startswith("M") or _JAMO.match(character)
        changes = UNSPACED.match(character) or _fold_special(character) != character.lower()
        _KINDS[code] = _SPECIAL if joins or changes else _PLAIN
    return _KINDS[code] == _PLAIN


def _fold_special(text: str) -> str:
    return UNSPACED.sub(_segment, normalised(text).replace("\u0130", "i").lower())  # lower() leaves a dot on that I


def _segment(run: re.Match[str]) -> str:
    text = run[0]
    if run[1]:
        import rjieba

        words = rjieba.cut(text)
    else:
        words = [text[at : at + 2] for at in range(max(1, len(text) - 1))]
    return f" {' '.join([word.ljust(3, FILLER) for word in words])} "
