"""The conversation with a mail server about one of its clients."""

import contextlib
import socket

from spamd.frontends.context import Context
from spamd.frontends.conversation import Conversation, ProtocolError
from spamd.frontends.milter import protocol
from spamd.frontends.milter.protocol import Packets, Terms
from spamd.frontends.milter.transaction import Transaction
from spamd.frontends.smtp.arguments import Client, helo_name

_QUICK_ACK = getattr(socket, "TCP_QUICKACK", 0)
_IDLE_TIMEOUTS_WHILE_WAITING = 12  # an hour by default
_STOP_GRACE = 3.0  # seconds; after that the sender is told to try again


class MilterSession(Conversation):
    name = "milter"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._packets = Packets()
        self._terms: Terms | None = None
        self._client = Client(None)
        self._login = self._queue_id = ""
        self._stop_due = 0.0
        self._transaction: Transaction | None = None

    @property
    def is_idle(self) -> bool:
        return not self._transaction

    @property
    def _is_waiting(self) -> bool:
        """For the mail server's own client, of whose NOOPs and upload we hear nothing."""
        return bool(self._terms) and not (
            self._packets.is_midway or (self._transaction and self._transaction.spool.size)
        )

    @property
    def patience(self) -> float:
        return super().patience * (_IDLE_TIMEOUTS_WHILE_WAITING if self._is_waiting else 1)

    def stop_if_idle(self) -> None:
        # Postfix tells us of a RSET only with its next command, so the message that we wait for may never come.
        self._stop_due = self._stop_due or self.loop.time() + _STOP_GRACE
        if self._is_waiting and self.loop.time() > self._stop_due:
            self.give_up()
        super().stop_if_idle()

    def give_up(self, error: str = "") -> None:
        transaction, self._transaction = self._transaction, None
        if transaction:
            transaction.end("abandoned", None, error)

    def receive(self, data: bytes) -> None:
        self._packets.feed(data)
        has_answered = False
        while not (self.is_busy or self.transport.is_closing()) and (packet := self._packets.take()):
            has_answered = self._hear(*packet)
        if self.address and _QUICK_ACK and not (has_answered or self.transport.is_closing()):
            # Or Postfix would hold its next packet back for 40 ms, until this one was acknowledged.
            with contextlib.suppress(OSError):
                self.transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)

    def _hear(self, letter: int, data: bytes) -> bool:
        """Returns whether it has a reply."""
        terms, transaction = self._terms, self._transaction
        if letter == protocol.NEGOTIATE:
            self._terms = Terms.of(data)
            self.say(self._terms.reply)
            return True
        if not terms:
            raise ProtocolError("not the milter protocol: no options were negotiated")
        match letter:
            case protocol.HEADER if transaction:
                transaction.take_header(data)
            case protocol.BODY if transaction:
                transaction.take_body(data)
            case protocol.RCPT if transaction:
                transaction.take_recipient(protocol.strings(data))
            case protocol.END if transaction:
                transaction.take_body(data)
                self._transaction, self._login, self._queue_id = None, "", ""
                self.work(transaction.finish(self.say, self.transport.is_closing))
                return True
            case protocol.MACROS:
                self._take_macros(data)
                return False
            case protocol.MAIL:
                self.give_up()
                self.begin_anew()
                sender = protocol.strings(data)
                self._transaction = Transaction(self.context, terms, self._client, sender, self._login, self._queue_id)
            case protocol.CONNECT:
                self._client = protocol.client_in(data)
            case protocol.HELO:
                self._client = self._client._replace(helo=helo_name(protocol.strings(data)[0]))
            case protocol.ABORT | protocol.RESTART | protocol.QUIT:
                self.give_up()
                self._login = self._queue_id = ""
                if letter == protocol.RESTART:
                    self._client = Client(None)
                elif letter == protocol.QUIT:
                    self.transport.close()
                return False
            case protocol.DATA | protocol.END_OF_HEADERS | protocol.UNKNOWN:
                pass
            case _:
                raise ProtocolError(f"a packet {chr(letter)!r} that is unknown, or has no MAIL before it")
        if letter in terms.unanswered:
            return False
        self.say(protocol.CONTINUE)
        return True

    def _take_macros(self, data: bytes) -> None:
        found = protocol.macros(data)
        if data.startswith(b"M"):
            self.give_up()
            self._login, self._queue_id = found.get("auth_authen", ""), found.get("i", "")
        elif self._transaction and found.get("i"):  # Postfix has none until the first recipient
            self._transaction.event.queue_id = found["i"]
