"""One transaction with the next hop. Until the message itself is sent, a stale connection costs the client nothing."""

import contextlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from spamd.batches import batches
from spamd.frontends.smtp import xclient
from spamd.frontends.smtp.arguments import Client, Mailbox, attribute_commands
from spamd.frontends.smtp.connection import Connection, DismissedError, FinalError, HopError
from spamd.frontends.smtp.next_hop import NextHop
from spamd.frontends.smtp.replies import NEXT_HOP_FAILED, Reply

# Any other parameter has the name of its extension.
_EXTENSIONS = dict.fromkeys(("RET", "ENVID", "NOTIFY", "ORCPT"), "DSN") | {"BODY": "8BITMIME"}
_ONLY_ADVICE = ("SIZE=", "AUTH=", "BODY=7BIT")  # nothing is lost without these
_ACCEPTED = (250, 251, 252)
AT_ONCE = 200  # commands that are passed on together


class NotOfferedError(FinalError):
    """Passed on, the parameter would get a 555, and the message would bounce."""


class Introduction(NamedTuple):
    """What the next hop can be told of the original client."""

    xforward: dict[str, str]
    xclient: Client | None


class _Command(NamedTuple):
    verb: str
    mailbox: Mailbox | None = None


class Forward:
    """Every method but `close` may raise HopError, after which the transaction is over."""

    def __init__(
        self, hop: NextHop, introduction: Introduction, line: xclient.Line, offered: Collection[str] = ()
    ) -> None:
        """`offered` are the extensions that we named to the client."""
        self._hop, self._introduction, self._line, self._offered = hop, introduction, line, offered
        self._connection: Connection | None = None
        self._accepted: list[_Command] = []
        self._unanswered: deque[_Command] = deque()
        self._sent = 0  # of those, how many the connection has been given
        self._between_transactions = False

    def ask(self, verb: str, mailbox: Mailbox | None = None) -> None:
        """MAIL, then each RCPT. What is asked before the next `answer` is sent together, if the next hop allows."""
        self._unanswered.append(_Command(verb, mailbox))

    async def answer(self, good: tuple[int, ...] = _ACCEPTED) -> Reply:
        """To the oldest command that has none yet."""
        reply = await self._hear_or_reconnect(good)
        command = self._unanswered.popleft()
        if reply.ok:
            self._accepted.append(command)
        return reply

    async def pass_over(self) -> None:
        """In place of `answer`, once MAIL has been refused. Raises only DismissedError."""
        if self._connection and self._sent:
            try:
                await self._hear(self._connection, _ACCEPTED)
            except HopError as error:
                self._sent = 0
                if isinstance(error, DismissedError):
                    raise

    async def _hear_or_reconnect(self, good: tuple[int, ...]) -> Reply:
        if not self._accepted:
            self._connection = self._line.take(self._introduction.xclient) or self._hop.take_idle()
        if self._connection:
            try:
                return await self._hear(self._connection, good)
            except FinalError:
                raise
            except HopError:
                self._sent = 0  # it closed an idle connection, or grew tired of waiting for a slow client
        self._connection = connection = await self._hop.connect()
        for earlier in self._accepted:
            await self._send(connection, [earlier])
            if not (reply := await connection.reply(*_ACCEPTED)).ok:
                connection.fail(f"hung up, then refused what it had accepted: {reply}")
        return await self._hear(connection, good)

    async def _hear(self, connection: Connection, good: tuple[int, ...]) -> Reply:
        if not self._sent:
            self._sent = await self._send(connection, self._unanswered)
        reply = await connection.reply(*good)
        self._sent -= 1
        return reply

    async def _send(self, connection: Connection, commands: Sequence[_Command]) -> int:
        """The first command, and those behind it that can go with it (RFC 2920). Returns how many went."""
        notices = await self._introduce(connection) if commands[0].verb == "MAIL" else []
        connection.in_transaction = True
        lines = [self._line_for(commands[0], connection)]
        if "PIPELINING" in connection.extensions:
            with contextlib.suppress(NotOfferedError):  # that one fails when its turn comes
                for command in islice(commands, 1, None):
                    lines.append(self._line_for(command, connection))
            connection.send(*notices, *lines)
            for _ in notices:
                await connection.reply(250)  # it is for logs only, so a refusal stops nothing
        else:
            for notice in notices:
                connection.send(notice)
                await connection.reply(250)
            connection.send(*lines)
        return len(lines)

    async def _introduce(self, connection: Connection) -> list[str]:
        """Returns the XFORWARD commands that are to go before MAIL."""
        xforward, client = self._introduction
        if connection.poses_as:
            if connection.in_transaction:
                await connection.expect(250, "RSET")
        elif client and self._hop.wants_xclient(connection):
            await xclient.pose_as(client, connection, lmtp=self._hop.address.lmtp)
        elif xforward:
            return attribute_commands("XFORWARD", xforward, connection.extensions.get("XFORWARD", ""))
        return []

    def _line_for(self, command: _Command, connection: Connection) -> str:
        verb, mailbox = command
        return f"{verb} {self._argument(mailbox, connection)}" if mailbox else verb

    def _argument(self, mailbox: Mailbox, connection: Connection) -> str:
        """Never with a parameter that this connection did not offer (RFC 5321 4.1.1.11)."""
        unwanted = []
        for parameter in mailbox.parameters:
            name = parameter.partition("=")[0].upper()
            extension = _EXTENSIONS.get(name, name)
            if extension not in connection.extensions:
                # A client that went by our offer does better at its next try. Postfix's proxy filter would not.
                if extension in self._offered or not parameter.upper().startswith(_ONLY_ADVICE):
                    raise NotOfferedError(f"does not offer {extension}")
                unwanted.append(parameter)
        return mailbox.without(unwanted) if unwanted else mailbox.argument

    async def data(self, chunks: Iterable[bytes], still_wanted: Callable[[], bool] = lambda: True) -> list[Reply]:
        """A reply for each recipient; none if the message was no longer wanted."""
        recipients = len(self._accepted) - 1
        self.ask("DATA")
        reply = await self.answer((354,))
        if reply.code != 354:
            return [reply] * recipients
        connection = self._connection
        assert connection
        if not await connection.send_message(chunks, still_wanted):
            return []
        # To give up sooner than the next hop would have it deliver a message that the client then sends again.
        patience = self._hop.settings.next_hop_data_timeout
        replies = [await connection.reply(250, at_least=patience)]
        if self._hop.address.lmtp:
            # What it has said stands, even if it breaks off: the rest is missing from the list.
            with contextlib.suppress(HopError):
                while len(replies) < recipients:
                    replies.append(await connection.reply(250, at_least=patience))
        else:
            replies *= recipients
        self._between_transactions = len(replies) == recipients and all(reply.ok for reply in replies)
        return replies

    async def send(
        self,
        sender: Mailbox,
        recipients: Sequence[Mailbox],
        chunks: Iterable[bytes],
        still_wanted: Callable[[], bool] = lambda: True,
    ) -> list[Reply]:
        """A whole transaction, in place of the steps above. A reply for each recipient."""
        self.ask("MAIL", sender)
        if not (reply := await self.answer()).ok:
            return [reply] * len(recipients)
        replies = []
        for some in batches(recipients, AT_ONCE):
            for recipient in some:
                self.ask("RCPT", recipient)
            replies += [await self.answer() for _ in some]
        answers = iter(await self.data(chunks, still_wanted) if any(reply.ok for reply in replies) else [])
        return [next(answers, NEXT_HOP_FAILED) if reply.ok else reply for reply in replies]

    async def reset(self) -> None:
        """Drop the transaction but keep the connection."""
        if self._connection:
            with contextlib.suppress(HopError):
                await self._connection.expect(250, "RSET")
                self._between_transactions = True

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if not connection:
            return
        connection.in_transaction = not self._between_transactions
        if self._sent:
            connection.abort()  # the replies that are still to come would be taken for those to other commands
        elif connection.poses_as:
            self._line.keep(connection)
        elif self._between_transactions:
            self._hop.release(connection)
        else:
            connection.quit()  # not reused after a refusal: Postfix slows down a connection that has had errors
