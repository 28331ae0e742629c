"""The ledger's database in a SQLite file."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from spamd.errors import LedgerError
from spamd.ledger.database import Dialect, Row

_PATIENCE = 30  # seconds to wait for another writer


class SQLite:
    dialect: Dialect = "sqlite"

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.name = str(path)
        self._durable = durable
        self._tuned = False
        with self._translated():
            self._connection = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None)

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LedgerError(f"{self.name}: {error}") from None

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        with self._translated():
            return self._connection.execute(sql, parameters).fetchall()

    def write(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._translated():
            self._connection.executemany(sql, rows)

    def has_table(self, table: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", table))

    def writing(self) -> AbstractContextManager[None]:
        # Not at opening: a ledger from a newer release must be left as it is.
        if not self._tuned:
            for pragma in ("journal_mode = WAL", "secure_delete = ON", f"synchronous = {2 if self._durable else 0}"):
                self.query(f"PRAGMA {pragma}")
            self._tuned = True
        return self._transaction("BEGIN IMMEDIATE")

    def reading(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext() if self._connection.in_transaction else self._transaction("BEGIN")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.query(begin)
        try:
            yield
            self.query("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.query("ROLLBACK")

    def vacuum(self) -> None:
        """Write the file anew: moving rows between pages leaves stray copies that deleting them does not reach."""
        self.query("VACUUM")

    def scrub(self, seconds: float) -> bool:
        """Overwrite what was deleted. False if another program still reads a state that has it."""
        self.query(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
        deadline = time.monotonic() + seconds
        try:
            # SQLite waits for a reader, but not for another program's checkpoint.
            while self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.01)
            return True
        finally:
            self.query(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")

    def is_sound(self) -> bool:
        return self.query("PRAGMA quick_check") == [("ok",)]

    def make_portable(self) -> None:
        """One file, which can be read on read-only media."""
        self.query("PRAGMA journal_mode = DELETE")

    def copy_to(self, path: Path) -> None:
        with self._translated(), contextlib.closing(sqlite3.connect(path)) as target:
            self._connection.backup(target)

    def close(self) -> None:
        self._connection.close()
