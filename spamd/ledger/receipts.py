"""A receipt says that a feedback file has been heeded. It is a hash of the message, the label and the file's name.

Receipts lie in the ledger, and so go with a backup and reach every host: a copy of a feedback folder teaches nothing
that has since been corrected, rolled back or forgotten. Change them only within the database's `writing`.
"""

import os
from collections.abc import Sequence

import xxhash

from spamd.ledger.database import Database
from spamd.ledger.ledger import batches


def receipts_for(identity: str, label: str, key: str) -> tuple[str, str]:
    """For the file of that name, and for any."""
    name, anonymous = (os.fsencode(f"{identity} {label} {name}") for name in (os.path.basename(key), ""))
    return xxhash.xxh3_128_hexdigest(name)[:24], xxhash.xxh3_128_hexdigest(anonymous)[:24]


def among(database: Database, receipts: Sequence[str]) -> set[str]:
    """Those that are stored."""
    known: set[str] = set()
    for batch in batches(receipts, 500) if receipts and database.has_table("receipts") else ():
        rows = database.query(f"SELECT receipt FROM receipts WHERE receipt IN ({', '.join('?' * len(batch))})", *batch)
        known.update(receipt for (receipt,) in rows)
    return known


def store(database: Database, receipts: Sequence[str]) -> None:
    if receipts and not database.has_table("receipts"):
        database.query("CREATE TABLE receipts (receipt TEXT PRIMARY KEY)")
    for batch in batches(receipts, 1000):
        database.write("INSERT INTO receipts VALUES (?) ON CONFLICT DO NOTHING", zip(batch))


def withdraw(database: Database, receipts: Sequence[str]) -> None:
    if database.has_table("receipts"):
        database.write("DELETE FROM receipts WHERE receipt = ?", zip(receipts))


def copy(source: Database, target: Database) -> None:
    if target.has_table("receipts"):
        target.query("DELETE FROM receipts")
    after, sql = "", "SELECT receipt FROM receipts WHERE receipt > ? ORDER BY receipt LIMIT 5000"
    while source.has_table("receipts") and (rows := source.query(sql, after)):
        store(target, [receipt for (receipt,) in rows])
        after = rows[-1][0]
