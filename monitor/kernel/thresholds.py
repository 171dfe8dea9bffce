"""Thresholds that follow the state of the arm, and widen beyond what calibration covered."""

import math

from torquewatch.monitor.kernel.dynamics import holding_row
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import BANDS, FEATURES, Band, Feature, Record
from torquewatch.monitor.kernel.maths import clip, gain, larger, row

# Both levels rest on the same learned error; contact takes less margin and has lower floors.
CONTACT_SHARE = 0.78

SMOOTHING_RATE = 22.0
JERK_RATE = 65.0
# Makes up for the first lag, which has let about half of a start through when the bands see it.
BREAKAWAY_GAIN = 2.0
PEAK_FADE_RATE = 6.0
STANDSTILL_FADE_RATE = 8.0
SHOCK_RATE = 10.0
SHOCK_FADE_RATE = 4.0
MOVING_SPEED = 0.05
# The joints nearest the base carry the mass, so their motion shakes the whole arm.
MAIN_JOINTS = 3

# Beyond coverage, in shares of a joint's torque scale unless they multiply a torque.
FREE_SPEED = 0.04
UNKNOWN_COULOMB = 0.25
UNKNOWN_VISCOUS = 0.15
UNKNOWN_STICTION = 0.15
UNKNOWN_INERTIA = 0.4
FREE_INERTIA = 0.03
GRAVITY_SIGMAS = 3.0
STRAYING_S = 0.1
FREE_OFFSET = 0.008
STRAYED_OFFSET = 0.02
# A load that changes hands is no point mass, and shakes the arm.
HANDOVER_SHARE = 0.1


@compiled
def update_features(setup: Record, now: Record) -> None:
    features, dt = now.features, now.dt
    smooth, jerk = gain(SMOOTHING_RATE, dt), gain(JERK_RATE, dt)
    fade, still_fade = 1.0 - gain(PEAK_FADE_RATE, dt), 1.0 - gain(STANDSTILL_FADE_RATE, dt)
    if now.age < 1.0 / SMOOTHING_RATE:
        smooth = dt / now.age

    speed_squared = shock = 0.0
    for j in range(setup.n):
        if j < MAIN_JOINTS:
            speed_squared += now.dq[j] * now.dq[j]
        shock = larger(shock, abs(now.steady[j]) / setup.scale[j])
    now.arm_speed_squared += smooth * (speed_squared - now.arm_speed_squared)
    arm_speed = math.sqrt(now.arm_speed_squared)
    moving = larger(
        arm_speed / (arm_speed + MOVING_SPEED), fade * features[Feature.ARM_MOVING.value, 0]
    )
    # An arm rings after a contact. The lag keeps a contact's onset from raising its own threshold.
    now.shock_lag += gain(SHOCK_RATE, dt) * (shock - now.shock_lag)
    now.aftershock = larger(now.shock_lag, (1.0 - gain(SHOCK_FADE_RATE, dt)) * now.aftershock)

    lag = now.jerk_lag
    for j in range(setup.n):
        lag[0, j] += jerk * (now.inertia[j] - lag[0, j])
        lag[1, j] += jerk * (lag[0, j] - lag[1, j])
        lag[2, j] += smooth * (lag[1, j] - lag[2, j])
        features[Feature.CONSTANT.value, j] = 1.0
        features[Feature.STANDSTILL.value, j] = larger(
            now.sticking[j], still_fade * features[Feature.STANDSTILL.value, j]
        )
        features[Feature.SPEED.value, j] += smooth * (
            abs(now.dq[j]) - features[Feature.SPEED.value, j]
        )
        features[Feature.ARM_SPEED.value, j] = arm_speed
        features[Feature.ARM_MOVING.value, j] = moving
        # A contact moves a joint along the residual, so its jerk counts late. A drive that starts
        # hard from rest moves it against the residual, and that counts at once.
        against = (lag[2, j] - lag[0, j]) * math.copysign(1.0, now.raw[j])
        driven = BREAKAWAY_GAIN * now.sticking[j] * against
        features[Feature.JERK.value, j] = larger(
            larger(abs(lag[1, j] - lag[2, j]), driven), fade * features[Feature.JERK.value, j]
        )
        features[Feature.AFTERSHOCK.value, j] = now.aftershock * setup.scale[j]
        features[Feature.FRICTION.value, j] = abs(now.friction[j]) * (1.0 - now.sticking[j])
        features[Feature.GRAVITY.value, j] = abs(now.gravity[j])
        features[Feature.INERTIA.value, j] = larger(
            abs(lag[2, j]), fade * features[Feature.INERTIA.value, j]
        )


@compiled
def update_gravity_sigma(setup: Record, now: Record) -> None:
    """Find how uncertain the identified gravity torque is in this pose."""
    n, values, covariance = setup.n, now.gravity_row, setup.gravity_covariance
    lift = (-setup.gravity[0], -setup.gravity[1], -setup.gravity[2])
    for j in range(n):
        for link in range(j, n):
            at = 4 * link
            values[at], values[at + 1], values[at + 2], values[at + 3] = holding_row(
                setup, now, j, link, row(now.origin, link), lift
            )
        offset, scale, g = 4 * n + j, 5 * n + j, now.gravity[j]
        variance = covariance[offset, offset] + g * (
            2 * covariance[offset, scale] + g * covariance[scale, scale]
        )
        for a in range(4 * j, 4 * n):
            below = covariance[offset, a] + g * covariance[scale, a]
            for b in range(4 * j, a):
                below += covariance[a, b] * values[b]
            variance += values[a] * (2 * below + covariance[a, a] * values[a])
        now.gravity_sigma[j] = math.sqrt(larger(variance, 0.0))


@compiled
def _strayed(setup: Record, now: Record) -> float:
    """Return, from 0 to 1, how surely a joint that never moved in calibration does so now."""
    outside = 0.0
    for j in range(setup.n):
        if not setup.moved[j]:
            beyond = larger(setup.position_min[j] - now.q[j], now.q[j] - setup.position_max[j])
            outside = larger(outside, larger(beyond, STRAYING_S * abs(now.dq[j])))
    return clip((outside - FREE_OFFSET) / STRAYED_OFFSET, 0.0, 1.0)


@compiled
def _widening(setup: Record, now: Record, j: int, strayed: float) -> float:
    covered = setup.speed_forward[j] if now.dq[j] > 0 else setup.speed_backward[j]
    faster = larger(abs(now.dq[j]) - covered - FREE_SPEED - 3 * setup.velocity_noise[j], 0.0)
    share = UNKNOWN_VISCOUS * faster + UNKNOWN_COULOMB * faster / (faster + 3 * covered + 0.01)
    if not setup.moved[j]:
        share += UNKNOWN_STICTION * strayed
    harder = now.features[Feature.INERTIA.value, j] - setup.inertial_torque[j]
    handed = abs(now.old_weight[j]) + abs(now.old_inertia[j]) if now.handover_s > 0 else 0.0
    return float(
        share * setup.scale[j]
        + HANDOVER_SHARE * handed
        + UNKNOWN_INERTIA * larger(harder - FREE_INERTIA * setup.scale[j], 0.0)
        + GRAVITY_SIGMAS * larger(now.gravity_sigma[j] - setup.gravity_sigma[j], 0.0)
    )


@compiled
def update_thresholds(setup: Record, now: Record) -> None:
    fade, strayed = 1.0 - gain(PEAK_FADE_RATE, now.dt), _strayed(setup, now)
    for j in range(setup.n):
        scale = setup.threshold_scale[j]
        now.widening[j] = larger(_widening(setup, now, j, strayed), fade * now.widening[j])
        for band in range(BANDS):
            error = now.widening[j]
            for feature in range(FEATURES):
                error += setup.slopes[band, feature, j] * now.features[feature, j]
            if band == Band.STEADY.value:
                now.steady_error[j] = error
            now.threshold[band, j] = scale * larger(error, setup.collision_floor[band, j])
            now.contact_threshold[band, j] = scale * larger(
                CONTACT_SHARE * error, setup.contact_floor[band, j]
            )
