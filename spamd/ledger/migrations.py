"""The ledger's formats, each as the steps from the one before. A new ledger goes through them all.

    ledger_format   its version
    heads           a row for each recent transaction: see lesson.Head
    lessons         see lesson.Lesson. `owner` is empty for a lesson of the whole site
    texts           what the filter reads of each message that is a lesson, once for all its owners
    receipts        see feedback/receipts.py
    files, former   only in SQLite, since they belong to one host: see seen.py and former.py

Steps that a release has run never change.
"""

from spamd.errors import SpamdError
from spamd.ledger.database import Database, Dialect

_REAL = "DOUBLE PRECISION"
_LESSON = (
    f"label BIGINT, weight BIGINT, score {_REAL}, kind TEXT, anchor {_REAL}, origin TEXT, acted {_REAL},"
    f" learned {_REAL}, turn {_REAL}, history TEXT, revision BIGINT"
)
_INDEXES = (
    "CREATE INDEX lessons_by_revision ON lessons (revision)",
    "CREATE INDEX lessons_by_turn ON lessons (turn) WHERE label IS NOT NULL",
    "CREATE INDEX lessons_by_age ON lessons (kind, label, learned)",
)


def _to_format_1(dialect: Dialect) -> list[str]:
    return [
        "CREATE TABLE ledger_format (version BIGINT NOT NULL)",
        "INSERT INTO ledger_format VALUES (1)",
        f"CREATE TABLE heads (revision BIGINT PRIMARY KEY, token BIGINT, slope {_REAL}, intercept {_REAL}, owed BIGINT,"
        f" reviewer TEXT, time {_REAL})",
        f"CREATE TABLE lessons (identity TEXT PRIMARY KEY, {_LESSON})",
        "CREATE TABLE texts (identity TEXT PRIMARY KEY, text BYTEA NOT NULL)",
        *_INDEXES,
    ]


def _to_format_2(dialect: Dialect) -> list[str]:
    """A message can be a lesson once for each owner, and a lesson can be settled: read off where a user left it."""
    added = ("owner TEXT NOT NULL DEFAULT ''", "settled BIGINT NOT NULL DEFAULT 0")
    steps = ["ALTER TABLE heads RENAME COLUMN token TO nonce", "CREATE TABLE receipts (receipt TEXT PRIMARY KEY)"]
    if dialect == "postgresql":
        columns = ", ".join(f"ADD COLUMN {column}" for column in added)
        key = "DROP CONSTRAINT lessons_pkey, ADD PRIMARY KEY (identity, owner)"
        return [*steps, f"ALTER TABLE lessons {columns}, {key}"]
    return [
        *steps,
        # SQLite cannot change a table's key.
        f"CREATE TABLE keyed_anew (identity TEXT, {_LESSON}, {', '.join(added)}, PRIMARY KEY (identity, owner))",
        "INSERT INTO keyed_anew SELECT *, '', 0 FROM lessons",
        "DROP TABLE lessons",
        "ALTER TABLE keyed_anew RENAME TO lessons",
        *_INDEXES,
        # Format 1 made this one at first use.
        "CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, size, modified, changed, digest, taught, fresh,"
        " problem) WITHOUT ROWID",
        "ALTER TABLE files ADD COLUMN messages DEFAULT 0",
        "ALTER TABLE files ADD COLUMN last_offset DEFAULT 0",
        "ALTER TABLE files ADD COLUMN last_digest DEFAULT ''",
        "CREATE INDEX files_by_digest ON files (digest, modified)",
        "CREATE TABLE former (former TEXT PRIMARY KEY, identity TEXT)",
        "CREATE INDEX former_by_identity ON former (identity)",
    ]


_MIGRATIONS = (_to_format_1, _to_format_2)
FORMAT = len(_MIGRATIONS)


def format_of(database: Database) -> int:
    """0 if it holds no ledger. Refuses one that a newer release wrote."""
    if not database.has_table("ledger_format"):
        return 0
    version: int = database.query("SELECT max(version) FROM ledger_format")[0][0]
    if version not in range(1, FORMAT + 1):
        raise SpamdError(
            f"{database.name} has ledger format {version}, from a newer release;"
            f" this one reads up to format {FORMAT}. Upgrade spamd"
        )
    return version


def migrate(database: Database) -> None:
    """Within `database.writing`, so that it happens once, and wholly or not at all."""
    if missing := _MIGRATIONS[format_of(database) :]:
        for migration in missing:
            for step in migration(database.dialect):
                database.query(step)
        database.query("UPDATE ledger_format SET version = ?", FORMAT)
