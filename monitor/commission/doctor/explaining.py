"""Puts into words what the search has mended, and what a recording cannot show."""

import math
from collections.abc import Iterator

import numpy as np

from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.commission.doctor.search import angle
from torquewatch.monitor.commission.doctor.trial import Trial, rms

AT_REST = "If it is not, its torques are reversed: give every joint torque_sign = -1 instead."


def explain(first: Trial, last: Trial) -> Iterator[Finding]:
    was, now, names = first.mends, last.mends, first.model.robot.joints
    before = np.array([joint.error_as_read for joint in first.joints])
    after = np.array([joint.error for joint in last.joints])
    j = int(np.argmax(before / (after + 0.01 * rms(first.tau) + 1e-9)))
    evidence = f"Mended, the error of {names[j]} falls from {before[j]:.2g} to {after[j]:.2g}."
    for j, name in enumerate(names):
        if now.reads[j] != j or now.torque_reads[j] != j:
            what, other = (
                ("readings", now.reads) if now.reads[j] != j else ("torques", now.torque_reads)
            )
            yield Finding(Code.SWAPPED, name, f"Its {what} come as {names[other[j]]}'s. {evidence}")
        if now.position_factor[j] < 0:
            yield Finding(Code.SIGN, name, f"It turns against the URDF's axis. {evidence}")
        if now.shift[j]:
            degrees = math.degrees(now.shift[j])
            yield Finding(
                Code.ZERO, name, f"Its zero is {degrees:.0f}° from the URDF's. {evidence}"
            )
    if now.lacks_gravity != was.lacks_gravity:
        if last.declared.lacks_payload:
            what = "leave out the weight of the arm, and of the declared tool and payload"
        elif now.lacks_gravity:
            what = "leave out the arm's weight" + ", but hold its load's" * last.shows_payload
        else:
            what = "do hold the arm's weight"
        yield Finding(Code.GRAVITY_MISSING, None, f"The torques {what}. {evidence}")
    if degrees := round(math.degrees(angle(now.gravity_m_s2, was.gravity_m_s2))):
        how = "upside down" if degrees == 180 else f"tilted by {degrees}°"
        doubt = "" if last.has_motion else f" {AT_REST}"
        yield Finding(
            Code.TILTED, None, f"The base is {how} from what is declared. {evidence}{doubt}"
        )


def unknowns(trial: Trial) -> list[str]:
    def names(chosen: np.ndarray) -> str:
        return ", ".join(np.array(trial.model.robot.joints)[chosen])

    scale, unknown = trial.model.robot.torque_scale, []
    rubs = np.array([joint.friction for joint in trial.joints]) > 0.02 * scale
    if not trial.has_motion:
        unknown.append("The arm hardly moves, so swaps, a tilt, wrong zeros and lag cannot show.")
    if (still := ~trial.moves).any() and trial.has_motion:
        unknown.append(f"{names(still)} did not move, so a swap among them cannot show.")
    if (unloaded := ~trial.loaded).any():
        unknown.append(f"{names(unloaded)} carried too little load to confirm a scale.")
    if (mute := unloaded & ~rubs).any():
        unknown.append(f"{names(mute)} showed too little friction to tell a reversed torque.")
    if not trial.moves.any() or not trial.loaded.any():
        unknown.append("Without motion under load, a computed or external torque may not show.")
    if trial.mends.lacks_gravity and not trial.shows_payload:
        unknown.append(
            "No heavy load is declared or signalled, so it cannot show whether the torques lack "
            "a payload's weight too. Before the arm picks parts, record it with their signal."
        )
    unknown.append(
        "A scale from 0.75 to 2, or from 0.5 on a light joint, passes for the URDF's own error. "
        "Mistakes that hardly change gravity's torques, as among light wrist joints, may pass too. "
        "The URDF of a similar arm may pass, or show as a scale on every joint or as wrong zeros."
    )
    return unknown
