"""The index of black boxes."""

from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection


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


def reconcile(db: Connection, folder: Path) -> None:
    """Clear up after a crash, and after a person who has deleted files."""
    for draft in folder.glob("*.part"):
        draft.unlink()
    found = {path.name: path for path in sorted(folder.glob("*.mcap"))}
    known = {row["name"] for row in db.execute("SELECT name FROM recordings")}
    for name in known - found.keys():
        remove(db, folder / name)
    for name, path in found.items():
        if name not in known:
            add(db, path, "", (), is_stop=True)


def remove(db: Connection, path: Path) -> None:
    path.unlink(missing_ok=True)
    db.execute("DELETE FROM recordings WHERE name = ?", (path.name,))
