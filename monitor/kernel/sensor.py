"""A force/torque sensor at the wrist. It gives the tool's wrench, and the joints the rest."""

import math

from torquewatch.monitor.kernel.dynamics import on_last_link, tip_motion, torque_per_force
from torquewatch.monitor.kernel.events import report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Band, Cause, Record
from torquewatch.monitor.kernel.maths import add, combine, cross, dot, gain, row, set_row, times
from torquewatch.monitor.kernel.observer import OBSERVER_RATE
from torquewatch.records import MAX_READING, Array

DISAGREEING_S = 1.0
FROZEN_S = 0.5
MOVING_SPEED = 0.1
# Past these joints there is little arm left to touch but the tool.
WRIST_JOINTS = 2
# What an event's value says is wrong.
UNUSABLE, FROZEN, DISAGREES = range(3)


@compiled
def _is_usable(now: Record, reading: Array) -> bool:
    same = True
    for a in range(6):
        if not abs(reading[a]) < MAX_READING:
            report(now, Cause.WRIST_SENSOR.value, NO_JOINT, math.nan, float(UNUSABLE))
            return False
        same &= reading[a] == now.sensor_reading[a]
        now.sensor_reading[a] = reading[a]
    return _is_alive(now, same)


@compiled
def _is_alive(now: Record, same: bool) -> bool:
    speed = math.sqrt(dot(row(now.sensor_velocity, 0), row(now.sensor_velocity, 0)))
    now.sensor_same_s = now.sensor_same_s + now.dt * (speed > MOVING_SPEED) if same else 0.0
    if now.sensor_same_s >= FROZEN_S:
        report(now, Cause.WRIST_SENSOR.value, NO_JOINT, math.nan, float(FROZEN))
    return bool(now.sensor_same_s < FROZEN_S)


@compiled
def read_sensor(setup: Record, now: Record, reading: Array) -> bool:
    """Set `wrench` and `body_torque`, and return whether the reading could be used."""
    # A sensor without a load rightly reads the same for ever in a noise-free simulation.
    now.sensor_same_s *= setup.sensor_load_kg != 0
    if not _is_usable(now, reading):
        return False
    last, bias = setup.n - 1, setup.sensor_bias
    x, y, z = row(now.link_x, last), row(now.link_y, last), row(now.link_z, last)
    axes = setup.sensor_axes
    x, y, z = (
        combine(x, y, z, row(axes, 0)),
        combine(x, y, z, row(axes, 1)),
        combine(x, y, z, row(axes, 2)),
    )
    force = combine(x, y, z, (reading[0] - bias[0], reading[1] - bias[1], reading[2] - bias[2]))
    moment = combine(x, y, z, (reading[3] - bias[3], reading[4] - bias[4], reading[5] - bias[5]))

    tip, _ = tip_motion(setup, now)
    origin, _ = on_last_link(setup, now, row(setup.sensor_points, 0))
    centre, velocity = on_last_link(setup, now, row(setup.sensor_points, 1))
    is_first = now.age <= now.dt or not now.has_sensor
    change = add(velocity, times(-1.0, velocity if is_first else row(now.sensor_velocity, 0)))
    set_row(now.sensor_velocity, 0, velocity)
    gravity = (setup.gravity[0], setup.gravity[1], setup.gravity[2])
    holding = times(setup.sensor_load_kg, add(times(1.0 / now.dt, change), times(-1.0, gravity)))
    moment = add(moment, cross(add(origin, times(-1.0, tip)), force))
    moment = add(moment, cross(add(centre, times(-1.0, tip)), holding))
    force = add(force, holding)

    k = gain(OBSERVER_RATE, now.dt)
    for a in range(3):
        now.sensed[0, a] += k * (force[a] - now.sensed[0, a])
        now.sensed[1, a] += k * (moment[a] - now.sensed[1, a])
    for part in range(2):
        set_row(now.wrench, part, row(now.sensed, part))
        sigma = setup.sensor_sigma[part]
        set_row(now.wrench_sigma, part, (sigma, sigma, sigma))
    for j in range(setup.n):
        torque = dot(torque_per_force(setup, now, j, tip), force)
        torque += 0.0 if setup.slides[j] else dot(row(now.axis, j), moment)
        now.tool_torque[j] += k * (torque - now.tool_torque[j])
        now.body_torque[j] = now.external[j] - now.tool_torque[j]
    _compare(setup, now)
    return True


@compiled
def _compare(setup: Record, now: Record) -> None:
    """The two disagree if the joints lack what the sensor feels, or the wrist feels more."""
    worst = NO_JOINT
    for j in range(setup.n):
        allowed = now.threshold[Band.STEADY.value, j] + 2 * now.slack[j]
        tool, body = now.tool_torque[j], now.body_torque[j]
        lacks = abs(tool) > allowed and tool * body < 0
        if abs(body) > allowed and (lacks or j >= max(setup.n - WRIST_JOINTS, 4)):
            worst = j
    # It counts down as it counts up, so that noise around the limit does not start it anew.
    step_s = now.dt if worst != NO_JOINT else -now.dt
    now.disagreeing_s = min(max(now.disagreeing_s + step_s, 0.0), DISAGREEING_S)
    if now.disagreeing_s >= DISAGREEING_S:
        report(now, Cause.WRIST_SENSOR.value, NO_JOINT, math.nan, float(DISAGREES))
