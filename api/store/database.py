"""The database and its one thread, so that a slow disk never holds up the service."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

STORE_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    bytes INTEGER NOT NULL,
    is_stop INTEGER NOT NULL
);
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    number INTEGER NOT NULL,
    wall_s REAL NOT NULL,
    kind TEXT NOT NULL,
    event TEXT NOT NULL,
    recording TEXT REFERENCES recordings (name) ON DELETE SET NULL,
    verdict TEXT,
    note TEXT NOT NULL DEFAULT '',
    UNIQUE (run, number)
);
CREATE INDEX events_by_kind ON events (kind, id);
CREATE INDEX events_by_recording ON events (recording) WHERE recording IS NOT NULL;
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT,
    serial INTEGER,
    wall_s REAL NOT NULL,
    who TEXT NOT NULL,
    kind TEXT NOT NULL,
    seconds REAL,
    before TEXT NOT NULL,
    after TEXT NOT NULL,
    refusal TEXT,
    UNIQUE (run, serial)
);
CREATE TABLE outbox (
    event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    receiver TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (event, receiver)
);
CREATE INDEX outbox_in_turn ON outbox (receiver, attempts, event);
PRAGMA user_version = {STORE_VERSION};
COMMIT;
"""

Given = ParamSpec("Given")
Result = TypeVar("Result")


class StoreError(Exception):
    """The disk is full or failing, or the database is damaged."""


class Database:
    """It opens on first use, and tries again each time until it has."""

    def __init__(self, path: Path) -> None:
        self._path, self._thread = path, ThreadPoolExecutor(1, "database")
        self._connection: sqlite3.Connection | None = None

    async def run(
        self,
        job: Callable[Concatenate[sqlite3.Connection, Given], Result],
        *args: Given.args,
        **options: Given.kwargs,
    ) -> Result:
        """Run a job as one transaction."""

        def transaction() -> Result:
            try:
                self._connection = self._connection or connect(self._path)
                with self._connection:
                    return job(self._connection, *args, **options)
            except (sqlite3.Error, OSError) as error:
                raise StoreError(f"{self._path}: {error}") from error

        return await asyncio.wrap_future(self._thread.submit(transaction))

    def close(self) -> None:
        if self._connection:
            self._thread.submit(self._connection.close)
        self._thread.shutdown()


def connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path)
    try:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
        )
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            db.executescript(SCHEMA)
        elif version != STORE_VERSION:
            raise sqlite3.DatabaseError(f"it has version {version}; upgrade torquewatch")
    except sqlite3.Error:
        db.close()
        raise
    db.row_factory = sqlite3.Row
    return db
