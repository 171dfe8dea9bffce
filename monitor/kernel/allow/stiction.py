"""A joint at rest can hold any friction within a range, so torque inside it shows nothing."""

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.kernel.allow.constants import CREEP_WEIGHT
from torquewatch.monitor.kernel.estimate.drive import DriveModel, Drives
from torquewatch.monitor.kernel.estimate.dynamics import Links
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, larger


@compiled
def centred_residual(sample: CurrentSample, drives: Drives, j: int) -> float:
    return float(drives.predicted[j] - drives.sticking[j] * drives.friction[j] - sample.tau[j])


@compiled
def stiction_range(drives: Drives, j: int, slack: float) -> tuple[float, float]:
    creep = CREEP_WEIGHT * drives.creep[j]
    return slack * (larger(creep, 0.0) - 1.0), slack * (1.0 - larger(-creep, 0.0))


@compiled
def beyond_stiction(
    model: DriveModel,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    j: int,
) -> float:
    """Return the least external torque that explains the joint.

    The slightest creep tells which half of the range applies.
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
