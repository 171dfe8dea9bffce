"""Events and operators' actions, in SQLite."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec

from torquewatch.link import Entry

STORE_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    number INTEGER NOT NULL,
    wall_s REAL NOT NULL,
    kind TEXT NOT NULL,
    event TEXT NOT NULL,
    UNIQUE (run, number)
);
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    serial INTEGER NOT NULL,
    wall_s REAL NOT NULL,
    who TEXT NOT NULL,
    kind TEXT NOT NULL,
    notice TEXT NOT NULL,
    refusal TEXT,
    UNIQUE (run, serial)
);
PRAGMA user_version = {STORE_VERSION};
COMMIT;
"""


class Store:
    """Raises `sqlite3.Error` where the disk fails. Storing an entry twice changes nothing."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        try:
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(SCHEMA)
            elif version != STORE_VERSION:
                raise sqlite3.DatabaseError(f"it has version {version}; upgrade torquewatch")
        except sqlite3.Error:
            self._db.close()
            raise

    def add(self, run: str, entries: Iterable[Entry]) -> None:
        with self._db:
            for entry in entries:
                if event := entry.event:
                    text = _json(event)
                    update = "UPDATE events SET event = ? WHERE run = ? AND number = ?"
                    if not self._db.execute(update, (text, run, event.number)).rowcount:
                        self._db.execute(
                            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)",
                            (run, event.number, entry.wall_s, event.kind, text),
                        )
                if action := entry.action:
                    who, notice = action.request.who, action.request.notice
                    self._db.execute(
                        "INSERT OR IGNORE INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                        (
                            run,
                            entry.serial,
                            entry.wall_s,
                            who,
                            notice.kind,
                            _json(notice),
                            action.refusal,
                        ),
                    )

    def close(self) -> None:
        self._db.close()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
