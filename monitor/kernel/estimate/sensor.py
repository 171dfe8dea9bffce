"""A force/torque sensor at the wrist. It gives the tool's wrench, and the joints the rest."""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, PerJoint, Record
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.constants import (
    DISAGREEING_S,
    OBSERVER_RATE,
    SAME_S,
    SHAKING_M_S,
    WRIST_JOINTS,
)
from torquewatch.monitor.kernel.estimate.dynamics import (
    Arm,
    Links,
    on_last_link,
    tip_motion,
    torque_per_force,
)
from torquewatch.monitor.kernel.estimate.observer import Band, Observer
from torquewatch.monitor.kernel.estimate.wrench import ForceAndMoment, ToolWrench
from torquewatch.monitor.kernel.maths import add, combine, cross, dot, gain, row, set_row, times
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, report
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import MAX_READING, Array

# What an event's value says is wrong.
UNUSABLE, FROZEN, DISAGREES = range(3)


class Mounting(Record):
    """In the last joint's frame."""

    enabled: bool
    axes: Annotated[Array, 3, 3]
    points: Annotated[Array, 2, 3]  # The sensor's origin, and the centre of what it carries [m].
    load_kg: float
    bias: Annotated[Array, 6]  # [N], [N m]
    sigma: Annotated[Array, 2]  # [N], [N m]


class Sensor(Record):
    in_use: bool  # It gave this sample's wrench.
    reading: Annotated[Array, 6]  # The last one, as it came.
    sensed: ForceAndMoment  # Without the load, at the tip, and lagged as the observer is.
    velocity: Annotated[Array, 1, 3]  # Of the load's centre [m/s].
    tool_torque: PerJoint  # What that wrench does to the joints [N m].
    body_torque: PerJoint  # What is left of the external torque [N m].
    same_s: float  # Time in motion since the reading changed.
    disagreeing_s: float


@compiled
def _is_usable(clock: Clock, sensor: Sensor, events: Events, reading: Array) -> bool:
    same = True
    for a in range(6):
        if not abs(reading[a]) < MAX_READING:
            report(events, Cause.WRIST_SENSOR, NO_JOINT, math.nan, float(UNUSABLE))
            return False
        same &= reading[a] == sensor.reading[a]
        sensor.reading[a] = reading[a]
    return _is_alive(clock, sensor, events, same)


@compiled
def _is_alive(clock: Clock, sensor: Sensor, events: Events, same: bool) -> bool:
    speed = math.sqrt(dot(row(sensor.velocity, 0), row(sensor.velocity, 0)))
    sensor.same_s = sensor.same_s + clock.dt * (speed > SHAKING_M_S) if same else 0.0
    if sensor.same_s >= SAME_S:
        report(events, Cause.WRIST_SENSOR, NO_JOINT, math.nan, float(FROZEN))
    return bool(sensor.same_s < SAME_S)


@compiled
def read_sensor(
    arm: Arm,
    mounting: Mounting,
    clock: Clock,
    links: Links,
    observer: Observer,
    thresholds: Thresholds,
    wrench: ToolWrench,
    sensor: Sensor,
    events: Events,
    reading: Array,
) -> bool:
    """Set `wrench` and `body_torque`, and return whether the reading could be used."""
    # A sensor without a load rightly reads the same for ever in a noise-free simulation.
    sensor.same_s *= mounting.load_kg != 0
    if not _is_usable(clock, sensor, events, reading):
        return False
    last, bias = arm.n - 1, mounting.bias
    x, y, z = row(links.x, last), row(links.y, last), row(links.z, last)
    axes = mounting.axes
    x, y, z = (
        combine(x, y, z, row(axes, 0)),
        combine(x, y, z, row(axes, 1)),
        combine(x, y, z, row(axes, 2)),
    )
    force = combine(x, y, z, (reading[0] - bias[0], reading[1] - bias[1], reading[2] - bias[2]))
    moment = combine(x, y, z, (reading[3] - bias[3], reading[4] - bias[4], reading[5] - bias[5]))

    tip, _ = tip_motion(arm, links)
    origin, _ = on_last_link(arm, links, row(mounting.points, 0))
    centre, velocity = on_last_link(arm, links, row(mounting.points, 1))
    is_first = clock.age_s <= clock.dt or not sensor.in_use
    change = add(velocity, times(-1.0, velocity if is_first else row(sensor.velocity, 0)))
    set_row(sensor.velocity, 0, velocity)
    gravity = (arm.gravity[0], arm.gravity[1], arm.gravity[2])
    holding = times(mounting.load_kg, add(times(1.0 / clock.dt, change), times(-1.0, gravity)))
    moment = add(moment, cross(add(origin, times(-1.0, tip)), force))
    moment = add(moment, cross(add(centre, times(-1.0, tip)), holding))
    force = add(force, holding)

    k = gain(OBSERVER_RATE, clock.dt)
    for a in range(3):
        sensor.sensed[0, a] += k * (force[a] - sensor.sensed[0, a])
        sensor.sensed[1, a] += k * (moment[a] - sensor.sensed[1, a])
    for part in range(2):
        set_row(wrench.value, part, row(sensor.sensed, part))
        sigma = mounting.sigma[part]
        set_row(wrench.sigma, part, (sigma, sigma, sigma))
    for j in range(arm.n):
        torque = dot(torque_per_force(arm, links, j, tip), force)
        torque += 0.0 if arm.slides[j] else dot(row(links.axis, j), moment)
        sensor.tool_torque[j] += k * (torque - sensor.tool_torque[j])
        sensor.body_torque[j] = observer.external[j] + observer.explained[j] - sensor.tool_torque[j]
    _compare(arm, clock, observer, thresholds, sensor, events)
    return True


@compiled
def _compare(
    arm: Arm,
    clock: Clock,
    observer: Observer,
    thresholds: Thresholds,
    sensor: Sensor,
    events: Events,
) -> None:
    """The two disagree if the joints lack what the sensor feels, or the wrist feels more."""
    worst = NO_JOINT
    for j in range(arm.n):
        allowed = thresholds.collision[Band.STEADY, j] + 2 * observer.slack[j]
        tool, body = sensor.tool_torque[j], sensor.body_torque[j]
        lacks = abs(tool) > allowed and tool * body < 0
        if abs(body) > allowed and (lacks or j >= max(arm.n - WRIST_JOINTS, 4)):
            worst = j
    # It counts down as it counts up, so that noise around the limit does not start it anew.
    step_s = clock.dt if worst != NO_JOINT else -clock.dt
    sensor.disagreeing_s = min(max(sensor.disagreeing_s + step_s, 0.0), DISAGREEING_S)
    if sensor.disagreeing_s >= DISAGREEING_S:
        report(events, Cause.WRIST_SENSOR, NO_JOINT, math.nan, float(DISAGREES))
