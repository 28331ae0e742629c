"""What earlier runs have dealt with in one mailbox, so that only new mail is read. It holds hashes and times alone."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import xxhash

from spamd.batches import batches
from spamd.settling.mailbox import Mailbox


class Taught(NamedTuple):
    message: int  # a hash of its identity
    label: int
    date: int


@dataclass
class Notes:
    """Each key stands for a message in one state: in Junk, read, or unread."""

    since: int = 0  # older mail was passed over for its age
    passed_over: set[int] = field(default_factory=set)
    taught: dict[int, Taught] = field(default_factory=dict)

    def pack(self) -> bytes:
        rows = [number for key, taught in sorted(self.taught.items()) for number in (key, *taught)]
        return array("q", [self.since, len(rows), *rows, *sorted(self.passed_over)]).tobytes()

    @classmethod
    def unpack(cls, stored: bytes) -> Notes:
        if not stored:
            return cls()
        since, size, *rest = array("q", stored)
        return cls(since, set(rest[size:]), {key: Taught(*row) for key, *row in batches(rest[:size], 4)})


def hashed(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) >> 1


def name_in_ledger(mailbox: Mailbox) -> str:
    return f"{hashed(f'{mailbox.owner} {mailbox.name}'):016x}"
