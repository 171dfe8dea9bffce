"""The trend: a row of figures for each day and fit, and the time that each halt took."""

import time
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from torquewatch.monitor.drift.days import HALTS, Day, Halt

KEPT_DAYS = 400
KEPT_PLACES = 200
# The oldest stay too, since they are what later ones are compared with.
KEPT_FIRST_HALTS, KEPT_LAST_HALTS = 100, 400
SHARE_OF_CAP = 0.1


class StoredDay(NamedTuple):
    """`day` is the gateway's local date, as in 2026-12-31."""

    day: str
    fit: str
    figures: Day


def add_period(db: Connection, period: StoredDay, max_bytes: float) -> None:
    key, more = period[:2], period.figures
    row = db.execute("SELECT figures FROM trend_days WHERE day = ? AND fit = ?", key).fetchone()
    day = msgspec.json.decode(row[0], type=Day) if row else Day()
    day.friction += more.friction
    day.new_share += more.new_share
    for place, counts in more.visits.items():
        known = day.visits.setdefault(place, {})
        known |= {level: known.get(level, 0) + count for level, count in counts.items()}
    nearest = sorted(day.visits.items(), key=lambda one: -sum(k * n for k, n in one[1].items()))
    day.visits = dict(nearest[:KEPT_PLACES])
    db.execute(
        "INSERT INTO trend_days VALUES (?, ?, ?) "
        "ON CONFLICT (day, fit) DO UPDATE SET figures = excluded.figures",
        (*key, msgspec.json.encode(day).decode()),
    )
    # The first day of the fit in force is the measure of the others, so it stays.
    db.execute(
        "DELETE FROM trend_days WHERE rowid IN (SELECT rowid FROM (SELECT rowid, "
        "row_number() OVER newer AS place, sum(length(figures)) OVER newer AS bytes "
        "FROM trend_days WINDOW newer AS (ORDER BY rowid DESC)) "
        "WHERE place > ? OR (place > 1 AND bytes > ?)) "
        "AND rowid NOT IN (SELECT rowid FROM trend_days WHERE fit = ? ORDER BY rowid LIMIT 2)",
        (KEPT_DAYS, SHARE_OF_CAP * max_bytes, period.fit),
    )


def days(db: Connection, fit: str | None = None, since: str = "") -> list[StoredDay]:
    """The oldest comes first."""
    query = "SELECT * FROM trend_days WHERE fit = coalesce(?, fit) AND day >= ? ORDER BY day, rowid"
    return [
        StoredDay(day, fit, msgspec.json.decode(figures, type=Day))
        for day, fit, figures in db.execute(query, (fit, since))
    ]


def add_halts(db: Connection, run: str, halts: Iterable[tuple[int, Halt]]) -> None:
    """Each comes with the number of its event."""
    rows = [(run, number, *halt) for number, halt in halts]
    db.executemany("INSERT OR IGNORE INTO halts VALUES (?, ?, ?, ?, ?, ?, 0)", rows)
    db.execute(
        "DELETE FROM halts WHERE rowid NOT IN (SELECT rowid FROM halts ORDER BY rowid DESC LIMIT ?)"
        " AND rowid NOT IN "
        "(SELECT rowid FROM halts WHERE NOT (is_superseded OR is_hit) ORDER BY rowid LIMIT ?)",
        (KEPT_LAST_HALTS, KEPT_FIRST_HALTS),
    )


def halts(db: Connection, *, with_superseded: bool = False) -> list[Halt]:
    query = "SELECT * FROM halts WHERE ? OR NOT is_superseded ORDER BY rowid"
    rows = db.execute(query, (with_superseded,))
    return [Halt(row["wall_s"], row["speed"], row["halt_s"], bool(row["is_hit"])) for row in rows]


def accept_halts(db: Connection, who: str) -> None:
    """Make the last halts the measure of those to come."""
    before = [one.halt_s for one in halts(db)]
    db.execute(
        "UPDATE halts SET is_superseded = 1 "
        "WHERE rowid NOT IN (SELECT rowid FROM halts ORDER BY rowid DESC LIMIT ?)",
        (HALTS,),
    )
    audit(db, who, "accept_halts", {"halt_s": before[0]}, {"halt_s": before[-1]})


def audit(db: Connection, who: str, kind: str, before: object, after: object) -> None:
    change = (msgspec.json.encode(one).decode() for one in (before, after))
    query = "INSERT INTO actions (wall_s, who, kind, before, after) VALUES (?, ?, ?, ?, ?)"
    db.execute(query, (time.time(), who, kind, *change))
