"""The cap on disk use, and what makes way for it. What is routine goes first."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from sqlite3 import Connection

from torquewatch.api.store import recordings

# So that touches leave the room to stops.
SHARE_WITHOUT_STOP = 0.25
# The newest rows of each sort stay, or a store full of recordings would have no audit trail.
# This many take about a twentieth of the cap.
KEPT_ROWS_PER_MB = 100
ROWS_AT_ONCE_PER_MB = 20


class Worth(IntEnum):
    ROUTINE = 0  # A touch, or a stop that was asked for or carried over, which nobody has marked.
    STOP = 1
    REAL = 2


# The first release did not store `is_stop`, so this goes by the kind and the cause.
EVENT_WORTH = f"""CASE
    WHEN verdict = 'real' THEN {Worth.REAL}
    WHEN verdict IS NOT NULL OR note != '' THEN {Worth.STOP}
    WHEN kind = 'contact' AND NOT events.is_stop THEN {Worth.ROUTINE}
    WHEN json_extract(event, '$.cause') IN ('manual_stop', 'test_stop', 'restart')
        THEN {Worth.ROUTINE}
    ELSE {Worth.STOP} END"""
# A file that no event knows may be anything.
RECORDING_WORTH = (
    f"coalesce((SELECT max({EVENT_WORTH}) FROM events WHERE recording = name), {Worth.STOP})"
)
ABOUT_REAL = (
    "refusal IS NULL AND EXISTS "
    "(SELECT 1 FROM events WHERE events.id = actions.event AND verdict = 'real')"
)
A_CHANGE = (
    "refusal IS NULL AND kind IN "
    "('thresholds', 'calibration', 'adopt_payload', 'verdict', 'zero', 'accept_halts')"
)


@dataclass(frozen=True)
class Rows:
    table: str
    condition: str
    keeps_newest: bool = True


# What goes first stands first, and of each sort the oldest go first. A `Worth` is its recordings.
ORDER: tuple[Worth | Rows, ...] = (
    Worth.ROUTINE,
    Rows("actions", f"NOT ({A_CHANGE}) AND NOT ({ABOUT_REAL})"),
    Rows("events", f"{EVENT_WORTH} = {Worth.ROUTINE}"),
    Rows("actions", f"{A_CHANGE} AND NOT ({ABOUT_REAL})"),
    Worth.STOP,
    Rows("events", f"{EVENT_WORTH} = {Worth.STOP}"),
    Rows("actions", ABOUT_REAL),
    Worth.REAL,
    Rows("actions", "TRUE", keeps_newest=False),
    Rows("events", f"{EVENT_WORTH} < {Worth.REAL}", keeps_newest=False),
    Rows("events", "TRUE", keeps_newest=False),
)


def trim(db: Connection, folder: Path, max_bytes: float) -> None:
    """The newest recording always stays, and nothing that is marked real makes way for it."""
    newest = db.execute("SELECT id, bytes FROM recordings ORDER BY id DESC").fetchone()
    newest_id, newest_bytes = newest or (0, 0)

    def drop_recordings(condition: str, excess: float) -> None:
        query = f"SELECT name, bytes FROM recordings WHERE id < ? AND {condition} ORDER BY id"
        for name, size in db.execute(query, (newest_id,)).fetchall() if excess > 0 else ():
            if excess > 0:
                recordings.remove(db, folder / name)
                excess -= size

    minor = f"NOT is_stop AND {RECORDING_WORTH} < {Worth.REAL}"
    drop_recordings(minor, _recorded_bytes(db, minor) - SHARE_WITHOUT_STOP * max_bytes)
    allowed_bytes = max_bytes
    for sort in ORDER:
        if sort is Worth.REAL:
            allowed_bytes += newest_bytes
        if (excess := _used_bytes(db) - allowed_bytes) <= 0:
            return
        if isinstance(sort, Rows):
            _drop_rows(db, sort, max_bytes, allowed_bytes)
        else:
            drop_recordings(f"{RECORDING_WORTH} = {sort}", excess)


def _drop_rows(db: Connection, rows: Rows, max_bytes: float, allowed_bytes: float) -> None:
    kept = int(KEPT_ROWS_PER_MB * max_bytes / 1e6) if rows.keeps_newest else 1
    which = f"SELECT id FROM {rows.table} WHERE {rows.condition}"
    if not (last := db.execute(f"{which} ORDER BY id DESC LIMIT 1 OFFSET ?", (kept,)).fetchone()):
        return
    oldest = f"DELETE FROM {rows.table} WHERE id IN ({which} AND id <= ? ORDER BY id LIMIT ?)"
    at_once = int(ROWS_AT_ONCE_PER_MB * max_bytes / 1e6)
    while db.execute(oldest, (last["id"], at_once)).rowcount and _used_bytes(db) > allowed_bytes:
        pass


def _recorded_bytes(db: Connection, condition: str = "TRUE") -> int:
    return int(db.execute(f"SELECT total(bytes) FROM recordings WHERE {condition}").fetchone()[0])


def _used_bytes(db: Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size) + _recorded_bytes(db)
