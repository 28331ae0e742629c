"""HTML to the text that a reader sees, in linear time. A tree-building parser is quadratic on hostile nesting."""

import re
from collections import defaultdict
from collections.abc import Iterable
from html import unescape
from itertools import repeat
from typing import NamedTuple

from spamd.mail import css

_OPENING = re.compile(r"<(?:!--|(style|script|title)\b)")
_TAG = re.compile(r"<([/a-z!?][^>]*+)>")
_NAME = re.compile(r">([!?]|.[^\s/>]*+)")
_LINK = re.compile(r'="http[^\s"\'>]*+')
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

_Step = tuple[str, str, str]  # the element that a tag closes, or the one that it opens and its style


class Rendered(NamedTuple):
    text: str
    markup: str  # each distinct tag, once


def render(html: str) -> Rendered:
    sheets: list[str] = []
    html = _strip_unrendered(html.lower(), sheets)
    end = html.rfind(">") + 1  # every search for the end of a tag then succeeds
    pieces = _TAG.split(html[:end])
    pieces[-1] += html[end:]
    tags = pieces[1::2]
    distinct = dict.fromkeys(tags)
    listed = ">".join(["", *distinct])
    names = _NAME.findall(listed)
    markup = "\n".join([tag for tag in distinct if tag[0] != "/"])
    sheet = "".join(sheets)
    if css.may_hide(markup + sheet):
        # Most of a newsletter's tags differ only in their links.
        plain = _LINK.sub('="http', listed).split(">")[1:]
        rules = css.read_rules(sheet) if sheet else {}
        kinds = {tag: _step(tag, name, rules) for tag, name in dict(zip(plain, names, strict=True)).items()}
        steps = dict(zip(distinct, map(kinds.__getitem__, plain), strict=True))
        _blank_hidden(pieces, map(steps.__getitem__, tags))
    gaps = dict(zip(distinct, map(_GAPS.get, names, repeat("")), strict=True))
    pieces[1::2] = map(gaps.__getitem__, tags)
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


def _step(tag: str, name: str, rules: dict[str, str]) -> _Step:
    if name[0] == "/":
        return name[1:], "", ""
    return ("", "", "") if name in _VOID else ("", name, css.style_of(name, tag[len(name) :], rules))


def _blank_hidden(pieces: list[str], steps: Iterable[_Step]) -> None:
    """Text and tags take turns in `pieces`."""
    inside, look = "", css.Look()
    around: list[tuple[str, css.Look]] = []
    depths: defaultdict[str, int] = defaultdict(int)
    at = 0
    for closes, opens, style in steps:
        if closes:
            while depths[closes]:
                closed = inside
                depths[closed] -= 1
                inside, look = around.pop()
                if closed == closes:
                    break
        elif opens == inside and opens in _CLOSED_BY_NEXT:
            look = css.inherit(around[-1][1], style) if style else around[-1][1]
        elif opens and len(around) < _MOST_OPEN:
            around.append((inside, look))
            inside = opens
            depths[opens] += 1
            if style:
                look = css.inherit(look, style)
        at += 2
        if look.hidden:
            pieces[at] = ""
