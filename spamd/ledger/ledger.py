"""Every question that is put to a ledger, and every change to it. The same SQL runs on SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from spamd.batches import batches
from spamd.ledger.database import Database, placeholders
from spamd.ledger.lesson import Head, Kind, Lesson
from spamd.ledger.migrations import FORMAT, format_of, migrate

KEPT_REVISIONS = 50_000  # a host that is further behind compares every lesson instead
PRUNE_EVERY = 1000

_COLUMNS = (*Lesson._fields, "revision")
_PUT = (
    f"INSERT INTO lessons ({', '.join(_COLUMNS)}) VALUES {placeholders(_COLUMNS)} ON CONFLICT (identity, owner)"
    f" DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _COLUMNS[1:])}"
)
_REWEIGH = "UPDATE lessons SET weight = ?, score = ?, turn = ?, revision = ? WHERE identity = ?"


class Ledger:
    """A lesson is live while it has a label."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.name = database.name

    def close(self) -> None:
        self.database.close()

    def reading(self) -> AbstractContextManager[None]:
        return self.database.reading()

    def writing(self) -> AbstractContextManager[None]:
        return self.database.writing()

    # Its format. Each of these refuses a ledger that a newer release wrote.

    def exists(self) -> bool:
        return format_of(self.database) > 0

    def is_prepared(self) -> bool:
        return format_of(self.database) == FORMAT

    def prepare(self) -> None:
        """Make it, or bring it to our format."""
        if not self.is_prepared():
            with self.writing():
                self.migrate()

    def migrate(self) -> None:
        """The same within `writing`."""
        migrate(self.database)

    def revision(self) -> int:
        """0 if nothing was ever written to it, or it has not been made."""
        return self.head().revision if self.exists() else 0

    # Questions. Those about heads and lessons can be put to an earlier format too, so that reading migrates nothing.

    def head(self) -> Head:
        rows = self.database.query("SELECT * FROM heads ORDER BY revision DESC LIMIT 1")
        return Head(*rows[0]) if rows else Head()

    def descends_from(self, head: Head) -> bool:
        rows = self.database.query("SELECT * FROM heads WHERE revision = ?", head.revision)
        return bool(rows) and Head(*rows[0]).nonce == head.nonce

    def size(self) -> int:
        return int(self.database.query("SELECT count(*) FROM lessons WHERE label IS NOT NULL")[0][0])

    def _select(self, condition: str, *parameters: Any) -> list[Lesson]:
        rows = self.database.query(f"SELECT {', '.join(Lesson._fields)} FROM lessons WHERE {condition}", *parameters)
        return list(map(Lesson._make, rows))

    def lessons(self, identities: Iterable[str]) -> dict[str, Lesson]:
        return {
            lesson.identity: lesson
            for batch in batches(identities, 500)
            for lesson in self._select(f"identity IN {placeholders(batch)}", *batch)
        }

    def texts(self, identities: Iterable[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for batch in batches(identities, 500):
            sql = f"SELECT identity, text FROM texts WHERE identity IN {placeholders(batch)}"
            found.update(self.database.query(sql, *batch))
        return found

    def all_lessons(self) -> list[Lesson]:
        return self._select("1 = 1")

    def live(self) -> Iterator[list[tuple[Lesson, bytes]]]:
        """Every live lesson with its text, in batches."""
        after = ""
        while batch := self._select("identity > ? AND label IS NOT NULL ORDER BY identity LIMIT 200", after):
            texts = self.texts(lesson.identity for lesson in batch)
            yield [(lesson, texts[lesson.identity]) for lesson in batch]
            after = batch[-1].identity

    def changed_after(self, revision: int) -> list[Lesson]:
        return self._select("revision > ?", revision)

    def taught_since(self, moment: float) -> list[Lesson]:
        """Oldest first, with those that were forgotten since."""
        return self._select("learned >= ? ORDER BY learned", moment)

    def has_unscored(self) -> bool:
        return bool(self._select("label IS NOT NULL AND score IS NULL LIMIT 1"))

    def longest_unreviewed(self, count: int) -> list[str]:
        sql = "SELECT identity FROM lessons WHERE label IS NOT NULL ORDER BY turn LIMIT ?"
        return [identity for (identity,) in self.database.query(sql, count)]

    def latest_scores(self, kind: Kind, label: int, count: int) -> list[float]:
        sql = "SELECT score FROM lessons WHERE kind = ? AND label = ? ORDER BY learned DESC, identity LIMIT ?"
        return [score for (score,) in self.database.query(sql, kind, label, count) if score is not None]

    def latest_corrections(self, label: int, count: int) -> list[Lesson]:
        return self._select("kind = 'correction' AND label = ? ORDER BY learned DESC LIMIT ?", label, count)

    def heaviest_rivals(self, lesson: Lesson, count: int) -> list[Lesson]:
        """Among those that were taught after it, with the other label."""
        condition = "label != ? AND learned > ? ORDER BY weight DESC LIMIT ?"
        return self._select(condition, lesson.label, lesson.learned, count)

    def lightest_of_oldest(self, label: int, oldest: int, count: int) -> list[Lesson]:
        among = "SELECT identity FROM lessons WHERE label = ? ORDER BY learned LIMIT ?"
        return self._select(f"identity IN ({among}) ORDER BY weight, learned LIMIT ?", label, oldest, count)

    def receipts_among(self, receipts: Iterable[str]) -> set[str]:
        known: set[str] = set()
        for batch in batches(receipts, 500):
            rows = self.database.query(f"SELECT receipt FROM receipts WHERE receipt IN {placeholders(batch)}", *batch)
            known.update(receipt for (receipt,) in rows)
        return known

    # Changes, all within `writing`.

    def store(
        self, revision: int, lessons: Sequence[Lesson], texts: Mapping[str, bytes], reweighed: Sequence[Lesson] = ()
    ) -> None:
        """A lesson without a label loses its text."""
        write = self.database.write
        for batch in batches(lessons, 500):
            write(_PUT, [(*lesson, revision) for lesson in batch])
        for pairs in batches(texts.items(), 200):
            write("INSERT INTO texts VALUES (?, ?) ON CONFLICT (identity) DO NOTHING", pairs)
        for gone in batches((lesson.identity for lesson in lessons if lesson.label is None), 500):
            self.database.query(f"DELETE FROM texts WHERE identity IN {placeholders(gone)}", *gone)
        for batch in batches(reweighed, 500):
            write(_REWEIGH, [(lesson.weight, lesson.score, lesson.turn, revision, lesson.identity) for lesson in batch])

    def store_receipts(self, receipts: Iterable[str]) -> None:
        for batch in batches(receipts, 1000):
            self.database.write("INSERT INTO receipts VALUES (?) ON CONFLICT DO NOTHING", zip(batch))

    def withdraw_receipts(self, receipts: Iterable[str]) -> None:
        self.database.write("DELETE FROM receipts WHERE receipt = ?", zip(receipts))

    def advance(self, head: Head) -> None:
        """A replica's head can go back, after its database was restored."""
        query = self.database.query
        query("DELETE FROM heads WHERE revision >= ?", head.revision)
        query(f"INSERT INTO heads VALUES {placeholders(head)}", *head)
        if head.revision % PRUNE_EVERY == 0 and (oldest := head.revision - KEPT_REVISIONS) > 0:
            query("DELETE FROM heads WHERE revision < ?", oldest)
            query("DELETE FROM lessons WHERE label IS NULL AND revision < ?", oldest)

    def replace_with(self, source: "Ledger", head: Head) -> None:
        """Hold exactly what `source` does. No replica can step over this: each compares every lesson."""
        for table in ("lessons", "texts", "heads", "receipts"):
            self.database.query(f"DELETE FROM {table}")
        self.store(head.revision, source._select("label IS NULL"), {})
        for batch in source.live():
            texts = {lesson.identity: text for lesson, text in batch}
            self.store(head.revision, [lesson for lesson, _ in batch], texts)
        after, sql = "", "SELECT receipt FROM receipts WHERE receipt > ? ORDER BY receipt LIMIT 5000"
        while source.database.has_table("receipts") and (rows := source.database.query(sql, after)):
            self.store_receipts(receipt for (receipt,) in rows)
            after = rows[-1][0]
        self.advance(head)
