"""Is this sample fit to use? Finite, in order, fresh and plausible."""

import math

from torquewatch.monitor.kernel.events import report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Cause, Record
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.records import MAX_READING, Array

SKIP, RESTART, CONTINUE = range(3)

MAX_TIME_S = 1e13
MIN_TIMEOUT_S = 0.1
TIMEOUT_PERIODS = 5
FIRST_TIMEOUT_S = 1.0
PERIOD_MEMORY = 50
MAX_REPEATED_TIMES = 50
# Healthy recordings stay under 0.007 rad. Between slow samples, speed has more time to change.
JUMP_RAD = 0.05
JUMP_M = 0.02
UNSEEN_ACCELERATION = 10.0
UNKNOWN_SPEED = 4.0
VELOCITY_RATE = 150.0
VELOCITY_START_S = 0.03
FROZEN_S = 0.25
FROZEN_TRAVEL = 0.01
FROZEN_SPEED = 0.04
IDLE_TORQUE_SHARE = 1e-3


@compiled
def timeout_s(setup: Record, now: Record) -> float:
    if setup.timeout_s > 0:
        return float(setup.timeout_s)
    if now.steps == 0:
        return FIRST_TIMEOUT_S
    return larger(MIN_TIMEOUT_S, TIMEOUT_PERIODS * now.period)


@compiled
def _is_finite(setup: Record, now: Record, sample: Array) -> bool:
    n = setup.n
    if not abs(sample[0]) < MAX_TIME_S:
        report(now, Cause.NON_FINITE.value, NO_JOINT, math.nan, 0.0)
        return False
    for column in range(3 * n):
        if not abs(sample[1 + column]) < MAX_READING:
            now.t = sample[0]
            report(now, Cause.NON_FINITE.value, column % n, math.nan, 1.0 + column // n)
            return False
    return True


@compiled
def _check_time(setup: Record, now: Record, t: float) -> int:
    dt, stray_s = t - now.t, now.stray_s
    now.t, now.stray_s = t, 0.0
    if now.samples == 0:
        return RESTART
    if dt == 0:
        now.repeats += 1
        if now.repeats >= MAX_REPEATED_TIMES:
            report(now, Cause.CLOCK_STUCK.value, NO_JOINT, math.nan, float(now.repeats))
        return SKIP
    now.repeats = 0
    if dt < 0:
        report(now, Cause.TIME_BACKWARDS.value, NO_JOINT, math.nan, -dt)
        now.stray_s = -dt
        return RESTART
    if dt > timeout_s(setup, now):
        # The way forward again, after one stray sample, is not a gap as well.
        if dt - stray_s > timeout_s(setup, now):
            report(now, Cause.GAP.value, NO_JOINT, math.nan, dt)
        return RESTART
    now.dt = dt
    now.clock += dt
    now.steps += 1
    now.period += (dt - now.period) / min(now.steps, PERIOD_MEMORY)
    return CONTINUE if now.unbroken else RESTART


@compiled
def _has_jumped(setup: Record, now: Record, sample: Array) -> bool:
    n, dt = setup.n, now.dt
    for j in range(n):
        step = sample[1 + j] - now.q[j]
        if setup.wraps[j]:
            step -= math.tau * math.floor(step / math.tau + 0.5)
        now.step[j] = step
        allowed = (JUMP_M if setup.slides[j] else JUMP_RAD) + UNSEEN_ACCELERATION * dt * dt
        if not setup.estimate_velocity:
            step -= 0.5 * (sample[1 + n + j] + now.dq[j]) * dt
        elif now.age == 0:
            allowed += UNKNOWN_SPEED * dt
        else:
            step -= now.dq[j] * dt
        if abs(step) > allowed:
            report(now, Cause.ENCODER_JUMP.value, j, math.nan, step)
            return True
    return False


@compiled
def _check_frozen(setup: Record, now: Record, sample: Array) -> None:
    """A joint is frozen if none of its readings changes although the arm, or it, moves."""
    n = setup.n
    travel = 0.0
    for j in range(n):
        travel = larger(travel, abs(now.step[j]))
    for j in range(n):
        dq, tau = sample[1 + n + j], sample[1 + 2 * n + j]
        if now.step[j] != 0 or dq != now.given_dq[j] or tau != now.given_tau[j]:
            now.unchanged_s[j] = now.travel_unchanged[j] = 0.0
            now.gravity_when_changed[j] = now.gravity[j]
            now.has_changed[j] = 1
            continue
        claims_motion = abs(dq) > FROZEN_SPEED + 3 * setup.velocity_noise[j]
        # An unloaded joint of a noise-free simulation rightly reads the same for ever.
        load_change = abs(now.gravity[j] - now.gravity_when_changed[j])
        idle = not now.has_changed[j] and load_change < IDLE_TORQUE_SHARE * setup.scale[j]
        now.travel_unchanged[j] += travel
        # Time at rest does not count: some controllers repeat whole rows for seconds there.
        if claims_motion or (now.travel_unchanged[j] > FROZEN_TRAVEL and not idle):
            now.unchanged_s[j] += now.dt
        if now.unchanged_s[j] >= (FROZEN_S if claims_motion else setup.frozen_s[j]):
            report(now, Cause.FROZEN_JOINT.value, j, math.nan, now.unchanged_s[j])


@compiled
def _estimate_velocity(setup: Record, now: Record) -> None:
    k = gain(VELOCITY_RATE, now.dt)
    for j in range(setup.n):
        if now.age <= larger(VELOCITY_START_S, now.dt):
            # A plain mean at first, so that an arm in motion does not seem to start from rest.
            now.rough_dq[j] += now.dt / now.age * (now.step[j] / now.dt - now.rough_dq[j])
            now.dq[j] = now.rough_dq[j]
        else:
            now.rough_dq[j] += k * (now.step[j] / now.dt - now.rough_dq[j])
            now.dq[j] += k * (now.rough_dq[j] - now.dq[j])


@compiled
def accept(setup: Record, now: Record, sample: Array) -> int:
    """Take in the row t, q, dq, tau. Return whether to skip it, restart from it, or go on."""
    if not _is_finite(setup, now, sample):
        now.unbroken = now.settled = 0
        return SKIP
    verdict = _check_time(setup, now, sample[0])
    if verdict == SKIP:
        return SKIP
    if verdict == CONTINUE and _has_jumped(setup, now, sample):
        verdict = RESTART
    if verdict == CONTINUE:
        _check_frozen(setup, now, sample)
        now.age += now.dt
    else:
        now.age = now.dt = 0.0
    n = setup.n
    for j in range(n):
        now.q[j] = sample[1 + j]
        now.given_dq[j] = sample[1 + n + j]
        now.tau[j] = now.given_tau[j] = sample[1 + 2 * n + j]
        if not setup.estimate_velocity or verdict == RESTART:
            now.dq[j] = now.given_dq[j]
    now.samples += 1
    now.unbroken = 1
    if setup.estimate_velocity and verdict == CONTINUE:
        _estimate_velocity(setup, now)
        if now.age <= larger(VELOCITY_START_S, now.dt):
            return RESTART
    return verdict
