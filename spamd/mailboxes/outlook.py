"""An Outlook .msg as an Internet message. Outlook keeps the headers as they came, but not the body's bytes."""

import base64
from urllib.parse import quote

import oxmsg

from spamd.errors import NotMailError

_BOUNDARY = "=_outlook"


def from_outlook(data: bytes) -> bytes:
    try:
        saved = oxmsg.Message.load(data)
        headers = {name.lower(): f"{name}: {value}" for name, value in saved.message_headers.items()}
    except Exception:
        raise NotMailError("not mail but an office document, or a damaged Outlook message") from None
    if not all(attachment.attached_by_value for attachment in saved.attachments):
        # Learning the report in place of the message would be the wrong lesson.
        raise NotMailError("an Outlook message with another inside it; save the inner message instead")
    date = saved.sent_date and saved.sent_date.strftime("%a, %d %b %Y %H:%M:%S +0000")
    for name, value in (("From", saved.sender), ("Subject", saved.subject), ("Date", date)):
        if value:
            headers.setdefault(name.lower(), f"{name}: {' '.join(value.split())}")
    headers["content-type"] = f'Content-Type: multipart/mixed; boundary="{_BOUNDARY}"'
    headers.pop("content-transfer-encoding", None)
    kind = "html" if saved.html_body else "plain"
    parts = [(f"text/{kind}; charset=utf-8", (saved.html_body or saved.body or "").encode("utf-8", "replace"))]
    for attachment in saved.attachments:
        name = quote(attachment.file_name or "", errors="replace")
        parts.append((f"application/octet-stream; name*=utf-8''{name}", attachment.file_bytes or b""))
    lines = [*headers.values(), ""]
    for declared, content in parts:
        lines += [f"--{_BOUNDARY}", f"Content-Type: {declared}", "Content-Transfer-Encoding: base64", ""]
        lines.append(base64.encodebytes(content).decode())
    return "\n".join([*lines, f"--{_BOUNDARY}--\n"]).encode("utf-8", "replace")
