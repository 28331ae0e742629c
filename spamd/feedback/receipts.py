"""A receipt says that a feedback file has been heeded. It is a hash of the message, the label and the file's name.

Receipts lie in the ledger, and so go with a backup and reach every host: a copy of a feedback folder teaches nothing
that has since been corrected, rolled back or forgotten.
"""

import os

import xxhash

from spamd.batches import batches
from spamd.config import Settings
from spamd.feedback.roots import Root, find_roots, root_of
from spamd.learning.store import Store
from spamd.ledger.seen import Seen


def receipts_for(identity: str, root: Root, key: str) -> tuple[str, str]:
    """For the file of that name, and for any."""
    act = f"{identity} {root.label}" + (f"/{root.owner}" if root.owner else "")
    name, anonymous = (os.fsencode(f"{act} {name}") for name in (os.path.basename(key), ""))
    return xxhash.xxh3_128_hexdigest(name)[:24], xxhash.xxh3_128_hexdigest(anonymous)[:24]


def former_receipts(settings: Settings, seen: Seen) -> list[str]:
    """Release 0.1 kept none, but it did note what each file had taught."""
    files = seen.without_receipts()
    roots = {root.path: root for root in find_roots(settings)} if files else {}
    receipts = []
    for key, identities in files:
        if root := root_of(key, roots):
            receipts += [each for identity in identities for each in receipts_for(identity, root, key)]
    return receipts


def issue_former_receipts(store: Store, seen: Seen) -> None:
    if receipts := former_receipts(store.settings, seen):
        for some in batches(receipts, 5000):
            with store.truth.writing():
                store.truth.store_receipts(some)
        seen.note_receipts()
