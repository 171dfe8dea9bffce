"""Whether a calibration is ready for shadow mode, why, and what to record next."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import PurePath
from typing import NamedTuple

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_report import FalseStop
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.assess.forces import NEVER_N
from torquewatch.monitor.commission.assess.own_work import NEAR_SHARE, OwnWork
from torquewatch.monitor.commission.calibrate import quality
from torquewatch.monitor.permit.causes import BY_NAME
from torquewatch.records import EventKind
from torquewatch.wording import median_and_worst

LISTED_STOPS, NEAR_M = 3, 0.25
# More touches that stop the arm than these, and one for each such time, are no accidents.
FEW_TOUCHES, TOUCHES_APART_S = 2, 120.0
# Some directions always have little lever.
MISSED_SHARE = 0.25
SHADOW = (
    "Run with --shadow through a whole shift, from a cold start. If it would have stopped for "
    "nothing, record that work and calibrate on it too."
)


@dataclass(frozen=True)
class Readiness:
    is_ready: bool
    reasons: list[str]
    next_steps: list[str]
    bars: Sequence[str] = ()  # Those of the reasons for which it is not ready.

    @property
    def headline(self) -> str:
        return "Ready for shadow mode." if self.is_ready else "Not ready for shadow mode."


class _Concern(NamedTuple):
    bars: bool
    reason: str
    remedy: str


def readiness(calibration: Calibration, robot: Robot, work: OwnWork) -> Readiness:
    concerns = [*_concerns(calibration, robot), *_forces_concerns(calibration, work)]
    concerns.sort(key=lambda concern: not concern.bars)
    reasons, remedies = [one.reason for one in concerns], [one.remedy for one in concerns]
    if bars := [one.reason for one in concerns if one.bars]:
        return Readiness(False, reasons, remedies, bars)
    report, typical = calibration.report, calibration.report.sensitivity
    summary = f"The model fits {report.usable_s:.0f} s of usable data."
    if work.forces and typical.sudden_at_tool_n < NEVER_N:
        summary += (
            f" At the tool, a push of about {typical.sudden_at_tool_n:.0f} N or a slow squeeze "
            f"of about {work.forces.median:.0f} N stops the arm. "
            f"At worst a squeeze takes {work.forces.worst:.0f} N."
        )
    if (planted := report.planted) and planted.count > planted.missed:
        summary += (
            " Each part of the recordings was tried with a calibration that had not seen it. "
            f"Nothing but the listed touches stopped the arm, and {planted.count - planted.missed} "
            f"of {planted.count} planted pushes did, at a median of {planted.median_n:.0f} N and "
            f"nine in ten by {planted.nine_in_ten_n:.0f} N."
        )
    return Readiness(True, [summary, *reasons], [*remedies, SHADOW])


def passed_its_checks(calibration: Calibration, robot: Robot) -> bool:
    """Whether it was ready, as far as its own file tells."""
    is_barred = any(concern.bars for concern in _concerns(calibration, robot))
    return not (is_barred or calibration.report.not_ready)


def _false_stops_concern(calibration: Calibration, stops: list[FalseStop]) -> _Concern:
    first, times = stops[0], "once" if len(stops) == 1 else f"{len(stops)} times"
    places = ", ".join(
        "({:.2f}, {:.2f}, {:.2f}) m ".format(*one.tip_m) + _moment(one.recording, one.t_s)
        for one in stops[:LISTED_STOPS]
    )
    work = calibration.work or LearnedWork()
    is_near = (math.dist(first.tip_m, one.region.tip_m) < NEAR_M for one in work.efforts or ())
    if BY_NAME[first.cause].kind is EventKind.PAYLOAD_CHANGE:
        remedy = (
            "The load changes in a way that was not learned. Record more cycles, or announce it."
        )
    elif any(is_near):
        remedy = "The work's force there varies from cycle to cycle. Record more cycles."
    else:
        remedy = "That motion or force comes too seldom to be learned. Record it more often."
    return _Concern(
        True,
        f"Tried on its own recordings, it stopped the arm {times} for nothing, which is about "
        f"{3600 * len(stops) / calibration.report.usable_s:.0f} times an hour: "
        f"{places}{', and more' * (len(stops) > LISTED_STOPS)}.",
        remedy,
    )


def stopping_force_in(work: OwnWork) -> str:
    if work.forces is None:
        return "No stretch of these recordings is long enough to state the stopping force."
    return median_and_worst(work.forces, _moment(work.worst_in, work.forces.t_s))


def _moment(recording: str, t_s: float) -> str:
    return f"at {t_s:.1f} s of {PurePath(recording).name}"


def _concerns(calibration: Calibration, robot: Robot) -> Iterator[_Concern]:
    report, touches = calibration.report, calibration.report.touches or []
    tuning = calibration.with_measured_velocity or calibration.with_estimated_velocity

    def names(chosen: Iterable[bool]) -> str:
        return ", ".join(compress(robot.joints, chosen))

    if report.mistakes:
        yield _Concern(
            True,
            f"It was made in spite of these mistakes: {', '.join(report.mistakes)}.",
            "Mend the mistakes with `torquewatch doctor`, and calibrate again.",
        )
    if report.false_stops:
        yield _false_stops_concern(calibration, report.false_stops)
    if poor := names(quality.fits_poorly(report.after, tuning.thresholds, robot)):
        yield _Concern(
            True,
            f"The model fits {poor} poorly, so only hard collisions would stop the arm.",
            "The work's forces may fill too much of the time. Add a recording of a dry run."
            if calibration.work and calibration.work.efforts
            else "Check the URDF and the wiring, and record with nothing touching the arm.",
        )
    if (share := quality.doubt_share(touches, report.usable_s)) > quality.MUCH_DOUBT:
        yield _Concern(
            True,
            f"{share:.0%} of the data looks like contact, so the rest is in doubt too.",
            "Make a new recording in which nothing touches the arm and its load does not change.",
        )
    elif (
        stopping := sum(bool(touch.stops) for touch in touches)
    ) > FEW_TOUCHES + report.usable_s / TOUCHES_APART_S:
        yield _Concern(
            True,
            f"{stopping} stretches look like contact and would stop the arm, which is about "
            f"{3600 * stopping / report.usable_s:.0f} times an hour. The warnings give the times.",
            "If nobody touched the arm, its work does not repeat, so announce it with profiles. "
            "Otherwise record again without the touches, or label them.",
        )
    elif touches:
        count = "One stretch was" if len(touches) == 1 else f"{len(touches)} stretches were"
        yield _Concern(
            False,
            f"{count} taken for contact and left out. The warnings give the times.",
            "Check that the arm was touched at those times, as the like will stop it from now on.",
        )
    if (planted := report.planted) and planted.missed > max(1, MISSED_SHARE * planted.count):
        yield _Concern(
            True,
            f"{planted.missed} of {planted.count} pushes that were planted on the tool had not "
            "stopped the arm at the ceiling's force.",
            "Look for poses in which the arm is stretched out, and for raised thresholds.",
        )
    if report.usable_s < quality.SHORT_S:
        yield _Concern(
            True,
            f"Only {report.usable_s:.0f} s of data are usable, too few to show rare errors.",
            "Record two minutes or more of the arm's real work, with its starts and stops.",
        )
    if still := names(not moved for moved in tuning.thresholds.coverage.moved):
        yield _Concern(
            False,
            f"The friction of {still} is unknown, for lack of motion.",
            f"If the work moves {still}, record that too, in both directions.",
        )
    if quality.is_uneven(tuning.thresholds):
        yield _Concern(
            False,
            "Some kind of motion occurs in only one part of the data.",
            "Record each kind of motion several times.",
        )


def _forces_concerns(calibration: Calibration, work: OwnWork) -> Iterator[_Concern]:
    ceiling = f"the ceiling of {work.ceiling_n:.0f} N"
    if stops := work.at_ceiling or work.near_ceiling:
        (name, first), times = stops[0], "once" if len(stops) == 1 else f"{len(stops)} times"
        how_near = (
            f"reach {ceiling}, which would stop the arm"
            if work.at_ceiling
            else f"come within {1 - NEAR_SHARE:.0%} of {ceiling}, which stops the arm"
        )
        yield _Concern(
            bool(work.at_ceiling),
            f"The work's own forces {how_near}. "
            f"That happens {times} in these recordings, first {_moment(name, first.start_s)}.",
            "Press more lightly. Raise detection.ceiling_n only if a person there could bear "
            "that force, or cannot get there.",
        )
    if calibration.report.sensitivity.sudden_at_tool_n > work.ceiling_n:
        yield _Concern(
            False,
            f"In most directions it takes over {work.ceiling_n:.0f} N at the tool to stop the arm.",
            "Decide whether that force is acceptable in this cell.",
        )
