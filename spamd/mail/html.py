"""HTML to the text that a reader sees, in linear time. A tree-building parser is quadratic on hostile nesting."""

import re
from html import unescape
from itertools import repeat
from typing import NamedTuple

from spamd.mail import css
from spamd.mail.hiding import Hiding

_OPENING = re.compile(r"<(?:!--|(style|script|title)\b)")
_TAG = re.compile(r"<([/a-z!?][^>]*+)>")
_NAME = re.compile(r">([!?]|.[^\s/>]*+)")
_LONG_NUMBER = re.compile(r"&#(?=\d{9})0*+(\d{0,8})\d*+")  # int() refuses thousands of digits
# Any other tag, an invented one too, leaves a word whole: V<b>ia</b>gra.
_BREAKING = (
    "address article aside blockquote body br button caption center dd div dl dt footer form h1 h2 h3 h4 h5 h6 "
    "header hr img input li main nav ol option p pre section select table tbody td textarea th tr ul"
)
_GAPS = {slash + name: " " for name in _BREAKING.split() for slash in ("", "/")}


class Rendered(NamedTuple):
    text: str
    markup: str  # each distinct tag, once


def render(html: str, hiding: Hiding | None = None) -> Rendered:
    """The parts of one message share a `hiding`."""
    sheets: list[str] = []
    html = _strip_unrendered(html.lower(), sheets)
    end = html.rfind(">") + 1  # every search for the end of a tag then succeeds
    pieces = _TAG.split(html[:end])
    pieces[-1] += html[end:]
    tags = pieces[1::2]
    distinct = dict.fromkeys(tags)
    names = _NAME.findall(">".join(["", *distinct]))
    markup = "\n".join([tag for tag in distinct if tag[0] != "/"])
    sheet = "".join(sheets)
    if css.may_hide(markup + sheet):
        (hiding or Hiding()).blank(pieces, dict(zip(distinct, names, strict=True)), sheet)
    gaps = dict(zip(distinct, map(_GAPS.get, names, repeat("")), strict=True))
    pieces[1::2] = map(gaps.__getitem__, tags)
    return Rendered(unescaped("".join(pieces)), markup)


def unescaped(text: str) -> str:
    return unescape(_LONG_NUMBER.sub(r"&#0\1", text))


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
