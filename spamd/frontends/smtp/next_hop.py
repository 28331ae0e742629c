"""The next hop: opens connections to it, keeps idle ones for reuse, and knows what it offers."""

import asyncio
import contextlib
import socket
import ssl
import time

from spamd.config import Settings
from spamd.errors import cause
from spamd.frontends.smtp.connection import Connection, FinalError, HopError

_IDLE_SECONDS = 5.0  # each idle connection holds one of Postfix's processes
_MOST_IDLE = 32
_REUSED_SECONDS = 5.0  # `postfix reload` changes nothing for a connection that is open
_CONNECT_SECONDS = 30.0
_PROBE_SECONDS = 5.0
_OFFER_SECONDS = 10.0
# While it cannot be asked. A client bounces mail that needs what is not offered; told 451 at MAIL, it waits.
# If the guess was wrong, `forward` defers what relies on it.
_ASSUMED = {"SIZE": "", "8BITMIME": "", "SMTPUTF8": "", "DSN": ""}


class NextHop:
    def __init__(self, settings: Settings, context: ssl.SSLContext | None) -> None:
        self.address = settings.next_hop
        self.hostname = settings.hostname or socket.gethostname()
        self.settings = settings
        self._tls = context
        self._idle: list[Connection] = []
        self._sweeper: asyncio.TimerHandle | None = None
        self._offered = _ASSUMED
        self._asked = -_OFFER_SECONDS
        self._probe: asyncio.Task[None] | None = None
        self._closed = False

    async def extensions(self) -> dict[str, str]:
        if not self._idle and time.monotonic() - self._asked > _OFFER_SECONDS:
            if not self._probe or self._probe.done():
                self._probe = asyncio.create_task(self._ask())
            await asyncio.shield(self._probe)
        return self._offered

    async def _ask(self) -> None:
        with contextlib.suppress(HopError):
            self.release(await self.connect(seconds=_PROBE_SECONDS))
        self._asked = time.monotonic()

    def take_idle(self) -> Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).usable:
                return connection
            connection.abort()
        return None

    async def connect(self, seconds: float = _CONNECT_SECONDS) -> Connection:
        settings, address, loop = self.settings, self.address, asyncio.get_running_loop()
        connection = Connection(settings.next_hop_timeout)
        seconds = min(seconds, settings.next_hop_timeout)
        try:
            async with asyncio.timeout(seconds):
                if address.path:
                    await loop.create_unix_connection(lambda: connection, address.path)
                else:
                    await loop.create_connection(lambda: connection, address.host, address.port)
                await connection.expect(220)
                await connection.hello(self.hostname, address.lmtp)
                if self._tls:
                    await connection.start_tls(self._tls, settings.next_hop_name or address.host or "localhost")
                    await connection.hello(self.hostname, address.lmtp)
        except TimeoutError:
            raise FinalError(f"no greeting within {seconds:g} s") from None
        except OSError as error:
            raise HopError(f"cannot connect: {cause(error)}") from None
        self._offered, self._asked = connection.extensions, time.monotonic()
        return connection

    def wants_xclient(self, connection: Connection) -> bool:
        """A port that offers XCLIENT and not XFORWARD was set up to act on the real client, as for milters."""
        offered = connection.extensions
        return self.settings.xclient or ("XCLIENT" in offered and "XFORWARD" not in offered and not self.address.lmtp)

    def release(self, connection: Connection) -> None:
        """Take back a connection that is between transactions."""
        connection.idle_since = time.monotonic()
        if self._closed or len(self._idle) >= _MOST_IDLE or connection.idle_since - connection.opened > _REUSED_SECONDS:
            connection.quit()
            return
        self._idle.append(connection)
        self._sweeper = self._sweeper or asyncio.get_running_loop().call_later(1, self._sweep)

    def _sweep(self) -> None:
        while self._idle and time.monotonic() - self._idle[0].idle_since > _IDLE_SECONDS:
            self._idle.pop(0).quit()
        self._sweeper = asyncio.get_running_loop().call_later(1, self._sweep) if self._idle else None

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().quit()
