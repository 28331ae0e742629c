"""Accepts the clients of each front end until it is told to stop, and then lets their transactions finish."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from spamd.frontends.context import Context
from spamd.frontends.listening import BACKLOG
from spamd.frontends.milter.session import MilterSession
from spamd.frontends.smtp import replies
from spamd.frontends.smtp.session import Session
from spamd.frontends.spamc import protocol
from spamd.frontends.spamc.session import SpamcSession

_KEEP_PATH: dict[str, Any] = {"cleanup_socket": False}
# By setting: its sessions, and what a client hears past the limit on connections. A milter's client defers by itself.
_FRONT_ENDS: dict[str, tuple[Callable[[Context], asyncio.Protocol], bytes]] = {
    "listen": (Session, replies.encoded(replies.TOO_MANY_CONNECTIONS)),
    "milter": (MilterSession, b""),
    "spamc": (SpamcSession, protocol.refusal(protocol.EX_TEMPFAIL, "Too many connections")),
}


class _Refusal(asyncio.Protocol):
    def __init__(self, words: bytes) -> None:
        self._words = words

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).write(self._words)
        transport.close()


async def serve(listeners: dict[str, socket.socket], context: Context, stop: asyncio.Event) -> None:
    """`listeners` are by the name of their setting."""
    loop, servers = asyncio.get_running_loop(), []

    def accept(name: str) -> asyncio.Protocol:
        new_session, refusal = _FRONT_ENDS[name]
        if context.tally.total("connections") >= context.setup.settings.max_connections:
            return _Refusal(refusal)
        return new_session(context)

    for name, listener in listeners.items():
        if listener.family == socket.AF_UNIX:  # its path is the supervisor's to remove
            opening = loop.create_unix_server(partial(accept, name), sock=listener, backlog=BACKLOG, **_KEEP_PATH)
        else:
            opening = loop.create_server(partial(accept, name), sock=listener, backlog=BACKLOG)
        servers.append(await opening)
    context.tally.add("workers")
    await stop.wait()
    for server in servers:
        server.close()
    context.tally.set("workers", 0)
    context.stopping = True
    deadline = loop.time() + context.setup.settings.shutdown_timeout
    while True:
        for session in list(context.sessions):
            session.stop_if_idle()
        await asyncio.sleep(0.02)
        if not (context.sessions or context.finishing) or loop.time() > deadline:
            break
    for session in list(context.sessions):
        session.stop_now()
    context.setup.hop.close()
