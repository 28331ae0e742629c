"""Cuts HTML into text and tags as a browser does (the WHATWG HTML standard, "Tokenization"), in linear time."""

import re
from typing import NamedTuple

import cython

from spamd.mail.references import unescaped
from spamd.mail.sieve import sieve_for

# Elements whose content is not markup. Mail clients run no scripts, so that of noscript is.
_CODE, _UNSHOWN, _SHOWN = ("style", "script"), ("title", "iframe", "noembed", "noframes"), ("textarea", "xmp")
_RAW = cython.declare(frozenset, frozenset([*_CODE, *_UNSHOWN, *_SHOWN, "plaintext"]))
_ENDS = {name: re.compile(rf"</(?ai:{name})[\t\n\f\r />]") for name in (*_CODE, *_UNSHOWN, *_SHOWN)}
_IN_A_SCRIPT = re.compile(r"<!(?=--)|-->|</?(?ai:script)(?=[\t\n\f\r />])")
_COMMENT_END = re.compile(r"--!?>")
_CDATA, _CDATA_END = "<![CDATA[", "]]>"
_FOREIGN = cython.declare(frozenset, frozenset({"svg", "math"}))
# Those that can bear on which text is seen.
_WANTED = "style class id hidden color text bgcolor background size dir alt value label placeholder srcdoc"
_ATTRIBUTES = cython.declare(frozenset, frozenset(_WANTED.split()))
_SIEVE = cython.declare(bytes, sieve_for(_ATTRIBUTES))

# Its name, its source without the brackets, and its attributes in lower case.
# The name of an end tag begins with a slash, and a comment has none.
Tag = tuple[str, str, dict[str, str]]


class Page(NamedTuple):
    texts: list[str]  # they take turns with the tags, and are one more
    tags: list[int]  # each as its place in `distinct`
    distinct: list[Tag]  # in the order of first use
    sheet: str
    asides: list[
        str
    ]  # what a browser shows no part of, though a mail client may: comments, and whatever is never closed


def page_of(html: str) -> Page:
    reader: _Reader = _Reader(html)
    reader.read()
    return Page(reader.texts, reader.tags, reader.distinct, "".join(reader.sheets), reader.asides)


@cython.cclass
class _Reader:
    texts: list[str]
    tags: list[int]
    distinct: list[Tag]
    sheets: list[str]
    asides: list[str]
    _html: str
    _switches: list[bool]  # for each of `distinct`, whether it changes how the text behind it is read
    _places: dict[str, int]
    _text_start: cython.Py_ssize_t
    _is_foreign: cython.bint  # perhaps inside SVG or MathML: only a tree could tell where they end

    def __init__(self, html: str) -> None:
        self.texts, self.tags, self.distinct, self.sheets, self.asides = [], [], [], [], []
        self._html = html
        self._switches, self._places, self._text_start, self._is_foreign = [], {}, 0, False

    @cython.cfunc
    @cython.locals(at=cython.Py_ssize_t)
    def read(self) -> None:
        html, at, size = self._html, 0, len(self._html)
        while 0 <= (at := html.find("<", at)) < size - 1:
            following = html[at + 1]
            if _is_letter(following) or (following == "/" and at + 2 < size and _is_letter(html[at + 2])):
                at = self._tag(at)
            elif following in "!?" or (following == "/" and at + 2 < size):
                at = self._comment(at)
            else:
                at += 1
        self.texts.append(unescaped(self._html[self._text_start :]))

    @cython.cfunc
    def _tag(self, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Like the methods below, it returns where to read on."""
        html = self._html
        end: cython.Py_ssize_t = html.find(">", start)
        source = html[start + 1 : end]
        place = self._places.get(source) if end >= 0 else None
        if place is None:  # then that ">" may lie in quotes
            attributes: dict[str, str] = {}
            name_end = _end_of_name(html, start + 2, False)
            end = _end_of_attributes(html, name_end, attributes)
            if end == len(html):
                self.asides.append(html[start + 1 :])
                return self._add(start, end, self._place_of("", "", {}))
            if end != start + 1 + len(source):
                source = html[start + 1 : end]
            place = self._place_of(html[start + 1 : name_end].lower(), source, attributes)
        at = self._add(start, end + 1, place)
        if not self._switches[place]:
            return at
        name: str = self.distinct[place][0]
        self._is_foreign = self._is_foreign or name in _FOREIGN
        return self._raw_text(name, at) if name in _RAW else at

    @cython.cfunc
    def _comment(self, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
        """Or a doctype, or whatever else the standard takes for a comment."""
        html, first = self._html, start + 2
        if self._is_foreign and html.startswith(_CDATA, start):
            end = _found(html, _CDATA_END, start)
            self._add(start, start + len(_CDATA), self._place_of("", "", {}))
            return self._add(end, min(len(html), end + len(_CDATA_END)), self._place_of("", "", {}))
        if html.startswith("<!--", start) and not html.startswith((">", "->"), start + 4):
            first, closing = start + 4, _COMMENT_END.search(html, start + 4)
            end, past = closing.span() if closing else (len(html), len(html))
        else:
            end = _found(html, ">", first)
            past = min(len(html), end + 1)
        if html[start : start + 5].lower() not in ("<!doc", "<?xml"):
            # Outlook shows what stands between "[if mso]>" and "<![endif]".
            if html.startswith("[if", first):
                first = min(end, _found(html, "]", first, end) + 2)
            if not html.startswith(("<![endif]", "[endif]"), first) or end - first > len("<![endif]"):
                self.asides.append(html[first:end].removesuffix("<![endif]"))
        return self._add(start, past, self._place_of("", "", {}))

    @cython.cfunc
    def _raw_text(self, name: str, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
        html = self._html
        if name == "plaintext":
            return len(html)
        closing = _end_of_script(html, start) if name == "script" else _ENDS[name].search(html, start)
        end: cython.Py_ssize_t = closing.start() if closing else len(html)
        if name in _SHOWN:
            return end
        may_be_markup = self._is_foreign and (html[start - 2] == "/" or html.find("<", start, end) >= 0)
        if name in _UNSHOWN or may_be_markup or not closing:
            self.asides.append(html[start:end])
        if name == "style":
            self.sheets.append(html[start:end].replace(_CDATA, "").lower())
        self._text_start = end
        return end

    @cython.cfunc
    def _place_of(self, name: str, source: str, attributes: dict[str, str]) -> int:
        place = self._places.setdefault(source, len(self.distinct))
        if place == len(self.distinct):
            self.distinct.append((name, source, attributes))
            self._switches.append(name in _RAW or name in _FOREIGN)
        return place

    @cython.cfunc
    def _add(self, start: cython.Py_ssize_t, past: cython.Py_ssize_t, place: int) -> cython.Py_ssize_t:
        """The text before `start`, and then a tag. Most text is only the white space between two tags."""
        html, at = self._html, self._text_start
        while at < start and _is_space(html[at]):
            at += 1
        if at < start:
            text = html[max(self._text_start, at - 1) : start]
            self.texts.append(unescaped(text) if "&" in text else text)
        else:
            self.texts.append(" " if start > self._text_start else "")
        self.tags.append(place)
        self._text_start = past
        return past


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_letter(character: cython.Py_UCS4) -> cython.bint:
    return "a" <= character <= "z" or "A" <= character <= "Z"


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_space(character: cython.Py_UCS4) -> cython.bint:
    return character in " \n\t\r\f"


@cython.cfunc
def _found(html: str, wanted: str, start: cython.Py_ssize_t, limit: cython.Py_ssize_t = 1 << 30) -> cython.Py_ssize_t:
    at: cython.Py_ssize_t = html.find(wanted, start, limit)
    return at if at >= 0 else min(len(html), limit)


@cython.cfunc
@cython.inline
def _end_of_name(html: str, at: cython.Py_ssize_t, of_attribute: cython.bint) -> cython.Py_ssize_t:
    while at < len(html):
        character = html[at]
        if character <= ">" and (character in "/> \n\t\r\f" or (of_attribute and character == "=")):
            break
        at += 1
    return at


@cython.cfunc
@cython.inline
def _past_space(html: str, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    while at < len(html) and _is_space(html[at]):
        at += 1
    return at


@cython.cfunc
@cython.locals(start=cython.Py_ssize_t, end=cython.Py_ssize_t, initial=cython.Py_UCS4)
def _end_of_attributes(html: str, at: cython.Py_ssize_t, found: dict[str, str]) -> cython.Py_ssize_t:
    """The place of the tag's ">", or else the end. Of two attributes with one name, the first counts."""
    size = len(html)
    while at < size and (initial := html[at]) != ">":
        if _is_space(initial) or initial == "/":
            at += 1
            continue
        name_start, name_end = at, _end_of_name(html, at + 1, True)
        start = end = at = _past_space(html, name_end)
        if at < size and html[at] == "=":
            start = at = _past_space(html, at + 1)
            if at < size and html[at] in "\"'":
                start, end = at + 1, html.find('"', at + 1) if html[at] == '"' else html.find("'", at + 1)
                if end < 0:
                    return size
                at = end + 1
            else:
                while at < size and html[at] not in "> \n\t\r\f":
                    at += 1
                end = at
        if _SIEVE[32 * (ord(initial) % 32) + (name_end - name_start) % 32]:
            name = html[name_start:name_end].lower()
            if name in _ATTRIBUTES and name not in found:
                value = html[start:end]
                found[name] = (unescaped(value) if "&" in value else value).lower()
    return at


def _end_of_script(html: str, start: int) -> re.Match[str] | None:
    """Behind "<!--" and "<script", an end tag only undoes that "<script"."""
    is_escaped = is_inner = False
    for mark in _IN_A_SCRIPT.finditer(html, start):
        if mark[0] == "<!":
            is_escaped = True
        elif mark[0] == "-->":
            is_escaped = is_inner = False
        elif not mark[0].startswith("</"):
            is_inner = is_escaped
        elif is_inner:
            is_inner = False
        else:
            return mark
    return None
