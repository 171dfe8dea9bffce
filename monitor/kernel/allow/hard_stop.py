"""The residual is held over the jolt of a stop that the controller itself has made."""

import math

from torquewatch.monitor.build.jit import compiled
from torquewatch.monitor.kernel.allow.constants import (
    BRAKED_SPEED_SHARE,
    BRAKING_S,
    HALTED_JOINTS,
    HALTED_SPEED_SHARE,
    HALTING_S,
    SPIKE_SHARE,
)
from torquewatch.monitor.kernel.allow.stiction import beyond_stiction
from torquewatch.monitor.kernel.estimate.constants import NOISE_SIGMAS
from torquewatch.monitor.kernel.estimate.drive import DriveModel, Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import larger
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.permit.freshness import Clock


@compiled
def read_raw(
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
        observer.fresh[j] = beyond_stiction(model, sample, links, drives, observer, j)
        heading = math.copysign(1.0, observer.raw_dq[j])
        speed = heading * observer.raw_dq[j]
        halts = speed > SLIDING_RAD_S and heading * sample.dq[j] < BRAKED_SPEED_SHARE * speed
        if speed > SLIDING_RAD_S + NOISE_SIGMAS * arm.velocity_noise[j]:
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
