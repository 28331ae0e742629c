"""The part of a message that the filter reads, its identity, and the form in which the ledger keeps it."""

import hashlib
import re
from typing import NamedTuple

import orjson
import zstandard

from spamd.mail import headers
from spamd.mail.charset import Decoder
from spamd.mail.headers import Headers
from spamd.mail.mime import Leaf, Walk
from spamd.mail.raw import Raw

TEXT_BUDGET = 256 << 10  # bytes as sent, over all parts

# Bare text may open with "Note: ...". It takes one of these names to make a header block.
_MAIL_HEADERS = frozenset(
    {"from", "to", "subject", "date", "received", "message-id", "content-type", "mime-version", "return-path"}
)
_SUBJECT_TAGS = re.compile(r"\A(?:\s*+(?:\[spam\]|\*{3,5} ?spam ?\*{3,5}))++\s*+", re.I)
_QUOTED_FROM = re.compile(rb"\n>++From ")
_ANY_QUOTED_FROM = re.compile(rb">From ")  # twice as quick as `in`


class Part(NamedTuple):
    type: str
    details: str  # charset, transfer encoding and file name
    text: str
    shown: bool


class Message(NamedTuple):
    headers: Headers
    subject: str
    parts: list[Part]

    def header(self, name: str) -> str:
        return next((" ".join(value.split()) for found, value in self.headers if found == name), "")

    def pack(self) -> bytes:
        return zstandard.compress(orjson.dumps(self, default=tuple), 1)

    @classmethod
    def unpack(cls, stored: bytes) -> "Message":
        fields, subject, parts = orjson.loads(zstandard.decompress(stored))
        return cls([(name, value) for name, value in fields], subject, [Part(*part) for part in parts])


def read_headers(raw: Raw, decoder: Decoder) -> tuple[Headers, dict[str, str], int]:
    """Every header, the first of each name, and where the body begins."""
    block, body = headers.split(raw, 0, len(raw))
    fields = headers.parse(block, decoder)
    first = headers.first(fields)
    if _MAIL_HEADERS.isdisjoint(first) and body - len(block) < 3 and len(first) < 4:
        return [], {}, 0
    return fields, first, body


def read_message(raw: Raw) -> Message:
    """Read a message with CRLF line ends. Any bytes give a result, at a bounded cost."""
    return _read(raw)[0]


def read_identified(raw: bytes) -> tuple[str, Message]:
    """The message with its identity: a hash of what delivery and mailbox formats leave alone."""
    message, first, body = _read(raw)
    named = [first.get("from", ""), first.get("date", ""), first.get("message-id", ""), message.subject]
    digest = hashlib.sha256("\n".join("".join(value.split()) for value in named).encode())
    # Without white space, which editors trim and mail servers put into long lines.
    digest.update(b"\n" + _unquote(raw[body:]).replace("\u00a0".encode(), b"").translate(None, b" \t\r\n"))
    return digest.hexdigest()[:32], message


def _read(raw: Raw) -> tuple[Message, dict[str, str], int]:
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
    return Message(fields, _SUBJECT_TAGS.sub("", first.get("subject", "")), parts), first, body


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
    return decoder.text(_unquote(leaf.content(budget)), leaf.charset).replace("\r", "").strip()


def _unquote(body: bytes) -> bytes:
    """Mailbox formats disagree on how to quote "From " lines, so all quoting goes."""
    return _QUOTED_FROM.sub(b"\nFrom ", b"\n" + body)[1:] if _ANY_QUOTED_FROM.search(body) else body
