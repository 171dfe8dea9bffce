"""An actuator that loses torque, whether or not its reading shows the loss."""

import math

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import NO_JOINT, FlagPerJoint, PerJoint, Record
from torquewatch.monitor.kernel.detect.constants import (
    COLLAPSE_SHARE,
    COLLAPSED_S,
    DEAD_S,
    DEAD_SHARE,
    FALLING_SHARE,
    FALLING_WEIGHT_SHARE,
    LONE_FALL,
    MISSED_SHARE,
    RECENT_TORQUE_RATE,
    TORQUE_RATE,
    WEAK_MISFIT,
    WEAK_S,
    WEAK_SHARE,
    WEAK_SPREAD,
    ZERO_S,
)
from torquewatch.monitor.kernel.detect.features import Features
from torquewatch.monitor.kernel.detect.thresholds import Thresholds
from torquewatch.monitor.kernel.estimate.drive import Drives
from torquewatch.monitor.kernel.estimate.dynamics import Arm, Links
from torquewatch.monitor.kernel.estimate.observer import Band, Observer
from torquewatch.monitor.kernel.intake.sample import CurrentSample
from torquewatch.monitor.kernel.maths import gain, larger
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Events, is_open, report
from torquewatch.monitor.permit.freshness import Clock

SEVERAL_JOINTS = -2


class Actuators(Record):
    smooth_tau: PerJoint  # The reading, lagged a little [N m].
    recent_tau: PerJoint  # And lagged more [N m].
    heat: PerJoint  # Its mean square [N^2 m^2].
    zero_s: PerJoint  # How long it has been exactly zero where torque is needed.
    dead_s: PerJoint  # How long the joint has seemed dead.
    collapsed: FlagPerJoint  # That began with a sudden fall of its torque.
    # The joint that may be weak, and integrals over time of its model p and its residual e.
    weak_joint: int
    weak_s: float
    weak_p: float
    weak_pp: float
    weak_pe: float
    weak_ee: float


@compiled
def check_dead_drive(
    arm: Arm,
    clock: Clock,
    sample: CurrentSample,
    links: Links,
    drives: Drives,
    observer: Observer,
    features: Features,
    thresholds: Thresholds,
    actuators: Actuators,
    events: Events,
) -> None:
    """Notice a joint that gives no torque at all where it should give a lot."""
    smooth, memory = gain(TORQUE_RATE, clock.dt), gain(RECENT_TORQUE_RATE, clock.dt)
    for j in range(arm.n):
        actuators.smooth_tau[j] += smooth * (sample.tau[j] - actuators.smooth_tau[j])
        actuators.recent_tau[j] += memory * (sample.tau[j] - actuators.recent_tau[j])
        threshold = thresholds.collision[Band.STEADY, j]
        reading, model = (
            abs(actuators.smooth_tau[j]),
            abs(actuators.smooth_tau[j] + observer.external[j]),
        )
        # A dead joint that falls freely agrees with the model, so its weight counts too, less
        # what the work bears of it.
        sliding = 1.0 - drives.sticking[j]
        borne = links.gravity[j] + sliding * drives.friction[j] - observer.explained[j]
        weight = abs(borne) - observer.slack[j]
        needed = larger(model, weight)
        sudden, slides = abs(actuators.recent_tau[j]) > COLLAPSE_SHARE * needed, sliding > 0.5
        # A gear can hold its joint at rest while the motor's torque drifts to nothing.
        unlikely = actuators.zero_s[j] > 0 or sudden or slides or needed > threshold
        missed = sample.tau[j] == 0 and needed > MISSED_SHARE * arm.scale[j] and unlikely
        actuators.zero_s[j] = actuators.zero_s[j] + clock.dt if missed else 0.0
        if actuators.zero_s[j] >= ZERO_S:
            report(events, Cause.TORQUE_LOSS, j, threshold, 1.0)
        # The fall itself widens the threshold, so it is judged by the joint's scale instead.
        falls = weight > FALLING_WEIGHT_SHARE * arm.scale[j] and model < FALLING_SHARE * weight
        reads_dead = (needed > threshold or falls) and reading < DEAD_SHARE * needed
        dropping = features.jerk_lag[2, j] * links.gravity[j] < -0.5 * weight * weight
        falls_anyway = falls and dropping and reading - model > threshold
        if not (reads_dead or falls_anyway):
            actuators.dead_s[j] = 0.0
            continue
        if actuators.dead_s[j] == 0:
            actuators.collapsed[j] = sudden
        # At rest, a push or a load that carries the joint's weight looks the same.
        actuators.dead_s[j] += clock.dt if slides or actuators.collapsed[j] else 0.0
        # A programmed move may need no torque of a joint either, but its joints start together.
        is_carried = model < FALLING_SHARE * weight and sample.tau[j] != 0
        if is_carried and not _speeds_up_alone(arm, sample, features, j):
            continue
        lasting = actuators.dead_s[j] >= DEAD_S and _lone_joint(arm, observer, thresholds) == j
        if lasting or (actuators.collapsed[j] and actuators.dead_s[j] >= COLLAPSED_S):
            report(events, Cause.TORQUE_LOSS, j, threshold, 1.0)


@compiled
def _speeds_up_alone(arm: Arm, sample: CurrentSample, features: Features, j: int) -> bool:
    others = 0.0
    for k in range(arm.n):
        others = larger(others, abs(sample.dq[k] - features.dq_lag[k]) * (k != j))
    return bool(abs(sample.dq[j] - features.dq_lag[j]) >= LONE_FALL * others)


@compiled
def _lone_joint(arm: Arm, observer: Observer, thresholds: Thresholds) -> int:
    """Return the only joint that is over its steady threshold, or a negative number."""
    found = NO_JOINT
    for j in range(arm.n):
        if abs(observer.steady[j]) > thresholds.collision[Band.STEADY, j]:
            if found >= 0:
                return SEVERAL_JOINTS
            found = j
    return found


@compiled
def check_weak_drive(
    arm: Arm,
    observer: Observer,
    thresholds: Thresholds,
    actuators: Actuators,
    events: Events,
    dt: float,
) -> None:
    """Notice one joint whose residual stays a fixed share of its torque as that torque varies.

    No outside force does that. The arm has stopped for a collision by then; this names the cause.
    """
    # A load that has been named can also grow in step with the torque.
    lone = (
        SEVERAL_JOINTS if is_open(events, Cause.PAYLOAD) else _lone_joint(arm, observer, thresholds)
    )
    if lone == SEVERAL_JOINTS or (lone >= 0 and lone != actuators.weak_joint):
        actuators.weak_joint = lone
        actuators.weak_s = actuators.weak_p = actuators.weak_pp = actuators.weak_pe = (
            actuators.weak_ee
        ) = 0.0
    j = actuators.weak_joint
    if j < 0:
        return
    threshold = thresholds.collision[Band.STEADY, j]
    residual = observer.external[j]
    model = actuators.smooth_tau[j] + residual
    if abs(model) < observer.slack[j]:
        return  # That is only stiction, which does keep in step with a push.
    actuators.weak_s += dt
    actuators.weak_p += dt * model
    actuators.weak_pp += dt * model * model
    actuators.weak_pe += dt * model * residual
    actuators.weak_ee += dt * residual * residual
    share = actuators.weak_pe / (actuators.weak_pp + 1e-12)
    misfit = math.sqrt(
        larger(actuators.weak_ee - share * actuators.weak_pe, 0.0) / actuators.weak_s
    )
    spread = math.sqrt(
        larger(
            actuators.weak_pp / actuators.weak_s - (actuators.weak_p / actuators.weak_s) ** 2, 0.0
        )
    )
    strays = abs(observer.steady[j] - share * model) > threshold and actuators.weak_s > WEAK_S
    if misfit > WEAK_MISFIT * threshold or strays or abs(share) < WEAK_SHARE:
        actuators.weak_joint = NO_JOINT
    elif is_open(events, Cause.TORQUE_LOSS) or (
        actuators.weak_s >= WEAK_S and abs(share) * spread > WEAK_SPREAD * threshold
    ):
        # The reading is low where the share is positive, and the joint's output otherwise.
        report(events, Cause.TORQUE_LOSS, j, threshold, share if share > 0 else share / (share - 1))
