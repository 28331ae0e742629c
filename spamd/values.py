"""Parsers for the values of settings. Each takes text and raises ValueError with what it expected."""

import ipaddress
import os
import re
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_BYTES_IN = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _matched(pattern: str, text: str, expected: str) -> re.Match[str]:
    match = re.fullmatch(pattern, text, re.I)
    if not match:
        raise ValueError(f"expected {expected}")
    return match


def switch(text: str) -> bool:
    return bool(_matched(r"(true|yes|on|1)|false|no|off|0", text, "true or false")[1])


def count(text: str) -> int:
    return int(_matched(r"\d{1,15}", text, "a whole number")[0])


def positive(text: str) -> int:
    return int(_matched(r"[1-9]\d{0,14}", text, "a whole number from 1 up")[0])


def cost(text: str) -> float:
    return float(_matched(r"(?=.*[1-9])\d{1,12}(\.\d{1,9})?", text, "a number above 0")[0])


def probability(text: str) -> float:
    return float(_matched(r"0?\.(?=.*[1-9])\d{1,15}", text, "a number between 0 and 1, such as 0.9")[0])


def size(text: str) -> int:
    match = _matched(r"([1-9]\d{0,14}) ?([kmg]?)(?:i?b)?", text, "a size such as 50M")
    return int(match[1]) * _BYTES_IN[match[2].lower()]


def duration(text: str) -> float:
    match = _matched(r"(?=.*[1-9])(\d{1,9}(?:\.\d+)?) ?([smhd]?)", text, "a time such as 30s, 5m, 2h or 14d")
    return float(match[1]) * _SECONDS_IN[match[2].lower()]


def age(text: str) -> float:
    return 0.0 if re.fullmatch("0[smhd]?", text) else duration(_matched(r".*[smhd]", text, "a unit, as in 3d")[0])


def past_moment(text: str) -> float:
    """In local time, in seconds since 1970, or as an age."""
    try:
        if (span := text.removesuffix("ago").strip())[-1:].isalpha() and "-" not in span:
            moment = time.time() - duration(span)
        elif text.replace(".", "", 1).lstrip("@").isdecimal() and len(text) > 8:
            moment = float(text.lstrip("@"))
        else:
            moment = datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise ValueError(f"expected a time such as 2027-01-31T14:00, or an age such as 2h, not {text!r}") from None
    if moment > time.time() + 60:
        raise ValueError(f"{text} is in the future")
    return moment


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError("expected an address or a network, such as 192.0.2.0/24") from None


def domain(text: str) -> str:
    """In lower-case ASCII. A leading dot stands for every subdomain."""
    match = _matched(r"(\.?)([\w-]+(?:\.[\w-]+)*)\.?", text, "a domain name")
    if text.isascii():
        return match[1] + match[2].lower()
    import idna  # the standard library's is of 2003, and takes straße for strasse

    return match[1] + idna.encode(match[2], uts46=True).decode()


def mailbox_pattern(text: str) -> str:
    local, at, host = text.rpartition("@")
    _matched(r"[^\s*<>@]*", local, "user@example.org, example.org or .example.org")
    return (local.lower() + at if local else "") + domain(host)


def authserv(text: str) -> str:
    return _matched(r'([^\s;()"]+?)\.?', text, "the first word of the header, such as mx.example.org")[1].lower()


def subject_tag(text: str) -> str:
    if not (0 < len(text) <= 40 and text.replace("\u200d", "").isprintable()):  # the joiner is part of some emoji
        raise ValueError("expected up to 40 printable characters")
    return text


def ledger_url(text: str) -> str:
    return _matched(r"postgres(ql)?://.*", text, "postgresql://USER@HOST/DATABASE")[0]


def one_of(*choices: str) -> Callable[[str], str]:
    return lambda text: _matched("|".join(choices), text, "one of " + ", ".join(choices))[0].lower()
