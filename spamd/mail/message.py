"""The part of a message that the filter reads, and the form in which the ledger keeps it."""

import re
from typing import NamedTuple

import orjson
import zstandard

from spamd.mail import headers
from spamd.mail.charset import Decoder
from spamd.mail.headers import Headers
from spamd.mail.mime import Leaf, Walk
from spamd.mail.raw import Raw
from spamd.mail.verdicts import untagged

TEXT_BUDGET = 256 << 10  # bytes as sent, over all parts

# Bare text may open with "Note: ...". It takes one of these names to make a header block.
MAIL_HEADERS = frozenset(
    {"from", "to", "subject", "date", "received", "message-id", "content-type", "mime-version", "return-path"}
)
_QUOTED_FROM = re.compile(rb"\n>++From ")
_ANY_QUOTED_FROM = re.compile(rb">From ")  # twice as quick as `in`
# Setting these up costs as much as one message does. They are for one thread, as all work on the ledger is.
_COMPRESSOR, _DECOMPRESSOR = zstandard.ZstdCompressor(level=1), zstandard.ZstdDecompressor()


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
        return _COMPRESSOR.compress(orjson.dumps(self, default=tuple))

    @classmethod
    def unpack(cls, stored: bytes) -> "Message":
        fields, subject, parts = orjson.loads(_DECOMPRESSOR.decompress(stored))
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
    return fair_shares([leaf.end - leaf.start if leaf.type.startswith("text/") else 0 for leaf in leaves], TEXT_BUDGET)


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
    return decoder.text(unquoted(leaf.content(budget)), leaf.charset).replace("\r", "").strip()


def unquoted(body: bytes) -> bytes:
    """Mailbox formats disagree on how to quote "From " lines, so all quoting goes."""
    return _QUOTED_FROM.sub(b"\nFrom ", b"\n" + body)[1:] if _ANY_QUOTED_FROM.search(body) else body
