"""Answers the service's questions about black boxes.

It runs in a helper process, which lives only while it is needed, because the kernel is large.
"""

from pathlib import Path

import msgspec

from torquewatch.api.preview.questions import (
    NoAnswer,
    Proposal,
    Question,
    Replayed,
    Teach,
    UnderCalibration,
    UnderThresholds,
)
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import packed, unpack_calibration
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.config.settings import parse_settings
from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_reader import McapLog
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.core import Monitor
from torquewatch.offline.opening import recorded_calibration
from torquewatch.offline.replaying import monitor_for, play
from torquewatch.records import EventKind, Notice, NoticeKind
from torquewatch.watcher.calibrations import allowance_of

STOPS = (EventKind.COLLISION, EventKind.TORQUE_LIMIT)
WITH_TOUCHES = (*STOPS, EventKind.CONTACT)


def answer(question: Question) -> Replayed | Proposal | NoAnswer:
    path = Path(question.recording)
    try:
        with McapLog(path) as log:
            robot = _robot_of(log, path)
            if isinstance(question, Teach):
                return _teach(question, robot)
            as_it_ran = play(log, recorded := monitor_for(log, robot, None, None)).events
        with McapLog(path) as log:
            if isinstance(question, UnderThresholds):
                changed, ignored = _under_thresholds(question, log, robot), NoticeKind.THRESHOLDS
            else:
                changed, ignored = _under_calibration(question, log, robot), NoticeKind.CALIBRATION
            events = play(log, changed, ignored=[ignored]).events
    except InputError as error:
        if isinstance(question, Teach):
            return NoAnswer(f"It cannot be taught away: {error.cause}. {error.remedy}.")
        return NoAnswer(f"Its recording cannot be replayed: {error.cause}.")
    kinds = WITH_TOUCHES if changed.settings.detection.stop_on_contact else STOPS
    known = {one.cause for one in recorded.lasting}
    return Replayed(
        stops=[one for one in events if one.kind in kinds],
        as_it_ran=[one for one in as_it_ran if one.kind in WITH_TOUCHES],
        left_open=[one for one in changed.lasting if one.kind in kinds and one.cause not in known],
    )


def _robot_of(log: McapLog, path: Path) -> Robot:
    named = parse_settings(log.setup["settings"], path).robot
    urdf = log.setup["urdf"]
    return parse_urdf(urdf, str(path), base=named.base, tip=named.tip, joint_count=log.joint_count)


def _under_thresholds(question: UnderThresholds, log: McapLog, robot: Robot) -> Monitor:
    monitor = monitor_for(log, robot, None, None)
    if refusal := monitor.apply(Notice(NoticeKind.THRESHOLDS, thresholds=question.thresholds)):
        cause = f"it was recorded under other settings. {refusal.rstrip('.')}"
        raise InputError(log.name, cause, "Give thresholds that they allow")
    return monitor


def _under_calibration(question: UnderCalibration, log: McapLog, robot: Robot) -> Monitor:
    calibration, recorded = unpack_calibration(question.calibration), recorded_calibration(log)
    monitor = monitor_for(log, robot, calibration, None)
    if log.checkpoint and recorded and _untaught(recorded) == _untaught(calibration):
        # With the filters as they were, a stop that nothing touches comes at the very same sample.
        monitor.restore(log.checkpoint, log.layout)
    return monitor


def _untaught(calibration: Calibration) -> Calibration:
    work = msgspec.structs.replace(calibration.work or LearnedWork(), taught=[])
    return msgspec.structs.replace(calibration, work=work)


def _teach(question: Teach, robot: Robot) -> Proposal:
    # It brings SciPy along, which a preview can do without.
    from torquewatch.offline.teaching import teach

    calibration = unpack_calibration(question.calibration)
    taught = teach(question.recording, robot, calibration, only_at_s=question.at_s)
    places = [(allowance_of(one), one.force_n) for one in taught.taught]
    return Proposal(packed(taught.calibration), places, taught.warnings)
