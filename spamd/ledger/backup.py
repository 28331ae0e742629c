"""A backup is a SQLite ledger, whichever kind it was taken from."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spamd.errors import LedgerError, SpamdError
from spamd.ledger.ledger import Ledger
from spamd.ledger.local import LocalLedger
from spamd.mail.message import Message


def write_backup(source: Ledger, target: Path, receipts: list[str]) -> int:
    """With some receipts that the ledger does not have yet. Returns the number of lessons."""
    # A draft beside it, so that a failure leaves the last good backup in place.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".spamd-backup-") as folder:
        draft = Path(folder) / "ledger"
        draft.touch(0o600)
        with contextlib.closing(LocalLedger(draft)) as backup:
            backup.prepare()
            with source.reading(), backup.writing():
                backup.replace_with(source, source.head())
                backup.store_receipts(receipts)
            backup.file.make_portable()
            size = backup.size()
        os.replace(draft, target)
    return size


@contextlib.contextmanager
def opened_backup(path: Path) -> Iterator[Ledger]:
    """Checked. It is only read, so one of an earlier format stays as it is."""
    with contextlib.closing(LocalLedger(path)) as backup:
        try:
            if not backup.exists():
                raise SpamdError(f"{path} is not a backup of spamd")
            if not _has_readable_texts(backup):
                raise SpamdError(f"{path} is damaged: the text of a lesson cannot be read")
        except LedgerError as error:
            raise SpamdError(f"not a whole backup of spamd: {error}") from None
        yield backup


def _has_readable_texts(backup: Ledger) -> bool:
    try:
        for batch in backup.live():
            for _, text in batch:
                Message.unpack(text)
    except LedgerError:
        raise
    except Exception:
        return False
    return True
