"""The folded text that a message's features are taken from, within a budget however large the message is."""

from functools import lru_cache
from typing import NamedTuple

import cython

from spamd.bayes.folding import fold
from spamd.bayes.tokens import Section
from spamd.mail.message import Message
from spamd.mail.origin import outsider
from spamd.mail.reading import read_parts, within
from spamd.mail.verdicts import is_verdict, untagged

BODY = "body"
UNSEEN = ("hidden text", "comments", "unused alternative")

# Characters read of each section. Views count a text's chunks in 16 bits.
_HEADERS_ROOM, _SUBJECT_ROOM, _BODY_ROOM, _MARKUP_ROOM, _UNSEEN_ROOM = 16_000, 1_000, 96_000, 12_000, 8_000
_MOST_HEADERS = 200
_SENDER_ROOM, _START_ROOM = 300, 120
_MUCH_HIDDEN = 300  # characters; newsletters hide a shorter line, which clients show as a preview

# What delivery or a mailbox adds, drops or rewrites.
_IGNORED_PREFIXES = ("x-mozilla-", "x-gm-", "x-imap", "x-evolution", "x-sieve")
_IGNORED = frozenset(
    {
        *("subject", "return-path", "delivered-to", "x-original-to", "envelope-to", "delivery-date", "bcc"),
        *("resent-bcc", "status", "x-status", "x-keywords", "x-uid", "x-uidl", "content-length", "lines"),
        *("x-account-key", "x-gmail-labels", "x-label", "x-envelope-from", "x-envelope-to"),
    }
)


class Sections(NamedTuple):
    headers: Section
    client: Section
    subject: Section
    body: Section
    size: Section
    markup: Section
    tricks: Section
    sender: Section
    itself: Section
    unseen: Section  # each under the name of its view

    @property
    def subject_and_body(self) -> Section:
        return self.subject + self.body


def sections_of(message: Message) -> Sections:
    reading, disguised = read_parts(message.parts), list[str]()
    subject = _folded([untagged(message.subject)], _SUBJECT_ROOM, disguised)  # a stored one may still have a tag
    body = _folded(reading.seen, _BODY_ROOM, disguised)
    hidden = _folded(reading.hidden, _BODY_ROOM, disguised)
    unseen = hidden, _folded(reading.asides, _UNSEEN_ROOM, disguised), _folded(reading.unused, _UNSEEN_ROOM, disguised)
    tricks = [("", "disguised-letters")] if disguised else []
    if hidden:
        hides = len("".join(hidden.split()))
        tricks += [("", "hidden-text")] * (hides > _MUCH_HIDDEN) + [("", "mostly-hidden")] * (hides > len(body))
    markup = within(reading.markup, _MARKUP_ROOM - 4 * len(reading.markup), is_prose=False)
    start = "".join("".join([text[:_START_ROOM] for text in (body, *unseen)]).split())
    return Sections(
        _headers(message),
        _client(message),
        [("", subject)],
        [("", body)],
        [("subject", f"<{1 << len(subject).bit_length()}"), ("body", f"<{1 << len(body).bit_length()}")],
        [("", _folded(markup, _MARKUP_ROOM, None))],
        tricks,
        _sender(message),
        [("start", f"{start}:"), ("subject and start", f"{''.join(subject.split())}:{start}")],
        [(UNSEEN[at], unseen[at]) for at in range(len(UNSEEN)) if unseen[at]],
    )


@cython.cfunc
def _folded(texts: list[str], room: int, disguised: list[str] | None) -> str:
    if not texts:
        return ""
    if len(texts) == 1 and len(texts[0]) <= room and texts[0].isascii():  # as most are
        return texts[0].lower().strip()
    room -= 2 * len(texts)  # each can gain a line end, and a space where it is cut
    return "\n".join(within([fold(text, disguised) for text in within(texts, room)], room)).strip()


@lru_cache(maxsize=2048)
def _is_read(name: str) -> bool:
    return name not in _IGNORED and not name.startswith(_IGNORED_PREFIXES) and not is_verdict(name)


def _headers(message: Message) -> Section:
    fields = [field for field in message.headers if _is_read(field[0])]
    del fields[_MOST_HEADERS // 2 : max(0, len(fields) - _MOST_HEADERS // 2)]
    values = within([fold(value) for _, value in fields], _HEADERS_ROOM)
    return [(fields[at][0], values[at]) for at in range(len(fields))]


def _sender(message: Message) -> Section:
    """Its address, and its name at its domain: a newsletter may vary either one."""
    for name, value in message.headers:
        if name == "from":
            shown, _, address = "".join(fold(value[-_SENDER_ROOM:]).split()).replace('"', "").rpartition("<")
            address = address.partition(">")[0]
            return [("address", address), ("name", f"{shown}@{address.rpartition('@')[2]}" if shown else address)]
    return []


def _client(message: Message) -> Section:
    if not (origin := outsider(message)):
        return []
    helo, name, address = [each.lower() for each in origin]
    network = ":".join(address.split(":")[:3]) if ":" in address else address.rpartition(".")[0]
    domain = name.partition(".")[2] if name.count(".") > 1 else name
    return [
        ("address", address),
        ("network", network),
        ("name", name or "none"),
        ("domain", domain),
        ("helo", helo[:255]),
    ]
