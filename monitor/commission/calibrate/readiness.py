"""Whether a calibration is ready for shadow mode, why, and what to record next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from torquewatch.config.calibration import Calibration
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.assess.forces import BLIND_N, NEVER_N
from torquewatch.monitor.commission.calibrate import quality

SHADOW = (
    "Run with --shadow through a whole shift, from a cold start. If it would have stopped for "
    "nothing, record that work and calibrate on it too."
)


@dataclass(frozen=True)
class Readiness:
    is_ready: bool
    reasons: list[str]
    next_steps: list[str]

    @property
    def headline(self) -> str:
        return "Ready for shadow mode." if self.is_ready else "Not ready for shadow mode."


class _Concern(NamedTuple):
    bars: bool
    reason: str
    remedy: str


def readiness(calibration: Calibration, robot: Robot) -> Readiness:
    concerns = sorted(_concerns(calibration, robot), key=lambda concern: not concern.bars)
    reasons, remedies = [one.reason for one in concerns], [one.remedy for one in concerns]
    if any(one.bars for one in concerns):
        return Readiness(False, reasons, remedies)
    report, typical = calibration.report, calibration.report.sensitivity
    summary = f"The model fits {report.usable_s:.0f} s of usable data."
    if typical.sudden_at_tool_n < NEVER_N:
        summary += (
            f" At the tool, a push of about {typical.sudden_at_tool_n:.0f} N or a slow squeeze "
            f"of about {typical.steady_at_tool_n:.0f} N stops the arm."
        )
    return Readiness(True, [summary, *reasons], [*remedies, SHADOW])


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
    if poor := names(quality.fits_poorly(report.after, robot)):
        yield _Concern(
            True,
            f"The model fits {poor} poorly, so only hard collisions would stop the arm.",
            "Check the URDF and the wiring, and record with one load and nothing touching the arm.",
        )
    if (share := quality.doubt_share(touches, report.usable_s)) > quality.MUCH_DOUBT:
        yield _Concern(
            True,
            f"{share:.0%} of the data looks like contact, so the rest is in doubt too.",
            "Make a new recording in which nothing touches the arm and its load does not change.",
        )
    elif touches:
        count = "One stretch was" if len(touches) == 1 else f"{len(touches)} stretches were"
        yield _Concern(
            False,
            f"{count} taken for contact and left out. The warnings give the times.",
            "Check that the arm was touched at those times, as the like will stop it from now on.",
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
    if report.sensitivity.sudden_at_tool_n > BLIND_N:
        yield _Concern(
            False,
            f"In most directions it takes over {BLIND_N:.0f} N at the tool to stop the arm.",
            "Decide whether that force is acceptable in this cell.",
        )
