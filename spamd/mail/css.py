"""Enough CSS to tell which text a reader cannot see. Where it cannot tell, the text counts as seen."""

import math
import re
from functools import lru_cache

import cython

Codes = cython.typedef(cython.const[cython.uchar][::1])

_ATTRIBUTES = cython.declare(
    frozenset, frozenset({"style", "class", "id", "hidden", "color", "text", "bgcolor", "background"})
)
_AT_RULE = re.compile(r"@[^{}@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})\s*+([a-z%]*+)")
_IS_INVISIBLE = {"hidden": True, "collapse": True, "visible": False, "initial": False}
_PIXELS_IN = {"": 1, "px": 1, "em": 16, "rem": 16, "%": 0.16, "pt": 4 / 3, "mm": 3.8, "cm": 38, "in": 96}
_EXTENTS = ("height", "max-height", "width", "max-width")
_PRESENTATION = (("color", "color"), ("text", "color"), ("bgcolor", "background"), ("background", "background-image"))
_OFFSETS = ("left", "top", "text-indent", "margin-left")
_LOOKS = ("display", "opacity", "overflow", "visibility", "color", "font", "font-size")
_PROPERTIES = cython.declare(
    frozenset, frozenset([*_EXTENTS, *_OFFSETS, *_LOOKS, "background", "background-image", "background-color"])
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_HEX = re.compile(r"#?([0-9a-f]{6})|#([0-9a-f])([0-9a-f])([0-9a-f])")
_RGB = re.compile(r"rgba?\(\D*(\d{1,3})\D+(\d{1,3})\D+(\d{1,3})[\s,/]*+([^)]*)\)")
_EVERYWHERE = re.compile(r"\A(?:(?:html|body)[\s>]++)++")


# What an element's own style makes of it: whether it is gone, invisible or tiny, its colour and its background.
# None leaves a thing as it is inherited.
Effect = tuple[bool, bool | None, bool | None, str | None, str | None]
NO_EFFECT: Effect = (False, None, None, None, None)


def read_rules(sheet: str) -> dict[str, str]:
    """Declarations by simple selector. Rules inside @media hold only on some screens, and are left out."""
    rules: dict[str, str] = {}
    rule: str
    selector: str
    for rule in _AT_RULE.sub("", _COMMENT.sub("", sheet[:32768]).replace("<!--", "")).split("}"):
        selectors, _, declarations = rule.partition("{")
        for selector in selectors.split(",", 16):
            selector = selector.strip()
            if selector.startswith(("html", "body")):
                selector = _EVERYWHERE.sub("", selector)
            rules[selector] = ";" + f"{rules.get(selector, '')};{declarations}"[-512:]
    return rules


def style_of(tag: str, name: str, rules: dict[str, str]) -> str:
    """The declarations that hold for an element, the weakest first."""
    given = _attributes(tag, len(name))
    if not given:
        return rules.get(name, "")
    style = ""
    for attribute, meaning in _PRESENTATION:
        if attribute in given:
            style += f";{meaning}:{given[attribute][:100]}"
    if "hidden" in given:
        style += ";display:none"
    if rules:
        marks = ["." + word for word in given["class"].split()[:8]] if "class" in given else []
        if "id" in given:
            marks.append("#" + given["id"])
        style += rules.get(name, "")
        for mark in marks:
            style += rules.get(mark, "")
        for mark in marks:
            style += rules.get(name + mark, "")
    return f"{style};{given['style'][:2048]}" if "style" in given else style


@cython.cfunc
@cython.locals(codes=Codes, quote=cython.uchar)
def _attributes(tag: str, at: cython.Py_ssize_t) -> dict[str, str]:
    """Those from `at` on that can bear on whether text is seen."""
    codes, size = tag.encode("ascii", "replace"), len(tag)  # a byte for each character: quicker to go through
    given = {}
    while at < size:
        name_start = at
        while at < size and codes[at] > ord(" ") and codes[at] not in b"=/\"'":
            at += 1
        if (name_end := at) == name_start:
            at += 1
            continue
        while at < size and codes[at] <= ord(" "):
            at += 1
        start = end = at
        if at < size and codes[at] == ord("="):
            at += 1
            while at < size and codes[at] <= ord(" "):
                at += 1
            quote = codes[at] if at < size and codes[at] in b"\"'" else 0
            start = end = at + 1 if quote else at
            while end < size and (codes[end] != quote if quote else codes[end] > ord(" ")):
                end += 1
            at = end + 1
        if (name := tag[name_start:name_end]) in _ATTRIBUTES:
            given[name] = tag[start:end]
    return given


@cython.cfunc
@cython.locals(codes=Codes)
def _declared(style: str) -> dict[str, str]:
    """The last value of each property that can bear on whether text is seen."""
    if "/*" in style:
        style = _COMMENT.sub("", style)
    if "!" in style:
        style = style.replace("!important", "")
    codes = (style + ";").encode("ascii", "replace")
    declared = {}
    start, colon = 0, -1
    for at in range(len(codes)):
        if codes[at] == ord(":") and colon < 0:
            colon = at
        elif codes[at] == ord(";"):
            if colon >= 0 and (name := style[start:colon].strip()) in _PROPERTIES:
                declared[name] = style[colon + 1 : at].strip()[:100]
            start, colon = at + 1, -1
    return declared


@lru_cache(maxsize=512)
def effect_of(style: str) -> Effect:
    declared = _declared(style)
    if not declared:
        return NO_EFFECT
    gone = (
        declared.get("display") == "none"
        or _least(declared, ("opacity",)) < 0.06
        or _least(declared, _OFFSETS) < -900
        or (declared.get("overflow") == "hidden" and _least(declared, _EXTENTS) < 2)
    )
    size = declared.get("font-size") or declared.get("font")
    behind = declared.get("background-image") or declared.get("background-color") or declared.get("background", "")
    return (
        gone,
        _IS_INVISIBLE.get(declared.get("visibility", "")),
        _pixels(size) < 3 if size else None,
        _colour(declared["color"]) if "color" in declared else None,
        None if behind in ("", "none", "transparent", "inherit") else _colour(behind),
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
    length = _LENGTH.match(value)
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
    elif digits := _HEX.fullmatch(value):
        channels = list(bytes.fromhex(digits[1] or "".join(2 * digit for digit in digits.groups()[1:])))
    else:
        return value
    return (
        "white" if min(channels) >= 245 else "black" if max(channels) <= 10 else str([part // 8 for part in channels])
    )
