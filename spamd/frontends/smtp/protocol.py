"""aiosmtpd, made safe for a relay. It keeps the command loop, STARTTLS and PROXY.

Every use of its private parts is in this file, and its version is pinned.
"""

import asyncio
import collections
import logging
import re
import ssl
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any, cast

from aiosmtpd.proxy_protocol import V2_CMD
from aiosmtpd.smtp import MISSING, SMTP, TLSSetupException

from spamd.frontends.deadline import LONGEST_MESSAGE
from spamd.frontends.smtp import replies
from spamd.frontends.smtp.data import DataDecoder
from spamd.frontends.smtp.replies import Reply
from spamd.log import fault, log

LONGEST_COMMAND = 4096  # DSN and AUTH parameters alone can pass the 512 of RFC 5321
_PROXY_SECONDS = 10.0
_REPLIES_A_TURN = 64  # to pipelined commands, before other sessions are heard
_CHUNK = 1 << 18
_RCPT = re.compile(rb"RCPT ([^\r\n]{1,%d}+)\r\n" % (LONGEST_COMMAND - 10), re.I)

# They would show commands and exceptions, outside our own log.
logging.getLogger("mail.log").disabled = True
logging.getLogger("mail.debug").disabled = True


class _NoHooks:
    def __dir__(self) -> list[str]:
        return []


class Protocol(SMTP):
    line_length_limit = 1 << 16  # only the size of the read buffer: DATA is not read by line
    command_size_limit = LONGEST_COMMAND
    command_size_limits: dict[str, int] = collections.defaultdict(lambda: LONGEST_COMMAND)  # noqa: RUF012

    def __dir__(self) -> list[str]:
        # Only for speed, with `_NoHooks` and `_command`: SMTP.__init__ would inspect every attribute to find the
        # commands. Without these, relaying costs a fifth more CPU when each message has a connection of its own.
        return []

    def __init__(self, hostname: str, tls: ssl.SSLContext | None, idle_timeout: float, lmtp: bool) -> None:
        super().__init__(
            _NoHooks(),
            hostname=hostname,
            ident="LMTP spamd-relay" if lmtp else "ESMTP spamd-relay",
            enable_SMTPUTF8=True,
            tls_context=tls,
            timeout=idle_timeout,
            loop=asyncio.get_running_loop(),
        )
        self._smtp_methods = cast(Any, SimpleNamespace(get=self._command))
        self.waiting = False  # for the next hop, which is not the client's idleness
        self._unsent: list[bytes] = []
        self._replies = 0
        self.said_all = False

    def _command(self, verb: str) -> object:
        return getattr(self, "smtp_" + verb, None)

    @property
    def encrypted(self) -> bool:
        return self._tls_protocol is not None

    def expect_proxy_header(self) -> None:
        self._proxy_timeout = _PROXY_SECONDS

    def proxied(self, address: str, port: int) -> None:
        raise NotImplementedError

    def transaction_over(self) -> None:
        raise NotImplementedError

    async def _call_handler_hook(self, command: str, *args: Any) -> Any:
        if command != "PROXY":
            return MISSING
        header = args[0]
        if header.command == V2_CMD.LOCAL:  # the balancer speaks for itself, whatever addresses it adds
            self.proxied("", 0)
        else:
            self.proxied(str(header.src_addr or ""), header.src_port or 0)
        return True

    def _set_rset_state(self) -> None:
        self.transaction_over()

    def _timeout_cb(self) -> None:
        if self.waiting:
            self._reset_timeout()
        else:
            self.hang_up(replies.TIMED_OUT)

    def eof_received(self) -> bool:
        # A client that has pipelined its QUIT has not given up: it has only nothing more to say (RFC 2920 3.1).
        unread = bytes(self._unread[-8:]).upper()
        if unread.endswith(b"\nQUIT\r\n") or unread == b"QUIT\r\n":
            self.said_all = True
            self._reader.feed_eof()
            return not self.encrypted
        # Closed here: aiosmtpd leaves that to its task, which may be cancelled before it has begun.
        super().eof_received()
        return False

    def connection_lost(self, error: Exception | None) -> None:
        session = self._handler_coroutine
        if self.said_all:  # as under TLS, which cannot stay half open: the session works through the rest unheard
            self._handler_coroutine = cast("asyncio.Task[None]", self.loop.create_future())
        super().connection_lost(error)
        self._handler_coroutine = session

    def _flush(self) -> None:
        transport: Any = self.transport
        if self._unsent and transport and not transport.is_closing():
            transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def hang_up(self, reply: Reply) -> None:
        if self._original_transport and self.session and not self.session.ssl:
            # In mid-handshake nothing can be said, and asyncio would not report the loss.
            cast(asyncio.Transport, self._original_transport).abort()
            self.loop.call_soon(self.connection_lost, None)
            return
        self._unsent.append(replies.encoded(reply))
        self._flush()
        if self.transport:
            self.transport.close()
            # A client that reads nothing would keep a closing connection open.
            self.loop.call_later(2, cast(asyncio.Transport, self._original_transport or self.transport).abort)

    async def say(self, *answers: Reply, more: bool = False) -> None:
        """With `more`, further replies are in sight: they go out together, unless we must wait (RFC 2920 3.2)."""
        if more and not self._unsent:
            self.loop.call_soon(self._flush)
        self._unsent += map(replies.encoded, answers)
        if not more:
            self._flush()
        if self.transport:
            self._reset_timeout()
        self._replies += 1
        if self._paused:  # type: ignore[attr-defined]
            await self._writer.drain()
        elif self._replies % _REPLIES_A_TURN == 0:
            await asyncio.sleep(0)

    async def push(self, status: str | bytes) -> None:
        """aiosmtpd's own replies, some of which quote the client."""
        line = status if isinstance(status, bytes) else status.encode("utf-8", "replace")
        await self.say(Reply(int(line[:3]), (line[4:200],)))

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, TLSSetupException):
            log.warning("tls_failed", client=str(self.session and self.session.peer), error=str(error.__cause__))
        elif isinstance(error, OSError | asyncio.IncompleteReadError):
            self.hang_up(replies.TIMED_OUT)
            raise asyncio.CancelledError
        else:
            log.error("fault", where="session", error=fault(error))
        self.transaction_over()
        return str(replies.LOCAL_FAULT)

    async def _handle_client(self) -> None:
        try:
            await super()._handle_client()
        except Exception:  # the client has gone, or sent a broken PROXY header
            if self.transport:
                self.transport.close()
        finally:
            self.transaction_over()

    async def uninterrupted[T](self, work: Callable[[Callable[[], bool]], Awaitable[T]]) -> T:
        """aiosmtpd cancels the session when the client leaves. `work` is not cancelled, but can ask if it has left."""
        session, stand_in = self._handler_coroutine, self.loop.create_future()
        self._handler_coroutine = cast("asyncio.Task[None]", stand_in)
        try:
            result = await work(stand_in.cancelled)
        finally:
            self._handler_coroutine = session
        if stand_in.cancelled():
            raise asyncio.CancelledError
        return result

    @property
    def _unread(self) -> bytearray:
        return self._reader._buffer  # type: ignore[attr-defined, no-any-return]

    @property
    def has_sent_more(self) -> bool:
        return bool(self._unread)

    def pipelined_recipient(self) -> str | None:
        """The argument of the next command, if that has come already and is RCPT."""
        found = _RCPT.match(self._unread)
        return found[1].strip().decode("utf-8", "surrogateescape") if found else None

    def skip_command(self) -> None:
        del self._unread[: self._unread.index(b"\n") + 1]

    async def read_data(self, receive: Callable[[bytes], None]) -> None:
        decoder = DataDecoder()
        deadline = self.loop.time() + LONGEST_MESSAGE
        while decoder.rest is None:
            chunk = await self._reader.read(_CHUNK)
            if not chunk or self.loop.time() > deadline:
                raise ConnectionAbortedError
            self._reset_timeout()
            receive(decoder.feed(chunk))
        self._unread[:0] = decoder.rest
