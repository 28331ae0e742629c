"""One connection to the next hop: a client that sends what it is given and returns what it hears.

Anything but a well-formed reply, in time and in turn, raises HopError and closes the connection.
"""

import asyncio
import re
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NoReturn, cast

from spamd.errors import cause
from spamd.frontends.deadline import Deadline
from spamd.frontends.smtp.arguments import Client
from spamd.frontends.smtp.data import stuffed
from spamd.frontends.smtp.replies import Reply

_LINE = re.compile(rb"([2-5]\d\d)(?:([ -])(.*?))?\r?", re.S)
_MOST_REPLY_BYTES = 1 << 16
_MOST_UNREAD = 100_000


class HopError(Exception):
    """The text is for the log; the client hears a plain 451."""


class FinalError(HopError):
    """Unlike a stale connection, not worth another try."""


class DismissedError(FinalError):
    """The next hop has had enough of the client that we pose as, who is to hear `reply`."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(f"dismissed the client: {reply}")
        self.reply = reply


@lru_cache(maxsize=16)  # most replies are the same for every message
def _read_line(line: bytes) -> tuple[Reply | None, bool]:
    """A reply of one line, and whether more lines belong to it."""
    match = _LINE.fullmatch(line)
    return (Reply(int(match[1]), (match[3] or b"",)), match[2] == b"-") if match else (None, False)


class Connection(asyncio.Protocol):
    def __init__(self, timeout: float) -> None:
        self.extensions: dict[str, str] = {}
        self.idle_since = self.opened = time.monotonic()
        self.poses_as: Client | None = None
        self.in_transaction = False
        self._timeout = self._patience = timeout
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport
        self._partial = b""
        self._lines: list[bytes] = []
        self._replies: deque[Reply] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = Deadline(self._give_up_waiting)
        self._paused = False
        self._ended: HopError | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            reply, continued = _read_line(line)
            if not reply:
                return self.abort(HopError("sent something that is no SMTP reply"))
            if continued:
                self._lines += reply.lines
            elif self._lines:
                self._replies.append(Reply(reply.code, (*self._lines, *reply.lines)))
                self._lines.clear()
            else:
                self._replies.append(reply)
        if (self._partial or self._lines) and len(self._partial) + len(b"\n".join(self._lines)) > _MOST_REPLY_BYTES:
            return self.abort(HopError("sent an endless reply"))
        return self.abort(HopError("sent replies unasked")) if len(self._replies) > _MOST_UNREAD else self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._ended = self._ended or HopError("hung up" + (f": {cause(error)}" if error else ""))
        self._deadline.cancel()
        self._wake()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _news(self) -> None:
        """Wait for anything to happen, until the deadline."""
        if self._ended:
            raise self._ended
        self._waiter = self._loop.create_future()
        try:
            await self._waiter
        except asyncio.CancelledError:
            self.abort()  # its reply would otherwise go to the next client
            raise
        finally:
            self._waiter = None

    def _allow(self, seconds: float) -> None:
        self._patience = seconds
        if not self._ended:
            self._deadline.allow(seconds)

    def _give_up_waiting(self) -> None:
        if self._waiter and not self._waiter.done():
            self.abort(FinalError(f"silent for {self._patience:g} s"))

    @property
    def usable(self) -> bool:
        return not (self._ended or self._replies or self._lines or self._partial or self._transport.is_closing())

    def _write(self, data: bytes) -> None:
        if not self.usable:
            if self._replies:
                self._heed_dismissal(self._replies[0])
            self.fail(f"said out of turn: {self._replies[0]}" if self._replies else str(self._ended or "hung up"))
        self._transport.write(data)

    def _heed_dismissal(self, reply: Reply) -> None:
        # X.7 is policy, as for too many errors. A 421 for idleness is about us, and another connection will do.
        if self.poses_as and reply.code == 421 and reply.lines[0].startswith(b"4.7."):
            self.abort()
            raise DismissedError(reply)

    def fail(self, reason: str) -> NoReturn:
        self.abort()
        raise HopError(reason)

    def send(self, *commands: str) -> None:
        self._write("\r\n".join((*commands, "")).encode("utf-8", "surrogateescape"))

    async def reply(self, *good: int, at_least: float = 0) -> Reply:
        """One of the `good` codes, or a refusal. `at_least` lengthens the wait, in seconds."""
        self._allow(max(self._timeout, at_least))
        while not self._replies:
            await self._news()
        reply = self._replies.popleft()
        if reply.code == 421 or (reply.code < 400 and reply.code not in good):
            self._heed_dismissal(reply)
            self.fail(f"answered {reply}")
        return reply

    async def expect(self, code: int, command: str | None = None) -> Reply:
        """For the steps whose refusal says nothing about the client's message."""
        if command:
            self.send(command)
        reply = await self.reply(code)
        if reply.code != code:
            self.fail(f"answered {command.split()[0] if command else 'the connection'} with {reply}")
        return reply

    async def hello(self, name: str, lmtp: bool) -> None:
        self.send(f"{'LHLO' if lmtp else 'EHLO'} {name}")
        reply = await self.reply(250)
        if not reply.ok:
            if lmtp or reply.code < 500:
                self.fail(f"answered our greeting with {reply}")
            await self.expect(250, f"HELO {name}")
        offers = [line.decode("ascii", "replace").upper().partition(" ") for line in reply.lines[1:] if reply.ok]
        self.extensions = {keyword: details for keyword, _, details in offers}

    async def start_tls(self, context: ssl.SSLContext, name: str) -> None:
        if "STARTTLS" not in self.extensions:
            self.fail("does not offer STARTTLS")
        await self.expect(220, "STARTTLS")
        if not self.usable:
            self.fail("sent more after its reply to STARTTLS")
        secure = await self._loop.start_tls(
            self._transport, self, context, server_hostname=name, ssl_handshake_timeout=self._timeout
        )
        self._transport = cast(asyncio.Transport, secure)

    async def send_message(self, chunks: Iterable[bytes], still_wanted: Callable[[], bool]) -> bool:
        """After the 354. The final dot goes out only if the message is still wanted then."""
        held = b""
        try:
            for chunk in stuffed(chunks):
                if held:
                    self._write(held)
                    await self._drained()
                held = chunk
        except BaseException:
            self.abort()  # a QUIT would be taken for a line of the message
            raise
        if not still_wanted():
            self.abort()
            return False
        self._write(held + b".\r\n")
        return True

    async def _drained(self) -> None:
        await asyncio.sleep(0)
        self._allow(self._timeout)
        while self._paused:
            await self._news()

    def quit(self) -> None:
        if self.usable:
            self.send("QUIT")
            self._transport.close()
        else:
            self.abort()

    def abort(self, reason: HopError | None = None) -> None:
        self._ended = self._ended or reason or HopError("hung up")
        self._transport.abort()
        self._wake()
