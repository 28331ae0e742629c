"""Who a message is from and for, as every front end gives it to the filter."""

import ipaddress
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from spamd.mail.origin import Origin
from spamd.values import Network

IP = ipaddress.IPv4Address | ipaddress.IPv6Address


class Envelope(NamedTuple):
    client: IP | None  # where the message came from; None for this machine
    helo: str
    sender: str
    recipients: Sequence[str]
    is_queued: bool = False  # a mail server has accepted it already, so that a refusal would become a bounce
    client_name: str = ""
    is_direct: bool = False  # the client is a stranger, and no server of the site stands between us
    author: str = ""  # the address in From, if a rule needs it
    is_read_off_headers: bool = False  # so the message names the client already

    @property
    def origin(self) -> Origin:
        return origin_of(self.helo, self.client_name, self.client)


def network_of(address: IP | None, networks: Collection[Network]) -> Network | None:
    return next((network for network in networks if address in network), None) if address and networks else None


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
