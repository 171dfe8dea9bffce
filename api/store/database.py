"""The database and its one thread, so that a slow disk never holds up the service."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

FIRST_SCHEMA = """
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
"""
WITH_SHIFTS = """
ALTER TABLE events ADD COLUMN is_stop INTEGER NOT NULL DEFAULT 0;
CREATE INDEX stops_by_run ON events (run, number) WHERE is_stop;
ALTER TABLE actions ADD COLUMN event INTEGER;
ALTER TABLE actions ADD COLUMN reason TEXT;
UPDATE actions SET event = json_extract(after, '$.event') WHERE kind = 'verdict';
CREATE TABLE close_calls (
    run TEXT NOT NULL,
    chunk INTEGER NOT NULL,
    nearness REAL NOT NULL,
    call TEXT NOT NULL,
    PRIMARY KEY (run, chunk)
);
"""
WITH_TREND = """
CREATE TABLE trend_days (
    day TEXT NOT NULL,
    fit TEXT NOT NULL,
    figures TEXT NOT NULL,
    PRIMARY KEY (day, fit)
);
CREATE TABLE halts (
    run TEXT NOT NULL,
    number INTEGER NOT NULL,
    wall_s REAL NOT NULL,
    speed REAL NOT NULL,
    halt_s REAL NOT NULL,
    is_hit INTEGER NOT NULL,
    is_superseded INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run, number)
);
CREATE TABLE warnings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    code TEXT NOT NULL,
    subject TEXT NOT NULL,
    began_s REAL NOT NULL,
    seen_s REAL NOT NULL,
    change TEXT NOT NULL
);
CREATE TABLE warning_outbox (
    warning INTEGER NOT NULL REFERENCES warnings ON DELETE CASCADE,
    receiver TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (warning, receiver)
);
"""
# Each leads to the next version, in one transaction. A new file goes through them all.
MIGRATIONS = (FIRST_SCHEMA, WITH_SHIFTS, WITH_TREND)
STORE_VERSION = len(MIGRATIONS)

Given = ParamSpec("Given")
Result = TypeVar("Result")


class StoreError(Exception):
    """The disk is full or failing, or the database is damaged."""


class Database:
    """It opens on first use, and tries again each time until it has."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._warn, self._inode = warn, 0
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
                with self._open() as connection:
                    return job(connection, *args, **options)
            except (sqlite3.Error, OSError) as error:
                raise StoreError(f"{self._path}: {error}") from error

        return await asyncio.wrap_future(self._thread.submit(transaction))

    def close(self) -> None:
        if self._connection:
            self._thread.submit(self._close)
        self._thread.shutdown()

    def _close(self) -> None:
        self._open().close()

    def _open(self) -> sqlite3.Connection:
        if self._connection and not (
            self._path.exists() and self._path.stat().st_ino == self._inode
        ):
            self._write_back(self._connection)
        if self._connection is None:
            self._connection, self._inode = connect(self._path), self._path.stat().st_ino
        return self._connection

    def _write_back(self, orphan: sqlite3.Connection) -> None:
        """SQLite would go on writing to a file that has no name, and lose it all at the end."""
        self._path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(draft)) as copy:
            orphan.backup(copy)
        orphan.close()
        self._connection = None
        for ending in ("-wal", "-shm"):
            Path(f"{self._path}{ending}").unlink(missing_ok=True)
        if self._path.exists():
            self._path.replace(self._path.with_suffix(".other"))
        draft.replace(self._path)
        self._warn(f"{self._path} was deleted or replaced while in use. It has been written again.")


def connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path)
    try:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
        )
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not 0 <= version <= STORE_VERSION:
            raise sqlite3.DatabaseError(f"it has version {version}; upgrade torquewatch")
        for reached, script in enumerate(MIGRATIONS[version:], version + 1):
            db.executescript(f"BEGIN; {script} PRAGMA user_version = {reached}; COMMIT;")
    except sqlite3.Error:
        db.close()
        raise
    db.row_factory = sqlite3.Row
    return db
