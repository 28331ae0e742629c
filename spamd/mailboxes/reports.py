"""A user's report: a message that forwards others as attachments. Teaching with it means those others."""

import io
import re
from collections.abc import Iterator

from spamd.mail.charset import Decoder
from spamd.mail.html import render
from spamd.mail.message import read_headers, read_message
from spamd.mail.mime import MESSAGE_TYPES, Leaf, Walk
from spamd.mailboxes.archives import is_tar, is_zip
from spamd.mailboxes.compression import unpacker_for
from spamd.mailboxes.found import Found, LeftOut, Mail, Unreadable
from spamd.mailboxes.mailbox import MOST_MESSAGE_BYTES, Reading, read_mailbox
from spamd.mailboxes.place import Place

_MOST_PARTS = 8000
_BOUNCE_SENDER = re.compile(r"mailer-daemon|mail delivery (?:sub)?system|<>", re.I)
_NOT_REPORTS = re.compile(r"multipart/digest|report-type\W+(?:delivery-status|disposition-notification)", re.I)
_FORWARDED = re.compile(
    r"\W{0,3}(?:fwd?|wg|tr|rv|i|enc|doorst|vs|vb|vl|pd|ilt|továbbítás|пересл|πρθ"
    r"|转发|轉寄|転送|전달) ?[:\uff1a]|.*\(fwd\)\s*\Z",
    re.I,
)
_FORWARD_LINE = re.compile(
    r"--- ?(?:forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado|messaggio inoltrato"
    r"|doorgestuurd bericht|mensagem encaminhada|пересылаемое сообщение)|begin forwarded message:",
    re.I,
)
_QUOTED_SENDER = re.compile(
    r"\b(?:from|von|de|da|van|fra|från|od|lähettäjä|от|发件人|寄件者|差出人)\*? ?[:\uff1a]", re.I
)
MAY_BE_REPORT = "a forward, which may be a user's report"
_INLINE = "a message forwarded inline, which would teach its reporter's own words: forward it as an attachment"


def meant_by(mail: Mail, label: str, *, is_report: bool, everything: bool = False) -> Iterator[Found]:
    """What teaching a message as "spam" or "ham" means, or with neither, forgetting it.

    `is_report` if it was put where reports go. In a mailbox, a message is itself, whatever is attached to it.
    """
    if is_report:
        attached = _attached(mail)
        for leaf in attached:
            yield from _read(leaf, mail)
        # What we tagged and the user wants is the message itself, though it may well be a forward.
        if label and not (attached or everything or (label, mail.verdict) == ("ham", "spam")) and _is_inline(mail):
            yield Unreadable(mail.source, _INLINE, mail.folder)
        elif not (attached and label):  # a report can have been taught as itself, so forgetting means that too
            yield mail
    elif label == "spam" and not (everything or mail.folder.fits) and _may_be_report(mail):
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
    if is_zip(content) or is_tar(content) or (unpacker_for(content) and content[0] < 0xFE):
        yield Unreadable(report.source, "an attached archive that is named like a message", report.folder)
        return
    for found in filter(None, read_mailbox(io.BytesIO(content), report.source, Reading(Place(""), single=True))):
        yield found._replace(folder=report.folder)


def _may_be_report(mail: Mail) -> bool:
    subject = read_headers(mail.raw, Decoder())[1].get("subject", "").strip()
    forwarded = _FORWARDED.match(subject)
    is_bare = len(subject) < 30 and (not subject or "spam" in subject.lower())
    return bool(((forwarded or is_bare) and _attached(mail)) or (forwarded and _is_inline(mail)))


def _is_inline(mail: Mail) -> bool:
    message = read_message(mail.raw)
    text = " ".join(render(part.text).text if part.type == "text/html" else part.text for part in message.parts)
    if _FORWARDED.match(message.subject) or message.header("x-forwarded-message-id"):
        return bool(_FORWARD_LINE.search(text) or _QUOTED_SENDER.search(text))
    return bool(_FORWARD_LINE.search(text, 0, 2000)) and not message.subject.lower().startswith("re:")
