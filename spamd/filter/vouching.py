"""What the site's own servers say in a message's headers: who brought it, and whether its From is authentic.

A sender can write an Authentication-Results header with any name. What it cannot do is put one above the Received
header that the site adds. So only those count that lie above the first hop from outside.
"""

from spamd.config import Settings
from spamd.filter.envelope import IP, Envelope, network_of, parse_ip
from spamd.mail.authentication import Results
from spamd.mail.message import Message
from spamd.mail.origin import Origin, named_in


def border_client(message: Message, settings: Settings) -> Origin | None:
    """The one that handed the message to the site. None if that hop cannot be read: those below it may be made up."""
    hop = None
    for name, value in message.headers:
        if name == "received" and not ((hop := named_in(value)) and _is_ours(parse_ip(hop.address), settings)):
            break
    return hop


def is_vouched_for(envelope: Envelope, message: Message, settings: Settings) -> bool:
    if envelope.is_direct:  # nothing of the site's has touched it
        return False
    # Postfix hides its Received header from a milter. A verifier's header is then the first, and the rest are unsure.
    is_hop_hidden = bool(envelope.client) and not (_is_ours(envelope.client, settings) or _is_named(envelope, message))
    is_sure = True
    for name, value in message.headers:
        if name == "received":
            if is_hop_hidden or not ((hop := named_in(value)) and _is_ours(parse_ip(hop.address), settings)):
                break
        elif name == "authentication-results" and (results := Results.of(value)).authserv in settings.trusted_authserv:
            if results.vouch_for(envelope.author, by_dmarc=is_sure):
                return True
            # But for a signed message, OpenDKIM has written one too, below OpenDMARC's.
            if is_hop_hidden and ("dkim" in results.methods or not message.header("dkim-signature")):
                break
            is_sure = not is_hop_hidden
    return False


def _is_ours(address: IP | None, settings: Settings) -> bool:
    return bool(str(address) in ("127.0.0.1", "::1") or network_of(address, settings.trusted_networks))


def _is_named(envelope: Envelope, message: Message) -> bool:
    return envelope.is_read_off_headers or (envelope.is_queued and not envelope.origin.is_news_to(message))
