"""The ledger's formats, each as the steps from the one before. A new ledger goes through them all.

    ledger_format   its version
    heads           a row for each recent transaction: see lesson.Head
    estimates       one row, with the rest of the latest head
    lessons         see lesson.Lesson. `owner` is empty for a lesson of the whole site
    texts           what the filter reads of each message that is a lesson, once for all its owners
    receipts        see feedback/receipts.py
    mailboxes       what `train --mailboxes` has dealt with: see settling/notes.py
    files, former   only in SQLite, since they belong to one host: see seen.py and former.py

Steps that a release has run never change.
"""

from spamd.errors import LedgerError, SpamdError
from spamd.ledger.database import Database

_REAL = "DOUBLE PRECISION"
_LESSON = (
    f"label BIGINT, weight BIGINT, score {_REAL}, kind TEXT, anchor {_REAL}, origin TEXT, acted {_REAL},"
    f" learned {_REAL}, turn {_REAL}, history TEXT, revision BIGINT"
)
# While a step waits for a reader, such as pg_dump, every other host waits for it.
_IMPATIENT = "SET LOCAL lock_timeout = '1s'"
_INDEXES = (
    "CREATE INDEX lessons_by_revision ON lessons (revision)",
    "CREATE INDEX lessons_by_turn ON lessons (turn) WHERE label IS NOT NULL",
    "CREATE INDEX lessons_by_age ON lessons (kind, label, learned)",
)


def _to_format_1(database: Database) -> list[str]:
    return [
        "CREATE TABLE ledger_format (version BIGINT NOT NULL)",
        "INSERT INTO ledger_format VALUES (1)",
        f"CREATE TABLE heads (revision BIGINT PRIMARY KEY, token BIGINT, slope {_REAL}, intercept {_REAL}, owed BIGINT,"
        f" reviewer TEXT, time {_REAL})",
        f"CREATE TABLE lessons (identity TEXT PRIMARY KEY, {_LESSON})",
        "CREATE TABLE texts (identity TEXT PRIMARY KEY, text BYTEA NOT NULL)",
        *_INDEXES,
    ]


def _to_format_2(database: Database) -> list[str]:
    """A message can be a lesson once for each owner, and a lesson can be settled: read off where a user left it."""
    added = ("owner TEXT NOT NULL DEFAULT ''", "settled BIGINT NOT NULL DEFAULT 0")
    steps = [
        "ALTER TABLE heads RENAME COLUMN token TO nonce",
        "CREATE TABLE IF NOT EXISTS receipts (receipt TEXT PRIMARY KEY)",
    ]
    if database.dialect == "postgresql":
        columns = ", ".join(f"ADD COLUMN {column}" for column in added)
        key = "DROP CONSTRAINT lessons_pkey, ADD PRIMARY KEY (identity, owner)"
        return [_IMPATIENT, *steps, f"ALTER TABLE lessons {columns}, {key}"]
    present = {name for (name,) in database.query("SELECT name FROM pragma_table_info('files')")}
    of_files = {"messages": "0", "last_offset": "0", "last_digest": "''"}
    return [
        *steps,
        # SQLite cannot change a table's key.
        f"CREATE TABLE keyed_anew (identity TEXT, {_LESSON}, {', '.join(added)}, PRIMARY KEY (identity, owner))",
        "INSERT INTO keyed_anew SELECT *, '', 0 FROM lessons",
        "DROP TABLE lessons",
        "ALTER TABLE keyed_anew RENAME TO lessons",
        *_INDEXES,
        # In format 1, tables beside the lessons were made at first use.
        "CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, size, modified, changed, digest, taught, fresh,"
        " problem) WITHOUT ROWID",
        *(f"ALTER TABLE files ADD COLUMN {name} DEFAULT {of_files[name]}" for name in of_files if name not in present),
        "CREATE INDEX IF NOT EXISTS files_by_digest ON files (digest, modified)",
        "CREATE TABLE IF NOT EXISTS former (former TEXT PRIMARY KEY, identity TEXT)",
        "CREATE INDEX IF NOT EXISTS former_by_identity ON former (identity)",
    ]


def _to_format_3(database: Database) -> list[str]:
    """Each new column of lessons comes last, in the order of lesson.Lesson."""
    numbers = [f"{name} BIGINT NOT NULL DEFAULT 0" for name in ("own", "extra", "sender")]
    texts = [f"{name} TEXT NOT NULL DEFAULT ''" for name in ("fate", "aliases")]
    return [
        *([_IMPATIENT] if database.dialect == "postgresql" else []),
        "ALTER TABLE lessons RENAME COLUMN settled TO spared",  # it was 0 everywhere
        *(f"ALTER TABLE lessons ADD COLUMN {column}" for column in numbers + texts),
        # Not a column of heads: release 0.1 reads all of those before it looks at the format.
        f"CREATE TABLE estimates (spam_share {_REAL} NOT NULL)",
        "INSERT INTO estimates VALUES (0)",
        "CREATE INDEX lessons_by_fate ON lessons (fate, label, learned) WHERE fate != ''",
        "CREATE INDEX lessons_by_owner ON lessons (owner, aliases, acted) WHERE owner != '' AND label IS NOT NULL",
        "CREATE TABLE mailboxes (mailbox TEXT PRIMARY KEY, notes BYTEA NOT NULL)",
    ]


def _to_format_4(database: Database) -> list[str]:
    return [
        *([_IMPATIENT] if database.dialect == "postgresql" else []),
        "ALTER TABLE estimates ADD COLUMN tokenizer BIGINT NOT NULL DEFAULT 0",
        f"ALTER TABLE estimates ADD COLUMN doubt {_REAL} NOT NULL DEFAULT 0",
    ]


_MIGRATIONS = (_to_format_1, _to_format_2, _to_format_3, _to_format_4)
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
    present = format_of(database)
    try:
        for migration in _MIGRATIONS[present:]:
            for step in migration(database):
                database.query(step)
    except LedgerError as error:
        if not present:
            raise
        advice = "That needs free space, and no other program in the middle of reading the ledger"
        raise LedgerError(f"{error}. It stays at format {present}, and is yet to be migrated. {advice}") from None
    if present < FORMAT:
        database.query("UPDATE ledger_format SET version = ?", FORMAT)
