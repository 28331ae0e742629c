"""HTML to the text that a reader sees, in linear time. A tree-building parser is quadratic on hostile nesting."""

import re
from functools import lru_cache
from html import unescape
from typing import NamedTuple

import cython

from spamd.mail.hiding import Hiding

# Any other tag, an invented one too, leaves a word whole: V<b>ia</b>gra.
_BREAKING = (
    "address article aside blockquote body br button caption center dd div dl dt footer form h1 h2 h3 h4 h5 h6 "
    "header hr img input li main nav ol option p pre section select table tbody td textarea th tr ul"
)
_GAPS = cython.declare(frozenset, frozenset([slash + name for name in _BREAKING.split() for slash in ("", "/")]))
# What lies between these and their ends is not shown.
_ENDS = cython.declare(dict, {name: re.compile(f"</(?ai:{name})") for name in ("style", "script", "title")})
_LONG_NUMBER = re.compile(r"&#(?=\d{9})0*+(\d{0,8})\d*+")  # int() refuses thousands of digits
_LONGEST_REFERENCE = 34


class Rendered(NamedTuple):
    text: str
    markup: str  # each distinct tag, once


@cython.cclass
class _Page:
    """HTML cut into text and tags, which take turns."""

    texts: list[str]  # one more than there are tags
    tags: list[int]  # each as its place in `distinct`
    distinct: list[str]  # in lower case, without their brackets
    names: list[str]  # of those
    sheets: list[str]
    _places: dict[str, int]
    _unclosed: set[str]

    def __init__(self, html: str) -> None:
        self.texts, self.tags, self.distinct, self.names, self.sheets = [], [], [], [], []
        self._places, self._unclosed = {}, set()
        at = text_start = 0
        while (start := html.find("<", at)) >= 0 and start + 1 < len(html):
            if not _begins_tag(ord(html[start + 1])):
                at = start + 1
                continue
            end = self._end_of_comment(html, start) if html[start + 1] == "!" else -1
            is_comment: cython.bint = end >= 0
            if not is_comment and (end := html.find(">", start)) < 0:
                break
            self.texts.append(_text(html, text_start, start))
            place = self._place_of("/" if is_comment else html[start + 1 : end])
            self.tags.append(place)
            at = text_start = self._past_unshown(html, self.names[place], end + 1)
        self.texts.append(html[text_start:])

    @cython.cfunc
    def _end_of_comment(self, html: str, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Its last character, or -1. One that never ends is read as a tag, so that it cannot hide the whole text."""
        if not html.startswith("<!--", start) or "!--" in self._unclosed:
            return -1
        if (end := html.find("-->", start + 2)) < 0:
            self._unclosed.add("!--")
            return -1
        return end + 2

    @cython.cfunc
    def _place_of(self, tag: str) -> int:
        place = self._places.get(tag)
        if place is None:
            place = self._places[tag] = len(self.distinct)
            self.distinct.append(lowered := tag.lower())
            self.names.append(_name(lowered))
        return place

    @cython.cfunc
    def _past_unshown(self, html: str, name: str, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Where the text goes on after a tag of this name."""
        if name not in _ENDS or name in self._unclosed:
            return at
        if not (end := _ENDS[name].search(html, at)):
            self._unclosed.add(name)
            return at
        stop: cython.Py_ssize_t = end.start()
        if name == "style":
            self.sheets.append(html[at:stop].lower())
        return stop


@cython.cfunc
def _begins_tag(code: cython.uint) -> cython.bint:
    return ord("a") <= code <= ord("z") or ord("A") <= code <= ord("Z") or code in (ord("/"), ord("!"), ord("?"))


@cython.cfunc
def _text(html: str, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> str:
    """Most of it is only the white space between two tags."""
    for at in range(start, end):
        if ord(html[at]) > ord(" "):
            return html[max(start, at - 1) : end]
    return " " if end > start else ""


@cython.cfunc
def _name(tag: str) -> str:
    if tag[0] in "!?":
        return tag[0]
    for at in range(1, len(tag)):
        if ord(tag[at]) == ord("/") or ord(tag[at]) <= ord(" "):
            return tag[:at]
    return tag


def render(html: str, hiding: Hiding | None = None) -> Rendered:
    """The parts of one message share a `hiding`."""
    page: _Page = _Page(html)
    (hiding or Hiding()).blank(page.texts, page.tags, page.distinct, page.names, "".join(page.sheets))
    pieces = [page.texts[0]]
    for at in range(len(page.tags)):
        if page.names[page.tags[at]] in _GAPS and pieces[-1] != " ":
            pieces.append(" ")
        text = page.texts[at + 1]
        if text and (text != " " or pieces[-1] != " "):
            pieces.append(text)
    markup = dict.fromkeys([tag for tag in page.distinct if not tag.startswith("/")])
    return Rendered(unescaped("".join(pieces)), "\n".join(markup))


def unescaped(text: str) -> str:
    """As html.unescape, but each of the few references that a page repeats is looked up once."""
    pieces = text.split("&")
    for at in range(1, len(pieces)):
        piece: str = pieces[at]
        end = piece.find(";", 0, _LONGEST_REFERENCE) + 1
        if end:
            pieces[at] = _remembered(piece[:end]) + piece[end:]
        elif len(piece) <= _LONGEST_REFERENCE:
            pieces[at] = _remembered(piece)
        else:
            pieces[at] = _resolved(piece)
    return "".join(pieces)


def _resolved(after_ampersand: str) -> str:
    return unescape(_LONG_NUMBER.sub(r"&#0\1", "&" + after_ampersand))


_remembered = lru_cache(maxsize=512)(_resolved)
