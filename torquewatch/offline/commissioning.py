"""Checks logs, and calibrates an arm from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.joints import TORQUE
from torquewatch.hardware.logs.formats import LogLike
from torquewatch.loading import RobotLike
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.commission.calibrate.work import Separated, separate_work
from torquewatch.monitor.commission.doctor import diagnose
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.offline.mending import changed_lines, mended_settings, with_fixes
from torquewatch.offline.opening import LoadedLogs, read_whole

# A fit takes a payload in, and a slow rate is no error of the model.
HARMLESS_TO_A_FIT = (Code.PAYLOAD, Code.RATE)


@dataclass(frozen=True)
class Checkup:
    """`lines` is the TOML that turns the settings into `mended`."""

    findings: list[Finding]
    unknown: list[str]
    mended: Settings
    lines: str


def examine(loaded: LoadedLogs) -> Checkup:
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
    diagnosis = diagnose(loaded.recordings, nominal_model(loaded.robot, settings), currents)
    before, after = mended_settings(settings, log, loaded.robot, diagnosis)
    findings = with_fixes(diagnosis.findings, before, after)
    return Checkup(findings, diagnosis.unknown, after, changed_lines(before, after))


def calibrate(
    logs: LogLike | Iterable[LogLike], robot: RobotLike, settings: Settings | None = None
) -> Calibration:
    """Learn an arm's dynamics and thresholds from logs of ordinary motion."""
    loaded = read_whole(logs, robot, settings)
    checkup, separated = try_examining(loaded), separate(loaded)
    return calibrate_checked(loaded, without_the_work(loaded, checkup, separated), separated)


def try_examining(loaded: LoadedLogs) -> Checkup | None:
    """Data in pieces too short for the doctor may still do for a calibration."""
    try:
        return examine(loaded)
    except InputError:
        return None


def without_the_work(
    loaded: LoadedLogs, checkup: Checkup | None, separated: Separated
) -> Checkup | None:
    """A process force can pass for a wrong gain. A real mistake shows without the work too."""
    if not (checkup and separated.has_work):
        return checkup
    if all(finding.code in HARMLESS_TO_A_FIT for finding in checkup.findings):
        return checkup
    return try_examining(replace(loaded, recordings=separated.recordings)) or checkup


def separate(loaded: LoadedLogs) -> Separated:
    nominal = nominal_model(loaded.robot, loaded.settings)
    return separate_work(loaded.recordings, nominal, loaded.settings)


def calibrate_checked(
    loaded: LoadedLogs, checkup: Checkup | None, separated: Separated
) -> Calibration:
    calibration = calibrate_recordings(loaded.recordings, loaded.robot, loaded.settings, separated)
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
    return calibration
