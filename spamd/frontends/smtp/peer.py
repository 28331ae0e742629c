"""The other end of a session, and what that makes known about each of its messages."""

import asyncio
from typing import NamedTuple

from spamd.config import Settings
from spamd.frontends.smtp.arguments import UNAVAILABLE, Client
from spamd.frontends.smtp.forward import Introduction
from spamd.frontends.smtp.xclient import Line


class Peer(NamedTuple):
    client: Client
    trusted: bool
    xforward: dict[str, str]
    offered: list[str]  # the next hop's extensions that we named to it
    line: Line
    names: asyncio.Task[tuple[str, str]] | None = None  # those of a client that is not ours

    @property
    def origin(self) -> Client:
        """Whom the message came from: for logs, lists and evidence, never for permission to relay."""
        if not self.xforward:
            is_known = self.names and self.names.done() and not self.names.cancelled()
            return self.client._replace(name=self.names.result()[0]) if self.names and is_known else self.client
        named = Client.forwarded(self.xforward)
        helo = named.helo if "HELO" in self.xforward else self.client.helo
        return named._replace(address=named.address or self.client.address, helo=helo)

    @property
    def queue_id(self) -> str:
        return "" if (ident := self.xforward.get("IDENT", "")).upper() == UNAVAILABLE else ident

    @property
    def has_queued(self) -> bool:
        """Whether a mail server has accepted the message already, so that our refusal would become a bounce."""
        return self.client.protocol.startswith("LMTP") or bool(self.queue_id)

    def introduction(self, settings: Settings) -> Introduction:
        client = self.client
        if self.xforward:
            return Introduction(self.xforward, Client.forwarded(self.xforward))
        if not client.address:
            return Introduction({}, None)
        if not client.address.is_loopback:
            return Introduction(client.attributes(), client)
        if settings.xclient:
            return Introduction({}, client)
        # One that may not say whose mail it brings must not pass for this machine, whose mail a milter would sign.
        return Introduction({}, None if self.trusted else client._replace(address=None))
