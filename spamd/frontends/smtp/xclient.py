"""XCLIENT: has the next hop, and its milters, take us for the original client (Postfix's XCLIENT_README)."""

from spamd.frontends.smtp.arguments import UNAVAILABLE, Client, attribute_commands
from spamd.frontends.smtp.connection import Connection
from spamd.frontends.smtp.names import looked_up

_LOOK_UP_SECONDS = 30.0


async def _names(client: Client) -> tuple[str, str]:
    if client.name or not client.address:
        return client.name or UNAVAILABLE, client.name or UNAVAILABLE
    return await looked_up(client.address, _LOOK_UP_SECONDS)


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
