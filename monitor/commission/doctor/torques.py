"""Once the arm's geometry is right: each torque's sign and scale, and the payload."""

from collections.abc import Sequence

import numpy as np

from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.commission.doctor.search import fit_payload
from torquewatch.monitor.commission.doctor.trial import SMALL_TOOL, Trial, rms
from torquewatch.records import Array, Payload

# With a small tool allowed for, a wrong scale must still explain this much better.
CLEARLY_BETTER = 1.25
# In shares of the torque scale: a load that settles the gain, and the friction of a gear.
HEAVY_SHARE, GEARED_SHARE = 0.08, 0.04
TWINS_AGREE, TWINS_DIFFER = 1.8, 2.7
ROUGH = "It has little load, so this gain is rough: take the maker's if you have it."
PAYLOAD_SIGMAS = 3.0


def judge_torques(
    trial: Trial, currents: Sequence[float | None] | None
) -> tuple[Trial, list[Finding]]:
    robot, signs, sizes = trial.model.robot, np.sign(trial.gains), np.abs(trial.gains)
    reasons: dict[int, str] = {}
    for j in map(int, np.flatnonzero(sizes != 1)):
        as_read, scaled = (trial.error_with_small_tool(j, g) for g in (signs[j], trial.gains[j]))
        # A tool or an offset alone can double what a lightly loaded joint reads.
        is_light = rms(trial.rigid[:, j]) < HEAVY_SHARE * robot.torque_scale[j]
        is_near = is_light and 1 / TWINS_DIFFER < sizes[j] < TWINS_DIFFER
        if trial.loaded[j] and not is_near and as_read > CLEARLY_BETTER * scaled:
            usual = " That is usual for amperes." if 1 / 25 < sizes[j] < 1 / 5 else ""
            reasons[j] = f"It reads {sizes[j]:.3g} times the torque that its load takes.{usual}"
        else:
            sizes[j] = 1.0
    if currents is None:
        reasons |= _by_friction(trial, sizes, list(reasons))
    else:
        reasons |= _as_currents(trial, sizes, list(reasons), currents)
    findings = [Finding(Code.SCALE, robot.joints[j], reasons[j]) for j in sorted(reasons)]
    for j in map(int, np.flatnonzero(signs < 0)):
        fit = trial.joints[j]
        text = (
            "Its torque is reversed: it runs against its load and its friction. Turned round, "
            f"its error falls from {fit.error_as_read:.2g} to {fit.error:.2g}."
        )
        findings.append(Finding(Code.SIGN, robot.joints[j], text))
    factors = [float(f"{factor:.4g}") for factor in trial.mends.torque_factor * signs / sizes]
    return trial.having(torque_factor=np.array(factors)), findings


def _by_friction(trial: Trial, sizes: Array, wrong: list[int]) -> dict[int, str]:
    """A joint with little load shows no scale. But geared joints of one size have much the same
    friction, so one that is trusted, or two that agree, can vouch for it."""
    robot, reasons = trial.model.robot, {}
    scale, friction = robot.torque_scale, np.array([fit.friction for fit in trial.joints]) + 1e-9
    heavy = rms(trial.rigid) > HEAVY_SHARE * scale
    for j in map(int, np.flatnonzero(trial.reverses & ~heavy)):
        twins = trial.reverses & (robot.effort_limit == scale[j]) & (np.arange(robot.n) != j)
        trusted = twins & (heavy | np.isin(np.arange(robot.n), wrong))
        peers = (friction / sizes)[trusted if trusted.any() else twins]
        agree = trusted.any() or (len(peers) > 1 and peers.max() < TWINS_AGREE * peers.min())
        if j in wrong or not agree or np.median(peers) < GEARED_SHARE * scale[j]:
            continue
        ratio = float(friction[j] / np.median(peers))
        if not 1 / TWINS_DIFFER < ratio < TWINS_DIFFER:
            # Where others share the mistake, their factor is the better known.
            shared = [k for k in sizes[wrong] if 1 / TWINS_AGREE < k / ratio < TWINS_AGREE]
            sizes[j] = np.median(shared) if shared else ratio
            reasons[j] = f"Its friction reads {ratio:.2g} times that of joints of its size. {ROUGH}"
    if len(wrong) > 1 and heavy.any() and (sizes[heavy] != 1).all():
        size, usual = np.median(sizes[heavy]), np.median((friction / sizes / scale)[heavy])
        for j in map(int, np.flatnonzero(trial.moves & (sizes == 1) & (usual > GEARED_SHARE))):
            as_read, scaled = np.abs(np.log(friction[j] / scale[j] / usual / np.array([1, size])))
            if scaled < np.log(TWINS_DIFFER) < as_read:
                sizes[j] = size
                reasons[j] = (
                    f"Its friction suggests the loaded joints' factor of {size:.3g}. {ROUGH}"
                )
    return reasons


def _as_currents(
    trial: Trial, sizes: Array, fitted: list[int], currents: Sequence[float | None]
) -> dict[int, str]:
    told = [j for j, channel in enumerate(trial.mends.torque_reads) if currents[channel]]
    sizes[told] = 1.0
    reasons = dict.fromkeys(told, "It reads amperes. The controller's own targets give its Nm/A.")
    known, robot = [*told, *fitted], trial.model.robot
    gains, limits = (
        np.abs(trial.mends.torque_factor) / sizes,
        np.log(robot.effort_limit.clip(0, 1e6)),
    )
    for j in set(range(robot.n)) - set(known):
        reasons[j] = "It reads amperes, and this log cannot show its Nm/A. Record it under load."
        if known:
            like = min(known, key=lambda k: (abs(limits[k] - limits[j]), abs(k - j)))
            sizes[j] = 1 / gains[like]
            reasons[j] = (
                f"It reads amperes. Its Nm/A is assumed to be that of {robot.joints[like]}."
            )
    return reasons


def judge_payload(trial: Trial, declared: Payload) -> tuple[Trial, list[Finding]]:
    """Against a bare URDF, healthy arms seem to carry up to 2.5 % of their own mass."""
    robot = trial.model.robot
    payload, sigma_kg = fit_payload(trial, np.ones(robot.n))
    added_kg = payload.mass_kg - declared.mass_kg if payload else 0.0
    if not payload or abs(added_kg) < max(SMALL_TOOL * robot.mass_kg, PAYLOAD_SIGMAS * sigma_kg):
        return trial.having(payload=declared), []
    text = (
        f"The tool carries about {abs(added_kg):.1f} kg {'more' if added_kg > 0 else 'less'} than "
        "is declared. That includes the URDF's own error; `weigh` is exact after calibrating."
    )
    return trial.having(payload=payload), [Finding(Code.PAYLOAD, None, text)]
