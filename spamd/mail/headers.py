"""Finds and reads a header block, within a budget however large it is."""

import re
from urllib.parse import unquote_to_bytes

import cython

from spamd.mail.charset import Decoder
from spamd.mail.raw import WINDOW, Raw, find

Headers = list[tuple[str, str]]  # lower-case name of at most 100 characters, decoded value

Codes = cython.typedef(cython.const[cython.uchar][::1])

HEADER_BUDGET = 48 << 10
_ONE_FIELD = re.compile(rb"[!-9;-~]++[ \t]*+:.*+(?:\n[ \t].*+)*+")
_CHARSET = re.compile(rb'charset="?(?!utf-)([\w-]{1,40})', re.I)
_ESSENTIAL = re.compile(
    rb"\n(?:content-type|content-transfer-encoding|subject|from)[ \t]*+:.{0,999}(?:\n[ \t].{0,999}){0,9}"
)
# Decoding could add to their structure, with words that the sender has chosen.
_NEVER_ENCODED = ("content-type", "authentication-results", "received")
_FROM = re.compile(rb"\n(?i:from)[ \t]*+:(.*+(?:\n[ \t].*+)*+)")  # with "^" it takes five times as long
_NEW_LINE = re.compile(r"\n(?![ \t])")
_QUOTED = r'"((?:[^"\\]++|\\.?)*+)"?'
_PARAMETER = re.compile(rf';\s*+([^\s;=*"]++)(?:\*(\d{{1,4}}))?(\*?)\s*+=\s*+(?:{_QUOTED}|([^;\s]*+))')
# Mailers leave brackets in a boundary or a file name unquoted, so a comment cannot begin in the middle of one.
_COMMENT = re.compile(rf"({_QUOTED})|(?<![^\s;=])\((?:[^()\\]|\\.|\([^()]*+\))*+\)")
_QUOTED_PAIR = re.compile(r"\\(.)")


def split(raw: Raw, start: int, end: int, budget: int = HEADER_BUDGET) -> tuple[bytes, int]:
    """The header block at `start`, and where the body begins. As in Postfix, a line that is no header ends it."""
    limit = min(end, start + budget)
    stop = _end_of_fields(raw, start, limit)
    if limit < end and raw.find(b"\n", stop, limit) < 0 and stop > start:
        blank = find(raw, b"\r\n\r\n", stop - 3, end)
        stop = end if blank < 0 else blank + 2
        block = raw[start : start + budget] + b"\r\n" + _essentials(raw, max(start, limit - 4096), stop)
    else:
        block = raw[start:stop]
    return block, min(end, stop + 2) if raw[stop : stop + 2] == b"\r\n" else stop


@cython.cfunc
@cython.locals(codes=Codes, in_field=cython.bint, has_name=cython.bint)
def _end_of_fields(raw: Raw, start: cython.Py_ssize_t, limit: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Past all the lines that are a field, the continuation of one, or an mbox's From line."""
    codes, in_field = raw, False
    while start < limit:
        if not (in_field and codes[start] in b" \t"):
            at = start
            while at < limit and _is_in_name(codes[at]):
                at += 1
            has_name = at > start
            while at < limit and codes[at] in b" \t":
                at += 1
            in_field = has_name and at < limit and codes[at] == ord(":")
            if not in_field and not raw[start : min(limit, start + 6)].startswith((b"From ", b">From ")):
                break
        while start < limit and codes[start] != ord("\n"):
            start += 1
        start = min(limit, start + 1)
    return start


def _essentials(raw: Raw, start: int, end: int) -> bytes:
    """The headers that say how to read the body, so that filler cannot push them out of sight."""
    found: dict[bytes, bytes] = {}
    for at in range(start, end, WINDOW):
        window = raw[at : min(end, at + WINDOW + 4096)]
        for count, field in enumerate(_ESSENTIAL.finditer(window.lower())):
            if count == 16:
                break
            found.setdefault(field[0].partition(b":")[0].rstrip(), window[field.start() + 1 : field.end()])
    return b"\n".join(found.values())


def parse(block: bytes, decoder: Decoder) -> Headers:
    if block.isascii() and 0x1B not in block:
        text = block.decode("ascii")
    else:
        # Field by field. RFC 6532 allows UTF-8; other raw text is, as mail clients take it, in the body's charset.
        label = match[1].decode().lower() if (match := _CHARSET.search(block)) else ""
        text = "\n".join([_decoded(field, label, decoder) for field in _ONE_FIELD.findall(block)])
    return _fields(text, decoder)


@cython.cfunc
@cython.locals(codes=Codes, is_folded=cython.bint)
def _fields(text: str, decoder: Decoder) -> Headers:
    codes, size = text.encode("ascii", "replace"), len(text)  # a byte for each character: quicker to go through
    has_words = "=?" in text
    found = []
    start = 0
    while start < size:
        name_end = start
        while name_end < size and _is_in_name(codes[name_end]):
            name_end += 1
        colon = name_end
        while colon < size and codes[colon] in b" \t":
            colon += 1
        value_start = colon + 1
        while value_start < size and codes[value_start] in b" \t":
            value_start += 1
        end, is_folded = colon, False
        while end < size and (codes[end] != ord("\n") or (end + 1 < size and codes[end + 1] in b" \t")):
            is_folded |= codes[end] == ord("\n")
            end += 1
        if name_end > start and colon < end and codes[colon] == ord(":"):
            name = text[start : min(name_end, start + 100)].lower()
            value = text[value_start : end - 1 if codes[end - 1] == ord("\r") else end]
            if is_folded:
                value = value.replace("\r", "")
            found.append((name, decoder.words(value) if has_words and name not in _NEVER_ENCODED else value))
        start = end + 1
    return found


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_in_name(code: cython.uint) -> cython.bint:
    """RFC 5322 3.6.8."""
    return ord("!") <= code <= ord("~") and code != ord(":")


def _decoded(field: bytes, of_body: str, decoder: Decoder) -> str:
    """It stays one field, of that name, whatever its charset can spell."""
    name, _, value = field.partition(b":")
    if name.lower().rstrip() in (b"received", b"authentication-results"):
        return field.decode("utf-8", "replace")
    label = "" if value.isascii() else "utf-8" if value.decode("utf-8", "ignore").encode() == value else of_body
    return f"{name.decode()}:{_NEW_LINE.sub(' ', decoder.text(value, label))}"


def raw_authors(raw: Raw) -> list[str]:
    """Each From field, not decoded."""
    return [value.decode("utf-8", "replace") for value in _FROM.findall(b"\n" + split(raw, 0, len(raw))[0])]


def first(headers: Headers) -> dict[str, str]:
    """The first value under each name."""
    return dict(reversed(headers))


def uncommented(value: str) -> str:
    """A Content-Type or Content-Disposition on one line, without its comments (RFC 2045 5.1)."""
    value = value.replace("\n", "")
    return _COMMENT.sub(r"\1", value) if "(" in value else value


def parameters(value: str, decoder: Decoder) -> dict[str, str]:
    """The parameters of such a value, with RFC 2231 pieces joined and decoded."""
    found: dict[str, str] = {}
    pieces: dict[str, dict[int, tuple[str, str]]] = {}
    for name, number, star, quoted, bare in _PARAMETER.findall(value):
        text = _QUOTED_PAIR.sub(r"\1", quoted) if "\\" in quoted else quoted or bare
        if number or star:
            pieces.setdefault(name.lower(), {}).setdefault(int(number or 0), (text, star))
        else:
            found.setdefault(name.lower(), text)
    for name, numbered in pieces.items():
        found[name] = _joined([numbered[number] for number in sorted(numbered)], decoder)
    return found


def _joined(pieces: list[tuple[str, str]], decoder: Decoder) -> str:
    """A piece with a star is percent-encoded, and if it is the first it begins with the charset and the language."""
    if not any(star for _, star in pieces):
        return "".join([text for text, _ in pieces])
    label = ""
    if pieces[0][1] and pieces[0][0].count("'") > 1:
        label, _, text = pieces[0][0].split("'", 2)
        pieces[0] = text, "*"
    return decoder.text(
        b"".join([unquote_to_bytes(text) if star else text.encode() for text, star in pieces]), label.lower()
    )
