"""Plants squeezes against the tip's motion in a log, to try the stopping force that is stated."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.kinematics import joint_frames
from torquewatch.monitor.stored import LAYOUT

# The steady band delays by 88 ms, and the stated force is worked out every 20 ms.
LAG_S = 0.12
SETTLED_S = 0.3
MOVING_M_S = 0.005


def levers(robot, q):
    """Return each joint's torque for a newton at the tip, (samples, joints, 3)."""
    frames = joint_frames(robot, q)
    tip = (frames[:, -1] @ robot.tip_in_last)[:, None, :3, 3]
    axes = np.einsum("kjab,jb->kja", frames[..., :3, :3], robot.axis)
    return np.where(robot.slides[:, None], axes, np.cross(axes, tip - frames[..., :3, 3]))


def pushed(robot, log, force_n):
    """Return the log with this force on the tip, (3,) or (samples, 3)."""
    force_n = np.broadcast_to(force_n, (len(log), 3))
    return replace(log, tau=log.tau - np.einsum("kja,ka->kj", levers(robot, log.q), force_n))


def against_motion(robot, log):
    """Return unit forces against the tip's motion or its last one, or nan before it has moved."""
    span = max(1, round(0.03 / np.median(np.diff(log.t))))
    before = np.maximum(np.arange(len(log)) - span, 0)
    dq = (log.q - log.q[before]) / np.maximum(log.t - log.t[before], 1e-9)[:, None]
    velocity = np.einsum("kja,kj->ka", levers(robot, log.q), dq)
    speed = np.linalg.norm(velocity, axis=1)
    last = np.maximum.accumulate(np.where(speed > MOVING_M_S, np.arange(len(log)), -1))
    way = -velocity[last] / np.maximum(speed[last], 1e-12)[:, None]
    return np.where(last[:, None] >= 0, way, np.nan)


@dataclass(frozen=True)
class Squeeze:
    """`true_n` is the force at the stop, which is infinite if it had not come in time."""

    t: float
    stated_n: float
    true_n: float


def watch(monitor, log):
    """Return the stated force at each sample, and whether something stops the arm there."""
    stated, stops = [np.zeros(0)], [np.zeros(0, bool)]

    def keep(signals):
        stated.append(signals.stopping_force_n.copy())
        stops.append(signals.open_causes > 1)

    monitor.run(log, keep)
    monitor.take_events()
    return np.concatenate(stated), np.concatenate(stops)


def squeezes(monitor, log, times_s, rise_s, factor=1.2):
    """For each time, plant a ramp that rises to `factor` times the force stated for that time.

    It acts against the motion of that time, and is there one lag early. A time is left out where
    the log itself holds a touch or a stop, or is too short for the ramp.
    """
    robot, fed = monitor.model.robot, 0
    way, (stated, spoiled) = against_motion(robot, log), watch(twin_of(monitor), log)
    spoiled |= False if log.contact is None else log.contact
    ends = np.searchsorted(log.t, times_s).clip(max=len(log) - 1)
    for end in ends:
        start_s = log.t[end] - LAG_S - rise_s
        start = np.searchsorted(log.t, start_s)
        if start_s < log.t[0] + SETTLED_S or np.isnan(way[end, 0]) or spoiled[start:end].any():
            continue
        watch(monitor, log[fed:start])
        part, fed = log[start : end + 1], start
        force_n = factor * stated[end] * (part.t - start_s) / rise_s
        _, stops = watch(twin_of(monitor), pushed(robot, part, force_n[:, None] * way[end]))
        yield Squeeze(log.t[end], stated[end], force_n[stops.argmax()] if stops.any() else np.inf)


def twin_of(monitor):
    velocity = monitor.in_force.has_velocity
    twin = type(monitor)(
        monitor.model.robot, monitor.calibration, monitor.settings, has_velocity=velocity
    )
    twin.restore(monitor.checkpoint(), LAYOUT)
    twin._levels = copy.copy(monitor._levels)
    return twin


def summary(found):
    """Return the share that stopped in time, and the medians of the stated and the true force."""
    stated_n, true_n = np.transpose([(one.stated_n, one.true_n) for one in found])
    return np.isfinite(true_n).mean(), np.median(stated_n), np.median(true_n)
