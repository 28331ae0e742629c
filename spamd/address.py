"""Where a server listens: `HOST:PORT`, `[IPv6]:PORT` or `unix:PATH`, with `lmtp:` in front for LMTP; or `off`."""

import ipaddress
from typing import NamedTuple


class Address(NamedTuple):
    host: str = ""
    port: int = 0
    path: str = ""
    lmtp: bool = False

    @classmethod
    def parse(cls, text: str) -> Address:
        lmtp = text.startswith("lmtp:") and not text[5:].isdigit()
        text = text[5:] if lmtp else text
        if text.startswith(("unix:", "/")) and (path := text.removeprefix("unix:")):
            return cls(path=path, lmtp=lmtp)
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535 or (":" in host and not host.startswith("[")):
            raise ValueError("expected HOST:PORT or unix:PATH, with lmtp: in front for LMTP")
        try:
            host.encode("idna")
        except UnicodeError:
            raise ValueError("expected a valid host name") from None
        return cls(host.strip("[]"), int(port), lmtp=lmtp)

    @classmethod
    def parse_listener(cls, text: str) -> Address:
        return OFF if text.lower() == "off" else cls.parse(text)

    @classmethod
    def parse_plain_listener(cls, text: str) -> Address:
        """Postfix writes `inet:` in front."""
        if (address := cls.parse_listener(text.removeprefix("inet:"))).lmtp:
            raise ValueError("expected HOST:PORT, unix:PATH or off")
        return address

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        if self.path or self.host in ("localhost", ""):
            return True
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def answers_at(self, other: Address) -> bool:
        """Whether a client of `other` would reach a server that listens here, as far as is known without DNS."""
        if self == OFF or (self.port, self.path) != (other.port, other.path):
            return False
        if self.host in ("0.0.0.0", "::") and other.is_local:
            return self.host == "::" or ":" not in other.host
        return not self._hosts().isdisjoint(other._hosts())

    def _hosts(self) -> set[str]:
        return {"127.0.0.1", "::1"} if self.host == "localhost" else {self.host}

    def __str__(self) -> str:
        if self == OFF:
            return "off"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return ("lmtp:" if self.lmtp else "") + (f"unix:{self.path}" if self.path else f"{host}:{self.port}")


OFF = Address()
