"""The textParse rule, and its vectorised form: where the words of a text lie, and a hash of any stretch of it."""

import re
import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Offsets = NDArray[np.intp]

MOST_CHARACTERS = 1 << 17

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

_SPACE, _PUNCTUATION, _LETTER, _UNSPACED_LETTER = range(1, 5)
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)


def text_parse(text: str) -> list[str]:
    r"""Split on non-word characters, keep what is longer than two characters, and lower-case it.

    The textbook splits on `\W*`. Since Python 3.7 that splits between all characters and so leaves nothing.
    """
    return [word.lower() for word in _NON_WORD.split(text) if len(word) > 2]


def fold(text: str) -> str:
    """Lower-case, drop invisible characters, fold look-alike letters, and put spaces into scripts that have none."""
    if text.isascii():
        return text.lower()
    if not _UNUSUAL.search(text):
        return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).lower())
    return _UNSPACED.sub(_segment, _INVISIBLE.sub("", "".join(map(_normalised, _PIECE.findall(text))).lower()))


def _normalised(piece: str) -> str:
    normal = unicodedata.normalize("NFKC", piece)
    return normal if len(normal) < 2 * len(piece) + 32 else piece  # one ligature can stand for 18 letters


def words_of(text: str) -> list[str]:
    """The words that the filter sees in a text."""
    scan = Scan(fold(text)[:MOST_CHARACTERS])
    return [scan.text[before + 1 : last + 1] for before, last in zip(*scan.words(), strict=True)]


def _segment(run: re.Match[str]) -> str:
    text = run[0]
    if run[1]:
        import rjieba

        words = rjieba.cut(text)
    else:
        words = [text[at : at + 2] for at in range(max(1, len(text) - 1))]
    return f" {' '.join(words)} "


def _class_of(character: str) -> int:
    if _UNSPACED.match(character):
        return _UNSPACED_LETTER
    if not _NON_WORD.match(character):
        return _LETTER
    return _SPACE if character.isspace() or character < " " else _PUNCTUATION


# Filled as characters turn up: classing all of Unicode would add a second to every start.
_CLASSES = np.zeros(0x110000, np.uint8)
_CLASSES[:256] = [_class_of(chr(code)) for code in range(256)]


@cache
def _powers(base: int) -> Keys:
    return np.full(MOST_CHARACTERS + 2, base, np.uint64).cumprod(dtype=np.uint64)


class Scan:
    """One pass over folded text of at most MOST_CHARACTERS. A Python loop over its words would cost ten times more."""

    def __init__(self, text: str) -> None:
        self.text = f" {text} "
        codes = np.frombuffer(self.text.encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
        self._classes = _CLASSES.take(codes.view(np.intp), mode="wrap")
        if not text.isascii() and not self._classes.all():
            for code in np.unique(codes[self._classes == 0]).tolist():
                _CLASSES[code] = _class_of(chr(code))
            self._classes = _CLASSES.take(codes.view(np.intp), mode="wrap")
        codes *= _powers(_BASE)[: len(codes)]
        self._sums: Keys = codes.cumsum()

    def words(self) -> tuple[Offsets, Offsets]:
        """The runs of word characters that the length rule keeps."""
        before, last = _runs(self._classes >= _LETTER)
        kept = last - before > 2
        if not self.text.isascii():
            kept |= self._classes.take(last) == _UNSPACED_LETTER
        chosen = kept.nonzero()[0]
        return before.take(chosen), last.take(chosen)

    def chunks(self, end: int) -> tuple[Offsets, Offsets]:
        """The runs between white space, up to the white space at `end`."""
        return _runs(self._classes[: end + 1] != _SPACE)

    def hashes(self, before: Offsets, last: Offsets) -> Keys:
        """A 64-bit polynomial hash of each stretch, the same wherever it stands."""
        return (self._sums.take(last) - self._sums.take(before)) * _powers(_INVERSE).take(before)


def _runs(inside: NDArray[np.bool_]) -> tuple[Offsets, Offsets]:
    """For each run, the offset before its first character and the offset of its last."""
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]
