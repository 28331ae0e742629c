"""One transaction with the next hop. Until the message itself is sent, a stale connection costs the client nothing."""

import contextlib
from collections.abc import Callable, Iterable

from spamd.relay.connection import Connection, HopError, HopTimeoutError
from spamd.relay.envelope import Client, attribute_commands
from spamd.relay.next_hop import NextHop
from spamd.relay.replies import Reply


class Forward:
    """Every method but `close` may raise HopError, after which the transaction is over."""

    def __init__(self, hop: NextHop, xforward: dict[str, str], xclient: Client | None = None) -> None:
        self._hop = hop
        self._xforward = xforward
        self._xclient = xclient
        self._connection: Connection | None = None
        self._accepted: list[str] = []
        self._between_transactions = False

    async def envelope(self, command: str) -> Reply:
        """MAIL, then each RCPT."""
        reply = await self._ask(command, 250, 251, 252)
        if reply.ok:
            self._accepted.append(command)
        return reply

    async def _ask(self, command: str, *good: int) -> Reply:
        if not self._accepted:
            self._connection = self._hop.take_idle()
        if self._connection:
            try:
                return await self._say(self._connection, command, good, first=not self._accepted)
            except HopTimeoutError:
                raise
            except HopError:
                pass  # it closed an idle connection, or grew tired of waiting for a slow client
        self._connection = connection = await self._hop.connect()
        for number, earlier in enumerate(self._accepted):
            if not (reply := await self._say(connection, earlier, (250, 251, 252), first=number == 0)).ok:
                connection.fail(f"hung up, then refused what it had accepted: {reply}")
        return await self._say(connection, command, good, first=not self._accepted)

    async def _say(self, connection: Connection, command: str, good: tuple[int, ...], *, first: bool) -> Reply:
        if first and self._xclient:
            await self._hop.impersonate(connection, self._xclient)
        elif first and self._xforward:
            for notice in attribute_commands("XFORWARD", self._xforward, connection.extensions.get("XFORWARD", "")):
                connection.send(notice)
                await connection.reply(250)  # it is for logs only, so a refusal stops nothing
        connection.send(command)
        return await connection.reply(*good)

    async def data(self, chunks: Iterable[bytes], still_wanted: Callable[[], bool] = lambda: True) -> list[Reply]:
        """A reply for each recipient; none if the message was no longer wanted."""
        recipients = len(self._accepted) - 1
        reply = await self._ask("DATA", 354)
        if reply.code != 354:
            return [reply] * recipients
        connection = self._connection
        assert connection
        if not await connection.send_message(chunks, still_wanted):
            return []
        replies = [await connection.reply(250)]
        if self._hop.address.lmtp:
            # What it has said stands, even if it breaks off: the rest is missing from the list.
            with contextlib.suppress(HopError):
                while len(replies) < recipients:
                    replies.append(await connection.reply(250))
        else:
            replies *= recipients
        self._between_transactions = len(replies) == recipients and all(reply.ok for reply in replies)
        return replies

    async def reset(self) -> None:
        """Drop the transaction but keep the connection."""
        if self._connection:
            with contextlib.suppress(HopError):
                await self._connection.expect(250, "RSET")
                self._between_transactions = True

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            # After a refusal it is not reused: Postfix slows down a connection that has had errors.
            if self._between_transactions and not self._xclient:
                self._hop.release(connection)
            else:
                connection.quit()
