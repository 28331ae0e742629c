"""Our Received header, and the mail loops that such headers show."""

import time
from email.utils import formatdate
from functools import lru_cache

from spamd.filter.envelope import Envelope, origin_of
from spamd.frontends.smtp.arguments import Mailbox
from spamd.frontends.smtp.peer import Peer
from spamd.mail.message import Message
from spamd.mail.origin import Origin, from_clause
from spamd.mail.stamp import BY_MILTER

MOST_HOPS = 50  # as Postfix
MOST_OWN_HOPS = 5  # forwarding can rightly bring a message back a few times


def received(peer: Peer, envelope: Envelope, message: Message | None, sender: Mailbox, hostname: str, id: str) -> str:
    """RFC 5321 4.4, and RFC 6531 3.7.3 for the protocol's name."""
    client, protocol, origin = peer.client, peer.client.protocol, envelope.origin
    if "SMTPUTF8" in map(str.upper, sender.parameters):
        protocol = "UTF8" + protocol.removeprefix("E")
    if peer.xforward:
        source = from_clause(
            origin_of(client.helo, "", client.address), origin if message and origin.is_news_to(message) else None
        )
    else:
        source = from_clause(origin, None)
    return f"{source}\r\n\t{_by(hostname)} with {protocol} id {id};\r\n\t{_date(int(time.time()))}"


def by_milter(origin: Origin, hostname: str, id: str) -> str:
    return f"{from_clause(origin, None)}\r\n\t{_by(hostname)} {BY_MILTER} id {id};\r\n\t{_date(int(time.time()))}"


def is_looping(message: Message, hostname: str) -> bool:
    hops, ours = [value for name, value in message.headers if name == "received"], _by(hostname)
    return len(hops) >= MOST_HOPS or sum([ours in hop for hop in hops]) >= MOST_OWN_HOPS


def _by(hostname: str) -> str:
    return f"by {hostname} (spamd-relay)"


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)
