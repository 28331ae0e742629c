"""The arguments of commands. They are looked into, never rewritten: the next hop gets them as they came."""

import re
from typing import NamedTuple

from spamd.filter.envelope import IP, parse_ip

_ARGUMENT = re.compile(
    r'(FROM|TO): *(?:<((?:"(?:[^"\\]|\\.)*+"|[^<>"]++)*+)>|([^ <>]++))((?: ++[A-Za-z0-9][\w-]*+(?:=[^ ]*+)?)*+)', re.I
)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_SIZE = re.compile(r" SIZE=(\d{1,20})(?: |$)", re.I)
_XTEXT = re.compile(r"\+([0-9A-F]{2})")
_NOT_XTEXT = re.compile(r"[^!-*,-<>-~]")
_NOT_IN_A_COMMAND = re.compile(r"[^!-~]")
UNAVAILABLE = "[UNAVAILABLE]"
XFORWARD_ATTRIBUTES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")


class Mailbox(NamedTuple):
    """The argument of MAIL or RCPT."""

    argument: str
    address: str
    declared_size: int = 0
    parameters: tuple[str, ...] = ()

    @classmethod
    def parse(cls, keyword: str, argument: str | None) -> Mailbox | None:
        match = _ARGUMENT.fullmatch(argument or "")
        if not match or match[1].upper() != keyword or _CONTROLS.search(match[0]):
            return None
        size = match[4] and _SIZE.search(match[4])
        return cls(match[0], match[2] or match[3] or "", int(size[1]) if size else 0, tuple(match[4].split()))

    def without(self, unwanted: list[str]) -> str:
        """The argument, less some of its parameters."""
        path = self.argument.rsplit(None, len(self.parameters))[0]
        return " ".join([path, *(parameter for parameter in self.parameters if parameter not in unwanted)])


class Client(NamedTuple):
    address: IP | None  # None on a Unix socket
    port: int = 0
    helo: str = ""
    protocol: str = "ESMTP"
    name: str = ""  # empty until someone has looked it up

    @classmethod
    def forwarded(cls, xforward: dict[str, str]) -> Client:
        known = {key: value for key, value in xforward.items() if value.upper() != UNAVAILABLE}
        port = known.get("PORT", "")
        return cls(
            parse_ip(known.get("ADDR", "")),
            int(port) if port.isdecimal() else 0,
            helo_name(known.get("HELO", "")),
            known.get("PROTO", "ESMTP"),
            known.get("NAME", UNAVAILABLE),
        )

    def attributes(self) -> dict[str, str]:
        """For XFORWARD and XCLIENT."""
        found = {"NAME": UNAVAILABLE, "HELO": self.helo, "PROTO": "SMTP" if self.protocol == "SMTP" else "ESMTP"}
        if self.address:
            found |= {"ADDR": f"{'IPV6:' * (self.address.version == 6)}{self.address}", "PORT": str(self.port)}
        return found


def helo_name(text: str) -> str:
    """Safe in a command, and as invalid as it was: the next hop may have a rule about that."""
    return _NOT_IN_A_COMMAND.sub("?", text[:255])


def parse_xforward(argument: str | None) -> dict[str, str] | None:
    found = {}
    for pair in (argument or "").split():
        name, equals, value = pair.partition("=")
        value = _XTEXT.sub(lambda code: chr(int(code[1], 16)), value)
        if not equals or name.upper() not in XFORWARD_ATTRIBUTES or len(value) > 255 or _CONTROLS.search(value):
            return None
        found[name.upper()] = value
    return found or None


def attribute_commands(verb: str, attributes: dict[str, str], offered: str) -> list[str]:
    """As few commands as fit in 512 bytes each, with the attributes that the next hop knows."""
    commands: list[str] = []
    known = offered.split()
    for name, value in attributes.items():
        if name in known:
            text = _NOT_XTEXT.sub(lambda found: f"+{min(ord(found[0]), 255):02X}", value)
            pair = f" {name}={text if 0 < len(text) <= 255 else UNAVAILABLE}"
            if not commands or len(commands[-1]) + len(pair) > 500:
                commands.append(verb)
            commands[-1] += pair
    return commands
