"""A user's report: a message that forwards others as attachments. Teaching with it means those others."""

import io
import re
from collections.abc import Iterator

from spamd.mail.charset import Decoder
from spamd.mail.message import read_headers, read_message
from spamd.mail.mime import MESSAGE_TYPES, Leaf, Walk
from spamd.mail.reading import read_parts
from spamd.mail.verdicts import untagged
from spamd.mailboxes.compression import is_packed
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable
from spamd.mailboxes.mailbox import MOST_MESSAGE_BYTES, Reading, read_mailbox
from spamd.mailboxes.place import Place

_MOST_PARTS = 8000
_BOUNCE_SENDER = re.compile(r"mailer-daemon|mail delivery (?:sub)?system|<>", re.I)
_NOT_REPORTS = re.compile(r"multipart/digest|report-type\W+(?:delivery-status|disposition-notification)", re.I)
_TAGS = r"(?:\s*+\[[^\[\]:]{1,30}\]){0,3}\W{0,3}"
_FORWARDED = re.compile(
    rf"{_TAGS}(?:fwd?|wg|tr|rv|i|enc|doorst|vs|vb|vl|pd|ilt|továbbítás|пересл|πρθ|转发|轉寄|転送|전달) ?[:\uff1a]"
    r"|.*\(fwd\)\s*\Z",
    re.I,
)
_REPLY = re.compile(rf"{_TAGS}(?:re|aw|sv|r|antw|odp|res)(?:\[\d+\])? ?:", re.I)
_ABOUT_SPAM = re.compile(r"\b(?:spam|junk|phishing)\b", re.I)
_FORWARD_LINE = re.compile(
    r"--- ?(?:forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado|messaggio inoltrato"
    r"|doorgestuurd bericht|mensagem encaminhada|пересылаемое сообщение)|begin forwarded message:",
    re.I,
)
_SENDER = (
    r"\b(?:from|von|absender|de|expéditeur|remitente|da|mittente|van|fra|från|od|nadawca|kimden|feladó|lähettäjä|από|от"
    r"|від|发件人|寄件者|差出人|보낸 ?사람)\*? ?[:\uff1a]"
)
_ANOTHER_HEADER = r".{0,200}?\w\*? ?[:\uff1a][\s*]"
_QUOTED_SENDER = re.compile(_SENDER, re.I)
_QUOTED_HEADERS = re.compile(_SENDER + 2 * _ANOTHER_HEADER, re.I)
_DOMAIN = re.compile(r"@([\w.-]+)")
_QUOTE_WITHIN = 2000  # characters; a reporter says little
MAY_BE_REPORT = "a forward, which may be a user's report"
_AS_ATTACHMENT = "forward it as an attachment. If this is itself the message, give it to `spamd train --all`"
_INLINE = f"a message forwarded inline, which would teach its reporter's own words: {_AS_ATTACHMENT}"
_UNCLEAR = f"it seems to be a report, but of no message that can be taken from it: {_AS_ATTACHMENT}"


def meant_by(mail: Mail, label: str, *, is_report: bool, everything: bool = False) -> Iterator[Found]:
    """What teaching a message as "spam" or "ham" means, or with neither, forgetting it.

    `is_report` if it was put where reports go. In a mailbox, a message is itself, whatever is attached to it.
    """
    if is_report:
        attached = _attached(mail)
        for leaf in attached:
            yield from _read(leaf, mail)
        # What we doubted and the user wants is the message itself, though it may well be a forward.
        is_itself = everything or (label == "ham" and mail.verdict in ("spam", "unsure"))
        if label and not (attached or is_itself) and (cause := _why_no_report(mail, label)):
            yield Unreadable(mail.source, cause, mail.folder)
        elif not (attached and label):  # a report can have been taught as itself, so forgetting means that too
            yield mail
    elif label == "spam" and not (everything or mail.folder.is_junk) and _may_be_report(mail):
        yield LeftOut(mail.source, MAY_BE_REPORT, mail.folder)
    else:
        yield mail


def _attached(mail: Mail) -> list[Leaf]:
    """Empty for a bounce, a digest or a list's post, which are mail in their own right."""
    decoder = Decoder()
    _, fields, body = read_headers(mail.raw, decoder)
    declared = fields.get("content-type", "")
    if (
        not declared.lower().startswith(("multipart/", "message/"))
        or _NOT_REPORTS.search(declared)
        or _BOUNCE_SENDER.search(fields.get("from", ""))
        or fields.get("return-path", "").strip() == "<>"
        or "x-failed-recipients" in fields
        or "list-id" in fields
    ):
        return []
    leaves = Walk(decoder, descend=False, most_parts=_MOST_PARTS).leaves(mail.raw, body, len(mail.raw), fields)
    if any(leaf.type.endswith("delivery-status") for leaf in leaves):
        return []
    return [leaf for leaf in leaves if leaf.type in MESSAGE_TYPES or leaf.filename.lower().endswith((".eml", ".msg"))]


def _read(leaf: Leaf, report: Mail) -> Iterator[Found]:
    content = leaf.content(MOST_MESSAGE_BYTES)
    if is_packed(content):
        yield Unreadable(report.source, "an attached archive that is named like a message", report.folder)
        return
    for found in filter(None, read_mailbox(io.BytesIO(content), report.source, Reading(Place(""), single=True))):
        yield found._replace(folder=report.folder)


def _may_be_report(mail: Mail) -> bool:
    subject = read_headers(mail.raw, Decoder())[1].get("subject", "").strip()[:200]
    if subject and not (_FORWARDED.match(subject) or _ABOUT_SPAM.search(untagged(subject))):
        return False
    return bool(_attached(mail) or _why_no_report(mail, "spam"))


def _why_no_report(mail: Mail, label: str) -> str:
    """For a message with none attached that we can take. Nothing if it is no attempt at a report."""
    message = read_message(mail.raw)
    subject, sender = message.subject[:200], message.header("from").lower()
    if not sender or _REPLY.match(subject) or (label == "ham" and message.header("list-id")):
        return ""
    reading = read_parts(message.parts)
    text = " ".join(" ".join(reading.unused + reading.seen).split())[:_QUOTE_WITHIN]
    is_forward = _FORWARDED.match(subject) or message.header("x-forwarded-message-id")
    is_local = not set(_DOMAIN.findall(sender)).isdisjoint(_DOMAIN.findall(message.header("to").lower()))
    if _FORWARD_LINE.search(text) or (is_forward and _QUOTED_SENDER.search(text)):
        return _INLINE
    if label == "spam" and is_local and _QUOTED_HEADERS.search(text):
        return _INLINE
    # Such as a screenshot, winmail.dat, or a message that a list has passed on.
    has_attachment = any(part.filename or part.type in MESSAGE_TYPES for part in message.parts)
    is_about_mail = is_forward or _ABOUT_SPAM.search(subject)
    return _UNCLEAR if label == "spam" and is_local and has_attachment and is_about_mail else ""
