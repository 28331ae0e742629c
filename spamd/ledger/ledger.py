"""Every question that is put to a ledger, and every change to it. The same SQL runs on SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Any

from spamd.batches import batches
from spamd.errors import LedgerError
from spamd.ledger.database import Database, placeholders
from spamd.ledger.lesson import Fate, Head, Kind, Lesson
from spamd.ledger.migrations import FORMAT, format_of, migrate

KEPT_REVISIONS = 50_000  # a host that is further behind compares every lesson instead
PRUNE_EVERY = 1000
_KEPT_SECONDS = 30 * 86400  # the same for a host that has been away for longer

Scored = tuple[float, str, float]  # when a lesson was learned, its identity and its score

_COLUMNS = (*Lesson._fields, "revision")
_PUT = (
    f"INSERT INTO lessons ({', '.join(_COLUMNS)}) VALUES {placeholders(_COLUMNS)} ON CONFLICT (identity, owner)"
    f" DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _COLUMNS[1:])}"
)
_WEIGHED = ("weight", "spared", "own", "extra", "sender", "score", "turn")
_REWEIGH = f"UPDATE lessons SET {' = ?, '.join(_WEIGHED)} = ?, revision = ? WHERE identity = ? AND owner = ?"
_REVISION_AT = Lesson._fields.index("owner")  # in a row of the table

_weighing_of = attrgetter(*_WEIGHED)
_standing_of = attrgetter(*(name for name in Lesson._fields if name not in _WEIGHED))


def is_only_reweighed(old: Lesson | None, new: Lesson) -> bool:
    return old is not None and bool(_standing_of(old) == _standing_of(new))


class Ledger:
    """A lesson is live while it has a label."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.name = database.name
        self._has_estimates = False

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
        self._has_estimates = self._has_estimates or self.database.has_table("estimates")
        tables = "heads, estimates" if self._has_estimates else "heads"
        try:
            rows = self.database.query(f"SELECT * FROM {tables} ORDER BY revision DESC LIMIT 1")
        except LedgerError:
            self._has_estimates = False  # the database may have been restored to an earlier format
            raise
        return Head(*rows[0]) if rows else Head()

    def descends_from(self, head: Head) -> bool:
        rows = self.database.query("SELECT * FROM heads WHERE revision = ?", head.revision)
        return bool(rows) and Head(*rows[0]).nonce == head.nonce

    def size(self) -> int:
        return int(self.database.query("SELECT count(*) FROM lessons WHERE label IS NOT NULL")[0][0])

    def _select(self, condition: str, *parameters: Any) -> list[Lesson]:
        # An earlier format lacks the last columns.
        rows = self.database.query(f"SELECT * FROM lessons WHERE {condition}", *parameters)
        return [Lesson(*row[:_REVISION_AT], *row[_REVISION_AT + 1 :]) for row in rows]

    def copies(self, identities: Iterable[str]) -> list[Lesson]:
        """Every owner's lesson of these messages."""
        return [
            lesson
            for batch in batches(identities, 500)
            for lesson in self._select(f"identity IN {placeholders(batch)}", *batch)
        ]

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
        sql = "SELECT identity FROM lessons WHERE identity > ? AND label IS NOT NULL ORDER BY identity LIMIT 200"
        while rows := self.database.query(sql, after):
            batch = self._select("identity > ? AND identity <= ? AND label IS NOT NULL", after, rows[-1][0])
            texts = self.texts({lesson.identity for lesson in batch})
            yield [(lesson, texts[lesson.identity]) for lesson in batch]
            after = rows[-1][0]

    def changed_after(self, revision: int) -> list[Lesson]:
        return self._select("revision > ?", revision)

    def taught_since(self, moment: float) -> list[Lesson]:
        """Oldest first, with those that were forgotten since."""
        return self._select("learned >= ? ORDER BY learned", moment)

    def has_unscored(self) -> bool:
        return bool(self._select("label IS NOT NULL AND score IS NULL LIMIT 1"))

    def longest_unreviewed(self, count: int) -> list[str]:
        sql = "SELECT identity FROM lessons WHERE label IS NOT NULL ORDER BY turn LIMIT ?"
        return list(dict.fromkeys(identity for (identity,) in self.database.query(sql, count)))

    def latest_taught(self, kind: Kind, label: int, count: int) -> list[Scored]:
        """Those that no mailbox has shown."""
        return self._latest("kind = ? AND fate = ''", kind, label, count)

    def latest_found(self, fate: Fate, label: int, count: int) -> list[Scored]:
        return self._latest("fate = ? AND fate != ''", fate, label, count)  # the second lets it use the index

    def _latest(self, condition: str, value: str, label: int, count: int) -> list[Scored]:
        among = f"{condition} AND label = ? AND score IS NOT NULL"
        sql = f"SELECT learned, identity, score FROM lessons WHERE {among} ORDER BY learned DESC, identity LIMIT ?"
        return self.database.query(sql, value, label, count)

    def latest_corrections(self, label: int, count: int) -> list[Lesson]:
        return self._select("kind = 'correction' AND label = ? ORDER BY learned DESC LIMIT ?", label, count)

    def heaviest_rivals(self, lesson: Lesson, count: int) -> list[Lesson]:
        """Among those that its owner taught after it, with the other label."""
        condition = "label != ? AND learned > ? AND owner = ? AND kind != 'settled' ORDER BY weight DESC LIMIT ?"
        return self._select(condition, lesson.label, lesson.learned, lesson.owner, count)

    def lightest_of_oldest(self, label: int, oldest: int, count: int) -> list[Lesson]:
        among = "SELECT identity, owner FROM lessons WHERE label = ? ORDER BY learned LIMIT ?"
        order = "weight + own + extra, learned"
        return self._select(f"(identity, owner) IN ({among}) ORDER BY {order} LIMIT ?", label, oldest, count)

    def deliveries(self) -> list[tuple[str, str, float]]:
        """For users.Users."""
        among = "owner != '' AND label IS NOT NULL"
        sql = f"SELECT owner, aliases, max(acted) FROM lessons WHERE {among} GROUP BY owner, aliases"
        return self.database.query(sql) if self.is_prepared() else []

    def notes_on(self, mailbox: str) -> bytes:
        rows = self.database.query("SELECT notes FROM mailboxes WHERE mailbox = ?", mailbox)
        return bytes(rows[0][0]) if rows else b""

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
        """A message loses its text with the last of its live lessons."""
        write = self.database.write
        for batch in batches(lessons, 500):
            write(_PUT, [(*lesson, revision) for lesson in batch])
        for pairs in batches(texts.items(), 200):
            write("INSERT INTO texts VALUES (?, ?) ON CONFLICT (identity) DO NOTHING", pairs)
        for gone in batches((lesson.identity for lesson in lessons if lesson.label is None), 500):
            live = "SELECT 1 FROM lessons WHERE lessons.identity = texts.identity AND label IS NOT NULL"
            self.database.query(
                f"DELETE FROM texts WHERE identity IN {placeholders(gone)} AND NOT EXISTS ({live})", *gone
            )
        for batch in batches(reweighed, 500):
            write(_REWEIGH, [(*_weighing_of(lesson), revision, lesson.identity, lesson.owner) for lesson in batch])

    def store_notes(self, mailbox: str, notes: bytes) -> None:
        sql = "INSERT INTO mailboxes VALUES (?, ?) ON CONFLICT (mailbox) DO UPDATE SET notes = excluded.notes"
        self.database.query(sql, mailbox, notes)

    def store_receipts(self, receipts: Iterable[str]) -> None:
        for batch in batches(receipts, 1000):
            self.database.write("INSERT INTO receipts VALUES (?) ON CONFLICT DO NOTHING", zip(batch))

    def withdraw_receipts(self, receipts: Iterable[str]) -> None:
        self.database.write("DELETE FROM receipts WHERE receipt = ?", zip(receipts))

    def advance(self, head: Head) -> None:
        """A replica's head can go back, after its database was restored."""
        query = self.database.query
        query("DELETE FROM heads WHERE revision >= ?", head.revision)
        row, estimates = head[:-3], head[-3:]
        query(f"INSERT INTO heads VALUES {placeholders(row)}", *row)
        changed = "(spam_share, tokenizer, doubt) != (?, ?, ?)"
        query(f"UPDATE estimates SET spam_share = ?, tokenizer = ?, doubt = ? WHERE {changed}", *estimates * 2)
        if head.revision % PRUNE_EVERY == 0:
            self._prune(head)

    def _prune(self, head: Head) -> None:
        query, oldest = self.database.query, head.revision - KEPT_REVISIONS
        recent = query("SELECT min(revision) FROM heads WHERE time >= ?", head.time - _KEPT_SECONDS)[0][0]
        query("DELETE FROM heads WHERE revision < ?", max(oldest, recent))
        query("DELETE FROM lessons WHERE label IS NULL AND kind != 'withdrawn' AND revision < ?", oldest)
        # Every night thousands of settled lessons expire, in few revisions.
        query("DELETE FROM lessons WHERE label IS NULL AND kind = 'settled' AND revision < ?", recent)

    def replace_with(self, source: Ledger, head: Head) -> None:
        """Hold exactly what `source` does. No replica can step over this: each compares every lesson."""
        for table in ("lessons", "texts", "heads", "receipts", "mailboxes"):
            self.database.query(f"DELETE FROM {table}")
        self.store(head.revision, source._select("label IS NULL"), {})
        for batch in source.live():
            texts = {lesson.identity: text for lesson, text in batch}
            self.store(head.revision, [lesson for lesson, _ in batch], texts)
        after, sql = "", "SELECT receipt FROM receipts WHERE receipt > ? ORDER BY receipt LIMIT 5000"
        while source.database.has_table("receipts") and (rows := source.database.query(sql, after)):
            self.store_receipts(receipt for (receipt,) in rows)
            after = rows[-1][0]
        if source.database.has_table("mailboxes"):
            for (mailbox,) in source.database.query("SELECT mailbox FROM mailboxes"):
                self.store_notes(mailbox, source.notes_on(mailbox))
        self.advance(head)
