"""HTML to the text that a reader sees, in linear time. A tree-building parser is quadratic on hostile nesting."""

import re
from functools import lru_cache
from html import unescape
from itertools import repeat
from typing import NamedTuple

_OPENING = re.compile(r"<(?:!--|(style|script|title)\b)")
_TAG = re.compile(r"<((?:/?[a-zA-Z][^\s<>/]*+|[!?]))([^<>]*+)>")
_LONG_NUMBER = re.compile(r"&#(?=\d{9})0*+(\d{0,8})\d*+")  # int() refuses thousands of digits
# Any other tag, an invented one too, leaves a word whole: V<b>ia</b>gra.
_BREAKING = (
    "address article aside blockquote body br button caption center dd div dl dt footer form h1 h2 h3 h4 h5 h6 "
    "header hr img input li main nav ol option p pre section select table tbody td textarea th tr ul"
)
_GAPS = {slash + name: " " for name in _BREAKING.split() for slash in ("", "/")}
_VOID = frozenset({"!", "?", "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"})
_MOST_OPEN = 256

_HIDING_HINTS = tuple(
    map(
        re.compile,
        (
            r"display\s*+:\s*+none",
            r"hidden(?<![=\"']hidden)",
            r"collapse(?<!border-collapse)\s*+[;\"'}]",
            r"opacity",
            r"font(?:-size)?\s*+:\s*+(?:\d?\d%|-|0*+[0-2]?(?:\.|[^\d\s%a-z]|p[xt]|[mc]m|\s|$)|0[a-z])",
            r"-\d{3}(?<=[:\s]-...)",
        ),
    )
)
_COLOURS = re.compile(r"color(?<![\w-]color)\s*+[=:]\s*+[\"']?(rgb\([^)]{1,20}\)|#?\w+)")
_BACKGROUNDS = re.compile(r"b(?:gcolor|ackground(?:-color)?)\s*+[=:]\s*+[\"']?(rgb\([^)]{1,20}\)|#?\w+)")
_STYLING = re.compile(r"style|color|class|id|hidden|background|text")
_ATTRIBUTE = re.compile(r"""([\w-]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_AT_RULE = re.compile(r"@[^{}@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})\s*+([a-z%]*+)")
_PIXELS_IN = {"em": 16, "rem": 16, "%": 0.16, "pt": 4 / 3, "mm": 3.8, "cm": 38, "in": 96}
_EXTENTS = ("height", "max-height", "width", "max-width")
_PRESENTATION = (("color", "color"), ("text", "color"), ("bgcolor", "background"), ("background", "background-image"))
_WHITE = frozenset({"white", "#fff", "#ffffff", "ffffff", "rgb(255,255,255)"})


class Rendered(NamedTuple):
    text: str
    markup: str  # each distinct tag, once


class _Look(NamedTuple):
    """What an element hands down to the text inside it."""

    gone: bool = False
    invisible: bool = False
    tiny: bool = False
    colour: str = "black"
    background: str = "white"

    @property
    def hidden(self) -> bool:
        return self.gone or self.invisible or self.tiny or self.colour in (self.background, "transparent")


def render(html: str) -> Rendered:
    sheets: list[str] = []
    html = _strip_unrendered(html.lower(), sheets)
    pieces = _TAG.split(html)
    names, attributes = pieces[1::3], pieces[2::3]
    tags = dict.fromkeys(zip(names, attributes, strict=True))
    markup = "\n".join([name + rest for name, rest in tags if name[0] != "/"])
    sheet = "".join(sheets)
    if _may_hide(markup + sheet):
        _blank_hidden(pieces, _rules(sheet))
    pieces[1::3] = map(_GAPS.get, names, repeat(""))
    del pieces[2::3]
    return Rendered(unescape(_LONG_NUMBER.sub(r"&#0\1", "".join(pieces))), markup)


def _may_hide(styling: str) -> bool:
    """Most mail hides nothing, and is spared the walk through its tags."""
    if any(hint.search(styling) for hint in _HIDING_HINTS):
        return True
    colours = set(map(_colour, _COLOURS.findall(styling)))
    return bool(colours and colours & {"white", "transparent", *map(_colour, _BACKGROUNDS.findall(styling))})


def _strip_unrendered(html: str, sheets: list[str]) -> str:
    """Drop comments, scripts, titles and style sheets; the sheets are added to `sheets`."""
    kept = []
    at = 0
    unclosed = set()
    while opening := _OPENING.search(html, at):
        name = opening[1]
        closer = f"</{name}" if name else "-->"
        stop = -1 if closer in unclosed else html.find(closer, opening.start() + 2)
        if stop < 0:
            # Read on rather than let one open tag hide the whole text.
            unclosed.add(closer)
            kept.append(html[at : opening.end()])
            at = opening.end()
            continue
        if name == "style":
            sheets.append(html[opening.end() : stop].partition(">")[2])
        kept.append(html[at : opening.start()])
        at = stop if name else stop + 3
    return "".join([*kept, html[at:]])


def _rules(sheet: str) -> dict[str, str]:
    """Declarations by simple selector. Rules inside @media hold only on some screens, and are left out."""
    rules: dict[str, str] = {}
    for rule in _AT_RULE.sub("", sheet[:32768].replace("<!--", "")).split("}"):
        selectors, _, declarations = rule.partition("{")
        for selector in selectors.split(",", 16):
            selector = selector.strip()
            rules[selector] = f"{rules.get(selector, '')};{declarations}"[-512:]
    return rules


def _blank_hidden(pieces: list[str], rules: dict[str, str]) -> None:
    look, hidden = _Look(), False
    opened: list[tuple[str, _Look, bool]] = []
    closers: dict[str, int] = {}
    styles: dict[str, str] = {}
    for at in range(1, len(pieces), 3):
        name = pieces[at]
        if name[0] == "/":
            while closers.get(name):
                closer, look, hidden = opened.pop()
                closers[closer] -= 1
                if closer == name:
                    break
        elif name not in _VOID and len(opened) < _MOST_OPEN:
            closer = "/" + name
            opened.append((closer, look, hidden))
            closers[closer] = closers.get(closer, 0) + 1
            if (attributes := pieces[at + 1]) or name in rules:
                if (style := styles.get(name + attributes)) is None:
                    plain = name not in rules and not _STYLING.search(attributes)
                    style = styles[name + attributes] = "" if plain else _style(name, attributes, rules)
                if style:
                    look = _inherit(look, style)
                    hidden = look.hidden
        if hidden:
            pieces[at + 2] = ""


def _style(name: str, attributes: str, rules: dict[str, str]) -> str:
    given = {key: double or single or bare for key, double, single, bare in _ATTRIBUTE.findall(attributes)}
    style = [f"{css}:{given[key]}" for key, css in _PRESENTATION if key in given]
    if "hidden" in given:
        style.append("display:none")
    if rules:
        marks = ["." + word for word in given.get("class", "").split()[:8]] + ["#" + given.get("id", "")]
        style += [rules[key] for key in (name, *marks, *(name + mark for mark in marks)) if key in rules]
    return ";".join([*style, given.get("style", "")[:2048]])


@lru_cache(maxsize=1024)
def _inherit(look: _Look, style: str) -> _Look:
    gone, invisible, tiny, colour, background = look
    css = {}
    for declaration in style.replace("!important", "").split(";"):
        key, _, value = declaration.partition(":")
        css[key.strip()] = value.strip()
    gone = (
        gone
        or css.get("display") == "none"
        or _pixels(css.get("opacity", "")) < 0.06
        or min(_pixels(css.get(key, "")) for key in ("left", "top", "text-indent", "margin-left")) < -900
        or (css.get("overflow") == "hidden" and min(_pixels(css.get(key, "")) for key in _EXTENTS) < 2)
    )
    if "visibility" in css:
        invisible = css["visibility"] != "visible"
    if size := css.get("font-size") or css.get("font"):
        tiny = _pixels(size) < 3
    if "color" in css:
        colour = _colour(css["color"])
    behind = css.get("background-image") or css.get("background-color") or css.get("background", "")
    if behind not in ("", "none", "transparent", "inherit"):
        background = _colour(behind)
    return _Look(gone, invisible, tiny, colour, background)


def _pixels(value: str) -> float:
    length = _LENGTH.match(value)
    return float(length[1]) * _PIXELS_IN.get(length[2], 1) if length else float("inf")


def _colour(value: str) -> str:
    value = value.replace(" ", "")
    return "white" if value in _WHITE else value
