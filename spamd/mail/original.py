"""A stored copy as it was before any filter saw it: without our stamp, a subject tag or SpamAssassin's wrapper."""

import re
from typing import NamedTuple

from spamd.mail import headers
from spamd.mail.charset import Decoder
from spamd.mail.message import read_headers
from spamd.mail.mime import Walk
from spamd.mail.raw import with_crlf
from spamd.mail.stamp import BY_MILTER, encoded_words, unstamp

_MOST_WRAPPERS = 3
_LONGEST_TAG = 60
_ORIGINAL_PART = b"x-spam-type=original"
_WRAPPER_BYTES = 1 << 16  # SpamAssassin's headers and report lie within these
_KEPT_SUBJECT = re.compile(rb"-(?i:Prev|Orig)-(?i:Subject):")
_SUBJECT = re.compile(rb"^subject[ \t]*+:.*+(?:\n[ \t].*+)*+", re.I | re.M)
_RECEIVED = re.compile(rb"^Received:.*+(?:\n[ \t].*+)*+\n", re.M)


class Original(NamedTuple):
    raw: bytes
    verdict: str  # what we stamped on it, if it came through the relay
    delivered: bytes  # without our own marks, but still with the other filters'
    trail: bytes  # what was cut off above our stamp


def original_of(stored: bytes) -> Original:
    raw, verdict, trail = _without_ours(stored)
    delivered = raw
    for _ in range(_MOST_WRAPPERS):
        if not (inner := _unwrapped(raw)):
            break
        raw, inner_verdict, _ = _without_ours(inner)
        verdict = verdict or inner_verdict
    return Original(_with_kept_subject(raw), verdict, delivered, trail)


def _without_ours(stored: bytes) -> tuple[bytes, str, bytes]:
    raw, verdict, tag = unstamp(stored)
    trail = stored[: len(stored) - len(raw)]
    if BY_MILTER.encode() in trail.rpartition(b"(spamd-relay)")[2] and (
        hidden := _RECEIVED.search(raw, 0, _WRAPPER_BYTES)
    ):
        # The mail server's own, which it does not show to a milter.
        raw, trail = raw[: hidden.start()] + raw[hidden.end() :], trail + hidden[0]
    if tag and (subject := _one_line(_first_headers(raw).get("subject", ""))).startswith(tag := _one_line(tag)):
        raw = _with_subject(raw, subject.removeprefix(tag))
    return raw, verdict, trail


def _unwrapped(raw: bytes) -> bytes:
    """`report_safe` 1 attaches the message to a report, and 2 attaches it as plain text."""
    if raw.find(_ORIGINAL_PART, 0, _WRAPPER_BYTES) < 0:
        return b""
    decoder = Decoder()
    _, fields, body = read_headers(raw, decoder)
    leaves = Walk(decoder, descend=False).leaves(raw, body, len(raw), fields)
    if len(leaves) != 2 or raw.find(_ORIGINAL_PART, leaves[0].end, leaves[1].start) < 0:
        return b""
    report, original = leaves
    if report.type != "text/plain" or original.type not in ("message/rfc822", "text/plain"):
        return b""
    inner = with_crlf(original.content(len(raw)))
    # SpamAssassin gives its report the message's own id and date.
    ours, theirs = (
        [_one_line(each.get(name, "")) for name in ("message-id", "date")] for each in (fields, _first_headers(inner))
    )
    return inner if all(mine == other or not other for mine, other in zip(ours, theirs, strict=True)) else b""


def _with_kept_subject(raw: bytes) -> bytes:
    """A site can choose any tag, but its filter keeps the old subject in a header."""
    if _KEPT_SUBJECT.search(raw, 0, min(raw.find(b"\r\n\r\n"), headers.HEADER_BUDGET)):
        fields = _first_headers(raw)
        subject = _one_line(fields.get("subject", ""))
        for name, value in fields.items():
            if name.endswith(("spam-prev-subject", "spam-orig-subject")):
                kept = _one_line(value).replace("(nonexistent)", "")
                if subject.endswith(kept) and len(subject) - len(kept) <= _LONGEST_TAG:
                    return _with_subject(raw, kept)
    return raw


def _first_headers(raw: bytes) -> dict[str, str]:
    return read_headers(raw, Decoder())[1]


def _one_line(value: str) -> str:
    return " ".join(value.split())


def _with_subject(raw: bytes, subject: str) -> bytes:
    field = _SUBJECT.search(raw, 0, headers.split(raw, 0, len(raw))[1])
    line = f"Subject: {encoded_words(subject.strip())}\r".encode()
    return raw[: field.start()] + line + raw[field.end() :] if field else raw
