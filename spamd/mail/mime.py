"""Walks the MIME tree without copying bodies. Never raises: past a limit, what is left counts as plain text."""

import re
from dataclasses import dataclass, replace

from spamd.mail import headers
from spamd.mail.charset import Decoder, decode_transfer
from spamd.mail.raw import Raw, excerpt, find, rfind

MESSAGE_TYPES = ("message/rfc822", "message/global", "message/news")
MOST_DEPTH = 24
MOST_PARTS = 400
_MOST_SCANNED = 256 << 20  # each level of nesting scans its bytes again
_PART_HEADER_BUDGET = 4 << 10
_ALL_HEADERS_BUDGET = 256 << 10
_ENCODED_MESSAGE_BUDGET = 256 << 10
_TYPE = re.compile(r"\s*([\w.+-]{1,64})\s*/\s*([\w.+-]{1,96})")
_TOKEN = re.compile(r"[\w-]{1,32}")
_DELIMITER_END = re.compile(rb"(--)?[ \t]*+(?:\r\n|\Z)")  # RFC 2046 5.1.1

type Span = tuple[int, int]


@dataclass(slots=True)
class Leaf:
    raw: Raw
    start: int
    end: int
    type: str
    charset: str = ""
    encoding: str = ""
    filename: str = ""
    subject: str = ""  # of an attached message
    is_flowed: bool = False  # so that words are broken across its lines (RFC 3676 4.2)
    shown: bool = True  # false for an alternative that a mail client passes over

    def content(self, budget: int) -> bytes:
        return decode_transfer(excerpt(self.raw, self.start, self.end, budget), self.encoding)


class Walk:
    """The leaves of one message, in order. With `descend` false, an attached message is a leaf."""

    def __init__(self, decoder: Decoder, *, descend: bool = True, most_parts: int = MOST_PARTS) -> None:
        self._decoder = decoder
        self._descend = descend
        self._parts_left = most_parts
        self._scan_left = _MOST_SCANNED
        self._headers_left = _ALL_HEADERS_BUDGET * most_parts // MOST_PARTS

    def leaves(
        self, raw: Raw, start: int, end: int, fields: dict[str, str], depth: int = 0, default: str = "text/plain"
    ) -> list[Leaf]:
        declared = headers.uncommented(fields.get("content-type", ""))
        match = _TYPE.match(declared)
        leaf = Leaf(raw, start, end, f"{match[1]}/{match[2]}".lower() if match else default)
        options = headers.parameters(declared, self._decoder)
        leaf.charset = options.get("charset", "")[:40].strip().lower()
        leaf.is_flowed = "delsp" in options and f"{options.get('format')} {options['delsp']}".lower() == "flowed yes"
        filename = options.get("name", "")
        if disposition := fields.get("content-disposition"):
            given = headers.parameters(";" + headers.uncommented(disposition), self._decoder)
            filename = given.get("filename") or filename or given.get("name", "")
        leaf.filename = self._decoder.words(filename[:500])
        if encoding := _TOKEN.search(headers.uncommented(fields.get("content-transfer-encoding", ""))):
            leaf.encoding = encoding[0].lower()

        attached = self._descend and leaf.type in MESSAGE_TYPES
        if not attached and not leaf.type.startswith("multipart/"):
            return [leaf]
        self._scan_left -= end - start
        if depth < MOST_DEPTH and self._scan_left > 0 and self._parts_left > 0:
            found = self._attached(leaf, depth) if attached else self._multipart(leaf, options, depth)
            return found or [replace(leaf, type="text/plain")]
        # Too deep to follow. The innermost text lies before the first closing delimiter, so an excerpt ends there.
        middle = max(start, find(raw, b"--\r\n", start, min(end, start + max(0, self._scan_left))))
        return [replace(leaf, type="text/plain", end=middle), replace(leaf, type="text/plain", start=middle)]

    def _part(self, raw: Raw, start: int, end: int, depth: int, default: str) -> tuple[dict[str, str], list[Leaf]]:
        block, body = headers.split(raw, start, end, _PART_HEADER_BUDGET if self._headers_left > 0 else 256)
        self._headers_left -= len(block)
        fields = headers.first(headers.parse(block, self._decoder))
        return fields, self.leaves(raw, body, end, fields, depth + 1, default)

    def _attached(self, leaf: Leaf, depth: int) -> list[Leaf]:
        self._parts_left -= 1
        raw, start, end = leaf.raw, leaf.start, leaf.end
        if leaf.encoding in ("base64", "quoted-printable"):
            self._scan_left -= _MOST_SCANNED // 8
            raw = leaf.content(_ENCODED_MESSAGE_BUDGET)
            start, end = 0, len(raw)
        fields, found = self._part(raw, start, end, depth, "text/plain")
        return [Leaf(b"", 0, 0, leaf.type, subject=fields.get("subject", "")), *found]

    def _multipart(self, leaf: Leaf, options: dict[str, str], depth: int) -> list[Leaf]:
        boundary = options.get("boundary", "").rstrip().encode("utf-8", "replace")[:998]
        default = "message/rfc822" if leaf.type == "multipart/digest" else "text/plain"
        spans, skipped = self._spans(leaf.raw, leaf.start, leaf.end, b"\n--" + boundary) if boundary else ([], None)
        self._parts_left -= len(spans)
        children = [self._part(leaf.raw, start, end, depth, default)[1] for start, end in spans]
        if leaf.type == "multipart/alternative":
            _hide_unused(children)
        if spans and skipped:
            children.append([Leaf(leaf.raw, *skipped, "text/plain")])
        return [found for child in children for found in child]

    def _spans(self, raw: Raw, start: int, end: int, delimiter: bytes) -> tuple[list[Span], Span | None]:
        """Where each part lies. Of too many parts: the first and the last, and the stretch that was not searched."""
        most = max(2, self._parts_left // 4)
        marks: list[int] = []
        skipped = None
        at = max(0, start - 1)
        while len(marks) < most and (at := find(raw, delimiter, at, end)) >= 0:
            marks.append(at)
            at += len(delimiter)
        if at >= 0:
            last: list[int] = []
            stop = end
            while len(last) < most and (stop := rfind(raw, delimiter, at, stop)) >= 0:
                last.append(stop)
            marks += reversed(last)
            skipped = (at, stop) if stop > at else None
        spans = []
        opened = -1
        for mark in marks:
            tail = _DELIMITER_END.match(raw, mark + len(delimiter), end)
            if not tail:
                continue
            if opened >= 0:
                spans.append((opened, max(opened, mark - 1)))
            if tail[1]:
                return spans, skipped
            opened = tail.end()
        return [*spans, (opened, end)] if opened >= 0 else spans, skipped


def _hide_unused(alternatives: list[list[Leaf]]) -> None:
    """Clients show the last alternative that has HTML, or failing that the last with text (RFC 2046 5.1.4)."""
    for wanted in ("text/html", "text/plain"):
        for chosen in reversed(alternatives):
            if any(leaf.type == wanted and leaf.end - leaf.start > 2 for leaf in chosen):
                for other in alternatives:
                    if other is not chosen:
                        for leaf in other:
                            leaf.shown = False
                return
