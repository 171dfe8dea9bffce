"""The deliveries that are still owed, of events and of warnings."""

from sqlite3 import Connection

from torquewatch.api.store.events import StoredEvent, find
from torquewatch.api.store.warnings import StoredWarning

Owed = StoredEvent | StoredWarning


def first(db: Connection, receiver: str) -> Owed | None:
    """The least tried comes first, so that one which is always refused blocks no other."""
    query = "SELECT event, attempts FROM outbox WHERE receiver = ? ORDER BY attempts, event LIMIT 1"
    event = db.execute(query, (receiver,)).fetchone()
    warning = db.execute(
        "SELECT * FROM warning_outbox JOIN warnings ON warning = id WHERE receiver = ? "
        "ORDER BY attempts, id LIMIT 1",
        (receiver,),
    ).fetchone()
    if warning and (not event or warning["attempts"] < event["attempts"]):
        return StoredWarning.of(warning)
    return find(db, event["event"]) if event else None


def delivered(db: Connection, receiver: str, owed: Owed) -> None:
    table, key = _place_of(owed)
    db.execute(f"DELETE FROM {table} WHERE {key} = ? AND receiver = ?", (owed.id, receiver))


def refused(db: Connection, receiver: str, owed: Owed) -> None:
    table, key = _place_of(owed)
    query = f"UPDATE {table} SET attempts = attempts + 1 WHERE {key} = ? AND receiver = ?"
    db.execute(query, (owed.id, receiver))


def backlog(db: Connection) -> dict[str, int]:
    both = "SELECT receiver FROM outbox UNION ALL SELECT receiver FROM warning_outbox"
    return dict(db.execute(f"SELECT receiver, count(*) FROM ({both}) GROUP BY receiver").fetchall())


def _place_of(owed: Owed) -> tuple[str, str]:
    return ("warning_outbox", "warning") if isinstance(owed, StoredWarning) else ("outbox", "event")
