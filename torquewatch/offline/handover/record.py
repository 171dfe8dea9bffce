"""The hand-over record: one HTML file, to be printed, filled in at the cell and signed."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from torquewatch.files import unreadable
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.assess.verdict import Point, Verdict
from torquewatch.offline.assessing import Assessment, Study
from torquewatch.offline.handover import findings
from torquewatch.offline.handover.picture import path_picture
from torquewatch.offline.report.markup import (
    Html,
    box,
    form,
    heading,
    image,
    numbered,
    page,
    paragraph,
    remarks,
    table,
    together,
)

DIGITS = 16
SIGNERS = ("Measured by", "Handed over by", "Accepted by")


def handover_record(study: Study, files: Sequence[str]) -> str:
    """`files` are those that the assessment was made from."""
    result, robot = study.result, study.monitor.model.robot
    cell = study.monitor.settings.robot.name or robot.name
    verdict = [findings.worst_sentence(result.worst), findings.ADVICE]
    kind = "ready" if result.within_limits else "unready"
    sections = [
        box([heading(findings.headline(result)), *map(paragraph, verdict)], kind),
        remarks(result.warnings),
        image(path_picture(study, "png"), "The tool's path, coloured by the force of a clamp"),
        paragraph(f"The numbers mark where to measure for the {result.worst.region}."),
        *_cell(study, cell, files),
        *(part for one in result.regions for part in _region(one, result, robot)),
        *_stops(result),
        heading("Assumptions"),
        numbered(result.assumptions),
        together(_signatures()),
    ]
    return page(f"Hand-over record: {cell}", sections)


def _cell(study: Study, cell: str, files: Sequence[str]) -> Iterator[Html]:
    monitor, robot = study.monitor, study.monitor.model.robot
    # The service's settings may be secret, and have no bearing on a force.
    settings = monitor.settings
    deciding = [settings.detection, settings.work, settings.profiles, settings.body_regions]
    in_force = [deciding, monitor.thresholds, monitor.model.tool, monitor.in_force.nominal.payload]
    digest = hashlib.sha256(msgspec.json.encode(in_force, order="sorted")).hexdigest()
    rows = [
        ("Cell", f"{cell}: the arm {robot.name}, with {robot.n} joints up to {robot.tip}"),
        ("Date", f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}"),
        ("Release", f"torquewatch {version('torquewatch')}"),
        ("Motion", f"{study.result.duration_s:.0f} s of recordings"),
        ("Calibration checksum", str(monitor.in_force.checksum)),
        ("Model checksum", robot.model_hash),
        ("Limits and loads checksum", digest[:DIGITS]),
        *((Path(path).name, _fingerprint(Path(path))) for path in files),
    ]
    yield heading("The cell")
    yield table((), rows, numbers=False)


def _fingerprint(path: Path) -> str:
    """A bag is a folder, whose files count in the order of their names."""
    parts = sorted(path.rglob("*")) if path.is_dir() else [path]
    if not (parts := [part for part in parts if part.is_file()]):
        return "no checksum, since it is no file"
    digest = hashlib.sha256()
    for part in parts:
        try:
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise unreadable(part, "file", error) from error
    return f"SHA-256 begins {digest.hexdigest()[:DIGITS]}"


def _region(verdict: Verdict, result: Assessment, robot: Robot) -> Iterator[Html]:
    yield heading(f"A clamped {verdict.region}")
    yield paragraph(findings.limits_sentence(verdict))
    yield table(findings.LINK_HEADER, findings.link_rows(verdict))
    if verdict.stretches:
        yield heading("Stretches over a limit", 3)
        yield from map(paragraph, findings.cost_sentences(verdict, result.duration_s))
        rows = findings.stretch_rows(verdict)
        unbroken = [(times.replace(" ", "\xa0", 2), *rest) for times, *rest in rows]
        yield table(findings.STRETCH_HEADER, unbroken)
    points = list(enumerate(verdict.gauge_points, 1))
    yield together(
        [
            heading(f"Where to measure for the {verdict.region}", 3),
            paragraph(
                f"Jog the arm to these positions of {', '.join(robot.joints)}, "
                "in degrees or, for a slide, in mm. Fix a "
                "gauge of this region's stiffness so that it just touches the point, and faces its "
                "motion. Then run the program from its start. Places and directions are along the "
                "base's axes."
            ),
            table(
                ("No.", "Joint positions", "Place [m]", "Direction"),
                (_where(number, point, robot) for number, point in points),
                numbers=False,
            ),
        ]
    )
    header = "No.", "Point", "Speed [m/s]", "Stated peak / held [N]"
    readings = form(
        (*header, "Read peak [N]", "Read held [N]", "Initials"),
        (
            (
                str(k),
                findings.label(p),
                f"{p.speed_m_s:.3f}",
                f"{p.peak_n:.0f} / {p.held_n:.0f}",
                *[""] * 3,
            )
            for k, p in points
        ),
    )
    caution = "If a reading is over the stated force, an assumption fails, and no figure holds."
    yield together([heading(f"Readings for the {verdict.region}", 3), paragraph(caution), readings])


def _where(number: int, point: Point, robot: Robot) -> tuple[str, ...]:
    def listed(values: Sequence[float], decimals: int) -> str:
        return ", ".join(f"{round(value, decimals) + 0.0:.{decimals}f}" for value in values)

    q = np.multiply(point.q, np.where(robot.slides, 1000, 180 / np.pi)).tolist()
    return str(number), listed(q, 1), listed(point.at_m, 3), listed(point.direction, 2)


def _stops(result: Assessment) -> Iterator[Html]:
    if not result.test_stops:
        return
    header = "Recording", "At [s]", "Fastest joint [rad/s]", "Reaction [ms]", "Braking [ms]"
    rows = (
        (
            Path(halt.log).name,
            f"{halt.t_s:.2f}",
            f"{halt.joint_rad_s:.2f}",
            f"{1000 * halt.reaction_s:.0f}",
            f"{1000 * halt.braking_s:.0f}",
        )
        for halt in result.test_stops
    )
    yield together([heading("Test stops"), table(header, rows)])


def _signatures() -> Iterator[Html]:
    yield heading("Signatures")
    yield paragraph(
        "This record holds for the program, tool, load, calibration and settings above. Assess and "
        "measure again after a change to any of them."
    )
    yield form(("Force gauge", "Serial number", "Last calibrated"), [("", "", "")])
    yield form(
        ("", "Name and company", "Date", "Signature"), ((who, "", "", "") for who in SIGNERS)
    )
