"""Opening and closing events. Checks only do this; the state table alone decides."""

import math

from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Change, Record


@compiled
def is_open(now: Record, cause: int) -> bool:
    return bool(now.open_causes >> cause & 1)


@compiled
def _append(now: Record, cause: int, change: int, joint: int) -> Record:
    event = now.events[now.event_count]
    now.event_count += 1
    event.cause, event.change, event.t = cause, change, now.t
    event.joint = event.link = joint
    event.predicted = event.measured = event.threshold = event.value = event.spread = math.nan
    if change != Change.OPENS.value:
        event.link = now.touched_link
    event.on_tool, event.peak_force = now.on_tool, now.peak_force
    for a in range(3):
        event.force[a], event.force_sigma[a] = now.wrench[0, a], now.wrench_sigma[0, a]
    return event


@compiled
def report(now: Record, cause: int, joint: int, threshold: float, value: float) -> bool:
    """Note that a cause holds at this sample. Return whether that opened an event."""
    now.last_seen[cause] = now.clock
    if is_open(now, cause):
        return False
    now.open_causes |= 1 << cause
    event = _append(now, cause, Change.OPENS.value, joint)
    event.threshold, event.value = threshold, value
    if joint != NO_JOINT:
        event.measured = now.tau[joint]
        event.predicted = now.tau[joint] + now.external[joint]
    return True


@compiled
def latest(now: Record) -> Record:
    return now.events[now.event_count - 1]


@compiled
def close(now: Record, cause: int) -> None:
    if is_open(now, cause):
        now.open_causes &= ~(1 << cause)
        _append(now, cause, Change.CLOSES.value, NO_JOINT)


@compiled
def note_change(now: Record, cause: int) -> None:
    _append(now, cause, Change.LOCATED.value, NO_JOINT)


@compiled
def note_halt(now: Record, cause: int, seconds: float) -> None:
    _append(now, cause, Change.HALTED.value, NO_JOINT).value = seconds
