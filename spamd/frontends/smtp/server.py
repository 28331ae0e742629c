"""Accepts clients on a listening socket until it is told to stop, and then lets their transactions finish."""

import asyncio
import contextlib
import os
import socket
import stat
import sys
from typing import Any, cast

from spamd.address import Address
from spamd.errors import SpamdError, cause
from spamd.frontends.smtp import replies
from spamd.frontends.smtp.context import Context
from spamd.frontends.smtp.session import Session

_BACKLOG = 2048
_KEEP_PATH: dict[str, Any] = {"cleanup_socket": False}


def listen_each(address: Address, workers: int) -> list[socket.socket]:
    """A socket for each worker. Linux deals connections out among them, where a shared one would wake every worker."""
    only = listen(address)
    if address.path or workers == 1 or sys.platform != "linux":
        return [only] * workers
    # That it could be opened alone shows that no other program has the port.
    with only:
        address = address._replace(port=only.getsockname()[1])
    return [listen(address, shared=True) for _ in range(workers)]


def listen(address: Address, *, shared: bool = False) -> socket.socket:
    try:
        if not address.path:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            both = address.host == "::" and socket.has_dualstack_ipv6()
            listener = socket.create_server(
                address[:2], family=family, backlog=_BACKLOG, dualstack_ipv6=both, reuse_port=shared
            )
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
            return listener
        _remove_if_stale(address.path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(address.path)
        os.chmod(address.path, 0o660)
        listener.listen(_BACKLOG)
    except OSError as error:
        raise SpamdError(f"cannot listen on {address}: {cause(error).partition(' (while')[0]}") from None
    return listener


def _remove_if_stale(path: str) -> None:
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path):
            os.unlink(path)


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).write(replies.encoded(replies.TOO_MANY_CONNECTIONS))
        transport.close()


async def serve(listener: socket.socket, context: Context, stop: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    sessions: set[Session] = set()

    def accept() -> asyncio.Protocol:
        if context.tally.total("connections") >= context.setup.settings.max_connections:
            return _Refusal()
        return Session(context, sessions)

    if listener.family == socket.AF_UNIX:  # its path is the supervisor's to remove
        server = await loop.create_unix_server(accept, sock=listener, backlog=_BACKLOG, **_KEEP_PATH)
    else:
        server = await loop.create_server(accept, sock=listener, backlog=_BACKLOG)
    context.tally.add("workers")
    await stop.wait()
    server.close()
    context.tally.set("workers", 0)
    context.stopping = True
    deadline = loop.time() + context.setup.settings.shutdown_timeout
    while True:
        for session in list(sessions):
            session.stop_if_idle()
        await asyncio.sleep(0.02)
        if not (sessions or context.finishing) or loop.time() > deadline:
            break
    for session in list(sessions):
        session.hang_up(replies.SHUTTING_DOWN)
        session.transaction_over()
    context.setup.hop.close()
