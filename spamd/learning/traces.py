"""Where the text of a forgotten message can still lie in the state folder, outside the ledger that is in use."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from spamd.errors import SpamdError
from spamd.learning.store import Store
from spamd.ledger.database import SQLite
from spamd.ledger.former import FormerIdentities
from spamd.ledger.ledger import Ledger
from spamd.ledger.lesson import Lesson
from spamd.ledger.seen import Seen


def copies_in_feedback(store: Store, identities: Collection[str]) -> list[str]:
    names = {*identities, *store.former.of(list(identities))}
    keys = Seen(store.local.database, store.state.feedback).holding(names)
    return [key for key in keys if "/*/" in key or os.path.lexists(key)]


def erase_from_unused_ledgers(store: Store, identities: Collection[str], seconds: float) -> list[Path]:
    """A move to or from PostgreSQL, and a restore, leave the earlier file behind. Returns those where it failed."""
    failed = []
    for name in ("ledger.sqlite", "replica.sqlite", "ledger.sqlite.old", "replica.sqlite.old") if identities else ():
        path = store.state.root / name
        if str(path) != store.file.name and path.exists():
            try:
                with contextlib.closing(SQLite(path)) as database:
                    failed += [] if _erased(database, list(identities), seconds) else [path]
            except SpamdError:
                failed.append(path)
    return failed


def _erased(database: SQLite, identities: list[str], seconds: float) -> bool:
    ledger = Ledger(database)
    if ledger.exists() and (held := ledger.texts([*identities, *FormerIdentities(ledger).of(identities)])):
        with database.writing():
            ledger.store(ledger.head().revision, [Lesson(identity, None) for identity in held], {})
        database.vacuum()
    return database.scrub(seconds)
