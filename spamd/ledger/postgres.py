"""The ledger's database on PostgreSQL. Connects on demand, never waits for long, and never shows the password."""

import contextlib
import re
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from spamd.errors import LedgerError, SpamdError, cause
from spamd.ledger.database import Dialect, Row

try:
    import psycopg
except ImportError:
    raise SpamdError("a PostgreSQL ledger needs psycopg: install spamd-relay with its [postgresql] extra") from None

_WRITER_LOCK = 0x7370616D64
_PATIENCE = 15.0  # seconds for one call; longer than the server lets a silent writer keep the lock
_IDLE_WRITER_MS = 10_000
_URL = re.compile(r"(\w+://)(?:([^:@/]*)(?::(.*))?@)?([^?@]*)(?:\?(.*))?", re.S)


class PostgreSQL:
    dialect: Dialect = "postgresql"

    def __init__(self, url: str) -> None:
        parts = _URL.fullmatch(url)
        if not parts or re.search("[@/]", parts[3] or ""):
            raise SpamdError("the ledger's URL is not valid: write @ and / in a user or password as %40 and %2F")
        self.name = f"{parts[1]}{parts[2] + '@' if parts[2] else ''}{parts[4]}"
        passwords = [parts[3], *re.findall(r"password=([^&]+)", parts[5] or "")]
        self._secrets = [url, *(form for word in passwords if word for form in (word, unquote(word)))]
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # Its own text quotes the part that it could not read.
            raise SpamdError(f"the ledger's URL is not valid: check the options and % signs of {self.name}") from None
        self._url = url
        self._connection: psycopg.Connection[Row] | None = None
        self._in_transaction = False
        self._turn = threading.Lock()  # between a call and the sign of life
        self._deadline: float | None = None

    def _connect(self) -> psycopg.Connection[Row]:
        # Nothing is prepared or set for the session: behind PgBouncer each transaction may get another.
        connection = psycopg.connect(
            self._url,
            autocommit=True,
            prepare_threshold=None,
            connect_timeout=5,
            application_name="spamd-relay",
            client_encoding="UTF8",
        )
        self._connection = connection
        threading.Thread(target=self._guard, args=(connection,), daemon=True).start()
        threading.Thread(target=self._show_life, args=(connection,), daemon=True).start()
        return connection

    def _guard(self, connection: psycopg.Connection[Row]) -> None:
        """A frozen server still acknowledges packets, so no socket option would end the wait."""
        while self._connection is connection:
            if self._deadline is not None and time.monotonic() > self._deadline:
                with contextlib.suppress(OSError, psycopg.Error):
                    socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM).shutdown(socket.SHUT_RDWR)
                return
            time.sleep(1)

    def _show_life(self, connection: psycopg.Connection[Row]) -> None:
        """The server ends a silent writer. That is meant for one that froze, not for one on a busy host."""
        while self._connection is connection:
            with self._turn, contextlib.suppress(psycopg.Error):
                if self._in_transaction and self._connection is connection:
                    self._deadline = time.monotonic() + _PATIENCE
                    connection.execute("SELECT 1")
                    self._deadline = None
            time.sleep(_IDLE_WRITER_MS / 5000)

    @contextlib.contextmanager
    def _cursor(self) -> Iterator[psycopg.Cursor[Row]]:
        self._turn.acquire()
        self._deadline = time.monotonic() + _PATIENCE
        try:
            if self._in_transaction and not self._connection:
                raise LedgerError(f"{self.name}: the connection was lost")
            with (self._connection or self._connect()).cursor() as cursor:
                yield cursor
        except psycopg.Error as error:
            self._disconnect()
            text = "no answer" if time.monotonic() > self._deadline else cause(error)
            for secret in self._secrets:
                text = text.replace(secret, "***")
            raise LedgerError(f"{self.name}: {text}") from None
        finally:
            self._deadline = None
            self._turn.release()

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        with self._cursor() as cursor:
            cursor.execute(sql.replace("?", "%s"), parameters)
            return cursor.fetchall() if cursor.description else []

    def write(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._cursor() as cursor:
            if cursor.connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
                # A file's name is only ever shown, and one that the database cannot spell must not stop its lesson.
                rows = ([_in_ascii(each) if isinstance(each, str) else each for each in row] for row in rows)
            cursor.executemany(sql.replace("?", "%s"), rows)

    def has_table(self, table: str) -> bool:
        # Not to_regclass, whose cache can miss a table made while this transaction waited for the lock.
        sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        return bool(self.query(sql, table))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        patience = f"SET LOCAL idle_in_transaction_session_timeout = {_IDLE_WRITER_MS}"
        with self._transaction(f"BEGIN ISOLATION LEVEL READ COMMITTED; {patience}"):
            self.query("SELECT pg_advisory_xact_lock(?)", _WRITER_LOCK)
            yield

    def reading(self) -> contextlib.AbstractContextManager[None]:
        if self._in_transaction:
            return contextlib.nullcontext()
        # A backup may be slow between statements, and holds up nobody.
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"
        return self._transaction(begin)

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.query(begin)
        self._in_transaction = True
        try:
            yield
            self.query("COMMIT")
        except BaseException:
            self.close()  # which rolls back, even if the server does not answer
            raise
        finally:
            self._in_transaction = False

    def close(self) -> None:
        with self._turn:
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def _in_ascii(text: str) -> str:
    return text.encode("ascii", "replace").decode()
