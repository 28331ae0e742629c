"""`spamd backup` and `restore`. A backup is a SQLite ledger, whichever kind it was taken from."""

import contextlib
import os
import tempfile
from argparse import Namespace
from pathlib import Path

from spamd.cli.common import settings_of, store_of
from spamd.cli.output import plural, say, warn
from spamd.cli.teach import say_lessons
from spamd.config import Settings
from spamd.errors import LedgerError, SpamdError
from spamd.feedback.dropped import issue_former_receipts
from spamd.learning.store import Store, copy
from spamd.ledger.database import SQLite
from spamd.ledger.ledger import Ledger
from spamd.ledger.seen import Seen
from spamd.mail.message import Message
from spamd.state import State


def backup(args: Namespace) -> None:
    target = Path(args.file)
    if target.is_dir() or not target.parent.is_dir():
        raise SpamdError(f"{target}: expected a file name in a folder that exists")
    with store_of(args) as store:
        if target.resolve().parent == store.state.root.resolve() and target.name.startswith(("ledger.", "replica.")):
            raise SpamdError(f"{target} is the ledger itself")
        if not store.truth.revision():
            raise SpamdError(f"{store.truth.database.name} has never held a lesson: is it the right ledger?")
        if store.replica_only:
            warn("without --ledger, this saves this host's copy of the shared ledger")
        issue_former_receipts(store, Seen(store.local.database, store.state.feedback))
        # A draft beside it, so that a failure leaves the last good backup in place.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".spamd-backup-") as folder:
            draft = Path(folder) / "ledger"
            draft.touch(0o600)
            with contextlib.closing(SQLite(draft)) as database:
                ledger = Ledger(database)
                ledger.prepare()
                with store.truth.database.reading(), database.writing():
                    copy(store.truth, ledger, store.truth.head())
                database.query("PRAGMA journal_mode = DELETE")  # one file, readable on read-only media
                size = ledger.size()
            os.replace(draft, target)
    say(f"Saved {plural(size, 'lesson')} in {target}")


def restore(args: Namespace) -> None:
    path = Path(args.file)
    if not path.is_file():
        raise SpamdError(f"{path}: no such file")
    settings = settings_of(args)
    with contextlib.closing(SQLite(path)) as database:
        _verify(source := Ledger(database))
        if args.replace:
            _clear_the_way(settings)
        with contextlib.closing(Store(settings)) as store:
            store.truth.prepare()
            if (size := store.truth.size()) and not args.replace:
                raise SpamdError(f"{store.truth.database.name} holds {plural(size, 'lesson')}; --replace discards them")
            store.replace_with(source)
            say_lessons(store)


def _clear_the_way(settings: Settings) -> None:
    """Set aside a local file that is damaged, or the replica of a shared ledger that is being left."""
    state = State(settings)
    for path in filter(Path.exists, (state.replica, *([] if settings.ledger else [state.ledger]))):
        try:
            with contextlib.closing(SQLite(path)) as database:
                Ledger(database).exists()
                sound = database.query("PRAGMA quick_check") == [("ok",)]
        except LedgerError:
            sound = False
        if sound and (settings.ledger or path == state.ledger):
            continue
        if state.is_served():
            raise SpamdError(f"stop the daemon first: {path} must be set aside")
        for ending in ("", "-wal", "-shm"):
            with contextlib.suppress(FileNotFoundError):
                os.replace(f"{path}{ending}", f"{path}.old{ending}")
        say(f"Set {path.name} aside as {path}.old")


def _verify(source: Ledger) -> None:
    name = source.database.name
    try:
        if not source.exists():
            raise SpamdError(f"{name} is not a backup of spamd")
        for batch in source.live():
            for _, text in batch:
                Message.unpack(text)
    except LedgerError as error:
        raise SpamdError(f"not a whole backup of spamd: {error}") from None
    except SpamdError:
        raise
    except Exception:
        raise SpamdError(f"{name} is damaged: the text of a lesson cannot be read") from None
