"""What a milter's and a spamc session share: who may connect, the time limits, and work that takes a while."""

import asyncio
from collections.abc import Coroutine
from typing import cast

from spamd.filter.envelope import IP, ip_text, network_of, parse_ip
from spamd.frontends.context import Context
from spamd.frontends.deadline import LONGEST_MESSAGE, Deadline
from spamd.log import fault, log


class ProtocolError(Exception):
    """The client's fault. It is told if the protocol has a way, and the connection is closed."""


class Conversation(asyncio.Protocol):
    """A fault of ours closes the connection, which every client takes for "try again later"."""

    name: str
    transport: asyncio.Transport

    def __init__(self, context: Context) -> None:
        self.context = context
        self.address: IP | None = None  # None on a Unix socket
        self.is_busy = False
        self._deadline = Deadline(self._time_out)
        self.loop = asyncio.get_running_loop()
        self._message_due = float("inf")
        self._writable: asyncio.Future[None] | None = None
        context.tally.add("connections")  # here already, since a burst is accepted before any of it is connected

    def receive(self, data: bytes) -> None:
        """Raises ProtocolError. It is also called, with nothing, when work has ended."""
        raise NotImplementedError

    def give_up(self, error: str = "") -> None:
        """Log the message that is under way, if there is one, and let go of it."""
        raise NotImplementedError

    @property
    def is_idle(self) -> bool:
        raise NotImplementedError

    @property
    def patience(self) -> float:
        return self.context.setup.settings.idle_timeout

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.context.sessions.add(self)
        if isinstance(peer := transport.get_extra_info("peername"), tuple):
            self.address = address = parse_ip(peer[0])
            networks = self.context.setup.settings.trusted_networks
            if not (address and (address.is_loopback or network_of(address, networks))):
                return self.refuse(ProtocolError("the client is not in trusted_networks"))
        return self._deadline.allow(self.patience)

    def connection_lost(self, error: Exception | None) -> None:
        self.context.sessions.discard(self)
        self.context.tally.add("connections", -1)
        self._deadline.cancel()
        self.resume_writing()
        self.give_up()

    def data_received(self, data: bytes) -> None:
        try:
            self.receive(data)
        except ProtocolError as error:
            self.refuse(error)
        except Exception as error:
            self._fail(error)
        self._extend()

    def _extend(self) -> None:
        if self.is_idle:
            self._message_due = float("inf")
        else:
            self._message_due = min(self._message_due, self.loop.time() + LONGEST_MESSAGE)
        self._deadline.allow(min(self.patience, self._message_due - self.loop.time()))

    def begin_anew(self) -> None:
        """The next message has all its time."""
        self._message_due = float("inf")

    def refuse(self, error: ProtocolError) -> None:
        log.warning("client_refused", frontend=self.name, client=ip_text(self.address), error=str(error))
        self.give_up(f"{self.name}: {error}")
        self.say_last(error)

    def say_last(self, error: ProtocolError) -> None:
        self.transport.close()

    def _fail(self, error: Exception) -> None:
        log.error("fault", where=self.name, error=fault(error))
        self.transport.abort()

    def _time_out(self) -> None:
        if self.is_busy and not self._writable:
            self._deadline.allow(self.patience)  # the wait is ours
        else:
            self.give_up(f"{self.name}: the client was too slow")
            self.transport.abort()

    def stop_if_idle(self) -> None:
        if self.is_idle and not self.is_busy:
            self.transport.close()

    def stop_now(self) -> None:
        self.give_up()
        self.transport.abort()

    def say(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def pause_writing(self) -> None:
        self._writable = self.loop.create_future()
        if not self.is_busy:  # or a client that never reads could fill our memory with replies
            self.transport.pause_reading()

    def resume_writing(self) -> None:
        writable, self._writable = self._writable, None
        if writable:
            writable.set_result(None)
            if not self.transport.is_closing():
                self._extend()
                if not self.is_busy:
                    self.transport.resume_reading()

    async def drain(self) -> None:
        if self._writable:
            await self._writable

    def work(self, coroutine: Coroutine[None, None, None]) -> None:
        """Most is done at once. If not, the client is not heard until it has ended, and its leaving does not end it."""
        self.is_busy = True
        task = asyncio.Task(coroutine, loop=self.loop, eager_start=True)
        if task.done():
            self.is_busy = False
            task.result()
        else:
            self.context.finishing += 1
            if not self.transport.is_closing():
                self.transport.pause_reading()
            task.add_done_callback(self._worked)

    def _worked(self, task: asyncio.Task[None]) -> None:
        self.is_busy = False
        self.context.finishing -= 1
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._fail(error)
        elif not self.transport.is_closing():
            self.transport.resume_reading()
            self.data_received(b"")
