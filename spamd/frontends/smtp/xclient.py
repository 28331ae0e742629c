"""XCLIENT: has the next hop, and its milters, take us for the original client (Postfix's XCLIENT_README)."""

import asyncio
import re
import socket
from concurrent.futures import ThreadPoolExecutor

from spamd.filter.envelope import IP, parse_ip
from spamd.frontends.smtp.arguments import UNAVAILABLE, Client, attribute_commands
from spamd.frontends.smtp.connection import Connection

_TRY_AGAIN = "[TEMPUNAVAIL]"
_LOOK_UP_SECONDS = 30.0
_LABEL = r"\w(?:[\w-]{0,61}\w)?"
_HOST_NAME = re.compile(rf"(?=.*[A-Za-z]){_LABEL}(?:\.{_LABEL})*", re.A)  # Postfix refuses XCLIENT with any other
_RESOLVERS = ThreadPoolExecutor(32)  # their own threads, so that slow DNS holds up no other work


def names_of(address: IP) -> tuple[str, str]:
    """The name that leads back to the address, and the name that the address gives, as Postfix looks them up."""
    reverse = ""
    try:
        found = socket.getnameinfo((str(address), 0), socket.NI_NAMEREQD)[0]
        if _HOST_NAME.fullmatch(found):
            reverse = found
            if address in [parse_ip(str(each[4][0])) for each in socket.getaddrinfo(reverse, None)]:
                return reverse, reverse
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) in (socket.EAI_AGAIN, socket.EAI_MEMORY):
            return _TRY_AGAIN, reverse or _TRY_AGAIN
    return UNAVAILABLE, reverse or UNAVAILABLE


async def _names(client: Client) -> tuple[str, str]:
    if client.name or not client.address:
        return client.name or UNAVAILABLE, client.name or UNAVAILABLE
    try:
        async with asyncio.timeout(_LOOK_UP_SECONDS):
            return await asyncio.get_running_loop().run_in_executor(_RESOLVERS, names_of, client.address)
    except TimeoutError:
        return _TRY_AGAIN, _TRY_AGAIN


async def pose_as(client: Client, connection: Connection, *, lmtp: bool) -> None:
    """It must work: without it the next hop would take the client for this trusted host."""
    offered = connection.extensions.get("XCLIENT", "")
    if "ADDR" not in offered.split():
        connection.fail("does not offer XCLIENT to us")
    name, reverse = await _names(client)
    attributes = client.attributes() | {"NAME": name, "REVERSE_NAME": reverse}
    # Last, since the right to use XCLIENT goes with it. Never unavailable, which a milter may take for loopback.
    attributes["ADDR"] = attributes.pop("ADDR", "0.0.0.0")
    connection.poses_as = client
    for command in attribute_commands("XCLIENT", attributes, offered):
        await connection.expect(220, command)
    await connection.hello(client.helo or "unknown", lmtp)


class Line:
    """Keeps such a connection between one session's transactions, since the next hop counts its errors there."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._closed = False

    def take(self, client: Client | None) -> Connection | None:
        connection, self._connection = self._connection, None
        if connection and connection.poses_as != client:
            connection.quit()
            return None
        return connection

    def keep(self, connection: Connection) -> None:
        self.take(None)
        self._connection = connection
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        self.take(None)
