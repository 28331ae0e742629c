"""What the ledger asks of a database. Every failure is a LedgerError."""

from collections.abc import Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

Row = tuple[Any, ...]
Dialect = Literal["sqlite", "postgresql"]


class Database(Protocol):
    name: str  # safe to show
    dialect: Dialect

    def query(self, sql: str, *parameters: Any) -> list[Row]: ...

    def write(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def has_table(self, table: str) -> bool: ...

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that excludes all other writers, so that revisions commit in their order."""

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one state throughout."""

    def close(self) -> None: ...


def placeholders(values: Sized) -> str:
    return f"({', '.join('?' * len(values))})"
