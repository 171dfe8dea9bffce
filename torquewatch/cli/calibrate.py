"""`torquewatch calibrate`."""

import contextlib
from argparse import Namespace
from pathlib import Path

from torquewatch.cli.common import given_settings, named_robot, state_dir
from torquewatch.cli.doctor import show_findings
from torquewatch.config.adjustments import calibration_path, load_adjustments
from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.config.robots import read_urdf
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output, write_whole
from torquewatch.loading import make_model, make_monitor
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.urdf_export import identified_urdf
from torquewatch.monitor.commission.assess.own_work import OwnWork
from torquewatch.monitor.commission.calibrate.readiness import (
    Readiness,
    passed_its_checks,
    readiness,
    stopping_force_in,
)
from torquewatch.monitor.events.places import STATIONS_FOUND, in_words, seen_in_words
from torquewatch.monitor.setup.defaults import calibration_warnings
from torquewatch.offline.commissioning import (
    calibrate_checked,
    separate,
    try_examining,
    without_the_work,
)
from torquewatch.offline.opening import read_whole
from torquewatch.terminal import show, show_table, tell

NOT_READY_SUFFIX = ".not-ready.json"


def main(args: Namespace) -> int:
    settings = given_settings(args)
    robot = named_robot(args, settings)
    _check_outputs(args, robot)
    loaded = read_whole(args.logs, robot, settings)
    previous = args.previous and load_calibration(args.previous)
    if previous:
        make_monitor(loaded.robot, args.previous, Settings())  # Refuses another arm's.
    checkup = try_examining(loaded)
    try:
        separated = separate(loaded)
        checkup = without_the_work(loaded, checkup, separated)
    finally:
        # A mistake may be why the data is refused.
        if checkup and checkup.findings:
            show_findings(checkup)
    taught_in, taught = _taught_before(args, loaded.settings, loaded.robot)
    calibration, work = calibrate_checked(loaded, checkup, separated, taught)
    extras = {}
    if args.report:
        from torquewatch.offline.report import commissioning_report

        extras[args.report] = commissioning_report(
            loaded, separated.recordings, calibration, previous, work
        )
    if args.urdf:
        model = make_model(loaded.robot, calibration, loaded.settings)
        extras[args.urdf] = identified_urdf(read_urdf(robot), model)
    judged = readiness(calibration, loaded.robot, work)
    keeps_old = not judged.is_ready and _holds_a_ready_one(args.out, loaded.robot)
    out = str(Path(args.out).with_suffix(NOT_READY_SUFFIX)) if keeps_old else args.out
    calibration.save(out)
    for path, text in extras.items():
        write_whole(path, text.encode(errors="replace"))
    _show_summary(calibration, work, loaded.settings)
    if taught and taught.work:
        show(f"It keeps the places that {taught_in} was taught, {len(taught.work.taught)} in all.")
        show("`torquewatch teach` lists them, and removes those that are no longer needed.")
        show()
    _show_readiness(judged)
    show(f"Wrote {' and '.join([out, *extras])}. Its checksum is {calibration.checksum}.")
    for warning in calibration_warnings(calibration) if calibration.report.mistakes else ():
        tell(f"WARNING: {warning}")
    if keeps_old:
        tell(f"{args.out} holds a calibration that is ready, so it was kept as it is.")
    return int(keeps_old)


def _taught_before(
    args: Namespace, settings: Settings, robot: Robot
) -> tuple[str, Calibration | None]:
    """Return the calibration that this one succeeds and its name, if it was taught anything.

    What a run was taught on its dashboard is in the state folder, in place of the file's own.
    """
    folder = state_dir(Namespace(state_dir=None), settings)
    paths = [args.previous] if args.previous else [settings.robot.calibration, args.out]
    for path in filter(None, paths):
        with contextlib.suppress(InputError):
            found = load_calibration(path)
            with contextlib.suppress(InputError, OSError):  # Another user's folder may be closed.
                stored = load_adjustments(folder, robot.model_hash)
                if stored.calibration and stored.calibration_basis == found.checksum:
                    found = load_calibration(calibration_path(folder, stored.calibration))
            if found.model_hash == robot.model_hash and found.work and found.work.taught:
                return str(path), found
    return "", None


def _holds_a_ready_one(path: str, robot: Robot) -> bool:
    try:
        old = load_calibration(path)
    except InputError:
        return False
    return old.model_hash == robot.model_hash and passed_its_checks(old, robot)


def _check_outputs(args: Namespace, robot: str) -> None:
    outputs = [args.out, *filter(None, (args.report, args.urdf))]
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError(args.out, "two outputs have one name", "Give each its own")
    for path in outputs:
        check_output(path, [*args.logs, robot, args.config, args.previous])


def _show_summary(calibration: Calibration, work: OwnWork, settings: Settings) -> None:
    report = calibration.report
    show(
        f"{calibration.robot}: {report.usable_s:.0f} s of usable data "
        f"at {1 / calibration.sample_period_s:.0f} Hz."
    )
    if calibration.with_measured_velocity is None:
        show("Velocity is estimated from positions, since dq is absent or the noisier of the two.")
    if sliding := ", ".join(calibration.sliding_joints):
        show(f"For the sliding joints ({sliding}), read N for Nm and m for rad.")
    for section in (_show_accuracy, _show_coverage):
        show()
        section(calibration)
    show()
    _show_sensitivity(calibration)
    show()
    show(stopping_force_in(work))
    if (scale := settings.detection.threshold_scale) != 1:
        show(f"That is for your threshold_scale of {scale:g}. The table is for a scale of 1.")
    show()
    if calibration.work and calibration.work.stations:
        _show_stations(calibration.work)
    for seen in report.profiles or ():
        show(seen_in_words(seen))
        show()
    for warning in report.warnings:
        show(f"Warning: {warning}")
    if report.warnings:
        show()


def _show_readiness(judged: Readiness) -> None:
    show(judged.headline)
    for reason in judged.reasons:
        show(f"  {reason}")
    for step in judged.next_steps:
        show(f"  Next: {step}")
    show()


def _show_stations(work: LearnedWork) -> None:
    show(STATIONS_FOUND)
    for number, station in enumerate(work.stations, 1):
        show(f"  {number}. {in_words(station)}")
    show()


def _show_accuracy(calibration: Calibration) -> None:
    report = calibration.report
    show(f"Torque error on data left out of the fit, in {report.folds} turns:")
    columns = (report.before.rms_nm, report.after.rms_nm, report.before.nmae, report.after.nmae)
    show_table(
        ("joint", "RMS before [Nm]", "RMS after [Nm]", "NMAE before", "NMAE after"),
        (
            (joint, f"{rms_before:.2f}", f"{rms:.2f}", f"{nmae_before:.1%}", f"{nmae:.1%}")
            for joint, rms_before, rms, nmae_before, nmae in zip(
                calibration.joints, *columns, strict=True
            )
        ),
        align="<>>>>",
    )


def _show_coverage(calibration: Calibration) -> None:
    tuning = calibration.with_measured_velocity or calibration.with_estimated_velocity
    covered = tuning.thresholds.coverage
    show("Motion covered; thresholds widen beyond it:")
    show_table(
        ("joint", "position [rad]", "speed [rad/s]"),
        (
            (
                joint,
                f"{covered.position_min[j]:+.2f} to {covered.position_max[j]:+.2f}",
                f"-{covered.speed_backward[j]:.2f} to +{covered.speed_forward[j]:.2f}"
                if covered.moved[j]
                else "did not move",
            )
            for j, joint in enumerate(calibration.joints)
        ),
        align="<>>",
    )


def _show_sensitivity(calibration: Calibration) -> None:
    typical = calibration.report.sensitivity
    show("What stops the arm at a typical moment of this motion:")
    joints = zip(calibration.joints, typical.sudden_nm, typical.steady_nm, strict=True)
    show_table(
        ("", "sudden push", "slow squeeze at rest"),
        [
            *((joint, f"{sudden:.1f} Nm", f"{steady:.1f} Nm") for joint, sudden, steady in joints),
            (
                "at the tool",
                f"{typical.sudden_at_tool_n:.0f} N ",
                f"{typical.steady_at_tool_n:.0f} N ",
            ),
        ],
        align="<>>",
    )
