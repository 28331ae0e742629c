"""Tells whether two copies are one message, and so one lesson."""

import hashlib
import re
import unicodedata
from email.utils import mktime_tz, parsedate_tz

from spamd.mail.charset import Decoder
from spamd.mail.message import Message, read_headers, read_message, unquoted
from spamd.mail.raw import with_crlf
from spamd.mail.references import unescaped
from spamd.mail.verdicts import untagged

FORMER_LENGTH = 32  # tells the identities that release 0.1 stored from ours
_LENGTH = 40
_TEXT_COMPARED = 8000  # characters; of a longer text, each encoding leaves other parts unread
_COMPARED = ("text/", "message/")
_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<(style|script|title)\b.*?(?:</\1[^<>]*+>|\Z)|<[^<>]*+>", re.I | re.S)
_COMMENT = re.compile(r"\([^()]*+\)")
_ADDRESS = re.compile(r"<([^<>]*+)>\s*+\Z")
_FORMER_TAGS = re.compile(r"\A(?:\s*+(?:\[spam\]|\*{3,5} ?spam ?\*{3,5}))++\s*+", re.I)
_WRAPPER = re.compile(r'boundary="-{10}=_[0-9A-F]{8}\.[0-9A-F]{8}"')
_STEP = 1 << 20


def identity_of(message: Message) -> str:
    """A hash of what a reader is shown, which servers and clients keep when they encode a message anew.

    The ledger's text gives the same as the message did. Lessons are found by it, so it must not change.
    """
    sender, id = _COMMENT.sub("", message.header("from")), message.header("message-id").strip("<>")
    sender = address[1] if (address := _ADDRESS.search(sender)) else sender
    # Release 0.1 read no text of other types, such as an attached SVG.
    shown = [
        part if part.type.startswith(_COMPARED) else part._replace(text="") for part in message.parts if part.shown
    ]
    if id:
        texts = [
            _without_markup(part.text) if part.type == "text/html" else part.text for part in shown if not part.filename
        ]
        body = _essence("".join(texts), _TEXT_COMPARED)
    else:  # with less to go by, links and attachments count too
        body = _essence("".join([part.filename + part.text for part in shown]))
    named = (sender.lower(), _moment(message.header("date")), id, untagged(message.subject))
    return hashlib.sha256("\n".join([*map(_essence, named), body]).encode("utf-8", "replace")).hexdigest()[:_LENGTH]


def identity_of_stored(message: Message) -> str:
    """For a lesson of release 0.1, which kept SpamAssassin's wrapper: the identity of the message inside."""
    parts = message.parts
    if len(parts) > 1 and _WRAPPER.search(message.header("content-type")) and parts[0].type == "text/plain":
        if parts[1].type == "message/rfc822":
            message = Message(message.headers, parts[1].text, parts[2:])
        elif len(parts) == 2:
            message = read_message(with_crlf(parts[1].text.encode()))
    return identity_of(message)


def _without_markup(html: str) -> str:
    return unescaped(_MARKUP.sub("", html))


def _essence(text: str, most: int | None = None) -> str:
    """Without white space, which editors trim and mail servers put into long lines; and however accents are stored."""
    text = "".join(text.replace(" ", "").split())[:most]  # without spaces first, there are far fewer pieces
    if not text.isascii():
        # In pieces, since it is quadratic in a run of marks.
        text = "".join([unicodedata.normalize("NFD", text[at : at + 256]) for at in range(0, len(text), 256)])
    return text[:most]


def _moment(date: str) -> str:
    """Exchange writes the same moment in another zone."""
    try:
        parsed = parsedate_tz(date[:100])
        return str(mktime_tz((*parsed[:9], parsed[9] or 0))) if parsed else date
    except ValueError, OverflowError, IndexError:
        return date


def former_identity(raw: bytes) -> str:
    """The identity under which release 0.1 stored these bytes."""
    _, first, at = read_headers(raw, Decoder())
    named = [first.get(name, "") for name in ("from", "date", "message-id")]
    named.append(_FORMER_TAGS.sub("", first.get("subject", "")))
    digest = hashlib.sha256("\n".join("".join(value.split()) for value in named).encode() + b"\n")
    while at < len(raw):
        end = raw.find(b"\n", at + _STEP) + 1 or len(raw)
        digest.update(unquoted(raw[at:end]).replace("\u00a0".encode(), b"").translate(None, b" \t\r\n"))
        at = end
    return digest.hexdigest()[:FORMER_LENGTH]
