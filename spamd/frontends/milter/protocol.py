"""Sendmail's milter protocol, version 6, with no I/O. The numbers are those of libmilter's mfdef.h.

A packet is its length in four bytes, a letter, and data. Strings end with a NUL.
"""

import struct
from typing import NamedTuple

from spamd.filter.envelope import parse_ip
from spamd.frontends.conversation import ProtocolError
from spamd.frontends.smtp.arguments import Client
from spamd.frontends.smtp.replies import Reply

ABORT, BODY, CONNECT, MACROS, END, HELO, RESTART, HEADER = b"ABCDEHKL"
MAIL, END_OF_HEADERS, NEGOTIATE, QUIT, RCPT, DATA, UNKNOWN = b"MNOQRTU"

_VERSION = 6
_ADDS_AND_CHANGES_HEADERS = 0x01 | 0x10
_SKIPPED = 0x40 | 0x100 | 0x200  # the end of the headers, unknown commands, DATA
_LEADING_SPACE = 0x100000  # a header's value comes, and goes back, with the space behind its colon
# Each with the flag that spares us its reply. MAIL keeps it, so that we know that a message is on its way.
_UNANSWERED = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    RCPT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
_LONGEST_PACKET = 2 << 20  # twice the most that can be negotiated; Postfix's longest is a header of 100 kB
_LENGTH = struct.Struct(">I")


def packet(letter: bytes, data: bytes = b"") -> bytes:
    return _LENGTH.pack(len(data) + 1) + letter + data


CONTINUE, ACCEPT = packet(b"c"), packet(b"a")


class Packets:
    """Cuts a stream into packets."""

    def __init__(self) -> None:
        self._data, self._at = bytearray(), 0

    @property
    def is_midway(self) -> bool:
        return self._at < len(self._data)

    def feed(self, data: bytes) -> None:
        del self._data[: self._at]
        self._data += data
        self._at = 0

    def take(self) -> tuple[int, bytes] | None:
        """The next one's letter and data, if it has all come."""
        data, start = self._data, self._at + 4
        if start > len(data):
            return None
        (length,) = _LENGTH.unpack_from(data, self._at)
        if not 0 < length <= _LONGEST_PACKET:
            raise ProtocolError(f"not the milter protocol: a packet of {length:,} bytes")
        if start + length > len(data):
            return None
        self._at = start + length
        return data[start], bytes(data[start + 1 : self._at])


class Terms(NamedTuple):
    """What has been agreed with the mail server."""

    reply: bytes
    unanswered: frozenset[int]
    space: bytes  # what it drops from the start of a header's value

    @classmethod
    def of(cls, offer: bytes) -> Terms:
        if len(offer) < 12:
            raise ProtocolError("not the milter protocol: its options are cut short")
        version, actions, flags = struct.unpack_from(">III", offer)
        if version < 2 or ~actions & _ADDS_AND_CHANGES_HEADERS:
            raise ProtocolError("the mail server does not let us add and change headers")
        flags &= _SKIPPED | _LEADING_SPACE | sum(_UNANSWERED.values())
        return cls(
            packet(b"O", struct.pack(">III", min(version, _VERSION), _ADDS_AND_CHANGES_HEADERS, flags)),
            frozenset([letter for letter, flag in _UNANSWERED.items() if flags & flag]),
            b"" if flags & _LEADING_SPACE else b" ",
        )

    def inserted(self, name: bytes, value: bytes) -> bytes:
        """On top of all others."""
        return packet(b"i", _LENGTH.pack(0) + self._header(name, value))

    def added(self, name: bytes, value: bytes) -> bytes:
        return packet(b"h", self._header(name, value))

    def changed(self, name: bytes, number: int, value: bytes) -> bytes:
        """`number` counts the headers of that name from 1. No value removes it."""
        return packet(b"m", _LENGTH.pack(number) + self._header(name, value))

    def _header(self, name: bytes, value: bytes) -> bytes:
        return b"%b\0%b\0" % (name, value.removeprefix(self.space).replace(b"\r\n", b"\n"))


def refusal(reply: Reply) -> bytes:
    return packet(b"y", str(reply).replace("%", "%%").encode() + b"\0")


def strings(data: bytes) -> list[str]:
    return data.removesuffix(b"\0").decode("utf-8", "surrogateescape").split("\0")


def macros(data: bytes) -> dict[str, str]:
    """Behind the letter of the packet that they belong to, names and values take turns."""
    found = strings(data[1:])
    return {name.strip("{}"): value for name, value in zip(found[::2], found[1::2], strict=False)}


def client_in(data: bytes) -> Client:
    """From CONNECT: a name, a letter for the kind of address, a port in two bytes, and the address."""
    name, _, rest = data.partition(b"\0")
    address = parse_ip(strings(rest[3:100])[0]) if rest[:1] in (b"4", b"6") else None
    return Client(address, int.from_bytes(rest[1:3]), name=strings(name[:255])[0])
