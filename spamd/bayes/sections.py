"""The folded text that a message's features are taken from, within a budget however large the message is."""

from functools import lru_cache
from typing import NamedTuple

import cython

from spamd.bayes.folding import fold
from spamd.mail.hiding import Hiding
from spamd.mail.html import render
from spamd.mail.message import Message, fair_shares
from spamd.mail.verdicts import is_verdict, untagged

# Characters read of each section.
_HEADERS_ROOM, _SUBJECT_ROOM, _BODY_ROOM, _MARKUP_ROOM, _OPENING_ROOM = 16_000, 1_000, 96_000, 12_000, 4_000
_MOST_HEADERS = 200
_SENDER_ROOM, _START_ROOM = 300, 120
# As a field of their own, these cut ranking errors by 3 to 9% on every public set.
_OPENING_CHUNKS = 30

# What delivery or a mailbox adds, drops or rewrites.
_IGNORED_PREFIXES = ("x-mozilla-", "x-gm-", "x-imap", "x-evolution", "x-sieve")
_IGNORED = frozenset(
    {
        *("subject", "return-path", "delivered-to", "x-original-to", "envelope-to", "delivery-date", "bcc"),
        *("resent-bcc", "status", "x-status", "x-keywords", "x-uid", "x-uidl", "content-length", "lines"),
        *("x-account-key", "x-gmail-labels", "x-label"),
    }
)


Section = list[tuple[str, str]]  # texts, each with a title that sets its tokens apart: a header's name, or nothing


class Sections(NamedTuple):
    headers: Section
    subject: Section
    body: Section
    opening: Section
    markup: Section
    sender: Section
    itself: Section

    @property
    def subject_and_body(self) -> Section:
        return self.subject + self.body


def sections_of(message: Message) -> Sections:
    body, markup = _body_and_markup(message)
    subject = fold(untagged(message.subject)[:_SUBJECT_ROOM])[:_SUBJECT_ROOM]  # a stored one may still have a tag
    opening = " ".join(body.split(None, _OPENING_CHUNKS)[:_OPENING_CHUNKS])[:_OPENING_ROOM]
    start = opening[:_START_ROOM].replace(" ", "")
    itself = [("start", f"{start}:"), ("subject and start", f"{''.join(subject.split())}:{start}")]
    return Sections(
        _headers(message), [("", subject)], [("", body)], [("", opening)], [("", markup)], _sender(message), itself
    )


@lru_cache(maxsize=2048)
def _is_read(name: str) -> bool:
    return name not in _IGNORED and not name.startswith(_IGNORED_PREFIXES) and not is_verdict(name)


def _headers(message: Message) -> Section:
    fields = [field for field in message.headers if _is_read(field[0])]
    del fields[_MOST_HEADERS // 2 : max(0, len(fields) - _MOST_HEADERS // 2)]
    values = _within([fold(value) for _, value in fields], _HEADERS_ROOM)
    return [(fields[at][0], values[at]) for at in range(len(fields))]


def _sender(message: Message) -> Section:
    """Its address, and its name at its domain: a newsletter may vary either one."""
    for name, value in message.headers:
        if name == "from":
            shown, _, address = "".join(fold(value[-_SENDER_ROOM:]).split()).replace('"', "").rpartition("<")
            address = address.partition(">")[0]
            return [("address", address), ("name", f"{shown}@{address.rpartition('@')[2]}" if shown else address)]
    return []


def _body_and_markup(message: Message) -> tuple[str, str]:
    texts, markup, hiding = [], [], Hiding()
    for kind, details, text, shown in message.parts:
        markup.append(f"{kind} {details}")
        if shown and text:
            if kind == "text/html":
                text, tags = render(text, hiding)
                markup.append(tags)
            texts.append(text)
    room = _BODY_ROOM - 2 * len(texts)  # each can gain a line end, and a space where it is cut
    body = "\n".join(_within([fold(text) for text in _within(texts, room)], room))
    return body, fold("\n".join(_within(markup, _MARKUP_ROOM)))[:_MARKUP_ROOM]


@cython.cfunc
def _within(texts: list[str], budget: int) -> list[str]:
    """Cut texts to a budget, keeping both ends of each: filler in front must not hide what follows."""
    if sum(map(len, texts)) <= budget:
        return texts
    texts = [" ".join(text.split()) for text in texts]
    return [
        text if len(text) <= share else f"{text[: share // 2]} {text[len(text) - share // 2 :]}"
        for text, share in zip(texts, fair_shares(list(map(len, texts)), budget), strict=True)
    ]
