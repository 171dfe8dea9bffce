"""Says from logs what has changed since a calibration, as a running gateway would."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import PayloadSettings, Settings, ZeroSettings
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.doctor import NOT_CHECKED
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.commission.doctor.smoothing import period_of
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.drift.changes import Survey, survey, wear, worn
from torquewatch.monitor.drift.offsets import NONE_IS_OFF
from torquewatch.monitor.drift.places import (
    NARROW,
    Visits,
    count_visits,
    margin_sentence,
    usual_nearness,
)
from torquewatch.monitor.drift.readings import Reader, Reading
from torquewatch.monitor.drift.zeros import fit_of, set_zeros
from torquewatch.monitor.stored import LAYOUT
from torquewatch.offline.commissioning import Checkup
from torquewatch.offline.mending import changed_lines
from torquewatch.offline.opening import LoadedLogs
from torquewatch.records import Recording

# About this many readings are taken, within these times between them.
READINGS, STEPS_S = 1500, (0.05, 0.5)
NAMED_PLACES = 3
# What the bare URDF makes of a load or a moved zero. The calibration knows better.
GUESSES = (Code.PAYLOAD, Code.MISFIT)
HARMLESS = (Code.RATE, Code.CLOCK, Code.EFFORT, Code.SATURATED)
FILLED = ("robot", "tool", "payload")
WEIGH = " `torquewatch weigh` gives its mass and centre."
NO_HALTS = "Whether halts take longer than they did: only a running gateway has the earlier ones."


class Compared(NamedTuple):
    """`margins` has a sentence for each place where the arm usually comes near a stop."""

    checkup: Checkup
    margins: list[str]


def as_calibrated(loaded: LoadedLogs, calibration: Calibration) -> LoadedLogs:
    """Fill in what the settings leave to the calibration. Another arm's is refused."""
    model, given = nominal_model(loaded.robot, loaded.settings, calibration), loaded.settings
    robot = structs.replace(
        given.robot,
        gravity_m_s2=calibration.gravity_m_s2,
        torque_lag_s=model.torque_lag_s,
        torque_lacks_gravity=model.torque_lacks_gravity,
    )
    payload = given.payload or PayloadSettings(**structs.asdict(model.payload))
    settings = structs.replace(given, robot=robot, tool=model.tool, payload=payload)
    return replace(loaded, settings=settings)


def compare(loaded: LoadedLogs, calibration: Calibration, checkup: Checkup) -> Compared:
    """Add what has changed since the calibration to a checkup of the logs `as_calibrated`."""
    checkup = replace(checkup, mended=_unfilled(checkup.mended, loaded, calibration))
    readings, visits = _read(loaded, calibration)
    found = survey(readings, loaded.robot, calibration, loaded.settings) if readings else None
    is_miswired = any(one.code not in (*HARMLESS, *GUESSES) for one in checkup.findings)
    if found is None or (is_miswired and not found.fits):
        why = "the above is put right" if found else "a log shows the arm with its drives on"
        untold = f"What has changed since the calibration cannot be told until {why}."
        return Compared(replace(checkup, unknown=[*checkup.unknown, untold]), [])

    joints, findings, mended = calibration.joints, checkup.findings, checkup.mended
    if found.fits:
        findings = [one for one in findings if one.code not in GUESSES]
        mended = structs.replace(mended, payload=loaded.settings.payload)
    if found.zeroing.any():
        in_all = (set_zeros(loaded.settings, calibration) + found.zeroing).round(2).tolist()
        amounts = {name: nm for name, nm in zip(joints, in_all, strict=True) if nm}
        zeros = ZeroSettings(fit=fit_of(calibration), torque_nm=amounts)
        mended = structs.replace(mended, zeros=zeros)
    # As with every fix, no key is given twice. So the first offset has those of all.
    fix = _zero_lines(mended.zeros) if found.zeroing.any() else ""
    tables = checkup.lines.split("\n\n")
    tables = [one for one in tables if not (found.fits and one.startswith("[payload]"))]
    tables.append(changed_lines(structs.replace(mended, zeros=loaded.settings.zeros), mended))
    for change in (
        *wear(found.friction, worn(found.friction), joints, "at calibration"),
        *found.changes,
    ):
        code = Code(change.code)
        own, fix = (fix, "") if code is Code.OFFSET else ("", fix)
        message = change.message + WEIGH * (code is Code.LOAD)
        findings = [*findings, Finding(code, change.joint, message, own)]
    unknown = [
        one for one in checkup.unknown if one != NOT_CHECKED or is_miswired or not found.fits
    ]
    unknown += _unknown(found, joints)
    usual = usual_nearness(visits)
    narrow = sorted((one for one in usual if usual[one] >= NARROW), key=lambda one: -usual[one])
    margins = [f"{margin_sentence(place, usual[place])}." for place in narrow[:NAMED_PLACES]]
    return Compared(Checkup(findings, unknown, mended, "\n\n".join(filter(None, tables))), margins)


def _unfilled(mended: Settings, loaded: LoadedLogs, calibration: Calibration) -> Settings:
    """What `as_calibrated` filled in and nothing has mended is left to the calibration again."""
    given, filled = loaded.settings, as_calibrated(loaded, calibration).settings
    same = [key for key in FILLED if getattr(mended, key) == getattr(filled, key)]
    return structs.replace(mended, **{key: getattr(given, key) for key in same})


def _zero_lines(zeros: ZeroSettings) -> str:
    amounts = (
        f"zeros.torque_nm.{json.dumps(name, ensure_ascii=False)} = {nm}"
        for name, nm in zeros.torque_nm.items()
    )
    return "\n".join([f'zeros.fit = "{zeros.fit}"', *amounts])


def _unknown(found: Survey, joints: list[str]) -> Iterator[str]:
    if untold := [name for name, one in zip(joints, found.friction, strict=True) if np.isnan(one)]:
        yield (
            f"Wear of {', '.join(untold)}. That takes a joint with notable friction that moves "
            "both ways, with the load and the motion of the calibration."
        )
    if found.refusal not in (None, NONE_IS_OFF):
        yield f"A zero to set. {found.refusal}"
    yield NO_HALTS


def _read(loaded: LoadedLogs, calibration: Calibration) -> tuple[list[Reading], Visits]:
    readings: list[Reading] = []
    visits: Visits = {}
    period_s = period_of(loaded.recordings)
    step_s = np.clip(period_s * sum(map(len, loaded.recordings)) / READINGS, *STEPS_S)
    rows, n = max(1, round(step_s / period_s)), loaded.robot.n
    for recording in loaded.recordings:
        monitor = Monitor(
            loaded.robot, calibration, loaded.settings, has_velocity=recording.dq is not None
        )
        reader, peaks = Reader(LAYOUT, n), []
        for start in range(0, len(recording), rows):
            peak = _run(monitor, recording[start : start + rows])
            if reading := reader.read(monitor.checkpoint().memory):
                readings.append(reading)
                peaks.append(peak)
        if peaks:
            nearness, q = zip(*peaks, strict=True)
            count_visits(visits, loaded.robot, q, nearness)
    return readings, visits


def _run(monitor: Monitor, part: Recording) -> tuple[float, list[float]]:
    """Return the highest nearness, and the pose at it."""
    peaks = []

    def note(signals: Signals) -> None:
        if len(signals):
            nearest = signals[signals["nearness"].argmax()]
            q = nearest["q"][: part.q.shape[1]].tolist()
            peaks.append((min(float(nearest["nearness"]), 1.0), q))

    monitor.run(part, note)
    monitor.take_events()
    return max(peaks)
