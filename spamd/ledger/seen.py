"""Which feedback files this host has read, so that none is read twice. Kept beside the local ledger."""

import os
from collections.abc import Iterable, Set
from pathlib import Path
from typing import NamedTuple

from spamd.ledger.database import Database, Row

Stamp = tuple[int, int, int]  # size, modification time, change time

_TABLE = (
    "CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, size, modified, changed, digest, taught, fresh, problem)"
    " WITHOUT ROWID"
)
_LATER_COLUMNS = {"messages": "0", "last_offset": "0", "last_digest": "''"}  # release 0.1 had none of these
_WITHOUT_RECEIPTS = "messages = 0 AND last_digest = '' AND taught != ''"
_INDEX = "CREATE INDEX IF NOT EXISTS files_by_digest ON files (digest, modified)"


class Record(NamedTuple):
    stamp: Stamp
    digest: str = ""
    taught: str = ""  # the identities of its first messages
    fresh: str = ""  # the lessons that its last message made, which were wrong if the file was still growing
    problem: str = ""
    messages: int = 0
    last_offset: int = 0  # where reading goes on when it has grown
    last_digest: str = ""


def stamp_of(facts: os.stat_result) -> Stamp:
    # A file can be dated beyond what fits a database's integer. Its times are only compared for equality.
    return facts.st_size, _wrapped(facts.st_mtime_ns), _wrapped(facts.st_ctime_ns)


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def key_of(path: str) -> str:
    """In a Maildir a message keeps its key when it moves to `cur` or its flags change."""
    folder, _, name = path.rpartition("/")
    if folder.endswith(("/cur", "/new")):
        return f"{folder[:-3]}*/{name.partition(':2,')[0]}"
    return path


class Seen:
    def __init__(self, database: Database, feedback: Path) -> None:
        self._database = database
        self._prefix = f"{feedback}/"
        self._is_prepared = False
        self._stamps = {self._key(row[0]): hash(row[1:]) for row in self._select("key, size, modified, changed")}

    def _select(self, columns: str, condition: str = "1", *parameters: object) -> list[Row]:
        if not self._database.has_table("files"):
            return []
        return self._database.query(f"SELECT {columns} FROM files WHERE {condition}", *parameters)

    def _stored(self, key: str) -> bytes:
        """Relative to the feedback folder, which may be moved with the state."""
        return os.fsencode(key.removeprefix(self._prefix))

    def _key(self, stored: bytes) -> str:
        return os.path.join(self._prefix, os.fsdecode(stored))

    def keys(self) -> set[str]:
        return set(self._stamps)

    def is_unchanged(self, key: str, stamp: Stamp) -> bool:
        return self._stamps.get(key) == hash(stamp)

    def get(self, key: str) -> Record | None:
        rows = self._select("*", "key = ?", self._stored(key)) if key in self._stamps else []
        return Record(rows[0][1:4], *rows[0][4:]) if rows else None

    def twins(self, stamp: Stamp, digest: str) -> list[str]:
        """The keys of a few files that had the same content and modification time, as one has that is only moved."""
        self._prepare()
        return [
            self._key(key) for (key,) in self._select("key", "digest = ? AND modified = ? LIMIT 9", digest, stamp[1])
        ]

    def holding(self, identities: Set[str]) -> list[str]:
        """The keys of the files in the feedback folder that are known to hold one of these messages."""
        rows = self._select("key, taught")
        return [self._key(key) for key, taught in rows if key[:1] != b"/" and not identities.isdisjoint(taught.split())]

    def without_receipts(self) -> list[tuple[str, list[str]]]:
        """The files that release 0.1 read, each with the identities that it taught."""
        if not self._stamps:
            return []
        self._prepare()
        return [(self._key(key), taught.split()) for key, taught in self._select("key, taught", _WITHOUT_RECEIPTS)]

    def note_receipts(self) -> None:
        with self._database.writing():
            self._database.query(f"UPDATE files SET last_digest = '-' WHERE {_WITHOUT_RECEIPTS}")

    def problems(self) -> list[tuple[str, str]]:
        """Each file that was not learned, with the cause."""
        rows = self._select("key, problem", "problem != ''")
        return [(os.path.join(self._prefix, key.decode("utf-8", "replace")), problem) for key, problem in rows]

    def _prepare(self) -> None:
        if not self._is_prepared:
            with self._database.writing():
                self._database.query(_TABLE)
                present = {row[1] for row in self._database.query("PRAGMA table_info(files)")}
                for name, default in _LATER_COLUMNS.items():
                    if name not in present:
                        self._database.query(f"ALTER TABLE files ADD COLUMN {name} DEFAULT {default}")
                self._database.query(_INDEX)
            self._is_prepared = True

    def record(self, records: dict[str, Record]) -> None:
        if records:
            self._prepare()
            rows = [(self._stored(key), *record.stamp, *record[1:]) for key, record in records.items()]
            with self._database.writing():
                self._database.write(f"REPLACE INTO files VALUES ({', '.join('?' * len(rows[0]))})", rows)
            self._stamps.update({key: hash(record.stamp) for key, record in records.items()})

    def drop(self, keys: Iterable[str]) -> None:
        if known := {key for key in keys if key in self._stamps}:
            with self._database.writing():
                self._database.write("DELETE FROM files WHERE key = ?", [(self._stored(key),) for key in known])
            for key in known:
                del self._stamps[key]
