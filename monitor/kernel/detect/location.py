"""Which link is touched, and how hard.

An event opens on the first sign; this judges at the touch's peak.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, NO_JOINT, Record, Triple
from torquewatch.monitor.kernel.algebra import fit, invert_root
from torquewatch.monitor.kernel.detect.constants import (
    ARM_LOAD_SHARE,
    CLEARLY_BETTER,
    LEVER_SHARE,
    LOADED_SIGMAS,
    MOST_MISFIT,
    OWN_LOAD_SHARE,
    RESOLVED_SHARE,
    RETELL_GROWTH,
    RETELL_S,
    RULED_OUT,
    SHAKE_SHARE,
    STICTION_SHARE,
    TOOL_SHARE,
)
from torquewatch.monitor.kernel.detect.contact import TOUCH_CAUSES
from torquewatch.monitor.kernel.detect.features import Features
from torquewatch.monitor.kernel.estimate.constants import STICTION_SIGMA
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, tip_motion, torque_per_force
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.estimate.sensor import Sensor
from torquewatch.monitor.kernel.estimate.wrench import (
    FitTable,
    JointMatrix,
    ToolWrench,
    WrenchFitting,
)
from torquewatch.monitor.kernel.maths import add, dot, larger, row, times
from torquewatch.monitor.permit.causes import Cause, mask
from torquewatch.monitor.permit.events import Change, Events, is_open, note
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

FORCE_CAUSES = TOUCH_CAUSES | mask([Cause.FORCE_LIMIT])
POINTS = 5


class Touch(Record):
    lasted_s: float  # Since it stopped the arm, or since its events were last told of it.
    peak_share: float  # The largest external torque so far, as a share of its joint's scale.
    told_share: float  # That, when its events were last told.
    peak_force_n: float  # At that peak, or 0 where the pose does not resolve it.
    push: Triple  # Points the way of that force, along the base's axes [N].
    link: int  # As judged at that peak.
    on_tool: int  # 1 or 0, or -1 where no wrist sensor tells.
    candidate: FitTable  # Room for `fit`.
    whitener: JointMatrix  # Room for the inverse root of the covariance under this load.
    places: Annotated[Array, MAX_JOINTS * POINTS, 3]  # Room for a chi-square, force and error each.


@compiled
def _last_loaded(arm: Arm, fitting: WrenchFitting, features: Features, torque: Array) -> int:
    loaded = NO_JOINT
    for j in range(arm.n):
        sigma = math.sqrt(fitting.covariance[j, j])
        if abs(torque[j]) > LOADED_SIGMAS * sigma + SHAKE_SHARE * abs(features.jerk_lag[0, j]):
            loaded = j
    return loaded


@compiled
def _lay_out(arm: Arm, links: Links, torque: Array, link: int, step: int, table: Array) -> None:
    """Fill a table for `fit`, for a force at one of the points from a link's joint to the next."""
    start = row(links.origin, link)
    if link < arm.n - 1:
        end = row(links.origin, link + 1)
    else:
        end, _ = tip_motion(arm, links)
        axis = row(links.axis, link)
        outward = dot(axis, add(end, times(-1.0, row(links.origin, max(link - 1, 0)))))
        end = add(end, times(math.copysign(TOOL_SHARE * arm.reach_m, outward), axis))
    share = (step + 0.5) / POINTS
    point = add(times(1.0 - share, start), times(share, end))
    for j in range(arm.n):
        lever = torque_per_force(arm, links, j, point) if j <= link else (0.0, 0.0, 0.0)
        table[j, 0], table[j, 1], table[j, 2] = lever
        table[j, 6] = torque[j]


@compiled
def _misfit(
    arm: Arm,
    fitting: WrenchFitting,
    links: Links,
    observer: Observer,
    wrench: ToolWrench,
    touch: Touch,
    link: int,
) -> float:
    """Return the least chi-square of one force on this link."""
    least, table = math.inf, touch.candidate
    for step in range(POINTS):
        _lay_out(arm, links, observer.external, link, step, table)
        least = min(least, fit(wrench.whitener, table, arm.n, 3, fitting.prior, wrench.work))
    return least


@compiled
def _whiten(arm: Arm, fitting: WrenchFitting, observer: Observer, touch: Touch) -> None:
    for j in range(arm.n):
        for k in range(j + 1):
            touch.whitener[j, k] = fitting.covariance[j, k]
        touch.whitener[j, j] += (
            (STICTION_SIGMA * observer.slack[j]) ** 2
            + (OWN_LOAD_SHARE * observer.felt[j]) ** 2
            + (ARM_LOAD_SHARE * touch.peak_share * arm.scale[j]) ** 2
        )
    invert_root(touch.whitener, arm.n)


@compiled
def _resolved_force(
    arm: Arm, fitting: WrenchFitting, links: Links, torque: Array, work: Array, touch: Touch
) -> float:
    """Return the size of the one force that best explains `torque`, or 0 if that is uncertain.

    The tool's wrench will not do: it trades a moment for thousands of newtons near a singular
    pose, and so it does for a touch on the arm's body.
    """
    places, first, best = touch.places, touch.link * POINTS, touch.link * POINTS
    for place in range(first, arm.n * POINTS):
        _lay_out(arm, links, torque, place // POINTS, place % POINTS, touch.candidate)
        places[place, 0] = fit(touch.whitener, touch.candidate, arm.n, 3, fitting.prior, work)
        places[place, 1] = math.sqrt(dot(row(work, 7), row(work, 7)))
        places[place, 2] = math.sqrt(dot(row(work, 8), row(work, 8)))
        if place == first or places[place, 0] < places[best, 0]:
            best = place
            touch.push[0], touch.push[1], touch.push[2] = row(work, 7)
    if not places[best, 0] <= MOST_MISFIT:
        return 0.0
    force_n, count, spread = places[best, 1], 0, 0.0
    for place in range(first, arm.n * POINTS):
        if places[place, 0] <= places[best, 0] + RULED_OUT:
            count, spread = count + 1, spread + (places[place, 1] - force_n) ** 2
    variance = places[best, 2] ** 2 + spread / max(count, 1)
    most_n = 0.0
    for j in range(arm.n):
        most_n = larger(most_n, abs(torque[j]) / (1.0 if arm.slides[j] else arm.reach_m))
    is_resolved = variance <= (RESOLVED_SHARE * force_n) ** 2 and LEVER_SHARE * force_n <= most_n
    return float(force_n) if is_resolved else 0.0


@compiled
def _outweighs_stiction(arm: Arm, observer: Observer, torque: Array) -> bool:
    """A standing joint's friction helps its servo at first, and hinders it once that pushes back.

    Nothing tells which it does at the peak, so the most loaded joint must bear far more.
    """
    most, slack = 0.0, 0.0
    for j in range(arm.n):
        size = abs(torque[j]) * (arm.reach_m if arm.slides[j] else 1.0)
        if size > most:
            most, slack = size, observer.slack[j] * size / abs(torque[j])
    return bool(slack <= STICTION_SHARE * most)


@compiled
def _locate(
    arm: Arm,
    fitting: WrenchFitting,
    links: Links,
    observer: Observer,
    features: Features,
    wrench: ToolWrench,
    sensor: Sensor,
    touch: Touch,
) -> None:
    """A force on a link loads only the joints before it. But one that passes through the axis of
    the link's own joint spares that too, and then only its lever tells."""
    link = _last_loaded(arm, fitting, features, observer.external)
    if sensor.in_use:
        tool, body = (
            _last_loaded(arm, fitting, features, sensor.tool_torque),
            _last_loaded(arm, fitting, features, sensor.body_torque),
        )
        on_tool = tool != NO_JOINT and _size(arm, sensor.tool_torque) > _size(
            arm, sensor.body_torque
        )
        touch.link, touch.on_tool = arm.n - 1 if on_tool else body, on_tool
    elif link != NO_JOINT:
        has_next = link < arm.n - 1
        beyond = has_next and _misfit(
            arm, fitting, links, observer, wrench, touch, link + 1
        ) + CLEARLY_BETTER < _misfit(arm, fitting, links, observer, wrench, touch, link)
        touch.link = link + beyond


@compiled
def _size(arm: Arm, torque: Array) -> float:
    size = 0.0
    for j in range(arm.n):
        size = larger(size, abs(torque[j]) / arm.scale[j])
    return size


@compiled
def follow_touch(
    arm: Arm,
    fitting: WrenchFitting,
    clock: Clock,
    links: Links,
    observer: Observer,
    features: Features,
    wrench: ToolWrench,
    sensor: Sensor,
    touch: Touch,
    events: Events,
) -> None:
    if not events.open & FORCE_CAUSES:
        touch.lasted_s = touch.peak_share = touch.told_share = touch.peak_force_n = 0.0
        touch.link, touch.on_tool = NO_JOINT, -1
        return
    size = _size(arm, observer.external)
    if size > touch.peak_share:
        touch.peak_share, touch.peak_force_n = size, 0.0
        _locate(arm, fitting, links, observer, features, wrench, sensor, touch)
        if touch.link != NO_JOINT and touch.on_tool != 1:
            _whiten(arm, fitting, observer, touch)
            torque = sensor.body_torque if sensor.in_use else observer.felt
            force_n = _resolved_force(arm, fitting, links, torque, wrench.work, touch)
            touch.peak_force_n = force_n if _outweighs_stiction(arm, observer, torque) else 0.0
    if touch.on_tool == 1 and sensor.in_use and wrench.force_n > touch.peak_force_n:
        touch.peak_force_n = wrench.force_n
        touch.push[0], touch.push[1], touch.push[2] = row(wrench.value, 0)
    _tell(clock, touch, events)


@compiled
def _tell(clock: Clock, touch: Touch, events: Events) -> None:
    if is_open(events, Cause.COLLISION) or is_open(events, Cause.FORCE_LIMIT):
        touch.lasted_s += clock.dt
    if touch.lasted_s >= RETELL_S and touch.peak_share > RETELL_GROWTH * touch.told_share:
        touch.lasted_s, touch.told_share = 0.0, touch.peak_share
        for cause in (Cause.COLLISION, Cause.FORCE_LIMIT):
            if is_open(events, cause):
                note(events, cause, Change.LOCATED)
