"""Enough CSS to tell which text a reader probably cannot see. A mistake costs little: hidden text is judged too."""

import math
import re
from colorsys import hls_to_rgb
from functools import lru_cache

import cython

from spamd.mail.sieve import sieve_for

UNKNOWN = "?"  # the colour of text that is given none. No background equals it

_MOST_OF_A_SHEET = 32768
_ALWAYS = re.compile(r"@media\s++(?:only\s++)?(?:screen|all)\s*+")
_SOMETIMES = re.compile(r"@(?:media(?!\s++(?:only\s++)?print)|supports|layer|container)")
_NEVER = "never"
_SIMPLE = re.compile(r"\*|[\w-]*+(?:[.#][\w-]++)?")
_INSIDE_BRACKETS = re.compile(r"\[[^\[\]]*+\]|\([^()]*+\)")
_SUBJECT = re.compile(r"[.#][\w-]++|\A[\w-]++")
_CONTENT = re.compile(r"""content\s*+:((?:\s*+(?:"[^"]*+"?|'[^']*+'?))++)""")
_STRING = re.compile(r""""([^"]*+)"?|'([^']*+)'?""")
_NEVER_SHOWN = "audio datalist desc dialog metadata meter progress rp script style template title video"
_BROWSERS_OWN = dict.fromkeys(_NEVER_SHOWN.split(), "display:none") | {"bdo": "unicode-bidi:bidi-override"}
_BACKGROUNDS = {"bgcolor": "background-color", "background": "background-image"}
# By element, the attributes that stand for a property.
_PRESENTATION = cython.declare(
    dict,
    dict.fromkeys(("table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"), _BACKGROUNDS)
    | {"body": _BACKGROUNDS | {"text": "color"}, "font": {"color": "color"}},
)
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})\s*+([a-z%]*+)")
_IS_INVISIBLE = {"hidden": True, "collapse": True, "visible": False, "initial": False}
_PIXELS_IN = {"": 1, "px": 1, "em": 16, "rem": 16, "%": 0.16, "pt": 4 / 3, "mm": 3.8, "cm": 38, "in": 96}
_EXTENTS = ("height", "max-height", "width", "max-width")
_OFFSETS = ("left", "top")
_INDENTS = ("text-indent", "margin-left")
_LOOKS = ("display", "opacity", "overflow", "visibility", "color", "font", "font-size", "position", "text-shadow")
_BEHIND = ("background", "background-image", "background-color", "background-clip", "-webkit-background-clip")
_PROPERTIES = cython.declare(
    frozenset, frozenset([*_EXTENTS, *_OFFSETS, *_INDENTS, *_LOOKS, *_BEHIND, "direction", "unicode-bidi"])
)
_SIEVE = cython.declare(bytes, sieve_for(_PROPERTIES))
_NO_BACKGROUND = ("", "none", "transparent", "inherit", "initial", "unset")
_BLOCKS = ("block", "flex", "grid", "list-item", "table", "table-cell", "table-row")
_BREAKS = {"inline": False, "contents": False} | dict.fromkeys(_BLOCKS, True)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_HEX = re.compile(r"#?([0-9a-f]{6})|#([0-9a-f])([0-9a-f])([0-9a-f])")
_RGB = re.compile(r"rgba?\(\D*(\d{1,3})\D+(\d{1,3})\D+(\d{1,3})[\s,/]*+([^)]*)\)")
_HSL = re.compile(r"hsl\(\s*+(\d{1,3})[^\d.]+(\d{1,3})[^\d.]+(\d{1,3})%\s*+\)")
_EVERYWHERE = re.compile(r"\A(?:(?:html|body)[\s>]++)++")


# What an element's own style makes of it: whether it is gone, invisible or tiny; its colour and its background; and
# whether it breaks a line, and reverses its letters. None leaves a thing as it is.
Effect = tuple[bool, bool | None, bool | None, str | None, str | None, bool | None, bool | None]
_NO_EFFECT: Effect = (False, None, None, None, None, None, None)


def read_rules(sheet: str) -> dict[str, str]:
    """Declarations by simple selector. They are not to be changed."""
    return _rules_of(sheet[:_MOST_OF_A_SHEET])


@lru_cache(maxsize=32)  # a sender's messages have the same sheet
def _rules_of(sheet: str) -> dict[str, str]:
    rules: dict[str, str] = {}
    within: list[str] = []  # the at-rules that are open: "" for one that always holds
    block: str
    selector: str
    sheet = sheet.replace("<!--", "").replace("-->", "")
    for block in (_COMMENT.sub("", sheet) if "/*" in sheet else sheet).split("}"):
        pieces: list[str] = block.split("{")
        if len(pieces) == 1:
            del within[-1:]
            continue
        for opened in pieces[:-2]:
            opened = opened.rpartition(";")[2].strip()
            within.append("" if _ALWAYS.fullmatch(opened) else opened if _SOMETIMES.match(opened) else _NEVER)
        declarations, is_conditional = pieces[-1][-512:], any(within[:8])
        is_about_looks = "color" in declarations or "font" in declarations or "background" in declarations
        if _NEVER in within[:8] or (is_conditional and not is_about_looks):
            continue
        for selector in pieces[-2].rpartition(";")[2].split(",", 16):
            key, given = _rule(selector.strip(), declarations, is_conditional, is_about_looks)
            if given:
                rules[key] = ";" + f"{rules.get(key, '')};{given}"[-512:]
    return rules


@cython.cfunc
def _rule(
    selector: str, declarations: str, is_conditional: cython.bint, is_about_looks: cython.bint
) -> tuple[str, str]:
    """Where it is unsure whether a rule holds, it can make text stand out, as it does in most newsletters."""
    if selector.startswith(("html", "body")):
        selector = _EVERYWHERE.sub("", selector)
    if _SIMPLE.fullmatch(selector):
        return selector, _perhaps(declarations) if is_conditional else declarations
    may_hide = not is_conditional and "display" in declarations and "none" in declarations
    if selector.startswith("@") or not (may_hide or is_about_looks):
        return "", ""
    last = "".join(_INSIDE_BRACKETS.sub("", selector).replace(">", " ").replace("+", " ").split()[-1:])
    key = (_SUBJECT.findall(last) or ["*"])[-1]
    if key[0] in ".#" and may_hide and ":" not in last and effect_of(declarations)[0]:
        return key, "display:none"
    return key, _perhaps(declarations)


@lru_cache(maxsize=512)
def _perhaps(declarations: str) -> str:
    _, _, tiny, colour, background, _, _ = effect_of(declarations)
    found = ["font-size:medium"] * (tiny is False) + [f"color:{UNKNOWN}"] * bool(colour)
    found += ["background-image:unknown"] * ((background or "white") != "white")
    return ";".join([each + "!important" * ("!" in declarations) for each in found])


def contents(sheet: str) -> list[str]:
    """The text that its rules put on the page."""
    values = _CONTENT.findall(sheet) if "content" in sheet else []
    return ["".join([double or single for double, single in _STRING.findall(value)]) for value in values]


def background_of_page(rules: dict[str, str]) -> str:
    return effect_of("".join([rules.get(name, "") for name in ("*", "html", "body")]))[4] or "white"


def style_of(name: str, attributes: dict[str, str], rules: dict[str, str]) -> str:
    """The declarations that hold for an element, the weakest first."""
    style: str = _BROWSERS_OWN.get(name, "")
    if attributes:
        if name in _PRESENTATION:
            for attribute, meaning in _PRESENTATION[name].items():
                if attribute in attributes:
                    style += f";{meaning}:{attributes[attribute][:100]}"
        if name == "font" and "size" in attributes:
            style += ";font-size:medium"
        if "dir" in attributes:
            style += f";direction:{attributes['dir'][:3]}"
        if "hidden" in attributes:
            style += ";display:none"
    if rules:
        marks = ["." + word for word in attributes["class"].split()[:8]] if "class" in attributes else []
        if "id" in attributes:
            marks.append("#" + attributes["id"])
        style += rules.get("*", "") + rules.get(name, "")
        for mark in marks:
            style += rules.get(mark, "")
        for mark in marks:
            style += rules.get(name + mark, "")
    return f"{style};{attributes['style'][:2048]}" if "style" in attributes else style


@cython.cfunc
@cython.locals(codes=bytes, code=cython.uchar, at=cython.Py_ssize_t, end=cython.Py_ssize_t)
def _declared(style: str) -> dict[str, str]:
    """The winning value of each property that can bear on whether text is seen."""
    if "/*" in style:
        style = _COMMENT.sub("", style)
    codes = (style + ";").encode("ascii", "replace")
    usual: dict[str, str] = {}
    important: dict[str, str] = {}
    at = start = end = 0  # of the name
    colon = -1
    for code in codes:
        if code == ord(";"):
            may_bear = colon >= 0 and _SIEVE[32 * (codes[start] % 32) + (end - start) % 32]
            if may_bear and (name := style[start:end]) in _PROPERTIES:
                value, mark, _ = style[colon + 1 : at].partition("!")
                declared = important if mark else usual
                if name == "background":
                    name, declared["background-image"] = "background-color", ""
                declared["font-size" if name == "font" else name] = value.strip()[:100]
            start, end, colon = at + 1, at + 1, -1
        elif colon < 0:
            if code == ord(":"):
                colon = at
            elif code > ord(" "):
                end = at + 1
            elif start == at:
                start = end = at + 1
        at += 1
    usual.update(important)
    return usual


@lru_cache(maxsize=512)
def effect_of(style: str) -> Effect:
    declared = _declared(style)
    if not declared:
        return _NO_EFFECT
    gone = (
        declared.get("display") == "none"
        or _least(declared, ("opacity",)) < 0.06
        or _least(declared, _INDENTS) < -900
        or (declared.get("position", "static") != "static" and _least(declared, _OFFSETS) < -900)
        or (declared.get("overflow") == "hidden" and _least(declared, _EXTENTS) < 2)
    )
    size, colour = declared.get("font-size"), declared.get("color")
    clip = declared.get("background-clip") or declared.get("-webkit-background-clip")
    if clip == "text" or declared.get("text-shadow", "none") != "none":
        colour = UNKNOWN
    behind = declared.get("background-image", "")
    behind = declared.get("background-color", "") if behind in _NO_BACKGROUND else behind
    return (
        gone,
        _IS_INVISIBLE.get(declared.get("visibility", "")),
        _pixels(size) < 3 if size else None,
        _colour(colour) if colour and colour != "inherit" else None,
        None if behind in _NO_BACKGROUND else _colour(behind),
        _BREAKS.get(declared.get("display", "")),
        declared.get("direction") == "rtl" if declared.get("unicode-bidi", "").endswith("override") else None,
    )


@cython.cfunc
def _least(declared: dict[str, str], names: tuple[str, ...]) -> float:
    least = math.inf
    for name in names:
        if name in declared:
            least = min(least, _pixels(declared[name]))
    return least


@lru_cache(maxsize=512)
def _pixels(value: str) -> float:
    length = _LENGTH.fullmatch(value[5:-1].strip()) if value.startswith("calc(") else _LENGTH.match(value)
    if not length:
        return math.inf
    number = float(length[1])
    return number * _PIXELS_IN[length[2]] if length[2] in _PIXELS_IN else math.inf if number else 0.0


@lru_cache(maxsize=512)
def _colour(value: str) -> str:
    """One name for colours that are too close to tell apart."""
    if rgb := _RGB.fullmatch(value[:40]):
        if _pixels(rgb[4]) < 0.06:
            return "transparent"
        channels = [int(channel) for channel in rgb.groups()[:3]]
    elif hsl := _HSL.fullmatch(value[:40]):
        channels = [round(255 * part) for part in hls_to_rgb(int(hsl[1]) / 360, int(hsl[3]) / 100, int(hsl[2]) / 100)]
    elif digits := _HEX.fullmatch(value):
        channels = list(bytes.fromhex(digits[1] or "".join(2 * digit for digit in digits.groups()[1:])))
    else:
        return value
    return (
        "white" if min(channels) >= 245 else "black" if max(channels) <= 10 else str([part // 8 for part in channels])
    )
