"""The addresses by which a stored copy came to its mailbox."""

import contextlib
import re

from spamd.users import untagged, user_name

_FIELD = re.compile(rb"^(delivered-to|x-original-to|envelope-to|received):(.*+(?:\n[ \t].*+)*+)", re.I | re.M)
_FOR = re.compile(r"\sfor\s+<?([^\s<>;]++)", re.I)
_TOP = 8192  # bytes
_MOST = 4


def aliases_of(trail: bytes, raw: bytes, owner: str) -> str:
    """Those that are not the owner's own, between spaces. `trail` is what stood above our stamp, if there was one.

    A sender can write any header but those that the site's own servers put on top.
    """
    names: list[str] = []
    mailbox = ""
    for field, content in _FIELD.findall((trail or raw)[:_TOP].partition(b"\r\n\r\n")[0]):
        is_hop, text = field.lower() == b"received", content.decode("utf-8", "replace")
        for address in _FOR.findall(text) if is_hop else [text]:
            with contextlib.suppress(ValueError):
                names.append(untagged(user_name(address.strip().strip("<>"))))
                mailbox = mailbox or (names[-1] if field.lower() == b"delivered-to" else "")
        if is_hop and not trail:
            break
    if mailbox and mailbox.partition("@")[0] != untagged(owner).partition("@")[0]:
        return ""  # it was delivered to somebody else, and copied here
    return " ".join(sorted({name for name in names if "@" in name and name != owner})[:_MOST])
