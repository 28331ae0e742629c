"""Unicode's compatibility form of a text, without what a reader does not see, at a cost that is linear."""

import re
import unicodedata

# Format characters, variation selectors, Hangul fillers and the hair space; and the marks that serve all scripts,
# which after normalising are left only where no alphabet has such a letter.
INVISIBLE = re.compile(
    "[\u00ad\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200a-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
    "\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f]+"
)
_AT_ONCE = 256  # normalising is quadratic in a run of combining marks
_PIECE = re.compile(rf".{{1,{_AT_ONCE}}}(?<=\s)|.{{1,{_AT_ONCE}}}", re.S)


def normalised(text: str) -> str:
    text = text.replace("\u200a", "")  # it would become a space
    pieces = _PIECE.findall(text) if len(text) > _AT_ONCE else [text]
    return INVISIBLE.sub("", "".join([_compatible(piece) for piece in pieces]))


def _compatible(piece: str) -> str:
    normal = unicodedata.normalize("NFKC", piece)
    return normal if len(normal) < 2 * len(piece) + 32 else piece  # one ligature can stand for 18 letters
