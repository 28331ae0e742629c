"""Our marks on a message: put on as it streams to the next hop, and taken off a delivered copy."""

import base64
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamd.mail.charset import Decoder

_FOREIGN = re.compile(rb"\n[Xx]-(?=[Ss][Pp][Aa][Mm])")
_SUBJECT = re.compile(rb"\nsubject[ \t]*+:[ \t]*+", re.I)
_VERDICT = re.compile(rb"X-Spam-Verdict: (\w{1,20});\s+probability=([01](?:\.\d{1,9})?);\s+id=(\w{1,32})\r\n")
_TAG = re.compile(rb"\nX-Spam-Subject-Tag: (.*(?:\n[ \t].*)*)")
_FROM = re.compile(rb"^from:", re.I | re.M)
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_MOST_STARS = 50

BY_MILTER = "(milter)"  # in our Received header


class Stamp(NamedTuple):
    id: str
    received: str
    verdict: str
    probability: float
    score: float
    required: float
    subject_tag: str = ""
    has_subject: bool = True

    @property
    def shown_score(self) -> float:
        """Rounded down, so that "No" never stands beside a score that seems to reach the requirement."""
        return math.floor(self.score * 10) / 10

    def fields(self) -> list[tuple[str, str]]:
        spam, score = self.verdict == "spam", self.shown_score
        fields = [("Received", self.received)] if self.received else []
        if spam:
            fields.append(("X-Spam-Flag", "YES"))
        fields.append(("X-Spam-Status", f"{'Yes' if spam else 'No'}, score={score:.1f} required={self.required:.1f}"))
        fields.append(("X-Spam-Level", "*" * min(int(score), _MOST_STARS)))
        if self.subject_tag:
            fields.append(("X-Spam-Subject-Tag", encoded_words(self.subject_tag)))
            if not self.has_subject:
                fields.append(("Subject", encoded_words(self.subject_tag)))
        # Last, because `unstamp` cuts here.
        fields.append(("X-Spam-Verdict", f"{self.verdict}; probability={self.probability:.4f}; id={self.id}"))
        return fields

    def headers(self) -> bytes:
        return "".join([f"{name}: {value}\r\n" for name, value in self.fields()]).encode()

    def tagged(self, subject: bytes, line_end: bytes = b"\r\n") -> bytes:
        tag = self.subject_tag
        if not tag.isascii() and subject.lstrip().startswith(b"=?"):
            tag += " "  # a reader drops the space between two encoded words
        return encoded_words(tag).encode().replace(b"\r\n", line_end) + b" " + subject

    def apply(self, chunks: Iterable[bytes], line_end: bytes = b"\r\n") -> Iterator[bytes]:
        """The stamped message. Each chunk must end at a line end, unless it has none."""
        ours = self.headers().replace(b"\r\n", line_end)
        is_to_tag = bool(self.subject_tag) and self.has_subject
        in_header, previous = True, b"\n"
        for chunk in chunks:
            if in_header:
                chunk = previous + chunk
                blank = _EMPTY_LINE.search(chunk)
                in_header = not blank
                header, body = (chunk[: blank.start()], chunk[blank.start() :]) if blank else (chunk, b"")
                header = _FOREIGN.sub(b"\nX-Original-", header)
                if is_to_tag and (subject := _SUBJECT.search(header)):
                    header, is_to_tag = header[: subject.end()] + self.tagged(header[subject.end() :], line_end), False
                previous, chunk = chunk[-1:], (header + body)[1:]
            if ours and chunk.startswith((b" ", b"\t")):
                ours += line_end  # such a message has no headers, and its first line must not continue ours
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


def renamed(name: bytes) -> bytes:
    """The new name of a header that could pass for ours; nothing for any other."""
    return b"X-Original-" + name[2:] if name[:6].lower() == b"x-spam" else b""


def verdict_in(trail: bytes) -> tuple[str, float | None, str]:
    """Our verdict, probability and id, from what `unstamp` has cut off."""
    ours = _VERDICT.search(trail)
    return (ours[1].decode(), float(ours[2]), ours[3].decode()) if ours else ("", None, "")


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
