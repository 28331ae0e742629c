"""Checks that the clients of SpamAssassin's daemon can find spamd in its place."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator

from spamd.address import Address
from spamd.config import Settings
from spamd.errors import cause
from spamd.frontends.spamc.protocol import PONG
from spamd.inspection.finding import Finding
from spamd.inspection.postconf import program_called

_USUAL = Address("127.0.0.1", 783)


def check_spamc(settings: Settings, *, is_served: bool) -> Iterator[Finding]:
    address = settings.spamc
    if is_served:
        yield _ping(address)
    if not address.answers_at(_USUAL):
        flag = f"-U {address.path}" if address.path else f"-p {address.port}"
        advice = f"Give it `{flag}`: in procmailrc, behind spamass-milter's `--`, or in /etc/spamassassin/spamc.conf"
        yield Finding("note", f"spamc does not look for spamd at {address} by itself", advice)
    if settings.reject and len(settings.listeners) == 1:
        yield Finding("note", "`reject` does nothing for spamc clients", "Have the client refuse mail by its score")
    yield from _exim(address)


def _ping(address: Address) -> Finding:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    try:
        with (
            socket.socket(socket.AF_UNIX) if address.path else socket.create_connection((host, address.port), 5) as ask
        ):
            ask.settimeout(5)
            if address.path:
                ask.connect(address.path)
            ask.sendall(b"PING SPAMC/1.5\r\n\r\n")
            problem = "" if ask.recv(100) == PONG else "no answer to PING"
    except OSError as error:
        problem = cause(error)
    if problem:
        return Finding(
            "FAIL", f"spamc at {address}: {problem}", "Restart the daemon, if `spamc` is new in its settings"
        )
    return Finding("ok", f"spamc clients are answered at {address}")


def _exim(address: Address) -> Iterator[Finding]:
    if not (program := program_called("exim4") or program_called("exim")):
        return
    done = subprocess.run([program, "-bP", "spamd_address"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        yield Finding("note", "this Exim cannot scan mail", "On Debian, install exim4-daemon-heavy")
        return
    for server in done.stdout.partition("=")[2].split(" : "):
        with contextlib.suppress(ValueError, IndexError):
            words = server.split()
            if address.answers_at(Address(path=words[0]) if words[0][0] == "/" else Address(words[0], int(words[1]))):
                yield Finding("ok", "Exim: spamd_address leads here")
                return
    ours = address.path or f"{address.host} {address.port}"
    yield Finding("FAIL", "Exim: spamd_address leads elsewhere", f"Set spamd_address = {ours}")
