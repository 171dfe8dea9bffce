"""From the kernel's budget to the stopping force as people are told it."""

import math

import numpy as np

from torquewatch.monitor.kernel.allow.budget import BIN_RATIO, Tally
from torquewatch.monitor.kernel.allow.step import stated_force
from torquewatch.monitor.kernel.allow.table import NO_ALLOWANCE, Allowance
from torquewatch.monitor.kernel.state import KernelState
from torquewatch.records import Array, StoppingForce, StoppingForces

# An allowance is given as the reason once all of them add this share to the calibrated force.
RAISED_SHARE = 0.25
# Ordinary work passes what calibration saw for moments, which is no cause to calibrate again.
WARNED_TIME_SHARE = 0.05
UNCALIBRATED = "there is no calibration"
NO_TORQUES = "no usable torques have come"
RECOVERING = "a recovery is under way"
WEAK_LEVER = "a force against this motion has little lever on the joints"


def stopping_force_of(state: KernelState, ceiling_n: float, is_calibrated: bool) -> StoppingForce:
    budget, force_n = state.budget, stated_force(state)
    if math.isinf(force_n):
        reason = Allowance.DRIVES_OFF.reason if state.power.limp else NO_TORQUES
        reason = RECOVERING if state.recovery.left_s > 0 else reason
        return StoppingForce(None, None, {}, ceiling_n, reason)
    parts = {Allowance(k).name.lower(): round(n, 1) for k, n in enumerate(budget.parts_n.tolist())}
    return StoppingForce(
        force_n=round(force_n, 1),
        calibrated_n=round(budget.calibrated_n, 1),
        allowances_n={name: part_n for name, part_n in parts.items() if part_n},
        ceiling_n=ceiling_n,
        reason=_reason(force_n, budget.parts_n, ceiling_n, is_calibrated),
        warning=None if budget.unseen == NO_ALLOWANCE else _warning("Now", budget.unseen),
    )


def stopping_forces_of(
    tally: Tally, joints: int, ceiling_n: float, is_calibrated: bool
) -> StoppingForces | None:
    elapsed_s = tally.seconds.cumsum()
    if not elapsed_s[-1]:
        return None
    median_n = BIN_RATIO ** int(np.searchsorted(elapsed_s, elapsed_s[-1] / 2))
    unseen = tally.unseen_s.sum() / elapsed_s[-1]
    warning = _warning(f"For {unseen:.0%} of the time", int(tally.unseen_s.argmax()))
    return StoppingForces(
        median=round(min(median_n, tally.worst_n), 1),
        worst=round(tally.worst_n, 1),
        watched_s=float(elapsed_s[-1]),
        t_s=tally.worst_t,
        q=tally.worst_q[:joints].round(4).tolist(),
        tip_m=tally.worst_tip.round(3).tolist(),
        reason=_reason(tally.worst_n, tally.worst_parts_n, ceiling_n, is_calibrated),
        warning=warning if unseen > WARNED_TIME_SHARE else None,
    )


def _warning(when: str, allowance: int) -> str:
    return (
        f"{when} {Allowance(allowance).reason}, so a push on its body may need several times the "
        "usual force. Calibrate again on the work as it is now."
    )


def _reason(force_n: float, parts_n: Array, ceiling_n: float, is_calibrated: bool) -> str | None:
    largest, calibrated_n = Allowance(int(parts_n.argmax())), force_n - parts_n.sum()
    if not is_calibrated and calibrated_n > parts_n.sum():
        return UNCALIBRATED
    if force_n > ceiling_n and calibrated_n > parts_n.sum():
        return WEAK_LEVER
    return largest.reason if parts_n.sum() > RAISED_SHARE * calibrated_n else None
