"""Checks logs, and calibrates an arm from them."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.joints import TORQUE
from torquewatch.hardware.logs.formats import LogLike
from torquewatch.loading import RobotLike
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.commission.assess.own_work import OwnWork, replay_own_work
from torquewatch.monitor.commission.calibrate.readiness import readiness
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.commission.calibrate.work import Separated, in_own_order, separate_work
from torquewatch.monitor.commission.doctor import diagnose
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.kernel.detect.constants import MAIN_JOINTS
from torquewatch.offline.mending import changed_lines, mended_settings, with_fixes
from torquewatch.offline.opening import LoadedLogs, read_whole

# A fit takes a payload in, and a slow rate is no error of the model.
HARMLESS_TO_A_FIT = (Code.PAYLOAD, Code.RATE)
REWIRINGS = (Code.SIGN, Code.SWAPPED, Code.ZERO)
# A tool that presses for this share of the time does a process.
PROCESS_SHARE = 0.15
ANY_PAYLOAD = (Code.PAYLOAD, None)
HIDDEN_BY_WORK = (
    "The arm's work puts forces on the tool that could hide a wrong gain, or a mistake in the "
    "wrist. To check those, record a minute of motion in which it touches and carries nothing."
)


@dataclass(frozen=True)
class Checkup:
    """`lines` is the TOML that turns the settings into `mended`."""

    findings: list[Finding]
    unknown: list[str]
    mended: Settings
    lines: str


def examine(loaded: LoadedLogs, pulled: bool = False) -> Checkup:
    log, settings = loaded.logs[0], loaded.settings
    assert log.joints is not None
    currents = log.currents
    if currents is not None:
        given = [log.joints.gain(TORQUE, channel) for channel in range(log.joint_count)]
        if all(given):
            currents = None
        elif any(given):
            log.check_torques()
        else:
            currents = [currents[channel] for channel in log.joints.channels(TORQUE)]
    diagnosis = diagnose(
        in_own_order(loaded.recordings), nominal_model(loaded.robot, settings), currents, pulled
    )
    before, after = mended_settings(settings, log, loaded.robot, diagnosis)
    findings = with_fixes(diagnosis.findings, before, after)
    return Checkup(findings, diagnosis.unknown, after, changed_lines(before, after))


def calibrate(
    logs: LogLike | Iterable[LogLike],
    robot: RobotLike,
    settings: Settings | None = None,
    *,
    previous: Calibration | None = None,
) -> Calibration:
    """Learn an arm's dynamics and thresholds from logs of ordinary motion.

    What the `previous` calibration of this arm was taught is kept.
    """
    return calibrate_loaded(read_whole(logs, robot, settings), previous)


def calibrate_loaded(loaded: LoadedLogs, previous: Calibration | None) -> Calibration:
    if previous:
        nominal_model(loaded.robot, Settings(), previous)  # Refuses another arm's.
    checkup, separated = try_examining(loaded), separate(loaded)
    checkup = without_the_work(loaded, checkup, separated)
    return calibrate_checked(loaded, checkup, separated, previous)[0]


def examine_the_arm(loaded: LoadedLogs) -> Checkup:
    """As `examine`, but what it finds must show without the arm's work too."""
    checkup = examine(loaded)
    if checkup.findings and loaded.logs[0].currents is None:
        with contextlib.suppress(InputError):  # A real mistake may look like contact throughout.
            return without_the_work(loaded, checkup, separate(loaded)) or checkup
    return checkup


def try_examining(loaded: LoadedLogs, pulled: bool = False) -> Checkup | None:
    """Data in pieces too short for the doctor may still do for a calibration."""
    try:
        return examine(loaded, pulled)
    except InputError:
        return None


def without_the_work(
    loaded: LoadedLogs, checkup: Checkup | None, separated: Separated
) -> Checkup | None:
    """Return what shows both with the work and without it, as a real mistake does.

    A process force can pass for a wrong gain, and so can the few poses that are left without it, or
    the pull of the tool's hoses.
    """
    if not (checkup and checkup.findings and separated.has_work):
        return checkup
    main_joints = loaded.robot.joints[:MAIN_JOINTS]
    if any(one.code in REWIRINGS and one.joint in main_joints for one in checkup.findings):
        return checkup  # No work is as heavy as the arm, and this would spoil the search for it.
    is_process = separated.forced_share > PROCESS_SHARE
    bare = try_examining(replace(loaded, recordings=separated.recordings), pulled=True)
    if bare is None:
        return checkup
    # Without its loads, a log cannot show whose weight it lacks. But a process may bear the arm.
    is_borne = is_process and not _has(bare, Code.GRAVITY_MISSING, Code.MISFIT)
    if _has(checkup, Code.GRAVITY_MISSING) and not is_borne:
        return checkup
    # A process leaves too few poses to judge the arm as a whole, as for its mounting.
    plain = main_joints if is_process else (None, *main_joints)
    agreed = [one for one in bare.findings if _is_borne_out(one, checkup.findings, plain)]
    if agreed == bare.findings:
        return replace(bare, unknown=[*bare.unknown, *[HIDDEN_BY_WORK] * is_process])
    named = {(one.code, one.joint) for one in agreed}
    if named and named >= {(one.code, one.joint) for one in checkup.findings} - {ANY_PAYLOAD}:
        return checkup
    return Checkup(agreed, [*checkup.unknown, HIDDEN_BY_WORK], loaded.settings, "")


def _has(checkup: Checkup, *codes: Code) -> bool:
    return any(one.code in codes for one in checkup.findings)


def _is_borne_out(
    finding: Finding, with_work: Sequence[Finding], plain: Sequence[str | None]
) -> bool:
    """Work that fits no model hides any mistake, but makes up none in how the arm is wired."""
    if any(one.code is Code.MISFIT for one in with_work):
        is_plain = finding.joint in plain and finding.code not in (Code.SCALE, Code.PAYLOAD)
        if is_plain or finding.code is Code.MISFIT:
            return True
    return any((one.code, one.joint) == (finding.code, finding.joint) for one in with_work)


def separate(loaded: LoadedLogs) -> Separated:
    nominal = nominal_model(loaded.robot, loaded.settings)
    return separate_work(loaded.recordings, nominal, loaded.settings)


def calibrate_checked(
    loaded: LoadedLogs, checkup: Checkup | None, separated: Separated, previous: Calibration | None
) -> tuple[Calibration, OwnWork]:
    given = separated.given, loaded.robot
    taught = previous.work.taught if previous and previous.work else []
    calibration = calibrate_recordings(*given, loaded.settings, separated, taught)
    report = calibration.report
    report.warnings.extend(loaded.warnings)
    if checkup is None:
        report.warnings.append("The data is in pieces too short to be checked for wiring mistakes.")
    for finding in checkup.findings if checkup else ():
        if finding.code is Code.PAYLOAD and separated.has_work:
            continue  # It saw the parts that the arm carries.
        text = f"{finding.joint}: {finding.message}" if finding.joint else finding.message
        report.warnings.append(text)
        if finding.code not in HARMLESS_TO_A_FIT:
            report.mistakes.append(" of ".join(filter(None, (finding.code, finding.joint))))
    work = replay_own_work(*given, calibration, loaded.settings)
    report = structs.replace(
        report, not_ready=list(readiness(calibration, loaded.robot, work).bars)
    )
    return structs.replace(calibration, report=report), work
