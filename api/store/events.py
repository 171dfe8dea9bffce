"""Events and the audit trail. Pages go by id, so their cost does not grow with the table."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Any

import msgspec

from torquewatch.config.serving import WebhookSettings
from torquewatch.link import Action, Entry
from torquewatch.records import Event

LAST_ID = 2**63 - 1
CHOSEN = (
    "kind IN (SELECT value FROM json_each(:kinds)) AND (:verdict IS NULL OR verdict = :verdict)"
)


class MarkChangedError(Exception):
    """Someone else has marked the event since it was read."""


@dataclass(frozen=True)
class Page:
    """Which rows are wanted: newest first, but oldest first with `after`, so none is missed.

    Attributes:
        before, after: ids, which are left out themselves.
        since_s, until_s: on the wall clock. The first is included, and the second is not.
    """

    limit: int
    before: int | None = None
    after: int | None = None
    since_s: float | None = None
    until_s: float | None = None


@dataclass(frozen=True)
class StoredEvent:
    id: int
    run: str
    wall_s: float
    event: Event
    recording: str | None
    verdict: str | None
    note: str

    @classmethod
    def of(cls, row: Row) -> "StoredEvent":
        event = msgspec.json.decode(row["event"], type=Event)
        marks = row["recording"], row["verdict"], row["note"]
        return cls(row["id"], row["run"], row["wall_s"], event, *marks)


def add(
    db: Connection, run: str, entries: Iterable[Entry], webhooks: Mapping[str, WebhookSettings]
) -> None:
    """Storing an entry twice changes nothing. An event and its deliveries are stored as one."""
    for entry in entries:
        if entry.action:
            _add_action(db, run, entry, entry.action)
        if (event := entry.event) is None:
            continue
        update = "UPDATE events SET event = ? WHERE run = ? AND number = ?"
        if db.execute(update, (_json(event), run, event.number)).rowcount:
            continue
        added = db.execute(
            "INSERT INTO events (run, number, wall_s, kind, event, is_stop) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (run, event.number, entry.wall_s, event.kind, _json(event), entry.is_stop),
        )
        db.executemany(
            "INSERT INTO outbox (event, receiver) VALUES (?, ?)",
            [(added.lastrowid, name) for name, one in webhooks.items() if event.kind in one.kinds],
        )


def page(
    db: Connection, wanted: Page, kind: str | None = None, verdict: str | None = None
) -> list[StoredEvent]:
    """The verdict "none" asks for events that are not marked."""
    filters = {"kind = ?": kind, "coalesce(verdict, 'none') = ?": verdict}
    return list(map(StoredEvent.of, _rows(db, "events", wanted, filters)))


def find(db: Connection, event_id: int) -> StoredEvent | None:
    row = db.execute("SELECT * FROM events WHERE id = ?", (event_id,)).fetchone()
    return StoredEvent.of(row) if row else None


def recorded(
    db: Connection, kinds: Sequence[str], recordings: int, verdict: str | None = None
) -> list[StoredEvent]:
    """Return the events of these kinds in the newest recordings that have any, stops first."""
    rows = db.execute(
        f"SELECT * FROM events WHERE +{CHOSEN} AND recording IN (SELECT name FROM recordings "
        f"WHERE EXISTS (SELECT 1 FROM events WHERE recording = name AND +{CHOSEN}) "
        "ORDER BY is_stop DESC, id DESC LIMIT :limit) ORDER BY +id DESC",
        {"kinds": _json(kinds), "verdict": verdict, "limit": recordings},
    )
    return list(map(StoredEvent.of, rows))


def others(
    db: Connection, kinds: Sequence[str], verdict: str | None, known: Sequence[int], limit: int
) -> tuple[int, list[StoredEvent]]:
    """Return how many events of these kinds are not among `known`, and the newest of them."""
    which = f"FROM events WHERE {CHOSEN} AND id NOT IN (SELECT value FROM json_each(:known))"
    given = {"kinds": _json(kinds), "known": _json(known), "verdict": verdict, "limit": limit}
    (count,) = db.execute(f"SELECT count(*) {which}", given).fetchone()
    rows = db.execute(f"SELECT * {which} ORDER BY id DESC LIMIT :limit", given)
    return count, list(map(StoredEvent.of, rows))


def judge(
    db: Connection,
    event_id: int,
    verdict: str | None,
    note: str,
    who: str,
    replaces: tuple[str | None, str] | None = None,
) -> StoredEvent | None:
    """`replaces` is the verdict and the note that the event is believed to have."""
    if (stored := find(db, event_id)) is None:
        return None
    # A mark that is sent again, because its answer was lost, conflicts with nothing.
    if replaces and (stored.verdict, stored.note) not in (replaces, (verdict, note)):
        raise MarkChangedError
    db.execute("UPDATE events SET verdict = ?, note = ? WHERE id = ?", (verdict, note, event_id))
    before = {"event": event_id, "verdict": stored.verdict, "note": stored.note}
    after = {"event": event_id, "verdict": verdict, "note": note}
    db.execute(
        "INSERT INTO actions (wall_s, who, kind, before, after, event) "
        "VALUES (?, ?, 'verdict', ?, ?, ?)",
        (time.time(), who, _json(before), _json(after), event_id),
    )
    return find(db, event_id)


def add_refusal(db: Connection, who: str, kind: str, refusal: str, event: int | None) -> None:
    """For a command that never reached the watcher."""
    db.execute(
        "INSERT INTO actions (wall_s, who, kind, before, after, refusal, event) "
        "VALUES (?, ?, ?, '{}', '{}', ?, ?)",
        (time.time(), who, kind, refusal, event),
    )


def actions(
    db: Connection, wanted: Page, kind: str | None = None, event: int | None = None
) -> list[dict[str, Any]]:
    return [
        {**row, **{key: msgspec.json.decode(row[key]) for key in ("before", "after")}}
        for row in _rows(db, "actions", wanted, {"kind = ?": kind, "event = ?": event})
    ]


def _rows(db: Connection, table: str, wanted: Page, filters: Mapping[str, object]) -> list[Row]:
    """`filters` gives each condition its value, or None to leave it out."""
    conditions = {
        **filters,
        "id < ?": wanted.before or LAST_ID,
        "id > ?": wanted.after,
        "wall_s >= ?": wanted.since_s,
        "wall_s < ?": wanted.until_s,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    order = "DESC" if wanted.after is None else "ASC"
    query = f"SELECT * FROM {table} WHERE {' AND '.join(given)} ORDER BY id {order} LIMIT ?"
    return db.execute(query, (*given.values(), wanted.limit)).fetchall()


def _add_action(db: Connection, run: str, entry: Entry, action: Action) -> None:
    notice, change = action.request.notice, (_json(action.before), _json(action.after))
    asked = action.request.who, notice.kind, notice.seconds or None
    about = action.request.event_id, run, action.event
    db.execute(
        "INSERT OR IGNORE INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
        "coalesce(?, (SELECT id FROM events WHERE run = ? AND number = ?)), ?)",
        (run, entry.serial, entry.wall_s, *asked, *change, action.refusal, *about, action.reason),
    )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
