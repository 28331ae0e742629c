"""The part of a message that the filter reads, and the form in which the ledger keeps it."""

import re
import threading
from typing import Literal, NamedTuple

import orjson
import zstandard

from spamd.mail import headers
from spamd.mail.charset import Decoder
from spamd.mail.headers import Headers
from spamd.mail.mime import Leaf, Walk
from spamd.mail.raw import Raw, has_pair
from spamd.mail.verdicts import untagged

TEXT_BUDGET = 256 << 10  # bytes as sent, over all parts

# Bare text may open with "Note: ...". It takes one of these names to make a header block.
MAIL_HEADERS = frozenset(
    {"from", "to", "subject", "date", "received", "message-id", "content-type", "mime-version", "return-path"}
)
_SIGNATURE = "-- "
_QUOTED_FROM = re.compile(rb"\n>++From ")


class _Codecs(threading.local):
    """Setting them up costs as much as one message does, and threads cannot share them."""

    def __init__(self) -> None:
        self.compressor, self.decompressor = zstandard.ZstdCompressor(level=1), zstandard.ZstdDecompressor()


_CODECS = _Codecs()

Form = Literal["plain", "html", "calendar", ""]
_FORMS: dict[str, Form] = {
    **dict.fromkeys(("text/html", "application/xhtml+xml", "image/svg+xml"), "html"),
    **dict.fromkeys(("html", "htm", "shtml", "xhtml", "svg"), "html"),
    **dict.fromkeys(("text/calendar", "text/x-vcalendar", "application/ics", "ics"), "calendar"),
}


def form_of(type: str, filename: str) -> Form:
    """How a part is shown; nothing if it is no text. A file is opened by its name, whatever its type."""
    by_name = _FORMS.get(filename.rpartition(".")[2].strip().lower()) if "." in filename else None
    return _FORMS.get(type) or by_name or ("plain" if type.startswith("text/") else "")


class Part(NamedTuple):
    type: str
    details: str  # charset, transfer encoding and file name
    text: str
    shown: bool

    @property
    def filename(self) -> str:
        return self.details.split(" ", 2)[-1]


class Message(NamedTuple):
    headers: Headers
    subject: str
    parts: list[Part]

    def header(self, name: str) -> str:
        return next((" ".join(value.split()) for found, value in self.headers if found == name), "")

    def pack(self) -> bytes:
        return _CODECS.compressor.compress(orjson.dumps(self, default=tuple))

    @classmethod
    def unpack(cls, stored: bytes) -> Message:
        fields, subject, parts = orjson.loads(_CODECS.decompressor.decompress(stored))
        return cls([(name, value) for name, value in fields], subject, [Part(*part) for part in parts])


def read_headers(raw: Raw, decoder: Decoder) -> tuple[Headers, dict[str, str], int]:
    """Every header, the first of each name, and where the body begins."""
    block, body = headers.split(raw, 0, len(raw))
    fields = headers.parse(block, decoder)
    first = headers.first(fields)
    if MAIL_HEADERS.isdisjoint(first) and body - len(block) < 3 and len(first) < 4:
        return [], {}, 0
    return fields, first, body


def read_message(raw: Raw) -> Message:
    """Read a message with CRLF line ends. Any bytes give a result, at a bounded cost."""
    decoder = Decoder()
    fields, first, body = read_headers(raw, decoder)
    leaves = Walk(decoder).leaves(raw, body, len(raw), first)
    parts = [
        Part(
            leaf.type,
            f"{leaf.charset} {leaf.encoding} {leaf.filename}",
            _text(leaf, budget, decoder) if budget else leaf.subject,
            leaf.shown,
        )
        for leaf, budget in zip(leaves, _budgets(leaves), strict=True)
    ]
    return Message(fields, untagged(first.get("subject", "")), parts)


def _budgets(leaves: list[Leaf]) -> list[int]:
    sizes = [leaf.end - leaf.start if form_of(leaf.type, leaf.filename) else 0 for leaf in leaves]
    return fair_shares(sizes, TEXT_BUDGET)


def fair_shares(sizes: list[int], budget: int) -> list[int]:
    """Divide a budget so that a large piece cannot starve a small one."""
    if sum(sizes) <= budget:
        return sizes
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], budget // (len(sizes) - done))
        budget -= shares[index]
    return shares


def _text(leaf: Leaf, budget: int, decoder: Decoder) -> str:
    text = decoder.text(unquoted(leaf.content(budget)), leaf.charset).replace("\r", "")
    return (_unflowed(text) if leaf.is_flowed else text).strip()


def _unflowed(text: str) -> str:
    """A line that ends in a space goes on in the next, if both are quoted alike (RFC 3676 4.1)."""
    pieces, open_depth = [], -1
    for line in text.split("\n"):
        depth = len(line) - len(content := line.lstrip(">"))
        content = content.removeprefix(" ")
        if depth != open_depth or content == _SIGNATURE:
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        open_depth = depth if content.endswith(" ") and content != _SIGNATURE else -1
        pieces.append(content if open_depth < 0 else content[:-1])
    return "".join(pieces)


def unquoted(body: bytes) -> bytes:
    """Mailbox formats disagree on how to quote "From " lines, so all quoting goes."""
    has_quotes = body.startswith(b">") or has_pair(body, b"\n>")
    return _QUOTED_FROM.sub(b"\nFrom ", b"\n" + body)[1:] if has_quotes else body
