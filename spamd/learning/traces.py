"""Where the text of a forgotten message can still lie in the state folder, outside the ledger that is in use."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from spamd.errors import SpamdError
from spamd.learning.database import SQLite
from spamd.learning.former import FormerIdentities
from spamd.learning.ledger import Ledger
from spamd.learning.seen import Seen
from spamd.learning.store import Store


def copies_in_feedback(store: Store, identities: Collection[str]) -> list[str]:
    names = {*identities, *store.former.of(list(identities))}
    keys = Seen(store.local.database, store.state.feedback).holding(names)
    return [key for key in keys if "/*/" in key or os.path.lexists(key)]


def other_ledgers_with(store: Store, identities: Collection[str]) -> list[Path]:
    """A move to or from PostgreSQL, and a restore, leave the earlier file behind."""
    found = []
    for path in (*store.state.root.glob("*.sqlite"), *store.state.root.glob("*.sqlite.old")):
        if path.name.startswith(("ledger.", "replica.")) and str(path) != store.file.name and identities:
            with contextlib.suppress(SpamdError), contextlib.closing(SQLite(path)) as database:
                ledger = Ledger(database)
                if ledger.exists() and ledger.texts([*identities, *FormerIdentities(ledger).of(list(identities))]):
                    found.append(path)
    return found
