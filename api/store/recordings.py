"""The index of black boxes, and the cap on disk use."""

from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection

# So that a day of touches cannot push out the recording of a stop.
SHARE_WITHOUT_STOP = 0.25


def is_recorded(db: Connection, run: str, number: int) -> bool:
    query = "SELECT 1 FROM events WHERE run = ? AND number = ? AND recording IS NOT NULL"
    return db.execute(query, (run, number)).fetchone() is not None


def add(db: Connection, path: Path, run: str, numbers: Iterable[int], *, is_stop: bool) -> None:
    db.execute(
        "INSERT OR REPLACE INTO recordings VALUES (NULL, ?, ?, ?)",
        (path.name, path.stat().st_size, is_stop),
    )
    db.executemany(
        "UPDATE events SET recording = ? WHERE run = ? AND number = ? AND recording IS NULL",
        [(path.name, run, number) for number in numbers],
    )


def trim(db: Connection, folder: Path, max_bytes: float) -> None:
    """The oldest recordings go first, never the newest. Rows go only if they alone pass the cap."""
    rows = db.execute("SELECT name, bytes, is_stop FROM recordings ORDER BY id").fetchall()
    total = _database_bytes(db) + sum(row["bytes"] for row in rows)
    minor = sum(row["bytes"] for row in rows if not row["is_stop"])
    for name, size, is_stop in rows[:-1]:
        if not is_stop and minor > SHARE_WITHOUT_STOP * max_bytes:
            _remove(db, folder / name)
            minor, total = minor - size, total - size
    for name, size in db.execute("SELECT name, bytes FROM recordings ORDER BY id").fetchall()[:-1]:
        if total > max_bytes:
            _remove(db, folder / name)
            total -= size
    if _database_bytes(db) > max_bytes:
        for table in ("events", "actions"):
            tenth = f"SELECT min(id) + (max(id) - min(id)) / 10 FROM {table}"
            db.execute(f"DELETE FROM {table} WHERE id < ({tenth})")


def reconcile(db: Connection, folder: Path) -> None:
    """Clear up after a crash, and after a person who has deleted files."""
    for draft in folder.glob("*.part"):
        draft.unlink()
    found = {path.name: path for path in sorted(folder.glob("*.mcap"))}
    known = {row["name"] for row in db.execute("SELECT name FROM recordings")}
    for name in known - found.keys():
        _remove(db, folder / name)
    for name, path in found.items():
        if name not in known:
            add(db, path, "", (), is_stop=True)


def _remove(db: Connection, path: Path) -> None:
    path.unlink(missing_ok=True)
    db.execute("DELETE FROM recordings WHERE name = ?", (path.name,))


def _database_bytes(db: Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
