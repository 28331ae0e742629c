"""Checks that a milter's client, and those of SpamAssassin's daemon, can find spamd."""

import contextlib
import socket
import struct
import subprocess
from collections.abc import Iterator

from spamd.address import Address
from spamd.config import Settings
from spamd.errors import cause
from spamd.frontends.milter.protocol import Terms, packet
from spamd.frontends.spamc.protocol import PONG
from spamd.inspection.finding import Finding
from spamd.inspection.postconf import program_called

_USUAL = Address("127.0.0.1", 783)
_OFFER = struct.pack(">III", 6, 0x1FF, 0)
_PROBES = {"spamc": (b"PING SPAMC/1.5\r\n\r\n", PONG), "milter": (packet(b"O", _OFFER), Terms.of(_OFFER).reply)}


def check_clients(settings: Settings, *, is_served: bool) -> Iterator[Finding]:
    for name, address in settings.listeners.items():
        if name in _PROBES and is_served:
            yield _probe(name, address)
    if "spamc" in settings.listeners:
        yield from _spamc(settings)


def _spamc(settings: Settings) -> Iterator[Finding]:
    address = settings.spamc
    if settings.max_size < Settings().max_size:
        advice = "Lower `spamc -s`, or the size in Exim's ACL, to match"
        yield Finding("note", "Exim and `spamc -x` defer mail that is larger than max_size for ever", advice)
    if not address.answers_at(_USUAL):
        flag = f"-U {address.path}" if address.path else f"-p {address.port}"
        advice = f"Give it `{flag}`: in procmailrc, behind spamass-milter's `--`, or in /etc/spamassassin/spamc.conf"
        yield Finding("note", f"spamc does not look for spamd at {address} by itself", advice)
    if settings.reject and len(settings.listeners) == 1:
        yield Finding("note", "`reject` does nothing for spamc clients", "Have the client refuse mail by its score")
    yield from _exim(address)


def _probe(name: str, address: Address) -> Finding:
    question, answer = _PROBES[name]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    try:
        with (
            socket.socket(socket.AF_UNIX) if address.path else socket.create_connection((host, address.port), 5) as ask
        ):
            ask.settimeout(5)
            if address.path:
                ask.connect(address.path)
            ask.sendall(question)
            problem = "" if ask.recv(100) == answer else "not the answer of spamd"
    except OSError as error:
        problem = cause(error)
    if problem:
        return Finding(
            "FAIL", f"{name} at {address}: {problem}", f"Restart the daemon, if `{name}` is new in its settings"
        )
    return Finding("ok", f"{name} clients are answered at {address}")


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
