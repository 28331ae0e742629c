"""What the supervisor hands to each process that it starts."""

import socket
from multiprocessing.connection import Connection
from typing import NamedTuple

from spamd.config import Settings
from spamd.frontends.smtp.tls import Contexts
from spamd.tally import Tally


class Child(NamedTuple):
    settings: Settings
    tls: Contexts  # the last good ones, whatever has become of their files
    tally: Tally
    orders: Connection  # new settings after a reload; it closes when the supervisor dies
    listeners: dict[str, socket.socket]  # by the name of their setting

    def next_order(self) -> Settings | None:
        """None means stop."""
        try:
            settings: Settings = self.orders.recv()
        except EOFError, OSError:
            return None
        return settings
