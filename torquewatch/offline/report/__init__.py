"""The commissioning report: one HTML file that needs nothing else."""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.assess import forces
from torquewatch.monitor.commission.assess.own_work import OwnWork
from torquewatch.monitor.commission.calibrate.readiness import (
    Readiness,
    readiness,
    stopping_force_in,
)
from torquewatch.monitor.commission.fitting.stretches import Stretch, all_stretches
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.places import STATIONS_FOUND, in_words, seen_in_words
from torquewatch.monitor.kernel.estimate.drive import Term
from torquewatch.offline.opening import LoadedLogs
from torquewatch.offline.report import figures
from torquewatch.offline.report.markup import (
    Html,
    box,
    heading,
    image,
    page,
    paragraph,
    remarks,
    table,
)
from torquewatch.records import Array, Recording

SHIFT_H = 8
# With no failure in T, a rate over 3 / T is ruled out at 95 %.
RULE_OF_THREE = 3.0
# A cold joint has up to about this much more friction than a warm one.
NOTABLE_FRICTION = 0.25
NOTABLE_OFFSET = 0.5


def commissioning_report(
    loaded: LoadedLogs,
    recordings: Sequence[Recording],
    calibration: Calibration,
    previous: Calibration | None,
    work: OwnWork,
) -> str:
    """`recordings` are the logs with the work and the touches taken out."""
    monitor = Monitor(loaded.robot, calibration, loaded.settings)
    earlier = Monitor(loaded.robot, previous).model if previous else None
    stretches = all_stretches(recordings, monitor.model, monitor.in_force.estimates_velocity)
    seen = figures.observe(stretches, monitor)
    sections = [
        *_verdict(readiness(calibration, loaded.robot, work)),
        *_summary(calibration),
        *_stopping_force(work, loaded.settings.detection.threshold_scale),
        *(_stations(calibration.work, recordings, monitor.model) if calibration.work else ()),
        *(paragraph(seen_in_words(one)) for one in calibration.report.profiles or ()),
        *_accuracy(calibration, seen, monitor.model),
        heading("Friction"),
        paragraph("Dots are the torque that is left for friction while the joint slides."),
        image(figures.friction(seen, monitor.model, earlier), "Friction against speed, by joint"),
        *(_drift(monitor, earlier, seen) if earlier else ()),
        heading("Coverage"),
        paragraph("Time spent by position and speed. Beyond the box, thresholds widen."),
        image(figures.coverage(seen, monitor), "Time by position and speed, by joint"),
        *_forces(monitor, stretches),
        *_false_stops(calibration.report.usable_s / 3600),
    ]
    return page(f"Commissioning report: {calibration.robot}", sections)


def _verdict(judged: Readiness) -> Iterator[Html]:
    parts = [
        heading(judged.headline),
        *map(paragraph, judged.reasons),
        heading("What to do next", 3),
        *map(paragraph, judged.next_steps),
    ]
    yield box(parts, "ready" if judged.is_ready else "unready")


def _summary(calibration: Calibration) -> Iterator[Html]:
    report, tool, payload = calibration.report, calibration.tool, calibration.payload
    yield paragraph("torquewatch is not a certified safety function, and this is no certificate.")
    rows = {
        "Calibration checksum": calibration.checksum,
        "Model": calibration.model_hash,
        "Release": version("torquewatch"),
        "Recordings": ", ".join(Path(name).name for name in report.recordings),
        "Usable data": f"{report.usable_s:.0f} s at {1 / calibration.sample_period_s:.0f} Hz",
        "Declared": f"tool {tool.mass_kg:g} kg, payload {payload.mass_kg:g} kg, "
        f"gravity {list(calibration.gravity_m_s2)} m/s²",
    }
    yield table((), rows.items(), numbers=False)
    yield remarks(report.warnings)


def _stopping_force(work: OwnWork, scale: float) -> Iterator[Html]:
    yield heading("The stopping force")
    yield paragraph(stopping_force_in(work))
    yield paragraph(
        "It is the slow squeeze on the tool, against its motion, that stops the arm. The "
        "recordings were replayed with their stations and profiles, at a threshold_scale of "
        f"{scale:g}. It errs on the high side. The ceiling is {work.ceiling_n:.0f} N."
    )


def _stations(work: LearnedWork, recordings: Sequence[Recording], model: Model) -> Iterator[Html]:
    yield heading("Stations")
    yield paragraph(STATIONS_FOUND)
    rows = ((str(number), in_words(one)) for number, one in enumerate(work.stations, 1))
    yield table((), rows, numbers=False)
    yield image(figures.stations(work, recordings, model), "The tip's path, with the stations")


def _accuracy(calibration: Calibration, seen: figures.Seen, model: Model) -> Iterator[Html]:
    before, after = calibration.report.before, calibration.report.after
    yield heading("Predicted against measured torque")
    yield paragraph(
        "The table is of data left out of the fit. NMAE is the mean error per mean torque. "
        "The plot is of the final model, on the liveliest stretch."
    )
    rows = (
        (
            name,
            *(f"{a.rms_nm[j]:.2f} {model.robot.unit(j)}" for a in (before, after)),
            *(f"{a.nmae[j]:.1%}" for a in (before, after)),
        )
        for j, name in enumerate(calibration.joints)
    )
    yield table(("Joint", "RMS, URDF", "RMS, calibrated", "NMAE, URDF", "NMAE, calibrated"), rows)
    yield image(figures.torques(seen, model), "Predicted and measured torque, by joint")


def _drift(monitor: Monitor, earlier: Model, seen: figures.Seen) -> Iterator[Html]:
    """An offset trades against the links' weights, so the two are compared together."""
    model, robot = monitor.model, monitor.model.robot
    speed, load = np.quantile(np.abs(seen["dq"]), 0.7, axis=0), figures.usual_load(seen)
    poses, still = seen["q"][:: 1 + len(seen["q"]) // 100], np.zeros(robot.n)

    def rubbing(of: Model) -> Array:
        return (of.sliding_friction(speed, load) - of.sliding_friction(-speed, load)) / 2

    def holding(of: Model) -> Array:
        """What is the same in both directions."""
        one_way = (of.sliding_friction(speed, load) + of.sliding_friction(-speed, load)) / 2
        mean: Array = np.mean([of.torque(q, still, still).total for q in poses], axis=0) + one_way
        return mean

    then, now, shift = rubbing(earlier), rubbing(model), holding(model) - holding(earlier)
    assert monitor.calibration is not None
    steady, rows = monitor.calibration.report.sensitivity.steady_nm, []
    for j, name in enumerate(robot.joints):
        unit, known = robot.unit(j), then[j] > 0 and model.drive[Term.COULOMB, j] != 0
        change = now[j] / then[j] - 1 if known else 0.0
        notes = ["friction"] * bool(abs(change) > NOTABLE_FRICTION)
        notes += ["offset"] * bool(abs(shift[j]) > NOTABLE_OFFSET * steady[j])
        friction = (
            f"{then[j]:.2f} {unit}",
            f"{now[j]:.2f} {unit}",
            f"{change:+.0%}" if known else "",
        )
        rows.append(
            (name, f"{speed[j]:.2f}", *friction, f"{shift[j]:+.2f} {unit}", ", ".join(notes))
        )
    yield heading("Drift since the earlier calibration")
    yield paragraph(
        "Friction also falls as a joint warms. The offset is the change in holding torque over "
        "these poses, so a load that was not declared shows in it too."
    )
    yield table(("Joint", "At speed", "Friction then", "Now", "Change", "Offset", "Look at"), rows)


def _forces(monitor: Monitor, stretches: Sequence[Stretch]) -> Iterator[Html]:
    model, in_force, calibration = monitor.model, monitor.in_force, monitor.calibration
    assert calibration is not None
    typical, thresholds = calibration.report.sensitivity, in_force.learned_thresholds
    yield heading("Smallest force that stops the arm")
    ceiling_n = monitor.settings.detection.ceiling_n
    pushes = forces.push_trials(stretches, model, thresholds, ceiling_n)
    yield paragraph(
        f"Pushes that rise in {forces.PUSH_S[0] * 1000:.0f} ms were added to the recorded torques "
        f"at {len(pushes)} moments, and raised until the monitor stopped. At the typical moment "
        f"that takes {_newtons(typical.sudden_at_tool_n)} at the tool, as the median over all "
        f"directions. A squeeze that rises in {forces.SQUEEZE_S[0]:.0f} s, with the arm at rest "
        f"in that pose, takes {_newtons(typical.steady_at_tool_n)}. These are for the bare arm "
        "and any direction, so they differ from the stopping force, which is the figure to "
        "go by for a clamp."
    )
    yield paragraph(
        "Each force acts at the far end of its link; nearer the joint it takes more. A direction "
        f"is blind if it takes over {ceiling_n:.0f} N, and is given along the base's axes. "
        "All figures are for a threshold_scale of 1."
    )
    moments = {"Typical": len(pushes) // 2, "Most sensitive": 0, "Least sensitive": -1}
    for title, index in moments.items():
        push = pushes[index]
        squeeze = forces.squeeze_trial(
            push.q, model, thresholds, in_force.estimates_velocity, ceiling_n
        )
        rows = []
        for link, name in enumerate(model.robot.links):
            pushed, squeezed = (forces.reach_of(model, trial, link) for trial in (push, squeeze))
            newtons = pushed.median_n, pushed.best_n, pushed.worst_n, squeezed.median_n
            rows.append(
                (name, *map(_newtons, newtons), f"{pushed.blind_share:.0%}", _direction(pushed))
            )
        pose = ", ".join(f"{value:.2f}" for value in push.q)
        yield heading(f"{title} moment, in the pose {pose}", 3)
        header = (
            "Link",
            "Push, median",
            "Best direction",
            "Worst direction",
            "Squeeze, median",
            "Blind share",
            "Blindest",
        )
        yield table(header, rows)


def _newtons(force_n: float) -> str:
    return f"{force_n:.0f} N" if force_n < forces.NEVER_N else "never"


def _direction(reach: forces.Reach) -> str:
    if math.isinf(reach.best_n):
        return "all"
    return (
        ""
        if reach.blind is None
        else f"±({', '.join(f'{round(v, 1) + 0.0:g}' for v in reach.blind)})"
    )


def _false_stops(hours: float) -> Iterator[Html]:
    yield heading("False stops")
    yield paragraph(
        f"Even with no false stop, {hours * 60:.1f} minutes support only a rate under "
        f"{RULE_OF_THREE / hours:.0f} an hour, at 95 % confidence. That is the limit of this much "
        f"data, not a forecast. To claim under one in {SHIFT_H} hours, run in shadow mode "
        f"for {RULE_OF_THREE * SHIFT_H:.0f} hours without one."
    )
