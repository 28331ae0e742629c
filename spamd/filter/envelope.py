"""Who a message is from and for, as every front end gives it to the filter."""

import ipaddress
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from spamd.mail.origin import Origin

IP = ipaddress.IPv4Address | ipaddress.IPv6Address


class Envelope(NamedTuple):
    client: IP | None  # where the message came from; None for this machine
    helo: str
    sender: str
    recipients: Sequence[str]
    is_queued: bool = False  # a mail server has accepted it already, so that a refusal would become a bounce
    client_name: str = ""

    @property
    def origin(self) -> Origin:
        return origin_of(self.helo, self.client_name, self.client)


@lru_cache(maxsize=256)
def origin_of(helo: str, name: str, address: IP | None) -> Origin:
    return Origin.of(helo, name, str(address or ""))


@lru_cache(maxsize=256)
def parse_ip(text: str) -> IP | None:
    try:
        address = ipaddress.ip_address(text.upper().removeprefix("IPV6:").partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(maxsize=256)
def ip_text(address: IP | None) -> str:
    return str(address or "local")
