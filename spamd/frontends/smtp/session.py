"""The conversation with one client, in SMTP or LMTP."""

import asyncio
from collections.abc import Awaitable
from typing import cast

from spamd.filter.envelope import network_of, parse_ip
from spamd.frontends.context import Context
from spamd.frontends.smtp import access, replies
from spamd.frontends.smtp.addressing import Addressing
from spamd.frontends.smtp.arguments import XFORWARD_ATTRIBUTES, Client, Mailbox, helo_name, parse_xforward
from spamd.frontends.smtp.forward import AT_ONCE
from spamd.frontends.smtp.names import looked_up
from spamd.frontends.smtp.peer import Peer
from spamd.frontends.smtp.protocol import Protocol
from spamd.frontends.smtp.replies import Reply
from spamd.frontends.smtp.transaction import Transaction
from spamd.frontends.smtp.xclient import Line

_PASSED_ON = ("8BITMIME", "SMTPUTF8", "DSN")
_NAME_SECONDS = 3.0  # the name is only evidence, so mail does not wait long for it


class Session(Protocol):
    def __init__(self, context: Context) -> None:
        settings = context.setup.settings
        super().__init__(context.setup.hop.hostname, context.setup.tls, settings.idle_timeout, settings.listen.lmtp)
        self._context, self._sessions = context, context.sessions
        self._lmtp = settings.listen.lmtp
        self._client = Client(None)
        self._anonymous = False
        self._xforward: dict[str, str] = {}
        self._transaction: Transaction | None = None
        self._offered: list[str] = []
        self._line = Line()
        self._names: asyncio.Task[tuple[str, str]] | None = None
        self._finishing = self._misled = False
        context.tally.add("connections")  # here already, since a burst is accepted before any of it is connected

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if self in self._sessions:  # again, after STARTTLS
            self._client = self._client._replace(helo="")
        else:
            self._sessions.add(self)
            settings, peer = self._context.setup.settings, transport.get_extra_info("peername")
            if isinstance(peer, tuple):
                self._client = Client(parse_ip(peer[0]), peer[1])
            self._anonymous = not self._client.address and not settings.listen.path
            if network_of(self._client.address, settings.proxy_networks):
                self.expect_proxy_header()
        super().connection_made(transport)

    def proxied(self, address: str, port: int) -> None:
        # A header that names nobody, as for a health check, must not lend the client the balancer's own trust.
        found = parse_ip(address)
        self._client, self._anonymous = Client(found or self._client.address, port), not found

    def connection_lost(self, error: Exception | None) -> None:
        if self in self._sessions:
            self._sessions.discard(self)
            self._context.tally.add("connections", -1)
            super().connection_lost(error)
            if not self.said_all:
                self.transaction_over()
            self._line.close()

    def transaction_over(self) -> None:
        transaction, self._transaction = self._transaction, None
        if transaction:
            transaction.end()
        self._xforward = {}

    def stop_if_idle(self) -> None:
        if self._context.stopping and not self._transaction and not self._finishing:
            self.hang_up(replies.SHUTTING_DOWN)

    def stop_now(self) -> None:
        self.hang_up(replies.SHUTTING_DOWN)
        self.transaction_over()

    @property
    def _trusted(self) -> bool:
        return not self._anonymous and access.is_trusted(self._context.setup.settings, self._client.address)

    async def _patiently[T](self, work: Awaitable[T]) -> T:
        self.waiting = True
        try:
            return await work
        finally:
            self.waiting = False

    async def smtp_HELO(self, hostname: str | None) -> None:
        await self._greet(hostname, "SMTP")

    async def smtp_EHLO(self, hostname: str | None) -> None:
        await self._greet(hostname, "ESMTP")

    async def smtp_LHLO(self, hostname: str | None) -> None:
        await self._greet(hostname, "LMTP")

    async def _greet(self, name: str | None, protocol: str) -> None:
        if self._lmtp != (protocol == "LMTP"):
            return await self.say(replies.WRONG_GREETING)
        if not name:
            return await self.say(replies.BAD_SYNTAX)
        self.transaction_over()
        offers = [] if protocol == "SMTP" else await self._offers()
        self._offered, self._misled = [offer.partition(" ")[0] for offer in offers], False
        protocol += "S" if self.encrypted and offers else ""  # RFC 3848
        self._client = Client(self._client.address, self._client.port, helo_name(name), protocol)
        return await self.say(Reply.of(250, self.hostname, *offers))

    async def _offers(self) -> list[str]:
        setup = self._context.setup
        theirs = await self._patiently(setup.hop.extensions())
        offers = ["PIPELINING", "ENHANCEDSTATUSCODES", *(name for name in _PASSED_ON if name in theirs)]
        if (size := theirs.get("SIZE")) is not None:
            limit = setup.settings.max_size
            offers.append(f"SIZE {min(limit, int(size[:20]) or limit) if size.isdecimal() else limit}")
        self.tls_context = setup.tls
        if self.tls_context and not self.encrypted:
            offers.append("STARTTLS")
        if self._trusted:
            offers.append(" ".join(["XFORWARD", *XFORWARD_ATTRIBUTES]))
        return offers

    async def smtp_STARTTLS(self, arg: str | None) -> None:
        if self.encrypted or self._transaction:
            await self.say(replies.IN_TRANSACTION if self._transaction else replies.NOT_IMPLEMENTED)
        else:
            await super().smtp_STARTTLS(cast(str, arg))

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        attributes = parse_xforward(arg)
        if not self._trusted:
            await self.say(replies.NOT_AUTHORISED)
        elif self._transaction or not attributes:
            await self.say(replies.IN_TRANSACTION if self._transaction else replies.BAD_SYNTAX)
        else:
            self._xforward |= attributes
            await self.say(replies.OK)

    async def smtp_MAIL(self, arg: str | None) -> None:
        sender = Mailbox.parse("FROM", arg)
        if not self._client.helo or self._transaction:
            return await self.say(replies.IN_TRANSACTION if self._transaction else replies.NEED_HELLO)
        if not sender:
            return await self.say(replies.BAD_SYNTAX)
        if self._context.stopping:
            return self.stop_if_idle()
        trusted = self._trusted
        if self._client.address and not trusted and not self._names:
            self._names = asyncio.create_task(looked_up(self._client.address, _NAME_SECONDS))
        peer = Peer(self._client, trusted, self._xforward, self._offered, self._line, self._names)
        self._transaction = transaction = Transaction(self._context, peer, sender)
        if sender.declared_size > transaction.spool.most_bytes:
            self._transaction = None
            transaction.end(replies.TOO_LARGE)
            return await self.say(replies.TOO_LARGE)
        await self._ask_next_hop(transaction.addressing)
        if transaction.addressing.sender_refusal:
            self._transaction = None
            transaction.end()
        return None

    async def smtp_RCPT(self, arg: str | None) -> None:
        recipient = Mailbox.parse("TO", arg)
        if not self._transaction or not recipient:
            return await self.say(replies.BAD_SYNTAX if self._transaction else replies.NEED_MAIL)
        addressing = self._transaction.addressing
        if refusal := addressing.objection(recipient):
            addressing.note_refusal(recipient, refusal)
            return await self._pass_on(refusal)
        addressing.ask(recipient)
        return await self._ask_next_hop(addressing)

    async def _ask_next_hop(self, addressing: Addressing) -> None:
        """The recipients that the client has pipelined behind this command go with it, in one round trip."""
        while self.has_sent_more and "PIPELINING" in self._offered and len(addressing.unanswered) < AT_ONCE:
            recipient = Mailbox.parse("TO", self.pipelined_recipient())
            if not recipient or addressing.objection(recipient):
                break
            self.skip_command()
            addressing.ask(recipient)
        while addressing.unanswered:
            reply = await self._patiently(addressing.answer())
            await self._pass_on(reply, more=bool(addressing.unanswered) or self.has_sent_more)

    async def _pass_on(self, *answers: Reply, more: bool = False) -> None:
        if answers[0] is replies.NOT_OFFERED:
            # A client that keeps its connection would go on relying on the offer.
            answers, self._misled = (replies.OFFER_WITHDRAWN,) if self._misled else answers, True
        if answers[0].code == 421:
            self.hang_up(answers[0])
            raise asyncio.CancelledError  # nothing that it has pipelined is to be heard
        await self.say(*answers, more=more)

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if not transaction or arg:
            return await self.say(replies.BAD_SYNTAX if transaction else replies.NEED_MAIL)
        if transaction.addressing.failure or not transaction.addressing.recipients:
            return await self.say(transaction.addressing.failure or replies.NEED_RECIPIENT)
        await self.say(replies.GO_AHEAD)
        await self.read_data(transaction.spool.write)
        self._transaction, self._finishing, self._xforward = None, True, {}
        self._context.finishing += 1
        try:
            # If the client leaves now, the next hop's answer must still be heard and logged.
            answers = await self._patiently(self.uninterrupted(transaction.finish))
        finally:
            self._finishing = False
            self._context.finishing -= 1
        return await self._pass_on(*(answers if self._lmtp else answers[:1]))

    async def smtp_RSET(self, arg: str | None) -> None:
        self.transaction_over()
        await self.say(replies.OK)

    async def smtp_VRFY(self, arg: str | None) -> None:
        await self.say(replies.CANNOT_VERIFY)

    async def smtp_AUTH(self, arg: str | None) -> None:
        await self.say(replies.NOT_IMPLEMENTED)

    smtp_HELP = smtp_EXPN = smtp_AUTH
