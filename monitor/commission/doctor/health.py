"""Whether a mended log fits as a healthy one does. Unless it does, no mend is offered."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torquewatch.monitor.commission.doctor.findings import Code, Finding, Mends
from torquewatch.monitor.commission.doctor.trial import Trial, rms
from torquewatch.records import Array, Mask

# Of the torque scale. Healthy real arms leave up to 0.04, and one that picks and presses 0.07.
MISFIT_SHARE = 0.08
# A search through many rewirings and lags finds something in any log, so those must leave less:
# this share over all joints. Mistakes of several kinds can fit even another arm's URDF that well.
SEARCHED_SHARE, SEVERAL_KINDS_SHARE = 0.025, 0.013
SEARCHED_KINDS = {Code.SWAPPED, Code.ZERO, Code.TILTED, Code.PAYLOAD, Code.SCALE}
IN_TURNS = " It fits better with its angles taken as turns: try a position_gain of 6.283."
UNTOLD_LEEWAY = 1.5
LIMIT_MARGIN = 0.15
ODD_ZERO_RAD = math.radians(15)
TOO_SMALL = " The torques are too small to hold the arm up: they may be amperes, or external."
RECORD_NEXT = (
    "Check that the URDF is this arm's and that its zeros are right. Then record a minute in which "
    "every joint moves both ways, with one tool and nothing touching the arm."
)


def errors(trial: Trial) -> Array:
    """Return what is unexplained of each torque, in shares of its scale."""
    left = np.array([fit.error / abs(fit.gain) for fit in trial.joints])
    return np.asarray(left / trial.model.robot.torque_scale)


def is_healthy(first: Trial, mended: Trial, offered: Mends, findings: Sequence[Finding]) -> bool:
    """`mended` has the likeliest value of every mend, even of those that are not `offered`."""
    scale, factors = mended.model.robot.torque_scale, mended.mends.torque_factor
    # A joint's error is no better known than its gain.
    leeway = np.where(offered.torque_factor == factors, 1.0, UNTOLD_LEEWAY)
    left, usual = errors(mended) / leeway, [mended.usual_error(j) for j in range(len(scale))]
    if np.minimum(left, usual / scale / leeway).max() > MISFIT_SHARE:
        return False
    codes, rewired = {finding.code for finding in findings}, is_rewired(first, mended)
    if Code.SCALE in codes and mended.mends.lacks_gravity and not first.mends.lacks_gravity:
        # With neither the arm's weight nor a known scale, too little is left to check against.
        return False
    if (rewired or Code.SCALE in codes) and _fits_in_turns(first, mended.cost):
        return False
    if not rewired and not any((one.code, one.joint) == (Code.LAG, None) for one in findings):
        return True
    if _zero_is_odd(mended):
        return False
    most = SEVERAL_KINDS_SHARE if len(codes & SEARCHED_KINDS) > 1 else SEARCHED_SHARE
    return bool(rms(left) < most and not (_beyond_limits(mended) & _moved(first, mended)).any())


def misfits(first: Trial, tried: Sequence[Finding]) -> list[Finding]:
    """Say how the log fits as it is. `tried` is the best explanation, which was not good enough."""
    robot = first.model.robot
    left = np.array([fit.error_as_read for fit in first.joints]) / robot.torque_scale
    codes = ", ".join(dict.fromkeys(finding.code for finding in tried))
    nearest = f" The likeliest mistakes ({codes}) do not account for it, so no mend is offered."
    advice = nearest if tried else ""
    if _fits_in_turns(first, first.cost):
        advice += IN_TURNS
    elif first.is_weightless:
        advice += TOO_SMALL
    joints = np.flatnonzero(left >= min(left.max(), MISFIT_SHARE))
    return [
        Finding(
            Code.MISFIT,
            robot.joints[j],
            f"It reads {rms(first.tau[:, j]):.3g} where its load takes "
            f"{rms(first.rigid[:, j]):.3g} {robot.unit(j)} RMS, and "
            f"{left[j] * robot.torque_scale[j]:.3g} is unexplained."
            + (f"{advice} {RECORD_NEXT}" if j == joints[-1] else ""),
        )
        for j in map(int, joints)
    ]


def is_rewired(first: Trial, mended: Trial) -> bool:
    keys = "reads", "torque_reads", "position_factor", "shift", "gravity_m_s2", "lacks_gravity"
    return not all(np.array_equal(getattr(first.mends, k), getattr(mended.mends, k)) for k in keys)


def _moved(first: Trial, mended: Trial) -> Mask:
    was, now = first.mends, mended.mends
    return np.asarray((now.reads != was.reads) | (now.position_factor < 0) | (now.shift != 0))


def _zero_is_odd(mended: Trial) -> bool:
    """The search tries quarter turns alone, and the nearest of them improves on any wrong zero."""
    shift = mended.mends.shift
    steps = ODD_ZERO_RAD * np.eye(len(shift))[shift != 0]
    return any(mended.having(shift=shift + step).cost < mended.cost for step in (*steps, *-steps))


def _fits_in_turns(first: Trial, cost: float) -> bool:
    """Angles in turns look like an arm that hardly leaves its zero, and carries little."""
    seen = first.smoothed
    if np.abs(seen.q).max() > 2 or not first.has_motion:
        return False
    factor = np.where(first.model.robot.slides, 1.0, math.tau)
    turned = replace(seen, q=factor * seen.q, dq=factor * seen.dq, ddq=factor * seen.ddq)
    return Trial(turned, first.nominal, first.mends).cost < cost


def _beyond_limits(trial: Trial) -> Mask:
    robot, q = trial.model.robot, trial.states[0]
    low, high = (robot.position_limits.clip(-1e6, 1e6) + LIMIT_MARGIN * np.array([-1, 1])).T
    above_low = np.where(robot.slides, q - low, (q - low) % math.tau)
    beyond = (above_low < 0) | (above_low > high - low)
    return np.asarray((beyond.mean(axis=0) > 0.02) & (high - low > 2.01 * LIMIT_MARGIN))
