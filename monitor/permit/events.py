"""Raising and clearing causes. This is all that a check can do about the permit."""

import math
from enum import IntEnum
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, PerJoint, Record, Triple
from torquewatch.monitor.permit.causes import CAUSES, CLEARS_AT_ONCE, CLEARS_IN_TIME
from torquewatch.records import Array

CLEARING_S = 0.1
# On a slow stream, the sample that a cause came with must not clear it.
CLEARING_STEPS = 1.5
# One sample can close, open and close again an event of each cause.
ENTRY_ROOM = 40
ENTRY_CAPACITY = ENTRY_ROOM + 3 * CAUSES


class Change(IntEnum):
    """What an entry says of its cause's event."""

    CLOSES = 0
    OPENS = 1
    HALTED = 2
    LOCATED = 3


class Entry(Record):
    """One change of an event. A figure that has no meaning for its cause is nan."""

    cause: int
    change: int
    joint: int
    link: int
    threshold: float  # What was allowed, in the unit of what was checked.
    value: float  # The figure that the cause's sentence gives.
    spread: float  # The standard deviation of `value`.
    residual: float  # What the joint was judged by, if not the observer's estimate [N m].
    # The step adds these, as they stood at that sample.
    t: float  # [s]
    q: PerJoint  # [rad]
    place: int  # The station in force, or 0.
    measured: float  # [N m]
    force: Triple  # On the tool, along the base's axes [N].
    tool_force: Triple  # The same, along the tip link's axes [N].
    force_sigma: Triple  # [N]
    peak_force: float  # Of the touch so far [N].
    push: Triple  # Points the way of that force, along the base's axes [N].
    on_tool: int  # 1 or 0, or -1 where no wrist sensor tells.


class Events(Record):
    """The first three fields are sets of causes."""

    open: int
    raised: int  # Since the last decision.
    held: int  # These last until whoever raised them says otherwise.
    raised_at_s: Annotated[Array, CAUSES]  # When each was last raised, in watched time.
    count: int  # Of the entries that wait to be taken.
    completed: int  # Of those, how many the step has added its figures to.
    entries: Annotated[list[Entry], ENTRY_CAPACITY]


@compiled
def is_open(events: Events, cause: int) -> bool:
    return bool(events.open >> cause & 1)


@compiled
def note(events: Events, cause: int, change: int) -> Entry:
    entry = events.entries[events.count]
    events.count += 1
    entry.cause, entry.change, entry.joint, entry.link = cause, change, NO_JOINT, NO_JOINT
    entry.threshold = entry.value = entry.spread = entry.residual = math.nan
    return entry


@compiled
def report(events: Events, cause: int, joint: int, threshold: float, value: float) -> None:
    """Say that a cause holds now. That opens an event, unless one is open."""
    events.raised |= 1 << cause
    if not is_open(events, cause):
        events.open |= 1 << cause
        entry = note(events, cause, Change.OPENS)
        entry.joint, entry.link, entry.threshold, entry.value = joint, joint, threshold, value


@compiled
def latest(events: Events) -> Entry:
    return events.entries[events.count - 1]


@compiled
def close(events: Events, cause: int) -> None:
    if is_open(events, cause):
        events.open &= ~(1 << cause)
        note(events, cause, Change.CLOSES)


@compiled
def clear_old(events: Events, watched_s: float, dt: float) -> None:
    """Close what has not been raised for a while. Only good samples add to `watched_s`."""
    for cause in range(CAUSES if events.open else 0):
        if events.raised >> cause & 1:
            events.raised_at_s[cause] = watched_s
        is_old = watched_s - events.raised_at_s[cause] >= max(CLEARING_S, CLEARING_STEPS * dt)
        if is_old and (CLEARS_IN_TIME & ~events.held) >> cause & 1:
            close(events, cause)
    events.raised = 0


@compiled
def clear_momentary(events: Events) -> None:
    for cause in range(CAUSES if events.open & CLEARS_AT_ONCE else 0):
        if CLEARS_AT_ONCE >> cause & 1:
            close(events, cause)
