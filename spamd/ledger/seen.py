"""Which feedback files this host has read, so that none is read twice. Kept beside the local ledger."""

import os
from collections.abc import Iterable, Set
from pathlib import Path
from typing import NamedTuple

from spamd.ledger.database import Row, placeholders
from spamd.ledger.local import LocalLedger

_WITHOUT_RECEIPTS = "messages = 0 AND last_digest = '' AND taught != ''"  # as the migration to format 2 leaves them


class Version(NamedTuple):
    """Of a file. While this stays the same, the file is not read again."""

    size: int = 0
    modified: int = 0  # in nanoseconds
    changed: int = 0

    @classmethod
    def of(cls, facts: os.stat_result) -> Version:
        # A file can be dated beyond what fits a database's integer.
        return cls(facts.st_size, _wrapped(facts.st_mtime_ns), _wrapped(facts.st_ctime_ns))

    def unread(self) -> Version:
        """One that no file has, for a record that must not keep its file from being read again."""
        return self._replace(changed=0)


class Record(NamedTuple):
    version: Version
    digest: str = ""
    taught: str = ""  # the identities of its first messages
    fresh: str = ""  # the lessons that its last message made, which were wrong if the file was still growing
    problem: str = ""
    messages: int = 0
    last_offset: int = 0  # where reading goes on when it has grown
    last_digest: str = ""


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def key_of(path: str) -> str:
    """In a Maildir a message keeps its key when it moves to `cur` or its flags change."""
    folder, _, name = path.rpartition("/")
    if folder.endswith(("/cur", "/new")):
        return f"{folder[:-3]}*/{name.partition(':2,')[0]}"
    return path


class Seen:
    def __init__(self, ledger: LocalLedger, feedback: Path) -> None:
        self._database = ledger.database
        self._prefix = f"{feedback}/"
        self._has_table, self._is_migrated = self._database.has_table("files"), ledger.is_prepared()
        self._versions = {self._key(row[0]): hash(row[1:]) for row in self._select("key, size, modified, changed")}

    def _select(self, columns: str, condition: str = "1", *parameters: object) -> list[Row]:
        if not self._has_table:
            return []
        return self._database.query(f"SELECT {columns} FROM files WHERE {condition}", *parameters)

    def _stored(self, key: str) -> bytes:
        """Relative to the feedback folder, which may be moved with the state."""
        return os.fsencode(key.removeprefix(self._prefix))

    def _key(self, stored: bytes) -> str:
        return os.path.join(self._prefix, os.fsdecode(stored))

    def keys(self) -> set[str]:
        return set(self._versions)

    def is_unchanged(self, key: str, version: Version) -> bool:
        return self._versions.get(key) == hash(version)

    def get(self, key: str) -> Record | None:
        rows = self._select("*", "key = ?", self._stored(key)) if key in self._versions else []
        return Record(Version(*rows[0][1:4]), *rows[0][4:]) if rows else None

    def twins(self, version: Version, digest: str) -> list[str]:
        """The keys of a few files that had the same content and modification time, as one has that is only moved."""
        return [
            self._key(key)
            for (key,) in self._select("key", "digest = ? AND modified = ? LIMIT 9", digest, version.modified)
        ]

    def holding(self, identities: Set[str]) -> list[str]:
        """The keys of the files in the feedback folder that are known to hold one of these messages."""
        rows = self._select("key, taught")
        return [self._key(key) for key, taught in rows if key[:1] != b"/" and not identities.isdisjoint(taught.split())]

    def without_receipts(self) -> list[tuple[str, list[str]]]:
        """The files that release 0.1 read, each with the identities that it taught."""
        rows = self._select("key, taught", _WITHOUT_RECEIPTS if self._is_migrated else "taught != ''")
        return [(self._key(key), taught.split()) for key, taught in rows]

    def note_receipts(self) -> None:
        with self._database.writing():
            self._database.query(f"UPDATE files SET last_digest = '-' WHERE {_WITHOUT_RECEIPTS}")

    def problems(self) -> list[tuple[str, str]]:
        """Each file that was not learned, with the cause."""
        rows = self._select("key, problem", "problem != ''")
        return [(os.path.join(self._prefix, key.decode("utf-8", "replace")), problem) for key, problem in rows]

    def record(self, records: dict[str, Record]) -> None:
        if records:
            rows = [(self._stored(key), *record.version, *record[1:]) for key, record in records.items()]
            with self._database.writing():
                self._database.write(f"REPLACE INTO files VALUES {placeholders(rows[0])}", rows)
            self._versions.update({key: hash(record.version) for key, record in records.items()})

    def drop(self, keys: Iterable[str]) -> None:
        if known := {key for key in keys if key in self._versions}:
            with self._database.writing():
                self._database.write("DELETE FROM files WHERE key = ?", [(self._stored(key),) for key in known])
            for key in known:
                del self._versions[key]
