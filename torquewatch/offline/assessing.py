"""The force of a clamp at the arm's halt, along the cycle that some logs hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from torquewatch.config.body import body_region
from torquewatch.config.settings import Settings
from torquewatch.config.stopping import LONGEST_REACTION_S, USUAL_RESONANCE_HZ
from torquewatch.errors import InputError
from torquewatch.hardware.logs.formats import LogLike
from torquewatch.hardware.logs.log import MAX_WHOLE_SAMPLES, NEW_EPISODE
from torquewatch.loading import CalibrationLike, RobotLike
from torquewatch.monitor.commission.assess import clamp, sites
from torquewatch.monitor.commission.assess.halts import Halt, Stop
from torquewatch.monitor.commission.assess.survey import EVERY_S, Cycle, Survey, Surveyor, cycle_of
from torquewatch.monitor.commission.assess.verdict import Judge, Point, Verdict
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.setup.defaults import calibration_warnings
from torquewatch.offline.opening import listed, open_for
from torquewatch.offline.replaying import OF_LAST_SAMPLE, monitor_for
from torquewatch.records import EventKind, Notice, NoticeKind, Recording

RESONANCES_HZ = (1.0, 1000.0)
# More of the motion than this must not go unassessed in silence.
UNWATCHED_SHARE = 0.05
# A test stop speaks for speeds up to this many times its own.
TESTED_FACTOR = 1.5
ENOUGH_TEST_STOPS = 3


@dataclass(frozen=True)
class Assessment:
    """`worst` is of all regions, and `assumptions` holds all that the logs do not show."""

    within_limits: bool
    worst: Point
    regions: list[Verdict]
    stop: Stop
    test_stops: list[Halt]
    duration_s: float
    assumptions: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Study:
    """An assessment, and what its picture and its record are made from."""

    result: Assessment
    judges: list[Judge]
    monitor: Monitor


def assess(
    logs: LogLike | Iterable[LogLike],
    robot: RobotLike,
    calibration: CalibrationLike = None,
    settings: Settings | None = None,
    *,
    body: str | Iterable[str],
    reaction_s: float | None = None,
    resonance_hz: float | None = None,
) -> Assessment:
    """Return the force with which each body region would be clamped, along the logs' motion."""
    regions = [body] if isinstance(body, str) else list(body)
    return study(logs, robot, calibration, settings, regions, reaction_s, resonance_hz).result


def study(
    logs: LogLike | Iterable[LogLike],
    robot: RobotLike,
    calibration: CalibrationLike,
    settings: Settings | None,
    regions: Sequence[str],
    reaction_s: float | None,
    resonance_hz: float | None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Study:
    if reaction_s is not None and not 0 <= reaction_s <= LONGEST_REACTION_S:
        cause = f"{reaction_s:g} is not from 0 to {LONGEST_REACTION_S:g} s"
        raise InputError("--reaction-s", cause, "Give seconds, such as 0.05 for 50 ms")
    if resonance_hz is not None and not RESONANCES_HZ[0] <= resonance_hz <= RESONANCES_HZ[1]:
        raise InputError(
            "--resonance-hz", f"no arm swings at {resonance_hz:g} Hz", "Give 1 to 1000"
        )
    if not regions:
        raise InputError("--body", "it is missing", "Name a region, such as hand")
    given, surveys, monitors, warnings = listed(logs), [], list[Monitor](), []
    for number, one in enumerate(given):
        with open_for(one, robot, settings, number + 1) as log:
            monitor = monitor_for(log, robot, calibration, settings)
            if monitor.calibration is None:
                raise InputError("--calibration", "it is missing", "Calibrate the arm first")
            if not monitors:
                # The first log's own stand in for what is not given, in all of them.
                robot, settings = monitor.model.robot, monitor.settings
                calibration = monitor.calibration
                for name in regions:
                    body_region(name, monitor.settings)
            monitors.append(monitor)
            progress = partial(_tell_share, on_progress, number, len(given))
            surveys.append(surveyed(log.name, log.blocks(), monitor, progress))
            warnings += log.warnings
    found = judged(surveys, monitors, regions, reaction_s, resonance_hz)
    return replace(found, result=replace(found.result, warnings=warnings + found.result.warnings))


def _tell_share(tell: Callable[[float], None], done: int, count: int, share: float) -> None:
    tell((done + share) / count)


def surveyed(
    name: str,
    blocks: Iterable[Recording | Notice],
    monitor: Monitor,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Survey:
    """The calibration stays that of the monitor, whatever the run took up."""
    parts, commands, count = [], defaultdict[int, list[Callable[[], object]]](list), 0
    unused = monitor.checkpoint().memory

    def forget_last_sample() -> None:
        monitor.restore(replace(monitor.checkpoint(), memory=unused), OF_LAST_SAMPLE)

    def tell(notice: Notice) -> None:
        if not (notice.kind is NoticeKind.SILENCE and 0 < notice.seconds <= monitor.timeout_s):
            monitor.apply(notice)

    for block in blocks:
        if isinstance(block, Recording):
            parts.append(block)
            if (count := count + len(block)) > MAX_WHOLE_SAMPLES:
                cause = f"it has over {MAX_WHOLE_SAMPLES:,} samples"
                raise InputError(name, cause, "Give some cycles of each program")
        elif block is NEW_EPISODE:
            commands[count].append(forget_last_sample)
        elif block.kind is not NoticeKind.CALIBRATION:
            commands[count].append(partial(tell, block))
    if not parts:
        raise InputError(name, "it holds no samples", "Record some cycles of the work")
    return Surveyor(monitor, _joined(name, parts), commands).survey(on_progress)


def _joined(name: str, parts: list[Recording]) -> Recording:
    """What only some blocks have is no number in the others, but for an unused velocity."""
    columns: dict[str, Any] = {"dq": None}
    for key in (field.name for field in fields(Recording) if field.name not in ("name", "contact")):
        values = [getattr(part, key) for part in parts]
        if (like := next((one for one in values if one is not None), None)) is not None:
            lacking = 0.0 if key == "dq" else np.nan
            columns[key] = np.concatenate(
                [
                    np.full((len(part), *like.shape[1:]), lacking) if one is None else one
                    for part, one in zip(parts, values, strict=True)
                ]
            )
    return Recording(name, **columns)


def judged(
    surveys: Sequence[Survey],
    monitors: Sequence[Monitor],
    regions: Sequence[str],
    reaction_s: float | None = None,
    resonance_hz: float | None = None,
) -> Study:
    monitor = monitors[0]
    halts, warnings = _test_stops(surveys)
    stop = Stop.of(halts, reaction_s)
    cycle = cycle_of(surveys, stop) if any(one.pieces for one in surveys) else None
    if cycle is None or not len(cycle.moment):
        cause = "the tip or a link's end never moves in it while the monitor can see"
        raise InputError(
            surveys[0].log, cause, "Record some cycles of the work, with the drives on"
        )
    hz = resonance_hz or USUAL_RESONANCE_HZ
    judges = [
        Judge(cycle, name, clamp.Clamp(body_region(name, monitor.settings), stop, hz))
        for name in dict.fromkeys(regions)
    ]
    verdicts = [judge.verdict() for judge in judges]
    worst = max(
        verdicts, key=lambda one: (one.worst.is_over, one.worst.peak_n / one.allowed_peak_n)
    )
    result = Assessment(
        within_limits=not worst.worst.is_over,
        worst=worst.worst,
        regions=verdicts,
        stop=stop,
        test_stops=halts,
        duration_s=round(sum(one.duration_s for one in surveys), 3),
        assumptions=_assumptions(surveys, monitors, judges, resonance_hz),
        warnings=[
            *calibration_warnings(monitor.calibration),
            *warnings,
            *_stop_warnings(stop, halts, cycle),
            *_log_warnings(surveys, monitors, cycle),
        ],
    )
    return Study(result, judges, monitor)


def _test_stops(surveys: Sequence[Survey]) -> tuple[list[Halt], list[str]]:
    """Black boxes may overlap, so a test stop is known by its time and its pose."""
    halts, unused = dict[object, Halt](), dict[object, str]()
    for survey in surveys:
        for event in survey.events:
            if event.cause == "no_halt":
                cause = f"at {event.start_s:.2f} s the arm did not obey a stop"
                remedy = "No force can be stated for it. Mend the stop, test it, and record again"
                raise InputError(survey.log, cause, remedy)
            if event.cause != "test_stop":
                continue
            key = event.start_s, *(event.q or ())
            if halt := survey.halt_of(event):
                halts.setdefault(key, halt)
            else:
                unused[key] = (
                    f"The test stop at {event.start_s:.2f} s of {survey.log} is not used: the log "
                    "lacks part of it, or the program itself was slowing down."
                )
    return list(halts.values()), [text for key, text in unused.items() if key not in halts]


def _stop_warnings(stop: Stop, halts: list[Halt], cycle: Cycle) -> Iterable[str]:
    if not halts:
        yield (
            "No test stop is in these logs, so the arm's halt is assumed. Add the recordings of "
            f"{ENOUGH_TEST_STOPS} test stops at the cycle's highest speed."
        )
        return
    measured_s = Stop.of(halts, None).reaction_s
    if stop.reaction_s < measured_s:
        yield f"The test stops show a reaction of {1000 * measured_s:.0f} ms, longer than is given."
    if len(halts) < ENOUGH_TEST_STOPS:
        yield f"A relay's delay varies from stop to stop, so make {ENOUGH_TEST_STOPS} test stops."
    if (fastest := cycle.contacts.joint_rad_s.max()) > TESTED_FACTOR * stop.up_to_rad_s:
        yield (
            f"The test stops reach {stop.up_to_rad_s:.2f} rad/s and the cycle {fastest:.2f}, where "
            "the braking is assumed to take longer. Make one at the highest speed."
        )


def _log_warnings(
    surveys: Sequence[Survey], monitors: Sequence[Monitor], cycle: Cycle
) -> Iterable[str]:
    unseen_s = cycle.unwatched_s + sum(one.broken_s for one in surveys)
    if unseen_s > UNWATCHED_SHARE * EVERY_S * len(np.unique(cycle.moment)):
        yield (
            f"{unseen_s:.1f} s are not assessed: the monitor was settling, the drives were off, "
            "the arm was guided by hand, or the samples are broken."
        )
    for survey, monitor in zip(surveys, monitors, strict=True):
        hits = [one for one in survey.events if one.kind is EventKind.COLLISION]
        if hits:
            yield (
                f"The monitor finds {len(hits)} collision{'s' * (len(hits) > 1)} in {survey.log}, "
                f"the first at {hits[0].start_s:.2f} s. The forces around each are less certain."
            )
        if (forces := monitor.stopping_forces) and forces.warning:
            yield forces.warning


def _assumptions(
    surveys: Sequence[Survey],
    monitors: Sequence[Monitor],
    judges: Sequence[Judge],
    resonance_hz: float | None,
) -> list[str]:
    model, first = monitors[0].model, judges[0].clamp
    load_kg = max(one.most_load_kg for one in surveys)
    harder = max(judge.rigid_factor() for judge in judges)
    is_changed = any(one.in_force.own_thresholds for one in monitors)
    origin = "as given" if resonance_hz else "a default for a collaborative arm"
    return [
        first.stop.sentence,
        "The body part cannot give way, and is met head-on by the tool or by the middle or the end "
        f"of a link. One such clamp is tried every {EVERY_S:g} s of the logs, and only their "
        "motion is covered.",
        f"The tool is met at the origin of the link {model.robot.tip}. What reaches beyond that "
        "is not covered, and neither are edges, pressure, or a pinch between two links.",
        "The stop request is that of the monitor itself at each moment, with every allowance and "
        + (
            "the thresholds that an operator had set."
            if is_changed
            else "the settings' thresholds."
        ),
        f"The arm gives way as a spring on which its effective mass swings at "
        f"{first.resonance_hz:g} Hz ({origin}). A rigid arm would press up to "
        f"{harder:.1f} times as hard.",
        f"The effective mass counts the links, the rotors, and a tool and load of up to "
        f"{load_kg:.2f} kg. {sites.rotor_sentence(model)}",
        f"The drives give at most {sites.DRIVE_HEADROOM:g} times their peak torque limit. That can "
        "lower a force, but never to within a limit.",
        "The arm holds its position after the halt, and does not draw back. The robot's own "
        "collision detection is given no credit.",
        f"A margin of {clamp.MARGIN - 1:.0%} is added to the force that the drives build up.",
        *(_region_sentence(judge, monitors[0].settings) for judge in judges),
    ]


def _region_sentence(judge: Judge, settings: Settings) -> str:
    region = judge.clamp.region
    is_own = judge.name in settings.body_regions
    origin = "the settings" if is_own else "ISO/TS 15066:2016, Annex A, from secondary sources"
    return (
        f"The {judge.name} has a stiffness of {region.stiffness_n_m / 1000:g} N/mm, and may bear "
        f"{judge.allowed_peak_n:g} N at the peak and {region.clamping_n:g} N held ({origin})."
    )
