"""Whether the site's own verifier has authenticated a message's From address.

A sender can write an Authentication-Results header with any name. What it cannot do is put one above the Received
header that the site adds. So only those count that lie above the first hop from outside.
"""

from spamd.config import Settings
from spamd.filter.envelope import IP, Envelope, network_of, parse_ip
from spamd.mail.authentication import Results
from spamd.mail.message import Message
from spamd.mail.origin import named_in


def is_vouched_for(domain: str, envelope: Envelope, message: Message, settings: Settings) -> bool:
    def is_ours(address: IP | None) -> bool:
        return bool(
            address and (str(address) in ("127.0.0.1", "::1") or network_of(address, settings.trusted_networks))
        )

    if envelope.is_direct:  # nothing of the site's has touched it
        return False
    # Postfix hides its Received header from a milter. A verifier's header is then the first, and the rest are unsure.
    is_hop_hidden = bool(envelope.client) and not is_ours(envelope.client) and not _is_named(envelope, message)
    for name, value in message.headers:
        if name == "received" and (is_hop_hidden or not ((hop := named_in(value)) and is_ours(parse_ip(hop.address)))):
            break
        if name == "authentication-results" and (results := Results.of(value)).authserv in settings.trusted_authserv:
            if results.vouch_for(domain):
                return True
            if is_hop_hidden:
                break
    return False


def _is_named(envelope: Envelope, message: Message) -> bool:
    return envelope.is_read_off_headers or (envelope.is_queued and not envelope.origin.is_news_to(message))
