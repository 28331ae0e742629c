"""The DATA stream in both directions (RFC 5321 4.5.2), in chunks of any size. No I/O."""

import re
from collections.abc import Iterable, Iterator

from spamd.mail.raw import has_pair, with_crlf

_END = b"\r\n.\r\n"
_BEGINNINGS = (_END[:4], _END[:3], _END[:2], _END[:1], b"\n.", b"\n")
_DOT = re.compile(rb"\n\.")  # twice as quick as bytes.find
# Some clients, smtplib among them, also double a dot after a bare LF.
_STUFFING = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")


class DataDecoder:
    """Only CRLF.CRLF ends the message. Bare CRs and LFs become CRLF after that is decided, so they smuggle nothing."""

    def __init__(self) -> None:
        self._held = b"\r\n"  # the end of the DATA command itself
        self._skip = 2
        self.rest: bytes | None = None  # once the message has ended: what came behind the dot

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        # Base64 has no dots, and the search for one byte is by far the quickest.
        dot = found.start() if b"." in data and (found := _DOT.search(data)) else -1
        end = data.find(_END, max(0, dot - 1)) if dot >= 0 else -1
        if end >= 0:
            data, self.rest = data[: end + 2], data[end + len(_END) :]
        else:
            self._held = next((tail for tail in _BEGINNINGS if data.endswith(tail)), b"")
            data = data[: len(data) - len(self._held)]
        if data:
            plain = _STUFFING.sub(b"\n", data) if 0 <= dot < len(data) - 1 else data
            data, self._skip = with_crlf(plain)[self._skip :], 0
        return data


def stuffed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Double each dot that begins a line."""
    at_line_start = True
    for chunk in chunks:
        if chunk:
            lead = b"." if at_line_start and chunk.startswith(b".") else b""
            at_line_start = chunk.endswith(b"\n")
            yield lead + (_DOT.sub(b"\n..", chunk) if b"." in chunk and has_pair(chunk, b"\n.") else chunk)
