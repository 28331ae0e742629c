"""The allow and deny lists."""

from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from spamd import values
from spamd.config import Settings
from spamd.filter.envelope import Envelope, network_of
from spamd.filter.vouching import is_vouched_for
from spamd.mail.message import Message

_ROLES = ("postmaster", "abuse")  # RFC 5321 4.5.1, RFC 2142


class Ruling(NamedTuple):
    rule: str = ""  # for the log
    verdict: str = ""  # in place of the model's
    may_reject: bool = True
    unauthenticated: str = ""  # an entry of allow_from that would have counted


_NO_RULING = Ruling()
_RULES = attrgetter(
    "reject",
    "allow_from",
    *(f"{side}_{kind}" for side in ("allow", "deny") for kind in ("clients", "senders", "recipients")),
)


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


def ruling(settings: Settings, envelope: Envelope, message: Message | None) -> Ruling:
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
    entry = listed(envelope.author, settings.allow_from)
    is_vouched = bool(entry and message and is_vouched_for(envelope, message, settings))
    unauthenticated = f"allow_from:{entry}" if entry and not is_vouched else ""
    for name, matched in (
        ("allow_recipients", all(allowed) and allowed[0]),
        ("allow_clients", network_of(client, settings.allow_clients)),
        ("allow_from", is_vouched and entry),
        ("deny_clients", network_of(client, settings.deny_clients)),
        ("allow_senders", listed(sender, settings.allow_senders)),
        ("deny_senders", listed(sender, settings.deny_senders)),
        ("deny_recipients", all(denied) and denied[0]),
    ):
        if matched:
            verdict = "ham" if name.startswith("allow") else "spam"
            return Ruling(f"{name}:{matched}", verdict, not protected, unauthenticated)
    return Ruling(protected, "", not protected, unauthenticated)
