"""HTML to the text that a reader sees, in linear time. A tree-building parser is quadratic on hostile nesting."""

import re
from html import unescape
from itertools import repeat
from typing import NamedTuple

from spamd.mail import css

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
_CLOSED_BY_NEXT = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})
_MOST_OPEN = 256


class Rendered(NamedTuple):
    text: str
    markup: str  # each distinct tag, once


def render(html: str) -> Rendered:
    sheets: list[str] = []
    html = _strip_unrendered(html.lower(), sheets)
    pieces = _TAG.split(html)
    names, attributes = pieces[1::3], pieces[2::3]
    tags = dict.fromkeys(zip(names, attributes, strict=True))
    markup = "\n".join([name + rest for name, rest in tags if name[0] != "/"])
    sheet = "".join(sheets)
    if css.may_hide(markup + sheet):
        _blank_hidden(pieces, css.read_rules(sheet))
    pieces[1::3] = map(_GAPS.get, names, repeat(""))
    del pieces[2::3]
    return Rendered(unescape(_LONG_NUMBER.sub(r"&#0\1", "".join(pieces))), markup)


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


def _blank_hidden(pieces: list[str], rules: dict[str, str]) -> None:
    look, hidden = css.Look(), False
    opened: list[tuple[str, css.Look, bool]] = []
    closers: dict[str, int] = {}
    styles: dict[str, str] = {}
    for at in range(1, len(pieces), 3):
        name = pieces[at]
        closes = "/" + name if name in _CLOSED_BY_NEXT and opened and opened[-1][0] == "/" + name else name
        while closers.get(closes):
            closer, look, hidden = opened.pop()
            closers[closer] -= 1
            if closer == closes:
                break
        if name[0] != "/" and name not in _VOID and len(opened) < _MOST_OPEN:
            closer = "/" + name
            opened.append((closer, look, hidden))
            closers[closer] = closers.get(closer, 0) + 1
            if (attributes := pieces[at + 1]) or name in rules:
                if (style := styles.get(name + attributes)) is None:
                    style = styles[name + attributes] = css.style_of(name, attributes, rules)
                if style:
                    look = css.inherit(look, style)
                    hidden = look.hidden
        if hidden:
            pieces[at + 2] = ""
