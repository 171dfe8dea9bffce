"""An actuator that loses torque, whether or not its reading shows the loss."""

import math

from torquewatch.monitor.kernel.events import is_open, report
from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import NO_JOINT, Band, Cause, Record
from torquewatch.monitor.kernel.maths import gain, larger

SMOOTHING_RATE = 80.0
MEMORY_RATE = 16.0
# A push or a hard brake can take a joint's torque through zero, but not drop it there at once.
DEAD_SHARE = 0.04
COLLAPSE_SHARE = 0.33
COLLAPSED_S = 0.1
DEAD_S = 1.0
FALLING_SHARE = 0.65
FALLING_WEIGHT_SHARE = 0.08
# A reading of exactly zero is no noise and no push, so it counts even below the thresholds.
MISSED_SHARE = 0.04
ZERO_S = 0.25

WEAK_S = 1.5
WEAK_SHARE = 0.2
WEAK_SPREAD = 0.5
WEAK_MISFIT = 0.4
SEVERAL_JOINTS = -2


@compiled
def check_dead_drive(setup: Record, now: Record) -> None:
    """Notice a joint that gives no torque at all where it should give a lot."""
    smooth, memory = gain(SMOOTHING_RATE, now.dt), gain(MEMORY_RATE, now.dt)
    for j in range(setup.n):
        now.smooth_tau[j] += smooth * (now.tau[j] - now.smooth_tau[j])
        now.recent_tau[j] += memory * (now.tau[j] - now.recent_tau[j])
        threshold = now.threshold[Band.STEADY.value, j]
        reading, model = abs(now.smooth_tau[j]), abs(now.smooth_tau[j] + now.external[j])
        # A dead joint that falls freely agrees with the model, so its weight counts too.
        weight = abs(now.gravity[j] + now.friction[j]) - now.slack[j]
        needed = larger(model, weight)
        missed = now.tau[j] == 0 and needed > MISSED_SHARE * setup.scale[j]
        now.zero_s[j] = now.zero_s[j] + now.dt if missed else 0.0
        if now.zero_s[j] >= ZERO_S:
            report(now, Cause.TORQUE_LOSS.value, j, threshold, 1.0)
        # The fall itself widens the threshold, so it is judged by the joint's scale instead.
        falls = weight > FALLING_WEIGHT_SHARE * setup.scale[j] and model < FALLING_SHARE * weight
        reads_dead = (needed > threshold or falls) and reading < DEAD_SHARE * needed
        dropping = now.jerk_lag[2, j] * now.gravity[j] < -0.5 * weight * weight
        falls_anyway = falls and dropping and reading - model > threshold
        if not (reads_dead or falls_anyway):
            now.slack_s[j] = 0.0
            continue
        if now.slack_s[j] == 0:
            now.collapsed[j] = abs(now.recent_tau[j]) > COLLAPSE_SHARE * needed
        now.slack_s[j] += now.dt
        lasting = now.slack_s[j] >= DEAD_S and _lone_joint(setup, now) == j
        if lasting or (now.collapsed[j] and now.slack_s[j] >= COLLAPSED_S):
            report(now, Cause.TORQUE_LOSS.value, j, threshold, 1.0)


@compiled
def _lone_joint(setup: Record, now: Record) -> int:
    """Return the only joint that is over its steady threshold, or a negative number."""
    found = NO_JOINT
    for j in range(setup.n):
        if abs(now.steady[j]) > now.threshold[Band.STEADY.value, j]:
            if found >= 0:
                return SEVERAL_JOINTS
            found = j
    return found


@compiled
def check_weak_drive(setup: Record, now: Record, dt: float) -> None:
    """Notice one joint whose residual stays a fixed share of its torque as that torque varies.

    No outside force does that. The arm has stopped for a collision by then; this names the cause.
    """
    # A load that has been named can also grow in step with the torque.
    lone = SEVERAL_JOINTS if is_open(now, Cause.PAYLOAD.value) else _lone_joint(setup, now)
    if lone == SEVERAL_JOINTS or (lone >= 0 and lone != now.weak_joint):
        now.weak_joint = lone
        now.weak_s = now.weak_p = now.weak_pp = now.weak_pe = now.weak_ee = 0.0
    j = now.weak_joint
    if j < 0:
        return
    threshold = now.threshold[Band.STEADY.value, j]
    residual = now.external[j]
    model = now.smooth_tau[j] + residual
    now.weak_s += dt
    now.weak_p += dt * model
    now.weak_pp += dt * model * model
    now.weak_pe += dt * model * residual
    now.weak_ee += dt * residual * residual
    share = now.weak_pe / (now.weak_pp + 1e-12)
    misfit = math.sqrt(larger(now.weak_ee - share * now.weak_pe, 0.0) / now.weak_s)
    spread = math.sqrt(larger(now.weak_pp / now.weak_s - (now.weak_p / now.weak_s) ** 2, 0.0))
    strays = abs(now.steady[j] - share * model) > threshold and now.weak_s > WEAK_S
    if misfit > WEAK_MISFIT * threshold or strays or abs(share) < WEAK_SHARE:
        now.weak_joint = NO_JOINT
    elif is_open(now, Cause.TORQUE_LOSS.value) or (
        now.weak_s >= WEAK_S and abs(share) * spread > WEAK_SPREAD * threshold
    ):
        # The reading is low where the share is positive, and the joint's output otherwise.
        report(
            now, Cause.TORQUE_LOSS.value, j, threshold, share if share > 0 else share / (share - 1)
        )
