"""A ledger in a file of this host: the site's own, the replica of a shared one, or a backup."""

import contextlib
import os
from pathlib import Path

from spamd.errors import LedgerError
from spamd.ledger.ledger import Ledger
from spamd.ledger.sqlite import SQLite


class LocalLedger(Ledger):
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.file = SQLite(path, durable=durable)
        super().__init__(self.file)


def has_history(path: Path) -> bool:
    if not os.path.exists(path):
        return False
    with contextlib.closing(LocalLedger(path)) as ledger:
        return ledger.revision() > 0


def is_sound(path: Path) -> bool:
    """Refuses a ledger that a newer release wrote."""
    try:
        with contextlib.closing(LocalLedger(path)) as ledger:
            ledger.exists()
            return ledger.file.is_sound()
    except LedgerError:
        return False
