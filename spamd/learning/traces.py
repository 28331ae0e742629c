"""Erases the text of lessons that were taken back, and finds where else in the state folder it can still lie."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from spamd.errors import SpamdError
from spamd.learning.store import Store
from spamd.ledger.former import FormerIdentities
from spamd.ledger.lesson import Lesson
from spamd.ledger.local import LocalLedger
from spamd.ledger.seen import Seen

_PATIENCE = 10.0  # seconds to wait for a program that still reads the old text


def copies_in_feedback(store: Store, identities: Collection[str]) -> list[str]:
    names = {*identities, *store.former.of(list(identities))}
    keys = Seen(store.local, store.state.feedback).holding(names)
    return [key for key in keys if "/*/" in key or os.path.lexists(key)]


def erase(store: Store, identities: Collection[str]) -> None:
    """From the ledger in use whatever was taken back, and from unused ones these messages. Raises SpamdError."""
    with store.locked():
        store.local.file.vacuum()
    store.erase(_PATIENCE)
    if store.unerased:
        raise SpamdError(
            f"the lessons no longer count, but their text is still in {store.local.name}, which another program is"
            " reading. Run this again when that has ended"
        )
    identities = set(identities) - store.local.texts(identities).keys()  # another user may still have it as a lesson
    # A move to or from PostgreSQL, and a restore, leave the earlier file behind.
    names = ("ledger.sqlite", "replica.sqlite", "ledger.sqlite.old", "replica.sqlite.old") if identities else ()
    unused = [path for name in names if (path := store.state.root / name).exists() and str(path) != store.local.name]
    if failed := [path for path in unused if not _is_erased(path, list(identities))]:
        raise SpamdError(
            f"the lessons no longer count, but their text may still be in {failed[0]}. That file is unused: delete it"
        )


def _is_erased(path: Path, identities: list[str]) -> bool:
    try:
        with contextlib.closing(LocalLedger(path)) as ledger:
            ledger.prepare()
            if held := ledger.texts([*identities, *FormerIdentities(ledger).of(identities)]):
                with ledger.writing():
                    gone = [Lesson(old.identity, None, owner=old.owner) for old in ledger.copies(held)]
                    ledger.store(ledger.head().revision, gone, {})
                ledger.file.vacuum()
            return ledger.file.scrub(_PATIENCE)
    except SpamdError:
        return False
