"""The client that a message came from, as Received headers name it (RFC 5321 4.4)."""

import re
from typing import NamedTuple

from spamd.mail.message import Message

_ADDRESS = r"(?:IPv6:)?([\d.]{7,15}|[\da-f]{0,4}:[\da-f:.]{1,40})"
_FROM = re.compile(
    # As Postfix, Sendmail and we write it; as Exim and Exchange do; and as Exim does for a client with no name.
    rf"\s*+from\s++(\S++)\s++\((?:[^\s@\[]*+@)?(?:([^\s\[()]++)\s++\[|\[?){_ADDRESS}[\])](?::\d++)?(?:\s++helo=([^\s)]++))?"
    rf"|\s*+from\s++\[{_ADDRESS}\](?::\d++)?\s++(?:\((?:port=\d++ )?helo=([^\s)]++)|by\s)",
    re.I | re.A,
)
_OURS = re.compile(rb"^Received: (from [^;]{1,1500}?)\s++by \S++\s++\(spamd-relay\)", re.M)
_ON_BEHALF = "(on behalf of"
_THIS_MACHINE = ("127.0.0.1", "::1")
_INSIDE = re.compile(r"127\.0\.0\.1\Z|::1\Z|10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|f[cde][\da-f]{2}:", re.I)
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._:\[\]-]")
_MOST_HOPS = 6  # within one site


class Origin(NamedTuple):
    helo: str
    name: str  # empty if it has none
    address: str

    @classmethod
    def of(cls, helo: str, name: str, address: str) -> Origin:
        """With only what can stand in a header."""
        name = "" if name.startswith("[") or name == "unknown" else _NOT_IN_A_NAME.sub("_", name).replace("[", "_")
        return cls(_NOT_IN_A_NAME.sub("_", helo) or "unknown", name, address)

    def __str__(self) -> str:
        literal = f"[{'IPv6:' * (':' in self.address)}{self.address}]" if self.address else "local"
        return f"{self.helo} ({self.name}{' ' * bool(self.name)}{literal})"

    def is_news_to(self, message: Message) -> bool:
        """False for this machine, and if the site's own server has named it already."""
        return self.address not in ("", *_THIS_MACHINE) and named_in(message.header("received")) != self


def from_clause(client: Origin, origin: Origin | None) -> str:
    """For our Received header, where `origin_in` finds it again. `origin` is given if the client only passes it on."""
    return f"from {client}\r\n\t{_ON_BEHALF} {origin})" if origin and origin != client else f"from {client}"


def origin_in(stamp: bytes) -> Origin | None:
    """The one that we judged a message by. `stamp` ends with our headers."""
    clauses = _OURS.findall(stamp)
    clause = " ".join(clauses[-1].decode("ascii", "replace").split()) if clauses else ""
    return named_in(f"from {clause.partition(_ON_BEHALF)[2]}" if _ON_BEHALF in clause else clause)


def with_origin(message: Message, origin: Origin | None) -> Message:
    """As if a mail server had put its header on top, so that it counts alike in every placement."""
    if origin and origin.is_news_to(message):
        return message._replace(headers=[("received", f"from {origin}"), *message.headers])
    return message


def outsider(message: Message) -> Origin | None:
    """The first client from outside the site. What the headers below that one say, it may have made up."""
    for value in [value for name, value in message.headers if name == "received"][:_MOST_HOPS]:
        if (found := _FROM.match(value)) and not _INSIDE.match(found[3] or found[5]):
            return _origin(found)
    return None


def named_in(received: str) -> Origin | None:
    return _origin(found) if (found := _FROM.match(received)) else None


def _origin(found: re.Match[str]) -> Origin:
    first, name, address, helo, bare_address, bare_helo = found.groups("")
    if helo or bare_address:
        return Origin.of(helo or bare_helo, first, address or bare_address)
    return Origin.of(first, name, address)
