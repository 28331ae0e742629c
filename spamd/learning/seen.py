"""Which feedback files this host has read, so that none is read twice. Kept beside the local ledger."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from spamd.learning.database import Database

Stamp = tuple[int, int, int]  # size, modification time, change time

_TABLE = (
    "CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, size, modified, changed, digest, taught, fresh, problem)"
    " WITHOUT ROWID"
)


class Reading(NamedTuple):
    stamp: Stamp
    digest: str = ""
    taught: str = ""  # the identities of its messages
    fresh: str = ""  # the lessons that its last message made, which were wrong if the file was still growing
    problem: str = ""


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
        rows = database.query("SELECT key, size, modified, changed FROM files") if database.has_table("files") else []
        self._stamps = {os.path.join(self._prefix, os.fsdecode(row[0])): hash(row[1:]) for row in rows}

    def _stored(self, key: str) -> bytes:
        """Relative to the feedback folder, which may be moved with the state."""
        return os.fsencode(key.removeprefix(self._prefix))

    def keys(self) -> set[str]:
        return set(self._stamps)

    def is_unchanged(self, key: str, stamp: Stamp) -> bool:
        return self._stamps.get(key) == hash(stamp)

    def get(self, key: str) -> Reading | None:
        rows = (
            self._database.query("SELECT * FROM files WHERE key = ?", self._stored(key)) if key in self._stamps else []
        )
        return Reading(rows[0][1:4], *rows[0][4:]) if rows else None

    def record(self, readings: dict[str, Reading]) -> None:
        if readings:
            with self._database.writing():
                self._database.query(_TABLE)
                rows = [(self._stored(key), *reading.stamp, *reading[1:]) for key, reading in readings.items()]
                self._database.write("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._stamps.update({key: hash(reading.stamp) for key, reading in readings.items()})

    def drop(self, keys: Iterable[str]) -> None:
        if known := [key for key in keys if key in self._stamps]:
            with self._database.writing():
                self._database.write("DELETE FROM files WHERE key = ?", [(self._stored(key),) for key in known])
            for key in known:
                del self._stamps[key]


def problems(database: Database, feedback: Path) -> list[tuple[str, str]]:
    """Each file that could not be learned, with the cause."""
    rows = database.query("SELECT key, problem FROM files WHERE problem != ''") if database.has_table("files") else []
    return [(str(feedback / key.decode("utf-8", "replace")), problem) for key, problem in rows]
