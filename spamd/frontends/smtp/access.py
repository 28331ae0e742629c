"""Who may relay where, and the allow and deny lists."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import NamedTuple

from spamd import values
from spamd.config import Settings
from spamd.errors import SpamdError
from spamd.frontends.smtp.envelope import IP

# No %, ! or @, quoted or not, and no encoded word: a next hop that trusts us would route on them.
_PLAIN_LOCAL_PART = re.compile(r'(?!.*=\?)(?:[^%!@"\\()<>\[\]:;,\s]+|"[^%!@"\\]*")')
_ROLES = ("postmaster", "abuse")  # RFC 5321 4.5.1, RFC 2142


class Ruling(NamedTuple):
    rule: str = ""  # for the log
    verdict: str = ""  # in place of the model's
    may_reject: bool = True


_NO_RULING = Ruling()
_RULES = attrgetter(
    "reject", *(f"{side}_{kind}" for side in ("allow", "deny") for kind in ("clients", "senders", "recipients"))
)


def refuse_open_relay(settings: Settings) -> None:
    if not (settings.domains or settings.trusted_networks) and (
        not settings.listen.is_local or settings.proxy_networks
    ):
        exposure = (
            "taking clients from a load balancer" if settings.listen.is_local else f"listening on {settings.listen}"
        )
        raise SpamdError(f"{exposure} would make an open relay: set --domains or --trusted-networks")
    for network in settings.trusted_networks:
        if network.prefixlen == 0:
            raise SpamdError(f"trusting {network} would make an open relay: name your own networks")


def network_of(address: IP | None, networks: Collection[values.Network]) -> values.Network | None:
    return next((network for network in networks if address in network), None) if address and networks else None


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
        _PLAIN_LOCAL_PART.fullmatch(unicodedata.normalize("NFKC", local)) and _listed(f"@{domain}", settings.domains)
    )


def _listed(address: str, patterns: Collection[str]) -> str:
    """The pattern that covers an address, or nothing."""
    if not patterns:
        return ""
    local, _, host = address.rpartition("@")
    try:
        labels = values.domain(host).split(".")
    except ValueError:
        return ""
    local, host = local.strip('"').lower(), ".".join(labels)
    parents = ("." + ".".join(labels[at:]) for at in range(1, len(labels)))
    forms = (f"{local}@{host}", f"{local.partition('+')[0]}@{host}", host, *parents)
    return next((form for form in forms if form in patterns), "") if labels[0] else ""


def ruling(settings: Settings, client: IP | None, sender: str, recipients: Sequence[str]) -> Ruling:
    """The first rule that applies. What is harder to forge comes first, and a list of recipients must hold them all."""
    if not any(_RULES(settings)):
        return _NO_RULING
    allowed = [_listed(recipient, settings.allow_recipients) for recipient in recipients]
    denied = [_listed(recipient, settings.deny_recipients) for recipient in recipients]
    protected = next((f"allow_recipients:{pattern}" for pattern in allowed if pattern), "")
    for recipient in recipients if settings.reject else ():
        if (local := recipient.partition("@")[0].strip('"').partition("+")[0].lower()) in _ROLES:
            protected = f"never_reject:{local}"
    for name, matched in (
        ("allow_recipients", all(allowed) and allowed[0]),
        ("allow_clients", network_of(client, settings.allow_clients)),
        ("deny_clients", network_of(client, settings.deny_clients)),
        ("allow_senders", _listed(sender, settings.allow_senders)),
        ("deny_senders", _listed(sender, settings.deny_senders)),
        ("deny_recipients", all(denied) and denied[0]),
    ):
        if matched:
            return Ruling(f"{name}:{matched}", "ham" if name.startswith("allow") else "spam", not protected)
    return Ruling(protected, "", not protected)
