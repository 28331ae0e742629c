"""Finds and reads a header block, within a budget however large it is."""

import re
from urllib.parse import unquote_to_bytes

from spamd.mail.charset import Decoder
from spamd.mail.raw import WINDOW, Raw, find

Headers = list[tuple[str, str]]  # lower-case name of at most 100 characters, decoded value

HEADER_BUDGET = 48 << 10
_FIELD = rb"[!-9;-~]++[ \t]*+:.*+(?:\n[ \t].*+)*+"
_BLOCK = re.compile(rb"(?:(?:%b|>?From .*+)(?:\n|\Z))*+" % _FIELD)
_FIELDS = re.compile(r"^([!-9;-~]{1,100}+)[!-9;-~]*+[ \t]*+:[ \t]*+(.*+(?:\n[ \t].*+)*+)", re.M)
_ONE_FIELD = re.compile(_FIELD)
_CHARSET = re.compile(rb'charset="?(?!utf-)([\w-]{1,40})', re.I)
_ESSENTIAL = re.compile(rb"\n(?:content-type|content-transfer-encoding|subject|from):.{0,999}(?:\n[ \t].{0,999}){0,9}")
_PARAMETER = re.compile(r';\s*+([\w-]++)(\*\d*+\*?)?\s*+=\s*+(?:"([^"]*+)"?|([^;\s]*+))')


def split(raw: Raw, start: int, end: int, budget: int = HEADER_BUDGET) -> tuple[bytes, int]:
    """The header block at `start`, and where the body begins. As in Postfix, a line that is no header ends it."""
    limit = min(end, start + budget)
    match = _BLOCK.match(raw, start, limit)
    assert match is not None
    stop = match.end()
    if limit < end and raw.find(b"\n", stop, limit) < 0 and stop > start:
        blank = find(raw, b"\r\n\r\n", stop - 3, end)
        stop = end if blank < 0 else blank + 2
        block = raw[start : start + budget] + b"\r\n" + _essentials(raw, max(start, limit - 4096), stop)
    else:
        block = match[0]
    return block, min(end, stop + 2) if raw[stop : stop + 2] == b"\r\n" else stop


def _essentials(raw: Raw, start: int, end: int) -> bytes:
    """The headers that say how to read the body, so that filler cannot push them out of sight."""
    found: dict[bytes, bytes] = {}
    for at in range(start, end, WINDOW):
        window = raw[at : min(end, at + WINDOW + 4096)]
        for count, field in enumerate(_ESSENTIAL.finditer(window.lower())):
            if count == 16:
                break
            found.setdefault(field[0].partition(b":")[0], window[field.start() + 1 : field.end()])
    return b"\n".join(found.values())


def parse(block: bytes, decoder: Decoder) -> Headers:
    if block.isascii():
        text = decoder.text(block)
    else:
        # Field by field. RFC 6532 allows UTF-8; other raw text is, as mail clients take it, in the body's charset.
        label = match[1].decode().lower() if (match := _CHARSET.search(block)) else ""
        fields = _ONE_FIELD.findall(block)
        text = "\n".join(decoder.text(field, _label(field, label)) for field in fields)
    found = [(name.lower(), value) for name, value in _FIELDS.findall(text.replace("\r", ""))]
    if "?" not in text or "=?" not in text:  # the first search is ten times quicker
        return found
    return [(name, value if name == "content-type" else decoder.words(value)) for name, value in found]


def _label(field: bytes, of_body: str) -> str:
    if field.isascii():
        return ""
    return "utf-8" if field.decode("utf-8", "ignore").encode() == field else of_body


def first(headers: Headers) -> dict[str, str]:
    """The first value under each name."""
    return dict(reversed(headers))


def parameters(value: str, decoder: Decoder) -> dict[str, str]:
    """The parameters of a Content-Type or Content-Disposition, with RFC 2231 pieces joined and decoded."""
    found: dict[str, str] = {}
    extended = set()
    for name, star, quoted, bare in _PARAMETER.findall(value):
        name = name.lower()
        if star:
            found[name] = found.get(name, "") + (quoted or bare)
            if star.endswith("*"):
                extended.add(name)
        else:
            found.setdefault(name, quoted or bare)
    for name in extended:
        *declared, text = found[name].split("'", 2)
        found[name] = decoder.text(unquote_to_bytes(text), declared[0].lower() if declared else "")
    return found
