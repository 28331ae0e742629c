"""The conversation with a spamc client: one request, and its reply."""

from spamd.frontends.context import Context
from spamd.frontends.conversation import Conversation, ProtocolError
from spamd.frontends.smtp.access import is_trusted
from spamd.frontends.spamc import protocol
from spamd.frontends.spamc.protocol import RefusedError, Request
from spamd.frontends.spamc.transaction import Transaction

_LINGER = 5.0  # seconds for which a client that was refused may go on sending


class SpamcSession(Conversation):
    name = "spamc"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._head = b""
        self._request: Request | None = None
        self._transaction: Transaction | None = None
        self._is_over = False

    @property
    def is_idle(self) -> bool:
        return not (self._head or self._request)

    def give_up(self, error: str = "") -> None:
        transaction, self._transaction = self._transaction, None
        if transaction:
            transaction.end("abandoned", None, error)

    def refuse(self, error: ProtocolError) -> None:
        transaction, self._transaction = self._transaction, None
        if transaction and isinstance(error, RefusedError):
            action = "deferred" if error.code == protocol.EX_TEMPFAIL else "refused"
            transaction.end(action, f"{error.code} {error}", f"spamc: {error}")
        super().refuse(error)

    def say_last(self, error: ProtocolError) -> None:
        # A client reads only when it has sent all. Closing before that would reset the connection, and lose the reply.
        code = error.code if isinstance(error, RefusedError) else protocol.EX_NOPERM
        self._is_over = True
        self.say(protocol.refusal(code, " ".join(str(error).split())))
        if not self.transport.is_closing():
            self.transport.write_eof()
            self.loop.call_later(_LINGER, self.transport.abort)

    def receive(self, data: bytes) -> None:
        if self._is_over:
            return
        if not self._request:
            self._head += data
            if not (found := protocol.request_in(self._head)):
                return
            (self._request, data), self._head = found, b""
            if self._request.command in ("PING", "SKIP"):
                self.say(protocol.PONG if self._request.command == "PING" else b"")
                self.transport.close()
                return
            if self._request.command == "TELL" and not is_trusted(self.context.setup.settings, self.address):
                raise RefusedError(protocol.EX_NOPERM, "only a client in trusted_networks may teach")
            self._transaction = Transaction(self.context, self._request)
        if self._transaction and self._transaction.take(data):
            self._finish(self._request, self._transaction)

    def eof_received(self) -> bool:
        if not (self._request and self._transaction):
            return self.is_busy
        try:
            self._finish(self._request, self._transaction)
        except ProtocolError as error:
            self.refuse(error)
            return False
        return True

    def _finish(self, request: Request, transaction: Transaction) -> None:
        transaction.close()
        if request.command == "TELL":
            work = transaction.tell(self, request.lesson, transaction.owner())
        else:
            work = transaction.judge(self)
        self._transaction, self._is_over = None, True
        self.work(work)
