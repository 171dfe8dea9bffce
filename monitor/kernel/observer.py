"""The momentum observer, and the filtered views of its residual.

The textbook form r = K (p - integral of (tau + C^T dq - g + r)) is a first-order lag, of rate K,
on the momentum that each step leaves unexplained. That difference is formed once here and fed to
several filters. A residual has the sign of the torque that the surroundings put on the arm.
"""

import math

from torquewatch.monitor.kernel.drive import REST_SPEED
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import (
    BANDS,
    BANK_STAGES,
    FIRST_TAPPED_BAND,
    Band,
    Record,
    Term,
)
from torquewatch.monitor.kernel.maths import clip, gain, larger

OBSERVER_RATE = 60.0
STEADY_RATE = 28.0
IMPACT_RATE = 700.0
BANK_RATE = 100.0
# Above 1, a joint that creeps one way must feel some friction against it.
CREEP_WEIGHT = 1.3
BASELINE_START_S = 0.1
SETTLING_S = 0.2
SPIKE_SHARE = 0.1
BRAKED_SPEED_SHARE = 0.8
BRAKING_S = 0.016


@compiled
def _beyond_stiction(setup: Record, now: Record, j: int) -> float:
    """Return the least external torque that explains the joint.

    A joint that sticks can hold any friction within a range, so torque inside that range shows
    nothing. The slightest creep tells which half of the range applies.
    """
    gravity = now.gravity[j]
    stiction = (
        setup.stiction[j]
        + setup.stiction_load[j] * abs(gravity)
        + setup.stiction_signed_load[j] * gravity
    )
    slack = now.sticking[j] * larger(stiction, 0.0)
    centred = now.predicted[j] - now.sticking[j] * now.friction[j] - now.tau[j]
    now.slack[j], now.centred[j] = slack, centred
    creep = CREEP_WEIGHT * now.terms[Term.DAHL_FINE.value, j]
    low, high = slack * (larger(creep, 0.0) - 1.0), slack * (1.0 - larger(-creep, 0.0))
    return float(centred + clip(-centred, low, high))


@compiled
def _read_raw(setup: Record, now: Record) -> None:
    """Set `raw`, but hold it for a moment when a drive brakes with a spike of torque.

    A programmed hard stop does that. A hit that slows the arm has the other sign, so never waits.
    """
    braking = False
    for j in range(setup.n):
        now.fresh[j] = _beyond_stiction(setup, now, j)
        heading = math.copysign(1.0, now.raw_dq[j])
        speed = heading * now.raw_dq[j]
        halts = speed > REST_SPEED and heading * now.dq[j] < BRAKED_SPEED_SHARE * speed
        braking |= halts and heading * (now.fresh[j] - now.raw[j]) > SPIKE_SHARE * setup.scale[j]
    now.braking_s = now.braking_s + now.dt if braking and now.settled else 0.0
    if 0 < now.braking_s < BRAKING_S:
        return
    for j in range(setup.n):
        now.raw[j], now.raw_dq[j] = now.fresh[j], now.dq[j]


@compiled
def observe(setup: Record, now: Record, baseline_rate: float) -> None:
    """Update `external` and every band of `residual` from the predicted torque."""
    dt = now.dt
    observer, steady = gain(OBSERVER_RATE, dt), gain(STEADY_RATE, dt)
    impact, bank = gain(IMPACT_RATE, dt), gain(BANK_RATE, dt)
    baseline = gain(baseline_rate, dt)
    _read_raw(setup, now)
    for j in range(setup.n):
        raw = now.raw[j]
        now.external[j] += observer * (raw - now.external[j])
        # Detection gives stiction the benefit of the doubt. A force wants the likeliest value.
        likeliest = now.centred[j] + now.slack[j] * now.terms[Term.DAHL_FINE.value, j]
        now.felt[j] += observer * (likeliest - now.felt[j])
        now.settling[j] += steady * (now.external[j] - now.settling[j])
        now.steady[j] += steady * (now.settling[j] - now.steady[j])
        # The smaller of the two rises as slowly as the quiet one, yet lets go with the quick one.
        quick = now.external[j]
        now.residual[Band.STEADY.value, j] = clip(
            now.steady[j], -larger(-quick, 0.0), larger(quick, 0.0)
        )

        # The other bands see only change. Their baseline cannot pass the steady threshold, and
        # the steady band has none, so a slow squeeze is never learned away.
        bound = now.contact_threshold[Band.STEADY.value, j]
        if now.age < BASELINE_START_S:
            now.baseline[j] += dt / now.age * (raw - now.baseline[j])
            change = 0.0
        else:
            now.baseline[j] += baseline * (clip(now.settling[j], -bound, bound) - now.baseline[j])
            change = raw - now.baseline[j]

        # A hard impact shows first as lost momentum, which the flex terms would soften.
        now.impact[j] += impact * (change - now.flex[j] - now.impact[j])
        now.residual[Band.IMPACT.value, j] += impact * (
            now.impact[j] - now.residual[Band.IMPACT.value, j]
        )
        for stage in range(BANK_STAGES):
            change = now.bank[stage, j] + bank * (change - now.bank[stage, j])
            now.bank[stage, j] = change
        for band in range(FIRST_TAPPED_BAND, BANDS):
            total = 0.0
            for stage in range(BANK_STAGES):
                total += setup.taps[band, stage, j] * now.bank[stage, j]
            now.residual[band, j] = total


@compiled
def forget_residuals(setup: Record, now: Record) -> None:
    """Start the filters afresh, after the model has changed under them."""
    for j in range(setup.n):
        now.external[j] = now.settling[j] = now.steady[j] = now.impact[j] = 0.0
        now.felt[j] = 0.0
        for stage in range(BANK_STAGES):
            now.bank[stage, j] = 0.0
        for band in range(BANDS):
            now.residual[band, j] = 0.0
