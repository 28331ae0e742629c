"""Postfix's settings as its own `postconf` gives them. MAIL_CONFIG names another configuration folder."""

import contextlib
import os
import re
import shutil
import subprocess
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from spamd.address import Address
from spamd.errors import SpamdError

_STAGES = ("client", "helo", "sender", "relay", "recipient", "data", "end_of_data")
_ACCESS_TABLE = re.compile(r"check_\w+_access[\s,]+(?:proxy:)?(\w+):(\{.*?\}(?!\s*[,}])|[^\s,]+)")
_FROM_TEXT = ("btree", "cdb", "cidr", "dbm", "hash", "lmdb", "pcre", "regexp", "sdbm", "texthash")
_ACTION_IN_FILE = re.compile(r"^(?!#)(?:!?/(?:\\.|[^/\\\n])*/\S*|\S+)\s+(\w+)", re.M)
_ACTION_INLINE = re.compile(r"(?:\A\{?|=)\s*(\w+)")
_MILTER = re.compile(r"\{([^{}]*)\}|([^\s,{}]+)")
_DEFAULT_ACTION = re.compile(r"default_action\s*=\s*(\w+)")


class Entry(NamedTuple):
    """A line of master.cf."""

    name: str  # such as smtp/inet
    command: str
    settings: Mapping[str, str]  # its own over those of main.cf

    def get(self, name: str) -> str:
        return self.settings.get(name, "")

    def words(self, name: str) -> list[str]:
        return self.get(name).replace(",", " ").split()

    def is_on(self, name: str) -> bool:
        return self.get(name).lower() == "yes"

    def number(self, name: str) -> int:
        return int(self.get(name)) if self.get(name).isdecimal() else 0

    def address(self, text: str) -> Address | None:
        """From the forms of a next hop or a filter, such as inet:[127.0.0.1]:10025 or unix:private/spamd."""
        if text.startswith("unix:"):
            return Address(path=os.path.join(self.get("queue_directory"), text.removeprefix("unix:")))
        with contextlib.suppress(ValueError):
            return Address.parse(re.sub(r"\A:", "127.0.0.1:", text.removeprefix("inet:")))
        return None

    def listens_at(self, address: Address) -> bool:
        service, _, kind = self.name.rpartition("/")
        service = re.sub(r"\bsmtp$", "25", service if ":" in service else f"[::]:{service}")
        return kind == "inet" and (own := self.address(service)) is not None and own.answers_at(address)

    @property
    def is_local(self) -> bool:
        return self.name.startswith(("127.", "localhost:", "[::1]"))

    @property
    def has_milters(self) -> bool:
        listed = self.get("smtpd_milters") or self.get("smtpd_milter_maps")
        return bool(listed) and "no_milters" not in self.words("receive_override_options")

    def milters(self) -> list[tuple[Address | None, str]]:
        """In order, each with what Postfix does while it is down."""
        found = []
        for own, bare in _MILTER.findall(self.get("smtpd_milters") if self.has_milters else ""):
            action = _DEFAULT_ACTION.search(own)
            where = re.sub(r"\Alocal:", "unix:", bare or "".join(own.replace(",", " ").split()[:1]))
            found.append((self.address(where), action[1] if action else self.get("milter_default_action")))
        return found

    def drops_header(self, setting: str, header: str) -> bool:
        """Whether the tables in that setting take such a line out of a message."""
        for table in self.words(setting):
            query = [program_called("postmap") or "postmap", "-q", header, table]
            if action := subprocess.run(query, capture_output=True, text=True, errors="replace").stdout.split():
                return action[0].upper() in ("IGNORE", "STRIP", "REJECT")
        return False

    def access_tables(self) -> Iterator[tuple[str, set[str] | None]]:
        """Each table or policy service that its restrictions ask, with its actions; None if they cannot be read."""
        lists = [f"smtpd_{stage}_restrictions" for stage in _STAGES] + self.words("smtpd_restriction_classes")
        restrictions = " ".join(map(self.get, lists))
        for service in re.findall(r"check_policy_service[\s,{]+([^\s,]+)", restrictions):
            yield service, None
        for kind, name in dict.fromkeys(_ACCESS_TABLE.findall(restrictions)):
            yield f"{kind}:{name}", _actions(kind, name)

    def content_tables(self) -> Iterator[tuple[str, set[str] | None]]:
        """The same for the checks on headers and body."""
        for table in (word for kind in ("header", "mime_header", "body") for word in self.words(f"{kind}_checks")):
            yield table, _actions(*table.partition(":")[::2])

    @property
    def rewrites_sender_header(self) -> bool:
        by_sender = self.get("sender_canonical_maps") and "header" in self.get("sender_canonical_classes")
        return bool(self.get("masquerade_domains") or self.get("canonical_maps") or by_sender)


def _actions(kind: str, name: str) -> set[str] | None:
    actions = _ACTION_INLINE.findall(name) if kind in ("inline", "static") else None
    with contextlib.suppress(OSError):
        if kind in _FROM_TEXT:
            actions = _ACTION_IN_FILE.findall(Path(name).read_text("latin-1"))
    return None if actions is None else set(map(str.upper, actions))


def program_called(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")


def read_entries() -> dict[str, Entry]:
    """By name; none if Postfix is not installed."""
    program = program_called("postconf")
    if not program:
        return {}
    main = _ask(program, "-x")
    overrides: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, value in _ask(program, "-xP").items():
        name, _, setting = key.rpartition("/")
        overrides[name][setting] = value
    commands = {key.rpartition("/")[0]: value for key, value in _ask(program, "-F", "*/*/command").items()}
    return {
        name: Entry(name, command.partition(" ")[0], ChainMap(overrides[name], main))
        for name, command in commands.items()
    }


def _ask(*command: str) -> dict[str, str]:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SpamdError(done.stderr.strip().rpartition("\n")[2])
    return {key: value.strip() for key, _, value in (line.partition(" =") for line in done.stdout.splitlines())}
