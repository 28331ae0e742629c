"""The ways to a user's IMAP session: Dovecot's own program on this machine, or a login on a server."""

import base64
import contextlib
import ipaddress
import os
import pwd
import shlex
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient

from spamd.errors import MailboxError, SpamdError, cause
from spamd.settling.imap import ImapMailbox, translated
from spamd.users import user_name

_PATIENCE = 120.0  # seconds for one reply
_LONGEST_SESSION = 1800.0  # seconds, with a program, which has no socket to time out
_MOST_FAILURES = 3  # logins at the start, after which a server is left alone: it might lock us out
_PEOPLE = range(1000, 60_000)  # user ids, by Debian's policy
_FORM = "imaps://LOGIN@HOST[:PORT], or imap:// for STARTTLS"


class Access(NamedTuple):
    password: str = ""
    authorities: Path | None = None


def _owner(login: str) -> str:
    try:
        return user_name(login)
    except ValueError as error:
        raise SpamdError(f"a user's name: {error}") from None


def through_doveadm(config: str, logins: Sequence[str]) -> list[ImapMailbox]:
    """Without `logins`, all that Dovecot's user database lists."""
    doveadm, found = ["doveadm", *(["-c", config] if config else [])], []
    for login in logins or _listed_users(doveadm):
        try:
            found.append(ImapMailbox(_owner(login), f"doveadm:{login}", partial(_run, doveadm, login)))
        except SpamdError as error:
            found.append(ImapMailbox("", f"doveadm:{login}", partial(_refuse, str(error))))
    return found


def _refuse(problem: str) -> contextlib.AbstractContextManager[IMAPClient]:
    raise MailboxError(problem)


def _listed_users(doveadm: list[str]) -> list[str]:
    try:
        done = subprocess.run([*doveadm, "user", "*"], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise SpamdError(f"cannot run {cause(error)}") from None
    if done.returncode:
        advice = "Dovecot must be running, and this needs root. If it cannot list its users, name them with --users"
        raise SpamdError(f"`doveadm user '*'` failed: {done.stderr.partition(chr(10))[0][:300]}. {advice}")
    return [login for login in dict.fromkeys(done.stdout.splitlines()) if not _is_a_service(doveadm, login)]


def _is_a_service(doveadm: list[str], login: str) -> bool:
    """Debian's Dovecot lists accounts such as `nobody` too. They have no home, and so no mail."""
    try:
        account = pwd.getpwnam(login)
    except KeyError:
        return False
    if account.pw_uid in _PEOPLE or (account.pw_dir != "/" and os.path.isdir(account.pw_dir)):
        return False
    home = subprocess.run([*doveadm, "user", "-f", "home", login], capture_output=True, text=True, errors="replace")
    return home.stdout.strip() == account.pw_dir  # or else it is a virtual user of the same name


@contextlib.contextmanager
def _run(doveadm: list[str], login: str) -> Iterator[IMAPClient]:
    command = shlex.join([*doveadm, "exec", "imap", "-u", login])
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        try:
            with translated():
                client = IMAPClient(f"exec {command} 2>{shlex.quote(log.name)}", stream=True, ssl=False)
                process = client._imap.process
                limit = threading.Timer(_LONGEST_SESSION, process.kill)
                limit.start()
                try:
                    yield client
                finally:
                    limit.cancel()
                    process.kill()  # at a logout or a hang-up, Dovecot would expunge what its `autoexpunge` names
                    client.shutdown()
        except MailboxError as error:
            said = [line.strip() for line in log if "Info:" not in line and "Debug:" not in line]
            raise MailboxError(said[0] if said else str(error)) from None


def on_server(url: str, logins: Sequence[str], access: Access) -> list[ImapMailbox]:
    """With `logins`, the URL's own login is an administrator's, which may act as each of them."""
    try:
        parts = urlsplit(url)
        host, port, login = parts.hostname, parts.port, unquote(parts.username or "")
    except ValueError:
        raise SpamdError(f"expected {_FORM}, with no password") from None
    if parts.password is not None:
        raise SpamdError(
            "other users could see a password in the URL: give it in SPAMD_IMAP_PASSWORD or --password-file"
        )
    if not (host and login) or parts.path.strip("/") or parts.query or parts.fragment:
        raise SpamdError(f"expected {_FORM}")
    if not access.password:
        raise SpamdError(f"{url} needs a password: give it in SPAMD_IMAP_PASSWORD or --password-file")
    try:
        context = ssl.create_default_context(cafile=access.authorities)
    except OSError as error:
        raise SpamdError(f"{access.authorities}: {cause(error)}") from None
    server = _Server(host, port, parts.scheme == "imaps", context, login, access.password)
    place = parts.netloc.rpartition("@")[2]
    return [
        ImapMailbox(_owner(user), f"{parts.scheme}://{user}@{place}", partial(server.session, user))
        for user in logins or [login]
    ]


class _Server:
    def __init__(self, host: str, port: int | None, is_tls: bool, context: ssl.SSLContext, login: str, password: str):
        self._host, self._port, self._is_tls, self._context = host, port, is_tls, context
        self._login, self._password = login, password
        self._failures: list[str] = []
        self._has_worked = False

    @contextlib.contextmanager
    def session(self, user: str) -> Iterator[IMAPClient]:
        if len(self._failures) >= _MOST_FAILURES and not self._has_worked:
            raise MailboxError(f"not tried, since the first logins all failed: {self._failures[-1]}")
        try:
            with (
                translated(),
                IMAPClient(
                    self._host, self._port, ssl=self._is_tls, ssl_context=self._context, timeout=_PATIENCE
                ) as client,
            ):
                if not (self._is_tls or _is_loopback(self._host)):
                    client.starttls(self._context)
                if user != self._login or client.has_capability("AUTH=PLAIN"):
                    client.plain_login(self._login, self._password, user if user != self._login else None)  # RFC 4616
                else:
                    client.login(self._login, self._password)
                self._has_worked = True
                yield client
        except MailboxError as error:  # a server may quote the command that it refuses
            encoded = base64.b64encode(f"{user * (user != self._login)}\0{self._login}\0{self._password}".encode())
            self._failures.append(str(error).replace(encoded.decode(), "***").replace(self._password, "***"))
            raise MailboxError(self._failures[-1]) from None


def _is_loopback(host: str) -> bool:
    """By address alone: what a name leads to is not ours to trust."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
