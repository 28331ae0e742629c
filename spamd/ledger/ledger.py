"""The lessons and their stored text. The same SQL runs on SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from spamd.errors import SpamdError
from spamd.ledger.database import Database
from spamd.ledger.lesson import Head, Lesson

FORMAT = 1
KEPT_REVISIONS = 50_000  # a host that is further behind compares every lesson instead
PRUNE_EVERY = 1000

_REAL = "DOUBLE PRECISION"
_SCHEMA = (
    "CREATE TABLE ledger_format (version BIGINT NOT NULL)",
    f"INSERT INTO ledger_format VALUES ({FORMAT})",
    f"CREATE TABLE heads (revision BIGINT PRIMARY KEY, token BIGINT, slope {_REAL}, intercept {_REAL}, owed BIGINT,"
    f" reviewer TEXT, time {_REAL})",
    f"CREATE TABLE lessons (identity TEXT PRIMARY KEY, label BIGINT, weight BIGINT, score {_REAL}, kind TEXT,"
    f" anchor {_REAL}, origin TEXT, acted {_REAL}, learned {_REAL}, turn {_REAL}, history TEXT, revision BIGINT)",
    "CREATE TABLE texts (identity TEXT PRIMARY KEY, text BYTEA NOT NULL)",
    "CREATE INDEX lessons_by_revision ON lessons (revision)",
    "CREATE INDEX lessons_by_turn ON lessons (turn) WHERE label IS NOT NULL",
    "CREATE INDEX lessons_by_age ON lessons (kind, label, learned)",
)
_COLUMNS = ", ".join(Lesson._fields)
_PUT = (
    f"INSERT INTO lessons ({_COLUMNS}, revision) VALUES ({'?, ' * len(Lesson._fields)}?) ON CONFLICT (identity)"
    f" DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in (*Lesson._fields[1:], 'revision'))}"
)
_REWEIGH = "UPDATE lessons SET weight = ?, score = ?, turn = ?, revision = ? WHERE identity = ?"

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database

    def exists(self) -> bool:
        """Refuses a ledger that a newer release wrote."""
        if not self.database.has_table("ledger_format"):
            return False
        version = self.database.query("SELECT max(version) FROM ledger_format")[0][0]
        if version != FORMAT:
            raise SpamdError(
                f"{self.database.name} has ledger format {version}, from a newer release;"
                f" this one reads format {FORMAT}. Upgrade spamd"
            )
        return True

    def prepare(self) -> None:
        if not self.exists():
            with self.database.writing():
                if not self.exists():
                    for statement in _SCHEMA:
                        self.database.query(statement)

    def head(self) -> Head:
        rows = self.database.query("SELECT * FROM heads ORDER BY revision DESC LIMIT 1")
        return Head(*rows[0]) if rows else Head()

    def revision(self) -> int:
        """0 if nothing was ever written to it, or it has not been made."""
        return self.head().revision if self.exists() else 0

    def size(self) -> int:
        return int(self.database.query("SELECT count(*) FROM lessons WHERE label IS NOT NULL")[0][0])

    def descends_from(self, head: Head) -> bool:
        return bool(self.database.query("SELECT 1 FROM heads WHERE revision = ? AND token = ?", *head[:2]))

    def select(self, condition: str = "1 = 1", *parameters: Any) -> list[Lesson]:
        rows = self.database.query(f"SELECT {_COLUMNS} FROM lessons WHERE {condition}", *parameters)
        return list(map(Lesson._make, rows))

    def lessons(self, identities: Iterable[str]) -> dict[str, Lesson]:
        return {
            lesson.identity: lesson
            for batch in batches(identities, 500)
            for lesson in self.select(_among(batch), *batch)
        }

    def texts(self, identities: Iterable[str]) -> dict[str, bytes]:
        return {
            identity: text
            for batch in batches(identities, 500)
            for identity, text in self.database.query(f"SELECT identity, text FROM texts WHERE {_among(batch)}", *batch)
        }

    def live(self) -> Iterator[list[tuple[Lesson, bytes]]]:
        """Every lesson with its text, in batches."""
        after = ""
        while batch := self.select("identity > ? AND label IS NOT NULL ORDER BY identity LIMIT 200", after):
            texts = self.texts(lesson.identity for lesson in batch)
            yield [(lesson, texts[lesson.identity]) for lesson in batch]
            after = batch[-1].identity

    def longest_unreviewed(self, count: int) -> list[str]:
        sql = "SELECT identity FROM lessons WHERE label IS NOT NULL ORDER BY turn LIMIT ?"
        return [identity for (identity,) in self.database.query(sql, count)]

    def latest_scores(self, kind: str, label: int, count: int) -> list[float]:
        sql = "SELECT score FROM lessons WHERE kind = ? AND label = ? ORDER BY learned DESC, identity LIMIT ?"
        return [score for (score,) in self.database.query(sql, kind, label, count) if score is not None]

    def store(
        self, revision: int, lessons: Sequence[Lesson], texts: Mapping[str, bytes], reweighed: Sequence[Lesson] = ()
    ) -> None:
        """Within `database.writing`. A lesson without a label loses its text."""
        write = self.database.write
        for batch in batches(lessons, 500):
            write(_PUT, [(*lesson, revision) for lesson in batch])
        for pairs in batches(texts.items(), 200):
            write("INSERT INTO texts VALUES (?, ?) ON CONFLICT (identity) DO NOTHING", pairs)
        for gone in batches((lesson.identity for lesson in lessons if lesson.label is None), 500):
            self.database.query(f"DELETE FROM texts WHERE {_among(gone)}", *gone)
        for batch in batches(reweighed, 500):
            write(_REWEIGH, [(lesson.weight, lesson.score, lesson.turn, revision, lesson.identity) for lesson in batch])

    def advance(self, head: Head) -> None:
        """Within `database.writing`. A replica's head can go back, after its database was restored."""
        query = self.database.query
        query("DELETE FROM heads WHERE revision >= ?", head.revision)
        query(f"INSERT INTO heads VALUES ({', '.join('?' * len(head))})", *head)
        if head.revision % PRUNE_EVERY == 0 and (oldest := head.revision - KEPT_REVISIONS) > 0:
            query("DELETE FROM heads WHERE revision < ?", oldest)
            query("DELETE FROM lessons WHERE label IS NULL AND revision < ?", oldest)


def _among(identities: Sequence[str]) -> str:
    return f"identity IN ({', '.join('?' * len(identities))})"
