"""The momentum observer, and the filtered views of its residual.

The textbook form r = K (p - integral of (tau + C^T dq - g + r)) is a first-order lag, of rate K,
on the momentum that each step leaves unexplained. That difference is formed once here and fed to
several filters. A residual has the sign of the torque that the surroundings put on the arm.
"""

from enum import IntEnum
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.estimate.constants import (
    BANK_RATE,
    BANK_STAGES,
    BASELINE_START_S,
    IMPACT_RATE,
    OBSERVER_RATE,
    STEADY_RATE,
)
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm
from torquewatch.monitor.kernel.maths import clip, gain, larger
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array


class Band(IntEnum):
    """The filtered views of the residual, each with its own threshold."""

    STEADY = 0
    IMPACT = 1
    HIT = 2
    PUSH = 3
    LEAN = 4


BANDS, FIRST_TAPPED_BAND = len(Band), int(Band.HIT)
# What a collision's entry names in place of a band.
OVER_CEILING, HALTED_BY_BLOW = BANDS, BANDS + 1
PerBand = Annotated[Array, BANDS, MAX_JOINTS]


class Filters(Record):
    taps: Annotated[Array, BANDS, BANK_STAGES, MAX_JOINTS]  # A band is a weighted sum of stages.


class Observer(Record):
    """All are external torques [N m]."""

    centred: PerJoint  # Predicted less measured, with stiction taken as zero.
    stiction: PerJoint  # The most friction that the joint could hold at rest.
    slack: PerJoint  # How much of that stiction could explain.
    fresh: PerJoint  # What it cannot explain.
    raw: PerJoint  # The same, held over the controller's own hard stop.
    external: PerJoint  # The textbook residual: `raw`, lagged.
    explained: PerJoint  # The expected forces, which `external` leaves out.
    felt: PerJoint  # The same with the likeliest stiction, for the wrench.
    settling: PerJoint  # `external`, lagged once more.
    steady: PerJoint  # And once more again.
    baseline: PerJoint  # What the bands of change count from.
    impact: PerJoint  # The first of the impact band's two lags.
    bank: Annotated[Array, BANK_STAGES, MAX_JOINTS]  # A chain of lags on the change.
    residual: PerBand


@compiled
def observe(
    arm: Arm,
    filters: Filters,
    clock: Clock,
    drives: Drives,
    observer: Observer,
    baseline_rate: float,
    bounds: Array,
) -> None:
    """Filter `raw` into `external` and the bands. The baseline stays within `bounds`."""
    dt = clock.dt
    quick_gain, steady = gain(OBSERVER_RATE, dt), gain(STEADY_RATE, dt)
    impact, bank = gain(IMPACT_RATE, dt), gain(BANK_RATE, dt)
    baseline = gain(baseline_rate, dt)
    for j in range(arm.n):
        raw = observer.raw[j]
        observer.external[j] += quick_gain * (raw - observer.external[j])
        # Detection assumes the most forgiving stiction. A force wants the likeliest.
        held = drives.sticking[j] * observer.stiction[j] * drives.creep[j]
        likeliest = observer.centred[j] + held
        observer.felt[j] += quick_gain * (likeliest - observer.felt[j])
        observer.settling[j] += steady * (observer.external[j] - observer.settling[j])
        observer.steady[j] += steady * (observer.settling[j] - observer.steady[j])
        # The smaller of the two rises as slowly as the quiet one, yet lets go with the quick one.
        quick = observer.external[j]
        observer.residual[Band.STEADY, j] = clip(
            observer.steady[j], -larger(-quick, 0.0), larger(quick, 0.0)
        )

        # The other bands see only change. Their baseline cannot pass the steady threshold, and
        # the steady band has none, so a slow squeeze is never learned away.
        bound = bounds[j]
        if clock.age_s < BASELINE_START_S:
            observer.baseline[j] += dt / clock.age_s * (raw - observer.baseline[j])
            change = 0.0
        else:
            observer.baseline[j] += baseline * (
                clip(observer.settling[j], -bound, bound) - observer.baseline[j]
            )
            change = raw - observer.baseline[j]

        # A hard impact shows first as lost momentum, which the flex terms would soften.
        observer.impact[j] += impact * (change - drives.flex[j] - observer.impact[j])
        observer.residual[Band.IMPACT, j] += impact * (
            observer.impact[j] - observer.residual[Band.IMPACT, j]
        )
        for stage in range(BANK_STAGES):
            change = observer.bank[stage, j] + bank * (change - observer.bank[stage, j])
            observer.bank[stage, j] = change
        for band in range(FIRST_TAPPED_BAND, BANDS):
            total = 0.0
            for stage in range(BANK_STAGES):
                total += filters.taps[band, stage, j] * observer.bank[stage, j]
            observer.residual[band, j] = total


@compiled
def forget_residuals(arm: Arm, observer: Observer) -> None:
    """Start the filters afresh, after the model has changed under them."""
    for j in range(arm.n):
        observer.external[j] = observer.settling[j] = observer.steady[j] = observer.impact[j] = 0.0
        observer.felt[j] = 0.0
        for stage in range(BANK_STAGES):
            observer.bank[stage, j] = 0.0
        for band in range(BANDS):
            observer.residual[band, j] = 0.0
