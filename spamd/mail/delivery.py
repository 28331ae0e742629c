"""The addresses by which a stored copy came to its mailbox."""

import contextlib
import re

from spamd.users import untagged, user_name

_FIELD = re.compile(rb"^(delivered-to|x-original-to|envelope-to|received):(.*+(?:\n[ \t].*+)*+)", re.I | re.M)
_FOR = re.compile(r"\sfor\s+<?([^\s<>;]++)", re.I)
_BY_LMTP = re.compile(r"\swith (?:UTF8)?LMTPS?A?\s")
_TOP = 8192  # bytes
_MOST = 4


def aliases_of(trail: bytes, raw: bytes, owner: str) -> str:
    """Those that are not the owner's own, between spaces. `trail` is what stood above our stamp, if there was one.

    A sender can write any header but those that the site's own servers put on top.
    """
    trail = b"" if trail.startswith(b"X-Spam") else trail  # a spamc client stamps a message that has come all its way
    names: list[str] = []
    deliveries = 0
    for field, content in _FIELD.findall((trail or raw)[:_TOP].partition(b"\r\n\r\n")[0]):
        is_hop, text = field.lower() == b"received", content.decode("utf-8", "replace")
        deliveries += field.lower() == b"delivered-to"
        if deliveries > 1:
            break  # somebody else got it first, and passed it on
        for address in _FOR.findall(text) if is_hop else [text]:
            with contextlib.suppress(ValueError):
                names.append(untagged(user_name(address.strip().strip("<>"))))
        if is_hop and not (trail or _BY_LMTP.search(text)):  # only the site's own server delivers by LMTP
            break
    return " ".join(sorted({name for name in names if "@" in name and name != owner})[:_MOST])
