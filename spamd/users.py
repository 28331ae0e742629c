"""The users who own lessons, and which of them mail for an address reaches."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spamd import values

SITE = ""  # the owner of a lesson that has none

_NAME = re.compile(r'[^\s/<>",;@]+(?:@[^\s/<>",;@]+)?')
_LONGEST_NAME = 254
_STALE = 30 * 86400  # an alias that has gone on reaching others for so long no longer reaches this user


def user_name(text: str) -> str:
    """An address or a login, in the one spelling that is stored. Raises ValueError."""
    name = unicodedata.normalize("NFC", text.strip().lower())
    if not (_NAME.fullmatch(name) and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise ValueError(f"expected an address such as user@example.org, or a login, not {text!r}")
    local, at, host = name.partition("@")
    return f"{local}@{values.domain(host)}" if at else name


def untagged(name: str) -> str:
    local, at, host = name.partition("@")
    return (local.partition("+")[0] or local) + at + host


class Users(NamedTuple):
    reached: dict[str, list[str]]  # for each owner and each alias, the owners who get its mail

    @classmethod
    def of(cls, deliveries: Iterable[tuple[str, str, float]]) -> Users:
        """From each owner's lessons: the owner, the aliases by which the message came, and when."""
        owners, last = set(), defaultdict[str, dict[str, float]](dict)
        for owner, aliases, moment in deliveries:
            owners.add(owner)
            for alias in aliases.split():
                last[alias][owner] = max(moment, last[alias].get(owner, moment))
        reached = {}
        for alias, moments in last.items():
            oldest = max(moments.values()) - _STALE
            # A user's address is never an alias of somebody else alone, whatever a copy in that mailbox says.
            if alias.partition("@")[0] not in owners:
                reached[alias] = sorted(owner for owner in moments if moments[owner] >= oldest)
        return cls(reached | {owner: [owner] for owner in owners})

    @property
    def owners(self) -> list[str]:
        return [name for name, owners in self.reached.items() if owners == [name]]

    @property
    def aliases(self) -> dict[str, list[str]]:
        return {name: owners for name, owners in self.reached.items() if owners != [name]}

    def owners_of(self, address: str) -> list[str]:
        """Those whose lessons judge mail for it."""
        if self.reached:
            try:
                name = user_name(address.replace('"', ""))
            except ValueError:
                return [SITE]
            for form in (name, untagged(name), untagged(name).partition("@")[0]):
                if form in self.reached:
                    return self.reached[form]
        return [SITE]


NO_USERS = Users({})
