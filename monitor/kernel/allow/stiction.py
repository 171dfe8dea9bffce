"""A joint at rest can hold any friction within a range, so torque inside it shows nothing."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.kernel.allow.constants import (
    CREEP_WEIGHT,
    DRIVEN_SHARE,
    EFFORT_RATE,
    RESTING_RATE,
)
from torquewatch.monitor.kernel.estimate.drive import DriveModel, Drives, Term
from torquewatch.monitor.kernel.estimate.dynamics import Links
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, gain, larger


@compiled
def centred_residual(sample: CurrentSample, drives: Drives, j: int) -> float:
    return float(drives.predicted[j] - drives.sticking[j] * drives.friction[j] - sample.tau[j])


@compiled
def _follow_yield(
    model: DriveModel, drives: Drives, j: int, effort: float, stiction: float, dt: float
) -> None:
    """A servo that wanders drives its joint too far, and then winds up as if against a push.

    Only how the joint came to move tells the two apart: a push needs no help from the motor.
    """
    creep, step = drives.creep[j], drives.creep[j] - drives.last_creep[j]
    helped = math.copysign(1.0, step) * drives.effort[j] / (DRIVEN_SHARE * stiction + 1e-9)
    yielded = drives.yielded[j] + drives.rested[j] * clip(1.0 - helped, 0.0, 1.0) * step
    drives.yielded[j], drives.last_creep[j] = clip(yielded, min(creep, 0.0), max(creep, 0.0)), creep
    drives.effort[j] += gain(EFFORT_RATE, dt) * (effort - drives.effort[j])
    resting = drives.rested[j] + gain(RESTING_RATE, dt) * (1.0 - drives.rested[j])
    drives.rested[j] = min(resting, drives.sticking[j])
    doubt = model.wander[j] * (1.0 - abs(drives.terms[Term.COULOMB, j]))
    drives.loaded[j] = creep - doubt * (creep - drives.yielded[j])


@compiled
def stiction_range(drives: Drives, j: int, slack: float) -> tuple[float, float]:
    """The slightest creep tells which half of it applies."""
    creep = CREEP_WEIGHT * drives.loaded[j]
    return slack * (larger(creep, 0.0) - 1.0), slack * (1.0 - larger(-creep, 0.0))


@compiled
def beyond_stiction(
    model: DriveModel,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    j: int,
    dt: float,
) -> float:
    """Return the least external torque that explains the joint."""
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
    effort = sample.tau[j] - drives.predicted[j] + drives.friction[j]
    _follow_yield(model, drives, j, effort, observer.stiction[j], dt)
    low, high = stiction_range(drives, j, slack)
    return float(centred + clip(-centred, low - unseen, high + unseen))
