"""Thresholds widen for motion and loads that calibration did not see."""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import PerJoint, Record
from torquewatch.monitor.kernel.allow.constants import (
    FREE_INERTIA,
    FREE_OFFSET,
    FREE_SPEED,
    GRAVITY_SIGMAS,
    HANDOVER_SHARE,
    STRAYED_OFFSET,
    STRAYING_S,
    UNKNOWN_COULOMB,
    UNKNOWN_INERTIA,
    UNKNOWN_STICTION,
    UNKNOWN_VISCOUS,
)
from torquewatch.monitor.kernel.allow.expected import Expected
from torquewatch.monitor.kernel.allow.handover import Handover
from torquewatch.monitor.kernel.allow.table import Allowance
from torquewatch.monitor.kernel.detect.constants import PEAK_FADE_RATE
from torquewatch.monitor.kernel.detect.features import Feature, Features
from torquewatch.monitor.kernel.detect.thresholds import GRAVITY_UNKNOWNS, Thresholds
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links, MassAndMoment, holding_row
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import clip, gain, larger, row
from torquewatch.monitor.permit.freshness import Clock
from torquewatch.records import Array


class Coverage(Record):
    """The motion that calibration saw."""

    moved: PerJoint  # 1 or 0.
    position_min: PerJoint  # [rad]
    position_max: PerJoint  # [rad]
    speed_backward: PerJoint  # [rad/s]
    speed_forward: PerJoint  # [rad/s]
    inertial_torque: PerJoint  # [N m]
    gravity_sigma: PerJoint  # The most that its poses had [N m].
    most_widening: PerJoint  # For speed and pose, before an operator's scale [N m].
    added_load: MassAndMoment  # What it did not carry, about the last joint's origin.
    added_jolt: float  # The share of the torque scale that it adds for each rad/s of `driven_dq`.
    added_breakaway: float  # The share of `Feature.BREAKAWAY` that it adds.
    gravity_covariance: Annotated[Array, GRAVITY_UNKNOWNS, GRAVITY_UNKNOWNS]


@compiled
def update_gravity_sigma(
    arm: Arm, coverage: Coverage, links: Links, drives: Drives, thresholds: Thresholds
) -> None:
    """sigma^2 = y C y^T, with y the joint's row of the gravity regressor in this pose."""
    n, values, covariance = arm.n, thresholds.gravity_row, coverage.gravity_covariance
    lift = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2])
    for j in range(n):
        for link in range(j, n):
            at = 4 * link
            values[at], values[at + 1], values[at + 2], values[at + 3] = holding_row(
                arm, links, j, link, row(links.origin, link), lift
            )
        added = 0.0
        for k in range(4):
            added += values[4 * n - 4 + k] * coverage.added_load[k]
        drives.added_weight[j] = abs(added)
        offset, scale, g = 4 * n + j, 5 * n + j, links.gravity[j]
        variance = covariance[offset, offset] + g * (
            2 * covariance[offset, scale] + g * covariance[scale, scale]
        )
        for a in range(4 * j, 4 * n):
            below = covariance[offset, a] + g * covariance[scale, a]
            for b in range(4 * j, a):
                below += covariance[a, b] * values[b]
            variance += values[a] * (2 * below + covariance[a, a] * values[a])
        thresholds.gravity_sigma[j] = math.sqrt(larger(variance, 0.0))


@compiled
def _strayed(arm: Arm, coverage: Coverage, sample: CurrentSample) -> float:
    """Return, from 0 to 1, how surely a joint that never moved in calibration does so now."""
    outside = 0.0
    for j in range(arm.n):
        if not coverage.moved[j]:
            beyond = larger(
                coverage.position_min[j] - sample.q[j], sample.q[j] - coverage.position_max[j]
            )
            outside = larger(outside, larger(beyond, STRAYING_S * abs(sample.dq[j])))
    return clip((outside - FREE_OFFSET) / STRAYED_OFFSET, 0.0, 1.0)


@compiled
def _for_speed(arm: Arm, coverage: Coverage, sample: CurrentSample, j: int) -> float:
    covered = coverage.speed_forward[j] if sample.dq[j] > 0 else coverage.speed_backward[j]
    faster = larger(abs(sample.dq[j]) - covered - FREE_SPEED - 3 * arm.velocity_noise[j], 0.0)
    share = UNKNOWN_VISCOUS * faster + UNKNOWN_COULOMB * faster / (faster + 3 * covered + 0.01)
    return float(share * arm.scale[j])


@compiled
def widen(
    arm: Arm,
    coverage: Coverage,
    clock: Clock,
    sample: CurrentSample,
    handover: Handover,
    expected: Expected,
    features: Features,
    thresholds: Thresholds,
) -> None:
    fade, strayed = 1.0 - gain(PEAK_FADE_RATE, clock.dt), _strayed(arm, coverage, sample)
    for j in range(arm.n):
        speed = _for_speed(arm, coverage, sample, j)
        harder = features.values[Feature.INERTIA, j] - coverage.inertial_torque[j]
        acceleration = UNKNOWN_INERTIA * larger(harder - FREE_INERTIA * arm.scale[j], 0.0)
        pose = GRAVITY_SIGMAS * larger(thresholds.gravity_sigma[j] - coverage.gravity_sigma[j], 0.0)
        pose += 0.0 if coverage.moved[j] else UNKNOWN_STICTION * strayed * arm.scale[j]
        load = coverage.added_jolt * arm.scale[j] * features.driven_dq[j]
        load += coverage.added_breakaway * features.values[Feature.BREAKAWAY, j]
        handed = abs(handover.weight[j]) + abs(handover.inertia[j]) if handover.left_s > 0 else 0.0
        handed *= HANDOVER_SHARE
        widening = min(speed + pose, coverage.most_widening[j])
        widening += acceleration + load + handed + expected.widening[j]
        thresholds.widening[j] *= fade
        if widening > thresholds.widening[j]:
            thresholds.widening[j], most = widening, expected.widening[j]
            thresholds.widened_for[j] = expected.widened_for
            for part, allowance in (
                (speed, Allowance.SPEED.value),
                (acceleration, Allowance.ACCELERATION.value),
                (pose, Allowance.POSE.value),
                (load, Allowance.LOAD.value),
                (handed, Allowance.HANDOVER.value),
            ):
                if part > most:
                    most, thresholds.widened_for[j] = part, allowance
