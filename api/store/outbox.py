"""The deliveries that are still owed."""

from sqlite3 import Connection

from torquewatch.api.store.events import StoredEvent, find


def first(db: Connection, receiver: str) -> StoredEvent | None:
    """The least tried comes first, so that one which is always refused blocks no other."""
    query = "SELECT event FROM outbox WHERE receiver = ? ORDER BY attempts, event LIMIT 1"
    row = db.execute(query, (receiver,)).fetchone()
    return find(db, row["event"]) if row else None


def delivered(db: Connection, receiver: str, event_id: int) -> None:
    db.execute("DELETE FROM outbox WHERE event = ? AND receiver = ?", (event_id, receiver))


def refused(db: Connection, receiver: str, event_id: int) -> None:
    query = "UPDATE outbox SET attempts = attempts + 1 WHERE event = ? AND receiver = ?"
    db.execute(query, (event_id, receiver))


def backlog(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT receiver, count(*) FROM outbox GROUP BY receiver").fetchall())
