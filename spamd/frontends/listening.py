"""Opens the sockets that the daemon listens on."""

import contextlib
import os
import socket
import stat
import sys

from spamd.address import Address
from spamd.errors import SpamdError, cause

BACKLOG = 2048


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
                address[:2], family=family, backlog=BACKLOG, dualstack_ipv6=both, reuse_port=shared
            )
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
            return listener
        _remove_if_stale(address.path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(address.path)
        os.chmod(address.path, 0o660)
        listener.listen(BACKLOG)
    except OSError as error:
        raise SpamdError(f"cannot listen on {address}: {cause(error).partition(' (while')[0]}") from None
    return listener


def _remove_if_stale(path: str) -> None:
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path):
            os.unlink(path)
