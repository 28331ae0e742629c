"""The textParse rule, and its vectorised form: where the words of a text lie, and a hash of each."""

import re
import unicodedata
from functools import cache
from itertools import accumulate, filterfalse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Offsets = NDArray[np.intp]

MOST_CHARACTERS = 1 << 17
BLANKS = r"\0-\x20\s"  # what lies between chunks

_BLANK = re.compile(f"[{BLANKS}]")
_NON_WORD = re.compile(r"\W+")
# Format characters, variation selectors, Hangul fillers, and the dot that lower-casing leaves on a Turkish I.
_INVISIBLE_ONE = (
    "[\u00ad\u0307\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef]"
)
_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
_OTHER_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff"  # Thai to Khmer, and kana
_INVISIBLE = re.compile(f"{_INVISIBLE_ONE}{_INVISIBLE_ONE}*")  # twice as quick to search for as X+
_UNSPACED = re.compile(f"([{_HAN}]{{1,512}})|[{_OTHER_UNSPACED}]+")
_UNUSUAL = re.compile("[^\0-\u02ff\u0400-\u0482\u2000-\u20cf\u2100-\u2bff]")  # a mark, or a script without spaces
_NORMALISED_AT_ONCE = 256  # normalising is quadratic in a run of combining marks
_PIECE = re.compile(rf".{{1,{_NORMALISED_AT_ONCE}}}(?<=\s)|.{{1,{_NORMALISED_AT_ONCE}}}", re.S)

# Takes the short words of scripts without spaces past the length rule. It is invisible, so no folded text has its own.
FILLER = "\u3164"

_SPACE, _PUNCTUATION, _LETTER = range(1, 4)
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)


def text_parse(text: str) -> list[str]:
    r"""Split on non-word characters, keep what is longer than two characters, and lower-case it.

    The textbook splits on `\W*`. Since Python 3.7 that splits between all characters and so leaves nothing.
    """
    return [word.lower() for word in _NON_WORD.split(text) if len(word) > 2]


def fold(text: str) -> str:
    """Lower-case, drop invisible characters, fold look-alike letters, and cut scripts without spaces into words."""
    if text.isascii():
        return text.lower()
    # In most mail only a few lines are not ASCII, and they cost twenty times as much.
    lines = text.replace("\xa0", " ").split("\n")
    others = iter(_fold_unicode("\n".join(filterfalse(str.isascii, lines))).split("\n"))
    return "\n".join([line.lower() if line.isascii() else next(others) for line in lines])


def _fold_unicode(text: str) -> str:
    if not _UNUSUAL.search(text):
        return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).lower())
    return _UNSPACED.sub(_segment, _INVISIBLE.sub("", "".join(map(_normalised, _PIECE.findall(text))).lower()))


def _normalised(piece: str) -> str:
    normal = unicodedata.normalize("NFKC", piece)
    return normal if len(normal) < 2 * len(piece) + 32 else piece  # one ligature can stand for 18 letters


def words_of(text: str) -> list[str]:
    """The words that the filter sees in a text."""
    tokens = scan([fold(text)[: MOST_CHARACTERS - 1]], 1, 1)
    return [tokens.quote(at, at) for at in range(len(tokens.hashes))]


def _segment(run: re.Match[str]) -> str:
    text = run[0]
    if run[1]:
        import rjieba

        words = rjieba.cut(text)
    else:
        words = [text[at : at + 2] for at in range(max(1, len(text) - 1))]
    return f" {' '.join([word.ljust(3, FILLER) for word in words])} "


def _class_of(character: str) -> int:
    if not _NON_WORD.match(character) or _UNSPACED.match(character):
        return _LETTER
    return _SPACE if _BLANK.match(character) else _PUNCTUATION


# Filled as characters turn up: classing all of Unicode would add a second to every start.
_CLASSES = np.zeros(0x110000, np.uint8)
_CLASSES[:256] = [_class_of(chr(code)) for code in range(256)]


def constant(value: int, kind: type[np.integer] = np.uint64) -> NDArray[Any]:
    """As an operand, this takes numpy half the time that an int does."""
    return np.array(value, kind)


_A_SPACE, _A_LETTER = constant(_SPACE, np.uint8), constant(_LETTER, np.uint8)
_ONE, _TWO = constant(1, np.intp), constant(2, np.intp)


@cache
def _powers(base: int, factor: int) -> Keys:
    powers = np.full(MOST_CHARACTERS + 3, base, np.uint64)
    powers[0] = base * factor % (1 << 64)
    return powers.cumprod(out=powers)


class Tokens(NamedTuple):
    text: str
    hashes: Keys  # even, and the same wherever the token stands
    edges: Offsets  # for each token, the offset before its first character and the offset of its last
    cuts: Offsets  # the first token of each section, and lastly their number

    def quote(self, first: int, last: int) -> str:
        stretch = self.text[self.edges[2 * first] + 1 : self.edges[2 * last + 1] + 1]
        return " ".join(stretch.replace(FILLER, "").split())

    def without(self, unwanted: Keys) -> "Tokens":
        """`unwanted` is sorted."""
        kept = (unwanted.take(unwanted.searchsorted(self.hashes), mode="clip") != self.hashes).nonzero()[0]
        edges = self.edges.reshape(-1, 2).take(kept, axis=0).ravel()
        return Tokens(self.text, self.hashes.take(kept), edges, kept.searchsorted(self.cuts))


def scan(sections: list[str], worded: int, unchunked: int) -> Tokens:
    """The words of `sections[:worded]`, then the chunks (runs between white space) of `sections[unchunked:]`.

    For folded text of at most MOST_CHARACTERS, with one more counted for each section. A Python loop over the words
    would cost ten times more.
    """
    text = " ".join(["", *sections, "  "])
    codes = np.frombuffer(text.encode("utf-32", "replace"), np.uint32, offset=4).astype(np.uint64)
    classes = _classes(codes.view(np.intp), text)
    codes *= _powers(_BASE, 1)[: len(codes)]
    sums = np.add.accumulate(codes, out=codes)

    # Words and chunks are found in one search, through their two masks laid end to end.
    lengths = [len(section) + 1 for section in sections]
    bounds = [0, *accumulate(lengths[:worded] + lengths[unchunked:])]
    seam, skipped = bounds[worded], sum(lengths[:unchunked])
    letters = classes == _A_LETTER
    long_enough = letters[:seam] & letters[1 : seam + 1]
    long_enough &= letters[2 : seam + 2]
    inside = np.concatenate((long_enough, classes[skipped:] != _A_SPACE))
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    cuts = edges.searchsorted(np.fromiter(bounds, np.intp, len(bounds)))
    first_chunk = cuts.item(worded)
    last_letters, chunk_edges = edges[1:first_chunk:2], edges[first_chunk:]
    last_letters += _TWO
    chunk_edges += skipped - seam
    cuts >>= _ONE

    sums = sums.take(edges)
    hashes = sums[1::2] - sums[::2]
    hashes *= _powers(_INVERSE, 2).take(edges[::2])
    return Tokens(text, hashes, edges, cuts)


def _classes(codes: Offsets, text: str) -> NDArray[np.uint8]:
    classes = _CLASSES.take(codes, mode="wrap")
    if text.isascii() or np.count_nonzero(classes) == len(classes):
        return classes
    for code in set(codes[classes == 0].tolist()):
        _CLASSES[code] = _class_of(chr(code))
    return _CLASSES.take(codes)
