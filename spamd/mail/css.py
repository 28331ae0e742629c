"""Enough CSS to tell which text a reader cannot see. Where it cannot tell, the text counts as seen."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

_HIDING_HINTS = tuple(
    map(
        re.compile,
        (
            r"display\s*+:\s*+none",
            r"hidden(?<![=\"']hidden)",
            r"collapse(?<!border-collapse)\s*+[;\"'}]",
            r"opacity",
            r"/\*",
            r"font(?:-size)?\s*+:\s*+(?:\d?\d%|-|0*+[0-2]?(?:\.|[^\d\s%a-z]|p[xt]|[mc]m|\s|$)|0[a-z])",
            r"-\d{3}(?<=[:\s]-...)",
        ),
    )
)
_COLOURS = re.compile(r"color(?<![\w-]color)\s*+[=:]\s*+[\"']?(rgba?\([^)]{1,30}\)|#?\w+)")
_BACKGROUNDS = re.compile(r"b(?:gcolor|ackground(?:-color)?)\s*+[=:]\s*+[\"']?(rgba?\([^)]{1,30}\)|#?\w+)")
_STYLING = ("style", "color", "class", "id", "background", "text")  # "id" also finds "hidden"
_ATTRIBUTE = re.compile(r"""([\w-]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_AT_RULE = re.compile(r"@[^{}@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})\s*+([a-z%]*+)")
_PIXELS_IN = {"em": 16, "rem": 16, "%": 0.16, "pt": 4 / 3, "mm": 3.8, "cm": 38, "in": 96}
_EXTENTS = ("height", "max-height", "width", "max-width")
_PRESENTATION = (("color", "color"), ("text", "color"), ("bgcolor", "background"), ("background", "background-image"))
_DECLARATION = re.compile(
    r";\s*+(display|opacity|left|top|text-indent|margin-left|overflow|(?:max-)?(?:height|width)|visibility|color"
    r"|font(?:-size)?|background(?:-image|-color)?)\s*+:\s*+([^;]{0,100})"
)
_OFFSETS = ("left", "top", "text-indent", "margin-left")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_HEX = re.compile(r"#?([0-9a-f]{6})|#([0-9a-f])([0-9a-f])([0-9a-f])")
_RGB = re.compile(r"rgba?\(\D*(\d{1,3})\D+(\d{1,3})\D+(\d{1,3})[\s,/]*+([^)]*)\)")
_EVERYWHERE = re.compile(r"\A(?:(?:html|body)[\s>]++)++")


class Look(NamedTuple):
    """What an element hands down to the text inside it."""

    gone: bool = False
    invisible: bool = False
    tiny: bool = False
    colour: str = "black"
    background: str = "white"
    hidden: bool = False  # follows from the others


class Effect(NamedTuple):
    """What an element's own style does to its Look. None leaves a thing as it is."""

    gone: bool
    invisible: bool | None
    tiny: bool | None
    colour: str | None
    background: str | None


def may_hide(styling: str) -> bool:
    """Most mail hides nothing, and is spared the walk through its tags."""
    if any(hint.search(styling) for hint in _HIDING_HINTS):
        return True
    colours = set(map(_colour, set(_COLOURS.findall(styling))))
    return bool(colours and colours & {"white", "transparent", *map(_colour, set(_BACKGROUNDS.findall(styling)))})


def read_rules(sheet: str) -> dict[str, str]:
    """Declarations by simple selector. Rules inside @media hold only on some screens, and are left out."""
    rules: dict[str, str] = {}
    for rule in _AT_RULE.sub("", _COMMENT.sub("", sheet[:32768]).replace("<!--", "")).split("}"):
        selectors, _, declarations = rule.partition("{")
        for selector in selectors.split(",", 16):
            selector = _EVERYWHERE.sub("", selector.strip())
            rules[selector] = ";" + f"{rules.get(selector, '')};{declarations}"[-512:]
    return rules


def style_of(name: str, attributes: str, rules: dict[str, str]) -> str:
    """The declarations that hold for an element, each after a semicolon."""
    before, marks, after = (_remembered_styling if len(attributes) < 200 else _styling)(attributes)
    if rules:
        selectors = (name, *marks, *[name + mark for mark in marks])
        return before + "".join([rules[key] for key in selectors if key in rules]) + after
    return before + after


def _styling(attributes: str) -> tuple[str, list[str], str]:
    """The declarations below a style sheet, the selectors that match, and the declarations above it."""
    if not any(map(attributes.__contains__, _STYLING)):
        return "", [], ""
    given = {key: double or single or bare for key, double, single, bare in _ATTRIBUTE.findall(attributes)}
    before = "".join([f";{css}:{given[key][:100]}" for key, css in _PRESENTATION if key in given])
    marks = ["." + word for word in given["class"].split()[:8]] if "class" in given else []
    return (
        before + ";display:none" * ("hidden" in given),
        [*marks, "#" + given["id"]] if "id" in given else marks,
        ";" + given["style"][:2048] if "style" in given else "",
    )


_remembered_styling = lru_cache(maxsize=1024)(_styling)


@lru_cache(maxsize=256)
def effect_of(style: str) -> Effect | None:
    found = _DECLARATION.findall(_COMMENT.sub("", style).replace("!important", ""))
    declared = {key: value.rstrip() for key, value in dict(found).items()}
    gone = (
        declared.get("display") == "none"
        or _least(declared, ("opacity",)) < 0.06
        or _least(declared, _OFFSETS) < -900
        or (declared.get("overflow") == "hidden" and _least(declared, _EXTENTS) < 2)
    )
    size = declared.get("font-size") or declared.get("font")
    behind = declared.get("background-image") or declared.get("background-color") or declared.get("background", "")
    effect = Effect(
        gone,
        declared["visibility"] != "visible" if "visibility" in declared else None,
        _pixels(size) < 3 if size else None,
        _colour(declared["color"]) if "color" in declared else None,
        None if behind in ("", "none", "transparent", "inherit") else _colour(behind),
    )
    return None if effect == (False, None, None, None, None) else effect


@lru_cache(maxsize=1024)
def inherit(look: Look, effect: Effect) -> Look:
    invisible = look.invisible if effect.invisible is None else effect.invisible
    tiny = look.tiny if effect.tiny is None else effect.tiny
    gone, colour = look.gone or effect.gone, effect.colour or look.colour
    background = effect.background or look.background
    hidden = gone or invisible or tiny or colour in (background, "transparent")
    return Look(gone, invisible, tiny, colour, background, hidden)


def _least(declared: dict[str, str], keys: tuple[str, ...]) -> float:
    return min([_pixels(declared[key]) for key in keys if key in declared], default=math.inf)


def _pixels(value: str) -> float:
    length = _LENGTH.match(value)
    return float(length[1]) * _PIXELS_IN.get(length[2], 1) if length else math.inf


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
