"""The warnings that have been given, so that each is sent once, whatever restarts."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection, Row
from typing import NamedTuple

import msgspec

from torquewatch.monitor.drift.changes import Change

# One that comes back within this long, as after a weekend, is the same warning.
SAME_S = 4 * 86400.0
KEPT = 200


class StoredWarning(NamedTuple):
    id: int
    began_s: float
    change: Change

    @classmethod
    def of(cls, row: Row) -> "StoredWarning":
        return cls(row["id"], row["began_s"], msgspec.json.decode(row["change"], type=Change))


def note(
    db: Connection, changes: Iterable[Change], now_s: float, receivers: Sequence[str]
) -> list[StoredWarning]:
    """Store those that hold now. A new one and its deliveries are stored as one."""
    noted = []
    for change in changes:
        key = change.code, change.joint or str(change.tool_m or "")
        text = msgspec.json.encode(change).decode()
        query = "SELECT id, began_s FROM warnings WHERE code = ? AND subject = ? AND seen_s > ?"
        if row := db.execute(query, (*key, now_s - SAME_S)).fetchone():
            number, began_s = row
            update = "UPDATE warnings SET seen_s = ?, change = ? WHERE id = ?"
            db.execute(update, (now_s, text, number))
        else:
            insert = "INSERT INTO warnings VALUES (NULL, ?, ?, ?, ?, ?)"
            number, began_s = db.execute(insert, (*key, now_s, now_s, text)).lastrowid, now_s
            owed = [(number, name) for name in receivers]
            db.executemany("INSERT INTO warning_outbox VALUES (?, ?, 0)", owed)
            newest = "SELECT id FROM warnings ORDER BY seen_s DESC LIMIT ?"
            db.execute(f"DELETE FROM warnings WHERE id NOT IN ({newest})", (KEPT,))
        noted.append(StoredWarning(number, began_s, change))
    return noted


def mended(db: Connection, code: str) -> None:
    """If these come back, that is news."""
    db.execute("UPDATE warnings SET subject = 'mended' WHERE code = ?", (code,))
