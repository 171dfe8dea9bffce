"""What if: how saved events would have gone, judged from the replays of their recordings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from torquewatch.api.preview.questions import NoAnswer, Replayed
from torquewatch.api.store.events import StoredEvent
from torquewatch.records import Event, EventKind

# Another limit may catch the same push this much sooner.
SOONER_S = 0.5

Fate = Literal["stays", "vanishes", "appears", "unknown"]
# By the name of the recording.
Replays = Mapping[str, Replayed | NoAnswer]


@dataclass(frozen=True)
class Forecast:
    stored: StoredEvent
    fate: Fate
    delay_s: float | None = None
    reason: str | None = None


def stopping_kinds(*, contact_stops: bool) -> list[EventKind]:
    """Return the kinds of stop that thresholds decide."""
    kinds = [EventKind.COLLISION, EventKind.TORQUE_LIMIT]
    return [*kinds, EventKind.CONTACT] if contact_stops else kinds


def forecasts(
    saved: Sequence[StoredEvent], replays: Replays, stopping: Sequence[EventKind]
) -> list[Forecast]:
    stops = [one for one in saved if one.event.kind in stopping]
    found = (_compare(one, replays[str(one.recording)], stops) for one in saved)
    return [forecast for forecast in found if forecast]


def _added_stops(replayed: Replayed) -> list[Event]:
    """Return the stops that the recording did not have."""
    return [
        stop
        for stop in replayed.stops
        if not any(old.cause == stop.cause and _overlap(old, stop) for old in replayed.as_it_ran)
    ]


def stops_at_once(replayed: Replayed) -> list[Event]:
    """Return a stop of each cause that the last seconds did not have, or that would not clear."""
    stops = [*replayed.left_open, *_added_stops(replayed)]
    return list({stop.cause: stop for stop in stops}.values())


def unprovoked_stops(replayed: Replayed) -> list[Event]:
    """Return the new stops that begin while nothing touched the arm."""
    return [
        stop
        for stop in _added_stops(replayed)
        if not any(
            old.start_s - SOONER_S <= stop.start_s <= _end_s(old) for old in replayed.as_it_ran
        )
    ]


def _compare(
    stored: StoredEvent, replayed: Replayed | NoAnswer, stops: Sequence[StoredEvent]
) -> Forecast | None:
    """A touch is listed only if it would become a stop."""
    event, stopped = stored.event, stored in stops
    if isinstance(replayed, NoAnswer):
        return Forecast(stored, "unknown", reason=replayed.reason) if stopped else None
    meanwhile = [one for one in replayed.stops if _overlap(one, event)]
    if not stopped:
        real = [one.event for one in stops if one.run == stored.run]
        # One that was there before the touch is not the touch's doing.
        caused = [one for one in meanwhile if one.start_s >= event.start_s - SOONER_S]
        new = [one for one in caused if not any(_overlap(one, old) for old in real)]
        return Forecast(stored, "appears") if new else None
    if not meanwhile:
        return Forecast(stored, "vanishes")
    match = min(meanwhile, key=lambda one: (one.cause != event.cause, one.start_s))
    return Forecast(stored, "stays", round(match.start_s - event.start_s, 6))


def _overlap(a: Event, b: Event) -> bool:
    return max(a.start_s, b.start_s) <= min(_end_s(a), _end_s(b))


def _end_s(event: Event) -> float:
    return math.inf if event.end_s is None else event.end_s
