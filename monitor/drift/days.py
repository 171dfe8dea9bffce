"""Names what has drifted over days. A warning takes two working days, as one may be a cold one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from torquewatch.monitor.drift.changes import Change, Kind, wear, worn
from torquewatch.monitor.drift.places import (
    NARROW,
    Visits,
    centre_of,
    margin_sentence,
    usual_nearness,
)
from torquewatch.records import Array

DAYS = 2
# A joint's day counts once it has this many figures, which is an hour of work.
LEAST_PERIODS = 4
# Against an arm's own first day, the errors of its model drop out.
DRIFTED = 0.2
SHRUNK, NAMED_PLACES = 0.15, 3
# Halts are compared with the longest of the first few at a like speed, on the first day with any.
HALTS, FIRST_HALTS, LIKE_SPEED = 2, 5, 2.0
LONGER, LONGER_S = 1.2, 0.02
DAY_S = 86400.0


class Day(Struct):
    """One day under one fit. The lists have an item for each period of work."""

    friction: list[list[float | None]] = []
    new_share: list[float] = []
    visits: Visits = {}

    def usual_friction(self, joints: int, least_periods: int = LEAST_PERIODS) -> Array:
        """The median leaves out the cold start."""
        columns = np.array(self.friction, dtype=float).reshape(-1, joints).T
        told = (column[np.isfinite(column)] for column in columns)
        return np.array([np.median(one) if len(one) >= least_periods else np.nan for one in told])


class Halt(NamedTuple):
    """`speed` is the fastest joint's at the stop [rad/s]. What `is_hit` may have helped to halt."""

    wall_s: float
    speed: float
    halt_s: float
    is_hit: bool = False


def drifted_friction(days: Sequence[Day], joints: Sequence[str]) -> Iterator[Change]:
    """`days` are those under the fit in force, with the oldest first."""
    usual = [day.usual_friction(len(joints)) for day in days]
    if len(usual := [one for one in usual if np.isfinite(one).any()]) < DAYS:
        return
    last = np.array(usual[-DAYS:])
    is_worn = np.all([worn(one) for one in last], axis=0)
    yield from wear(last[-1], is_worn, joints, "at calibration")
    since = (1 + last) / (1 + usual[0]) - 1
    has_drifted = (since >= DRIFTED).all(axis=0) | (since <= -DRIFTED).all(axis=0)
    yield from wear(since[-1], has_drifted & ~is_worn, joints, "on this calibration's first day")


def shrunken_margins(days: Sequence[Day]) -> Iterator[Change]:
    usual = [one for day in days if (one := usual_nearness(day.visits))]
    if len(usual) <= DAYS:
        return
    earlier, last, found = usual[:-DAYS], usual[-DAYS:], []
    for place, now in last[-1].items():
        # A place that was too calm to be kept, or not visited, had its whole margin.
        then = earlier[0].get(place, 0.0)
        if all(day.get(place, 0.0) >= max(NARROW, round(then + SHRUNK, 2)) for day in last):
            before = f"At first it came to {then:.0%}" if then else "At first it did not"
            text = (
                f"{margin_sentence(place, now)}. {before}. Look for what rubs, snags or has "
                "shifted there."
            )
            found.append(Change(Kind.MARGIN, text, now, tool_m=centre_of(place)))
    yield from sorted(found, key=lambda one: -one.amount)[:NAMED_PLACES]


def slow_halts(halts: Sequence[Halt]) -> Iterator[Change]:
    """`halts` has the oldest first."""
    judged: list[tuple[float, float]] = []
    for index in reversed(range(len(halts))):
        halt = halts[index]
        then_s = _first_halt_s(halts[: min(index, len(halts) - HALTS)], halt.speed)
        if then_s is None:
            continue
        if halt.halt_s > LONGER * then_s + LONGER_S:
            judged.append((halt.halt_s, then_s))
        elif not halt.is_hit:
            return
        if len(judged) == HALTS:
            now_s, then_s = judged[0]
            text = (
                f"The arm took {1000 * now_s:.0f} ms to halt, where it took at most "
                f"{1000 * then_s:.0f} ms at first, and was slow the time before too. That makes a "
                "clamp harder. Check the brakes and what obeys the stop."
            )
            yield Change(Kind.SLOW_HALT, text, round(now_s, 4))
            return


def _first_halt_s(halts: Sequence[Halt], speed: float) -> float | None:
    """A faster arm may take longer in proportion."""
    like = [h for h in halts if not h.is_hit and 1 / LIKE_SPEED <= speed / h.speed <= LIKE_SPEED]
    first = [one for one in like[:FIRST_HALTS] if one.wall_s - like[0].wall_s < DAY_S]
    return max((one.halt_s * max(1.0, speed / one.speed) for one in first), default=None)
