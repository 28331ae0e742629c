"""Our marks on a message: put on as it streams to the next hop, and taken off a delivered copy."""

import base64
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamd.mail.charset import Decoder

_FOREIGN = re.compile(rb"\n[Xx]-(?=[Ss][Pp][Aa][Mm])")
_SUBJECT = re.compile(rb"\nsubject[ \t]*+:[ \t]*+", re.I)
_VERDICT = re.compile(rb"X-Spam-Verdict: (\w+);\s+probability=[\d.]+;\s+id=\w+\r\n")
_TAG = re.compile(rb"\nX-Spam-Subject-Tag: (.*(?:\n[ \t].*)*)")
_FROM = re.compile(rb"^from:", re.I | re.M)
_MOST_STARS = 50


class Stamp(NamedTuple):
    id: str
    received: str
    verdict: str
    probability: float
    score: float
    required: float
    subject_tag: str = ""
    has_subject: bool = True

    def headers(self) -> bytes:
        spam = self.verdict == "spam"
        # Rounded down, so that "No" never stands beside a score that seems to reach the requirement.
        score = math.floor(self.score * 10) / 10
        lines = [f"Received: {self.received}"]
        if spam:
            lines.append("X-Spam-Flag: YES")
        lines.append(f"X-Spam-Status: {'Yes' if spam else 'No'}, score={score:.1f} required={self.required:.1f}")
        lines.append("X-Spam-Level: " + "*" * min(int(score), _MOST_STARS))
        if self.subject_tag:
            lines.append(f"X-Spam-Subject-Tag: {encoded_words(self.subject_tag)}")
            if not self.has_subject:
                lines.append(f"Subject: {encoded_words(self.subject_tag)}")
        # Last, because `unstamp` cuts here.
        lines.append(f"X-Spam-Verdict: {self.verdict}; probability={self.probability:.4f}; id={self.id}\r\n")
        return "\r\n".join(lines).encode()

    def apply(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The stamped message. Each chunk must end at a line end, unless it has none."""
        ours = self.headers()
        tag = self.subject_tag if self.has_subject else ""
        in_header, previous = True, b"\n"
        for chunk in chunks:
            if in_header:
                chunk = previous + chunk
                blank = chunk.find(b"\n\r\n")
                in_header = blank < 0
                header, body = (chunk, b"") if in_header else (chunk[:blank], chunk[blank:])
                header = _FOREIGN.sub(b"\nX-Original-", header)
                if tag and (subject := _SUBJECT.search(header)):
                    header, tag = header[: subject.end()] + _tagged(header[subject.end() :], tag), ""
                previous, chunk = chunk[-1:], (header + body)[1:]
            if ours and chunk.startswith((b" ", b"\t")):
                ours += b"\r\n"  # such a message has no headers, and its first line must not continue ours
            yield ours + chunk
            ours = b""
        if ours:
            yield ours


def encoded_words(text: str) -> str:
    """RFC 2047, in words short enough for a line."""
    if text.isascii():
        return text
    pieces = (text[at : at + 9].encode() for at in range(0, len(text), 9))
    return "\r\n ".join(f"=?utf-8?b?{base64.b64encode(piece).decode()}?=" for piece in pieces)


def _tagged(subject: bytes, tag: str) -> bytes:
    if not tag.isascii() and subject.lstrip().startswith(b"=?"):
        tag += " "  # a reader drops the space between two encoded words
    return encoded_words(tag).encode() + b" " + subject


def unstamp(raw: bytes) -> tuple[bytes, str, str]:
    """A delivered copy without our headers and all that later hops put on top; our verdict; and our subject tag."""
    blank = raw.find(b"\r\n\r\n")
    ours = _VERDICT.search(raw, 0, len(raw) if blank < 0 else blank + 2)
    if not ours or raw[ours.start() - 1 : ours.start()] != b"\n":
        return raw, "", ""
    tag = _TAG.search(raw, 0, ours.start())
    # Some servers reorder headers. Then ours are not on top, and nothing can be cut.
    rest = raw if _FROM.search(raw, 0, ours.start()) else raw[ours.end() :]
    return rest, ours[1].decode(), Decoder().words(tag[1][:1000].decode("utf-8", "replace")) if tag else ""
