"""Who may relay where."""

import re
import unicodedata

from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.filter.envelope import IP, network_of
from spamd.filter.lists import listed

# No %, ! or @, quoted or not, and no encoded word: a next hop that trusts us would route on them.
_PLAIN_LOCAL_PART = re.compile(r'(?!.*=\?)(?:[^%!@"\\()<>\[\]:;,\s]+|"[^%!@"\\]*")')


def refuse_open_relay(settings: Settings) -> None:
    if not (settings.domains or settings.trusted_networks) and (
        not settings.listen.is_local or settings.proxy_networks
    ):
        exposure = (
            "taking clients from a load balancer" if settings.listen.is_local else f"listening on {settings.listen}"
        )
        raise SpamdError(f"{exposure} would make an open relay: set --domains or --trusted-networks")
    for name in ("milter", "spamc"):
        if not (getattr(settings, name).is_local or settings.trusted_networks):
            raise SpamdError(
                f"--{name} {getattr(settings, name)} is open to other hosts: name them in --trusted-networks"
            )
    for network in settings.trusted_networks:
        if network.prefixlen == 0:
            raise SpamdError(f"trusting {network} would make an open relay: name your own networks")


def is_trusted(settings: Settings, address: IP | None) -> bool:
    """Once any rule is given, loopback is not special: a port forwarder makes the whole world look like it."""
    if address is None:
        return True
    if settings.domains or settings.trusted_networks:
        return network_of(address, settings.trusted_networks) is not None
    return address.is_loopback


def is_ours(settings: Settings, recipient: str) -> bool:
    if recipient.lower() == "postmaster":
        return True
    local, _, domain = recipient.rpartition("@")
    return bool(
        _PLAIN_LOCAL_PART.fullmatch(unicodedata.normalize("NFKC", local)) and listed(f"@{domain}", settings.domains)
    )
