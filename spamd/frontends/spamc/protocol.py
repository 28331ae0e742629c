"""The protocol of SpamAssassin's daemon (its spamd/PROTOCOL, version 1.5), with no I/O.

A request is a line such as `CHECK SPAMC/1.5`, headers, an empty line and the message. The reply has the same form.
"""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from spamd.frontends.conversation import ProtocolError

# From sysexits.h. spamc exits with them if it is told not to pass the message on.
EX_DATAERR, EX_NOUSER, EX_TEMPFAIL, EX_PROTOCOL, EX_NOPERM = 65, 67, 75, 76, 77

OK = "SPAMD/1.1 0 EX_OK"
PONG = b"SPAMD/1.5 0 PONG\r\n"
_COMMANDS = ("PING", "SKIP", "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
_FIRST_LINE = re.compile(r"(\w{1,20}) SPAMC/1\.(\d)\s*")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_LONGEST_HEAD = 16 << 10
_STEP = 1 << 18


class RefusedError(ProtocolError):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


class Request(NamedTuple):
    command: str
    version: int  # the digit behind "1."
    fields: dict[str, str]  # by name in lower case

    @property
    def lesson(self) -> str | None:
        """What a TELL asks of us: "spam", "ham", or nothing to forget. None if it asks only for a report to others."""
        sets, removes = ("local" in self.fields.get(name, "").lower() for name in ("set", "remove"))
        label = self.fields.get("message-class", "").lower()
        if sets and (removes or label not in ("spam", "ham")):
            raise RefusedError(EX_PROTOCOL, "TELL needs either Set with a Message-class of spam or ham, or Remove")
        return label if sets else "" if removes else None


def request_in(data: bytes) -> tuple[Request, bytes] | None:
    """And what follows it. None if more must come first."""
    line, found, rest = data[:_LONGEST_HEAD].partition(b"\n")
    first = _FIRST_LINE.fullmatch(line.decode("ascii", "replace"))
    if found and not (first and first[1] in _COMMANDS):
        raise RefusedError(EX_PROTOCOL, f"expected a line such as CHECK SPAMC/1.5, with one of {', '.join(_COMMANDS)}")
    if found and first:
        command, version = first[1], int(first[2])
        if version == 0 or (command in ("PING", "SKIP") and version < 5):  # these have no headers
            return Request(command, version, {}), data[len(line) + 1 :]
        if end := _END_OF_HEAD.search(data, len(line), _LONGEST_HEAD):
            return Request(command, version, _fields(rest[: max(0, end.start() - len(line) - 1)])), data[end.end() :]
    if len(data) >= _LONGEST_HEAD:
        raise RefusedError(EX_PROTOCOL, f"a request with more than {_LONGEST_HEAD:,} bytes of headers")
    return None


def _fields(block: bytes) -> dict[str, str]:
    found = {}
    for line in block.decode("utf-8", "replace").split("\n") if block else ():
        name, colon, value = line.partition(":")
        if not colon:
            raise RefusedError(EX_PROTOCOL, "a header without a colon")
        found[name.strip().lower()] = value.strip()
    return found


class Body:
    """The message behind a request. Without a length, it ends when the client stops sending."""

    def __init__(self, request: Request, most_bytes: int) -> None:
        length, compression = request.fields.get("content-length"), request.fields.get("compress")
        if length is not None and not (length.isascii() and length.isdecimal() and len(length) < 16):
            raise RefusedError(EX_PROTOCOL, "Content-length is not a number")
        if compression not in (None, "zlib"):
            raise RefusedError(EX_PROTOCOL, "the only compression is zlib")
        self._left = None if length is None else int(length)
        self._unpacker = zlib.decompressobj() if compression else None
        self._most_bytes, self._size = most_bytes, 0
        self._check_size(self._left or 0)

    @property
    def is_whole(self) -> bool:
        return self._left == 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._left is not None:
            data = data[: self._left]
            self._left -= len(data)
        for piece in self._unpacked(data):
            self._size += len(piece)
            self._check_size(self._size)
            yield piece

    def _unpacked(self, data: bytes) -> Iterator[bytes]:
        if not self._unpacker:
            yield data
            return
        try:
            while not self._unpacker.eof and (piece := self._unpacker.decompress(data, _STEP)):
                data = self._unpacker.unconsumed_tail
                yield piece
        except zlib.error:
            raise RefusedError(EX_DATAERR, "the compressed message is damaged") from None

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise RefusedError(EX_DATAERR, f"the message is larger than max_size, {self._most_bytes:,} bytes")

    def close(self) -> None:
        if self._left or (self._unpacker and not self._unpacker.eof):
            raise RefusedError(EX_PROTOCOL, "the message was cut short")


def head(request: Request, is_spam: bool, score: float, required: float, length: int) -> bytes:
    """Each client has its demands: Exim, which speaks 1.2, needs the verdict straight behind the first line."""
    command, version = request.command, request.version
    word = ("No", "Yes")[is_spam] if command == "REPORT_IFSPAM" else str(is_spam)
    verdict, size = f"Spam: {word} ; {score:.1f} / {required:.1f}\r\n", f"Content-length: {length}\r\n"
    if command in ("PROCESS", "HEADERS") and version < 3:
        return (f"{OK}\r\n{size}\r\n" if version == 2 else "SPAMD/1.0 0 EX_OK\r\n").encode()
    return f"{OK}\r\n{size if version >= 3 and command != 'CHECK' else ''}{verdict}\r\n".encode()


def told(lesson: str | None) -> bytes:
    """With None, nothing has changed."""
    field = "" if lesson is None else "DidSet: local\r\n" if lesson else "DidRemove: local\r\n"
    return f"{OK}\r\n{field}\r\n".encode()


def refusal(code: int, text: str) -> bytes:
    return f"SPAMD/1.0 {code} {text}\r\n\r\n".encode()
