"""Which link is touched. An event opens on the first sign; this judges at the touch's peak."""

import math

from torquewatch.monitor.kernel.algebra import fit
from torquewatch.monitor.kernel.contact import TOUCH_CAUSES
from torquewatch.monitor.kernel.dynamics import tip_motion, torque_per_force
from torquewatch.monitor.kernel.events import is_open, note_change
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Cause, Record
from torquewatch.monitor.kernel.maths import add, dot, larger, row, times
from torquewatch.records import Array

FORCE_CAUSES = TOUCH_CAUSES | 1 << Cause.FORCE_LIMIT
LOADED_SIGMAS = 5.0
# A blow shakes the arm, and the model errs by this share of the shaking.
SHAKE_SHARE = 0.1
# A link beyond is named only if it explains the joints this much better, as a chi-square.
CLEARLY_BETTER = 9.0
POINTS = 5
# Of the reach: a tool is taken to go on this far past the tip.
TOOL_SHARE = 0.15
TELLING_S = 0.15


@compiled
def _last_loaded(setup: Record, now: Record, torque: Array) -> int:
    loaded = NO_JOINT
    for j in range(setup.n):
        sigma = math.sqrt(setup.residual_covariance[j, j])
        if abs(torque[j]) > LOADED_SIGMAS * sigma + SHAKE_SHARE * abs(now.jerk_lag[0, j]):
            loaded = j
    return loaded


@compiled
def _misfit(setup: Record, now: Record, link: int) -> float:
    """Return the least chi-square of one force on the line from this link's joint to the next."""
    start = row(now.origin, link)
    if link < setup.n - 1:
        end = row(now.origin, link + 1)
    else:
        end, _ = tip_motion(setup, now)
        axis = row(now.axis, link)
        outward = dot(axis, add(end, times(-1.0, row(now.origin, max(link - 1, 0)))))
        end = add(end, times(math.copysign(TOOL_SHARE * setup.reach_m, outward), axis))
    least, table = math.inf, now.candidate
    for step in range(POINTS):
        share = (step + 0.5) / POINTS
        point = add(times(1.0 - share, start), times(share, end))
        for j in range(setup.n):
            lever = torque_per_force(setup, now, j, point) if j <= link else (0.0, 0.0, 0.0)
            table[j, 0], table[j, 1], table[j, 2] = lever
            table[j, 6] = now.external[j]
        least = min(least, fit(now.whitener, table, setup.n, 3, setup.wrench_prior, now.fitting))
    return least


@compiled
def _locate(setup: Record, now: Record) -> None:
    """A force on a link loads only the joints before it. But one that passes through the axis of
    the link's own joint spares that too, and then only its lever tells."""
    link = _last_loaded(setup, now, now.external)
    if now.has_sensor:
        tool, body = (
            _last_loaded(setup, now, now.tool_torque),
            _last_loaded(setup, now, now.body_torque),
        )
        on_tool = tool != NO_JOINT and _size(setup, now.tool_torque) > _size(setup, now.body_torque)
        now.touched_link, now.on_tool = setup.n - 1 if on_tool else body, on_tool
    elif link != NO_JOINT:
        has_next = link < setup.n - 1
        beyond = has_next and _misfit(setup, now, link + 1) + CLEARLY_BETTER < _misfit(
            setup, now, link
        )
        now.touched_link = link + beyond


@compiled
def _size(setup: Record, torque: Array) -> float:
    size = 0.0
    for j in range(setup.n):
        size = larger(size, abs(torque[j]) / setup.scale[j])
    return size


@compiled
def follow_touch(setup: Record, now: Record) -> None:
    if not now.open_causes & FORCE_CAUSES:
        now.touch_s = now.touch_peak = now.peak_force = 0.0
        now.touched_link, now.on_tool = NO_JOINT, -1
        return
    now.peak_force = larger(now.peak_force, now.force_size)
    size = _size(setup, now.external)
    if size > now.touch_peak:
        now.touch_peak = size
        _locate(setup, now)
    now.touch_s += now.dt
    if now.touch_s - now.dt < TELLING_S <= now.touch_s:
        for cause in (Cause.COLLISION.value, Cause.FORCE_LIMIT.value):
            if is_open(now, cause):
                note_change(now, cause)
