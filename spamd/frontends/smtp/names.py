"""A client's names in the DNS."""

import asyncio
import re
import socket
from concurrent.futures import ThreadPoolExecutor

from spamd.filter.envelope import IP, parse_ip
from spamd.frontends.smtp.arguments import UNAVAILABLE

_TRY_AGAIN = "[TEMPUNAVAIL]"
_LABEL = r"\w(?:[\w-]{0,61}\w)?"
_HOST_NAME = re.compile(rf"(?=.*[A-Za-z]){_LABEL}(?:\.{_LABEL})*", re.A)  # Postfix refuses XCLIENT with any other
_RESOLVERS = ThreadPoolExecutor(32)  # their own threads, so that slow DNS holds up no other work


def names_of(address: IP) -> tuple[str, str]:
    """The name that leads back to the address, and the name that the address gives, as Postfix looks them up."""
    reverse = ""
    try:
        found = socket.getnameinfo((str(address), 0), socket.NI_NAMEREQD)[0]
        if _HOST_NAME.fullmatch(found):
            reverse = found
            if address in [parse_ip(str(each[4][0])) for each in socket.getaddrinfo(reverse, None)]:
                return reverse, reverse
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) in (socket.EAI_AGAIN, socket.EAI_MEMORY):
            return _TRY_AGAIN, reverse or _TRY_AGAIN
    return UNAVAILABLE, reverse or UNAVAILABLE


async def looked_up(address: IP, seconds: float) -> tuple[str, str]:
    """As `names_of`, but it waits no longer than that."""
    try:
        async with asyncio.timeout(seconds):
            return await asyncio.get_running_loop().run_in_executor(_RESOLVERS, names_of, address)
    except TimeoutError:
        return _TRY_AGAIN, _TRY_AGAIN
