"""Our Received header, and the mail loops that such headers show."""

import re
import time
from email.utils import formatdate
from functools import lru_cache

from spamd.filter.envelope import ip_text
from spamd.frontends.smtp.arguments import Client, Mailbox
from spamd.mail.message import Message

MOST_HOPS = 50  # as Postfix
MOST_OWN_HOPS = 5  # forwarding can rightly bring a message back a few times
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._:\[\]-]")


def received(client: Client, sender: Mailbox, hostname: str, id: str) -> str:
    """RFC 5321 4.4, and RFC 6531 3.7.3 for the protocol's name."""
    address, protocol = client.address, client.protocol
    if "SMTPUTF8" in map(str.upper, sender.parameters):
        protocol = "UTF8" + protocol.removeprefix("E")
    literal = f"[{'IPv6:' * (address.version == 6)}{ip_text(address)}]" if address else "local"
    return (
        f"from {_NOT_IN_A_NAME.sub('_', client.helo)} ({literal})\r\n\t{_by(hostname)}"
        f" with {protocol} id {id};\r\n\t{_date(int(time.time()))}"
    )


def is_looping(message: Message, hostname: str) -> bool:
    hops, ours = [value for name, value in message.headers if name == "received"], _by(hostname)
    return len(hops) >= MOST_HOPS or sum([ours in hop for hop in hops]) >= MOST_OWN_HOPS


def _by(hostname: str) -> str:
    return f"by {hostname} (spamd-relay)"


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)
