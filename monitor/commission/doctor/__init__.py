"""Names what is wrong with a recording, or with the settings that it is read by.

It first asks whether the torques are a live measurement at all. Only then does it search for
mistakes, and it offers their mends only if the log then fits as a healthy one does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.doctor import channels, efforts, health, rate
from torquewatch.monitor.commission.doctor.computed import find_computed
from torquewatch.monitor.commission.doctor.explaining import explain, unknowns
from torquewatch.monitor.commission.doctor.external import (
    external,
    is_plainly_external,
    is_rather_external,
)
from torquewatch.monitor.commission.doctor.findings import Code, Diagnosis, Finding, Mends
from torquewatch.monitor.commission.doctor.lag import judge_lag
from torquewatch.monitor.commission.doctor.moving_base import find_moving_base
from torquewatch.monitor.commission.doctor.search import search
from torquewatch.monitor.commission.doctor.smoothing import (
    Even,
    period_of,
    prepare,
    resample,
    too_little,
    unbroken_runs,
)
from torquewatch.monitor.commission.doctor.torques import (
    common_factor,
    judge_payload,
    judge_torques,
    rough_factors,
)
from torquewatch.monitor.commission.doctor.trial import Trial
from torquewatch.records import Mask, Recording

Currents = Sequence[float | None] | None
SATURATION_MARGIN = 0.98
# What other units on all torques must take off the cost, as the search's mistakes must.
COMMON_FACTOR_PRICE = 0.5
# What taking one slow joint's angle for degrees must take off it.
DEGREES_PRICE = 0.1
NOT_CHECKED = "Signs, scales, order, mounting and lag cannot be checked until that is put right."


def diagnose(
    recordings: Sequence[Recording], model: Model, currents: Currents = None, pulled: bool = False
) -> Diagnosis:
    """`currents` marks torques that are known to be amperes, with each Nm/A that is known too.

    A tool that may be `pulled` up, as by a process's hose, makes the torques read a little weak.
    """
    limits, plain = model.robot.effort_limit, efforts.without_efforts(model)
    if ((needed := efforts.own_weight(model)) > limits).any():
        found = _diagnose(recordings, plain, currents, pulled)
        too_low = efforts.too_low(model, needed, "the arm's own weight")
        return replace(found, findings=[too_low, *found.findings])
    found = _diagnose(recordings, model, currents, pulled)
    misfits = any(finding.code is Code.MISFIT for finding in found.findings)
    if (
        misfits
        and ((needed := efforts.usual_torque(recordings)) > limits).any()
        and not (without := _diagnose(recordings, plain, currents, pulled)).findings
    ):
        return replace(without, findings=[efforts.too_low(model, needed, "this motion")])
    return found


def _diagnose(
    recordings: Sequence[Recording], model: Model, currents: Currents, pulled: bool
) -> Diagnosis:
    robot, period_s = model.robot, period_of(recordings)
    runs = [channels.unwrapped(run, robot) for run in unbroken_runs(recordings, period_s)]
    if held := list(rate.find_held(runs, robot.joints, period_s)):
        return Diagnosis(held, [NOT_CHECKED], Mends.none(model))
    if wrapped := list(channels.find_unsigned(runs, robot.joints)):
        return Diagnosis(wrapped, [NOT_CHECKED], Mends.none(model))
    degrees = _in_degrees(runs, model, period_s)
    to_si, velocity_factor, notes = channels.find_units(runs, robot, period_s, degrees)
    mends = replace(Mends.none(model), position_factor=to_si, velocity_factor=velocity_factor)
    if currents:
        mends = replace(mends, torque_factor=np.array([gain or 1.0 for gain in currents]))
    in_si = [_in_si(run, mends) for run in runs]
    even = [resample(run, model.torque_lag_s) for run in in_si]
    if (smoothed := prepare(even)) is None:
        raise too_little(recordings)
    first, slow = Trial(smoothed, model, mends), rate.check_rows(period_s)
    of_units = [Finding(code, robot.joints[channel], text) for channel, code, text in notes]
    if unusable := _unusable(in_si, first, period_s) or find_moving_base(first):
        return Diagnosis([*of_units, *unusable, *slow], [NOT_CHECKED], Mends.none(model))

    trial, offered, findings = _mend(in_si, even, first, currents, period_s, pulled)
    is_healthy = health.is_healthy(first, trial, offered, findings)
    if is_rather_external(first, trial, is_healthy=is_healthy):
        return Diagnosis([*of_units, external(first), *slow], [NOT_CHECKED], Mends.none(model))
    if not is_healthy or any(code is Code.MISFIT for _, code, _ in notes):
        misfits = [] if is_healthy else health.misfits(first, findings)
        clipped = [finding for finding, _ in _saturation(runs, first, mends, period_s)]
        return Diagnosis([*of_units, *misfits, *clipped, *slow], [NOT_CHECKED], Mends.none(model))
    joint_of = [robot.joints[j] for j in np.argsort(trial.mends.reads)]
    of_units = [Finding(code, joint_of[channel], text) for channel, code, text in notes]
    levels = dict(_saturation(runs, trial, offered, period_s))
    peaks = {str(finding.joint): peak for finding, peak in levels.items() if peak}
    return Diagnosis(
        [*of_units, *findings, *levels, *slow], unknowns(trial), replace(offered, peak_nm=peaks)
    )


def _in_degrees(runs: Sequence[Recording], model: Model, period_s: float) -> Mask:
    """An endless joint's angle is large too, so for a slow joint the torques must bear that out."""
    too_far, too_fast = channels.beyond_radians(runs, model.robot, period_s)
    degrees = too_far | too_fast
    if 2 * degrees.sum() > model.robot.n or not (too_far & ~too_fast).any():
        return degrees

    def cost(degrees: Mask) -> float:
        factor = np.where(degrees, channels.DEGREE, 1.0)
        seen = prepare([resample(replace(r, q=r.q * factor), model.torque_lag_s) for r in runs])
        return Trial(seen, model, Mends.none(model)).cost if seen else np.inf

    for j in np.flatnonzero(too_far & ~too_fast):
        wound = degrees & (np.arange(model.robot.n) != j)
        degrees = degrees if cost(degrees) + DEGREES_PRICE < cost(wound) else wound
    return degrees


def _in_si(run: Recording, mends: Mends) -> Recording:
    dq = None if run.dq is None else run.dq * mends.velocity_factor
    return replace(run, q=run.q * mends.position_factor, dq=dq)


def _unusable(runs: Sequence[Recording], first: Trial, period_s: float) -> list[Finding]:
    """Such torques fit no model, or fit it too well, and would be blamed on some other mistake."""
    if computed := find_computed(runs, first, period_s):
        return [computed]
    if frozen := channels.find_frozen(runs, first.model):
        return [Finding(Code.FROZEN, first.model.robot.joints[j], frozen[j]) for j in frozen]
    return [external(first)] if is_plainly_external(first) else []


def _mend(
    runs: Sequence[Recording],
    even: Sequence[Even],
    first: Trial,
    currents: Currents,
    period_s: float,
    pulled: bool,
) -> tuple[Trial, Mends, list[Finding]]:
    """Return the best explanation, the part of its mends that the log tells, and its findings."""
    start, trial, common = _search_in_any_units(first, currents)
    findings = list(explain(start, trial))
    torques = judge_torques(trial, currents, common, pulled)
    trial, payload, of_payload = judge_payload(torques.trial, first.mends.payload)
    if (torques.untold & trial.bearing).any():
        # A mass is only as well known as the gains that it is weighed by.
        payload, of_payload = first.mends.payload, []
    offered = replace(trial.mends, torque_factor=torques.factors, payload=payload)
    lag_s, of_lag = judge_lag(even, trial, period_s) if trial.has_motion else (offered.lag_s, [])
    if lag_s != offered.lag_s and (in_step := prepare([resample(run, lag_s) for run in runs])):
        trial = Trial(in_step, trial.nominal, replace(trial.mends, lag_s=lag_s))
    return trial, replace(offered, lag_s=lag_s), findings + torques.findings + of_payload + of_lag


def _search_in_any_units(first: Trial, currents: Currents) -> tuple[Trial, Trial, float]:
    """Return where the search started and ended, and the rough factor that it gave the torques.

    In amperes every joint is far off, and rewirings that bring one a little nearer would be kept.
    """
    if currents:
        given = [gain for gain in currents if gain]
        common = float(np.median(given)) if given else common_factor(first)
        start = first.having(torque_factor=np.array([gain or common for gain in currents]))
        return start, search(start), common
    start, best, common = first, search(first), 1.0
    if (factor := common_factor(first)) != 1:
        scaled = first.having(torque_factor=np.full(first.model.robot.n, factor))
        if (found := search(scaled)).cost + COMMON_FACTOR_PRICE < best.cost:
            start, best, common = scaled, found, factor
    if common != 1 and health.is_rewired(start, best):
        # The joints' gains differ, and that alone may have made a rewiring look better.
        each = start.having(torque_factor=rough_factors(start))
        found = search(each)
        if not health.is_rewired(each, found) and found.cost < best.cost + COMMON_FACTOR_PRICE:
            start, best = each, found
    return start, best, common


def _saturation(
    runs: Sequence[Recording], trial: Trial, offered: Mends, period_s: float
) -> Iterator[tuple[Finding, float | None]]:
    """Yield each clipped torque, with the limit to stop the arm at if its gain is known."""
    robot, mends = trial.model.robot, trial.mends
    for channel, (level, share) in channels.find_saturated(runs, period_s).items():
        j = int(np.argsort(mends.torque_reads)[channel])
        level *= abs(offered.torque_factor[j])
        is_known = offered.torque_factor[j] == mends.torque_factor[j]
        unit = f" {robot.unit(j)}" if is_known else ""
        text = (
            f"Its torque is clipped at {level:.3g}{unit} for "
            f"{share:.1%} of its motion, and a contact cannot be felt there. Widen its range; or "
            "stop the arm at that limit."
        )
        peak = float(f"{SATURATION_MARGIN * level:.3g}") if is_known else None
        yield Finding(Code.SATURATED, robot.joints[j], text), peak
