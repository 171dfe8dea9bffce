"""`torquewatch calibrate`."""

from argparse import Namespace

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.cli.compiling import compile_notice
from torquewatch.config.calibration import Calibration
from torquewatch.files import check_output
from torquewatch.offline import calibrate
from torquewatch.terminal import show, show_table


def main(args: Namespace) -> int:
    settings = given_settings(args)
    robot = named_robot(args, settings)
    check_output(args.out, [*args.logs, robot, args.config])
    with compile_notice():
        calibration = calibrate(args.logs, robot, settings)
    calibration.save(args.out)
    report = calibration.report
    show(
        f"{calibration.robot}: {report.usable_s:.0f} s of usable data "
        f"at {1 / calibration.sample_period_s:.0f} Hz."
    )
    if calibration.with_measured_velocity is None:
        show("Velocity is estimated from positions, since dq is absent or the noisier of the two.")
    if sliding := ", ".join(calibration.sliding_joints):
        show(f"For the sliding joints ({sliding}), read N for Nm and m for rad.")
    for section in (_show_accuracy, _show_coverage, _show_sensitivity):
        show()
        section(calibration)
    show()
    for warning in report.warnings:
        show(f"Warning: {warning}")
    show(f"Wrote {args.out}.")
    return 0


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
    show("What stops the arm, as a median over this motion:")
    joints = zip(calibration.joints, typical.sudden_nm, typical.steady_nm, strict=True)
    show_table(
        ("", "sudden push", "slow squeeze"),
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
