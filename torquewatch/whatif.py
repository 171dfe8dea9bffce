"""Answers the service's questions about black boxes.

It runs in a helper process, which lives only while it is needed, because the kernel is large.
"""

from dataclasses import replace
from pathlib import Path

import msgspec

from torquewatch.api.preview.questions import (
    Conditions,
    NoAnswer,
    Proposal,
    Question,
    Replay,
    Replayed,
    Teach,
)
from torquewatch.config.calibration_packing import packed, unpack_calibration
from torquewatch.config.calibration_taught import with_taught
from torquewatch.config.settings import Settings, parse_settings
from torquewatch.errors import InputError
from torquewatch.hardware.logs.log import Log
from torquewatch.hardware.logs.mcap_reader import McapLog
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.core import Monitor
from torquewatch.offline.opening import recorded_calibration, recorded_settings
from torquewatch.offline.replaying import monitor_for, play
from torquewatch.records import EventKind, Notice, NoticeKind
from torquewatch.watcher.calibrations import allowance_of

STOPS = (EventKind.COLLISION, EventKind.TORQUE_LIMIT)
WITH_TOUCHES = (*STOPS, EventKind.CONTACT)
OF_CONDITIONS = (NoticeKind.THRESHOLDS, NoticeKind.CALIBRATION)
OF_PROFILES = (NoticeKind.PROFILE, NoticeKind.PROFILE_SIGNAL, NoticeKind.GUIDING_ON)


def answer(question: Question) -> Replayed | Proposal | NoAnswer:
    path = Path(question.recording)
    try:
        with McapLog(path) as log:
            robot, settings = _robot_of(log, path), _settings_for(log, question.conditions)
        if isinstance(question, Teach):
            return _teach(question, robot, settings)
        return _replay(question, robot, settings)
    except InputError as error:
        if isinstance(question, Teach):
            # What follows the first remedy is for the command, which has options.
            remedy = error.remedy.partition(". ")[0]
            return NoAnswer(f"It cannot be taught away: {error.cause}. {remedy}.")
        return NoAnswer(f"Its recording cannot be replayed: {error.cause}.")


def _robot_of(log: McapLog, path: Path) -> Robot:
    named = parse_settings(log.setup["settings"], path).robot
    urdf = log.setup["urdf"]
    return parse_urdf(urdf, str(path), base=named.base, tip=named.tip, joint_count=log.joint_count)


def _settings_for(log: Log, conditions: Conditions) -> Settings:
    """The loads and the wiring are those of the time. What decides is as it is now."""
    now = conditions.settings
    return msgspec.structs.replace(
        recorded_settings(log), detection=now.detection, limits=now.limits, profiles=now.profiles
    )


def _put_under(conditions: Conditions, log: Log) -> None:
    """Make a log begin under these thresholds, and go by a name that is no path of the gateway."""
    log.name = Path(log.name).name
    if log.checkpoint:
        log.checkpoint = replace(
            log.checkpoint, thresholds=conditions.thresholds, bounds=conditions.bounds
        )


def _replay(question: Replay, robot: Robot, settings: Settings) -> Replayed:
    path, ignored = Path(question.recording), OF_PROFILES if question.without_profile else ()

    def opened() -> McapLog:
        log = McapLog(path)
        if question.without_profile and log.checkpoint:
            log.checkpoint = replace(log.checkpoint, profile=None)
        return log

    with opened() as log:
        recorded = monitor_for(log, robot, None, None)
        as_it_ran = play(log, recorded, ignored=ignored).events
    with opened() as log:
        changed = _monitor_under(question.conditions, log, robot, settings)
        events = play(log, changed, ignored=(*ignored, *OF_CONDITIONS)).events
    kinds = WITH_TOUCHES if settings.detection.stop_on_contact else STOPS
    known = {one.cause for one in recorded.lasting}
    return Replayed(
        stops=[one for one in events if one.kind in kinds],
        as_it_ran=[one for one in as_it_ran if one.kind in WITH_TOUCHES],
        left_open=[one for one in changed.lasting if one.kind in kinds and one.cause not in known],
    )


def _monitor_under(conditions: Conditions, log: Log, robot: Robot, settings: Settings) -> Monitor:
    calibration = unpack_calibration(conditions.calibration) if conditions.calibration else None
    if (recorded := recorded_calibration(log)) and not calibration:
        raise InputError(log.name, "it was made under a calibration, and none is in force", "")
    _put_under(conditions, log)
    monitor = monitor_for(log, robot, calibration, settings)
    is_alike = (
        recorded and calibration and with_taught(recorded, []) == with_taught(calibration, [])
    )
    if log.checkpoint and is_alike:
        # With the filters as they were, a stop that nothing touches comes at the very same sample.
        monitor.restore(log.checkpoint, log.layout)
    if refusal := monitor.apply(Notice(NoticeKind.THRESHOLDS, thresholds=conditions.thresholds)):
        cause = f"it was recorded under other settings. {refusal.rstrip('.')}"
        raise InputError(log.name, cause, "Give thresholds that they allow")
    return monitor


def _teach(question: Teach, robot: Robot, settings: Settings) -> Proposal:
    # It brings SciPy along, which a preview can do without.
    from torquewatch.offline.teaching import MAX_FORCE_N, TaughtLog, teach_logs

    conditions = question.conditions
    log = TaughtLog(question.recording, 1, robot, settings, lambda one: _put_under(conditions, one))
    calibration = unpack_calibration(conditions.calibration or "")
    taught = teach_logs([log], calibration, MAX_FORCE_N, question.at_s)
    places = [(allowance_of(one), one.force_n) for one in taught.taught]
    return Proposal(packed(taught.calibration), places, taught.warnings)
