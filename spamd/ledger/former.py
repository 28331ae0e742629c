"""Finds the lessons that release 0.1 stored, from any copy of their messages.

It hashed a message's bytes. This index, beside the local ledger, has each such lesson's identity of today, worked out
from its stored text. A lesson itself moves to that identity when it is next taught.
"""

from collections.abc import Sequence

from spamd.batches import batches
from spamd.ledger.database import placeholders
from spamd.ledger.lesson import Head
from spamd.ledger.local import LocalLedger
from spamd.mail.identity import FORMER_LENGTH, identity_of_stored
from spamd.mail.message import Message

_IS_FORMER = f"length(identity) = {FORMER_LENGTH}"


class FormerIdentities:
    def __init__(self, ledger: LocalLedger) -> None:
        self._ledger, self._database = ledger, ledger.database
        self._complete_at = Head()
        self._exist = False

    @property
    def exist(self) -> bool:
        """Whether the ledger has anything from that release, if only the trace of a lesson that was taken back."""
        self.catch_up()
        return self._exist

    def of(self, identities: Sequence[str]) -> dict[str, str]:
        """Each former identity of these, with that of today."""
        self.catch_up()
        found: dict[str, str] = {}
        for batch in batches(identities, 500):
            sql = f"SELECT former, identity FROM former WHERE identity IN {placeholders(batch)}"
            found.update(self._database.query(sql, *batch))
        return found

    def catch_up(self) -> None:
        database = self._database
        if (head := self._ledger.head()) == self._complete_at:
            return
        since = self._complete_at.revision if self._complete_at.revision <= head.revision else 0  # after a restore
        sql = f"SELECT identity FROM lessons WHERE revision >= ? AND {_IS_FORMER}"
        self._exist = self._exist or bool(database.query(f"{sql} LIMIT 1", since))
        sql += " AND label IS NOT NULL AND identity NOT IN (SELECT former FROM former)"
        for batch in batches((former for (former,) in database.query(sql, since)), 1000) if self._exist else ():
            rows = [
                (former, identity_of_stored(Message.unpack(text))) for former, text in self._ledger.texts(batch).items()
            ]
            with database.writing():
                database.write("REPLACE INTO former VALUES (?, ?)", rows)
        self._complete_at = head
