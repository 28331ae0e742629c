"""A user's report: a message that forwards others as attachments. Teaching with it means those others."""

import io
import re

from spamd.mail.charset import Decoder
from spamd.mail.message import read_headers
from spamd.mail.mime import MESSAGE_TYPES, Walk
from spamd.mailboxes.mailbox import MOST_MESSAGE_BYTES, Found, Mail, read_mailbox

_MOST_PARTS = 8000
_BOUNCE_SENDER = re.compile(r"mailer-daemon|mail delivery (?:sub)?system|<>", re.I)
_NOT_REPORTS = re.compile(r"multipart/digest|report-type\W+(?:delivery-status|disposition-notification)", re.I)


def meant_by(found: Found, *, forgetting: bool) -> list[Found]:
    """What teaching with a message means. An index teaches a report as itself, so forgetting one means that too."""
    inside = unwrap(found) if isinstance(found, Mail) else []
    return [*inside, found] if forgetting else inside or [found]


def unwrap(mail: Mail) -> list[Found]:
    """The attached messages. Empty for a bounce, a digest or a list's post, which are mail in their own right."""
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
    attached = [
        leaf.content(MOST_MESSAGE_BYTES)
        for leaf in leaves
        if leaf.type in MESSAGE_TYPES or leaf.filename.lower().endswith((".eml", ".msg"))
    ]
    return [found for content in attached for found in read_mailbox(io.BytesIO(content), mail.source, single=True)]
