"""The momentum observer, and the filtered views of its residual.

The textbook form r = K (p - integral of (tau + C^T dq - g + r)) is a first-order lag, of rate K,
on the momentum that each step leaves unexplained. That difference is formed once here and fed to
several filters. A residual has the sign of the torque that the surroundings put on the arm.
"""

import math
from enum import IntEnum
from typing import Annotated

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.build.memory import MAX_JOINTS, PerJoint, Record
from torquewatch.monitor.kernel.estimate.drive import (
    NOISE_SIGMAS,
    REST_SPEED,
    DriveModel,
    Drives,
    Term,
)
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, gain, larger
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array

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
HALTED_SPEED_SHARE = 0.3
HALTED_JOINTS = 3
HALTING_S = 0.04
BANK_STAGES = 8


class Band(IntEnum):
    """The filtered views of the residual, each with its own threshold."""

    STEADY = 0
    IMPACT = 1
    HIT = 2
    PUSH = 3
    LEAN = 4


BANDS, FIRST_TAPPED_BAND = len(Band), int(Band.HIT)
PerBand = Annotated[Array, BANDS, MAX_JOINTS]


class Filters(Record):
    taps: Annotated[Array, BANDS, BANK_STAGES, MAX_JOINTS]  # A band is a weighted sum of stages.


class Observer(Record):
    """All but the last two are external torques [N m]."""

    centred: PerJoint  # Predicted less measured, with stiction taken as zero.
    stiction: PerJoint  # The most friction that the joint could hold at rest.
    slack: PerJoint  # How much of that stiction could explain.
    fresh: PerJoint  # What it cannot explain.
    raw: PerJoint  # The same, held over a spike of braking torque.
    external: PerJoint  # The textbook residual: `raw`, lagged.
    explained: PerJoint  # The expected forces, which `external` leaves out.
    felt: PerJoint  # The same with the likeliest stiction, for the wrench.
    settling: PerJoint  # `external`, lagged once more.
    steady: PerJoint  # And once more again.
    baseline: PerJoint  # What the bands of change count from.
    impact: PerJoint  # The first of the impact band's two lags.
    bank: Annotated[Array, BANK_STAGES, MAX_JOINTS]  # A chain of lags on the change.
    residual: PerBand
    raw_dq: PerJoint  # The velocity when `raw` was read [rad/s].
    braking_s: float  # How long `raw` has been held.


@compiled
def centred_residual(sample: CurrentSample, drives: Drives, j: int) -> float:
    return float(drives.predicted[j] - drives.sticking[j] * drives.friction[j] - sample.tau[j])


@compiled
def stiction_range(drives: Drives, j: int, slack: float) -> tuple[float, float]:
    creep = CREEP_WEIGHT * drives.terms[Term.DAHL_FINE, j]
    return slack * (larger(creep, 0.0) - 1.0), slack * (1.0 - larger(-creep, 0.0))


@compiled
def _beyond_stiction(
    model: DriveModel,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    j: int,
) -> float:
    """Return the least external torque that explains the joint.

    A joint that sticks can hold any friction within a range, so torque inside that range shows
    nothing. The slightest creep tells which half of the range applies.
    """
    gravity = links.gravity[j]
    stiction = (
        model.stiction[j]
        + model.stiction_load[j] * abs(gravity)
        + model.stiction_signed_load[j] * gravity
        + model.stiction_added_load[j] * drives.added_weight[j]
    )
    observer.stiction[j] = larger(stiction, 0.0)
    slack = drives.sticking[j] * observer.stiction[j]
    centred = centred_residual(sample, drives, j)
    # Where the middle of the range is unknown, so are its halves.
    unseen = drives.sticking[j] * model.unseen_stiction[j]
    observer.slack[j], observer.centred[j] = slack + unseen, centred
    centred += drives.extra_friction[j]
    low, high = stiction_range(drives, j, slack)
    return float(centred + clip(-centred, low - unseen, high + unseen))


@compiled
def _read_raw(
    arm: Arm,
    model: DriveModel,
    clock: Clock,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
) -> None:
    """Set `raw`, but hold it for a moment when a drive brakes with a spike of torque.

    A programmed hard stop does that. A hit that slows the arm has the other sign, so does not
    wait, unless three or more joints move and together lose their speed within one sample.
    """
    braking, moving, speeds, kept = False, 0, 0.0, 0.0
    for j in range(arm.n):
        observer.fresh[j] = _beyond_stiction(model, sample, links, drives, observer, j)
        heading = math.copysign(1.0, observer.raw_dq[j])
        speed = heading * observer.raw_dq[j]
        halts = speed > REST_SPEED and heading * sample.dq[j] < BRAKED_SPEED_SHARE * speed
        if speed > REST_SPEED + NOISE_SIGMAS * arm.velocity_noise[j]:
            # A blow throws a light wrist back fast, which must not outweigh joints that go on.
            kept += larger(heading * sample.dq[j], -speed)
            moving, speeds = moving + 1, speeds + speed
        braking |= (
            halts and heading * (observer.fresh[j] - observer.raw[j]) > SPIKE_SHARE * arm.scale[j]
        )
    all_halt = moving >= HALTED_JOINTS and kept < HALTED_SPEED_SHARE * speeds
    holds = (braking or all_halt) and clock.settled
    observer.braking_s = observer.braking_s + clock.dt if holds else 0.0
    if 0 < observer.braking_s < (HALTING_S if all_halt else BRAKING_S):
        return
    for j in range(arm.n):
        observer.raw[j], observer.raw_dq[j] = observer.fresh[j], sample.dq[j]


@compiled
def observe(
    arm: Arm,
    model: DriveModel,
    filters: Filters,
    clock: Clock,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    baseline_rate: float,
    bounds: Array,
) -> None:
    """Update `external` and each band of `residual`. The baseline stays within `bounds`."""
    dt = clock.dt
    quick_gain, steady = gain(OBSERVER_RATE, dt), gain(STEADY_RATE, dt)
    impact, bank = gain(IMPACT_RATE, dt), gain(BANK_RATE, dt)
    baseline = gain(baseline_rate, dt)
    _read_raw(arm, model, clock, sample, links, drives, observer)
    for j in range(arm.n):
        raw = observer.raw[j]
        observer.external[j] += quick_gain * (raw - observer.external[j])
        # Detection gives stiction the benefit of the doubt. A force wants the likeliest value.
        held = drives.sticking[j] * observer.stiction[j] * drives.terms[Term.DAHL_FINE, j]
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
