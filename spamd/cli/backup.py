"""`spamd backup` and `restore`. A backup is a SQLite ledger, whichever kind it was taken from."""

import contextlib
import os
import tempfile
from argparse import Namespace
from pathlib import Path

from spamd.cli.common import settings_of
from spamd.cli.output import plural, say
from spamd.cli.teach import say_lessons
from spamd.errors import LedgerError, SpamdError
from spamd.learning.database import SQLite
from spamd.learning.ledger import Ledger
from spamd.learning.store import Store, copy
from spamd.mail.message import Message


def backup(args: Namespace) -> None:
    target = Path(args.file)
    if target.is_dir() or not target.parent.is_dir():
        raise SpamdError(f"{target}: expected a file name in a folder that exists")
    with contextlib.closing(Store(settings_of(args))) as store:
        if target.resolve().parent == store.state.root.resolve() and target.name.startswith(("ledger.", "replica.")):
            raise SpamdError(f"{target} is the ledger itself")
        store.truth.prepare()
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
    with contextlib.closing(SQLite(path)) as database, contextlib.closing(Store(settings_of(args))) as store:
        source = Ledger(database)
        _verify(source)
        store.truth.prepare()
        if (size := store.truth.size()) and not args.replace:
            raise SpamdError(f"{store.truth.database.name} holds {plural(size, 'lesson')}; --replace discards them")
        store.replace_with(source)
        say_lessons(store)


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
