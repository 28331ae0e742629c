"""The allow and deny lists."""

from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from spamd import values
from spamd.config import Settings
from spamd.filter.envelope import IP, Envelope

_ROLES = ("postmaster", "abuse")  # RFC 5321 4.5.1, RFC 2142


class Ruling(NamedTuple):
    rule: str = ""  # for the log
    verdict: str = ""  # in place of the model's
    may_reject: bool = True


_NO_RULING = Ruling()
_RULES = attrgetter(
    "reject", *(f"{side}_{kind}" for side in ("allow", "deny") for kind in ("clients", "senders", "recipients"))
)


def network_of(address: IP | None, networks: Collection[values.Network]) -> values.Network | None:
    return next((network for network in networks if address in network), None) if address and networks else None


def listed(address: str, patterns: Collection[str]) -> str:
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


def ruling(settings: Settings, envelope: Envelope) -> Ruling:
    """The first rule that applies. What is harder to forge comes first, and a list of recipients must hold them all."""
    if not any(_RULES(settings)):
        return _NO_RULING
    client, sender, recipients = envelope.client, envelope.sender, envelope.recipients
    allowed = [listed(recipient, settings.allow_recipients) for recipient in recipients]
    denied = [listed(recipient, settings.deny_recipients) for recipient in recipients]
    protected = next((f"allow_recipients:{pattern}" for pattern in allowed if pattern), "")
    for recipient in recipients if settings.reject else ():
        if (local := recipient.partition("@")[0].strip('"').partition("+")[0].lower()) in _ROLES:
            protected = f"never_reject:{local}"
    for name, matched in (
        ("allow_recipients", all(allowed) and allowed[0]),
        ("allow_clients", network_of(client, settings.allow_clients)),
        ("deny_clients", network_of(client, settings.deny_clients)),
        ("allow_senders", listed(sender, settings.allow_senders)),
        ("deny_senders", listed(sender, settings.deny_senders)),
        ("deny_recipients", all(denied) and denied[0]),
    ):
        if matched:
            return Ruling(f"{name}:{matched}", "ham" if name.startswith("allow") else "spam", not protected)
    return Ruling(protected, "", not protected)
