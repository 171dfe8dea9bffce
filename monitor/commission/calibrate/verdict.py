"""Sorts what stopped the arm in its own recordings into touches and false stops."""

from collections.abc import Sequence

import numpy as np

from torquewatch.config.calibration_report import FalseStop, Touch
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cycle import LEAST_SEEN
from torquewatch.monitor.commission.calibrate.places import grouped, inside
from torquewatch.records import Array, Event, Recording

# A stop belongs to a touch from this long before it, and until this long after it.
BEFORE_S, AFTER_S = 0.3, 1.0
Stop = tuple[Recording, Event]


def sort_stops(
    stops: Sequence[Stop],
    suspects: Sequence[Touch],
    recordings: Sequence[Recording],
    work: LearnedWork,
    model: Model,
) -> tuple[list[Touch], list[FalseStop]]:
    """Return the suspects that are no part of the work, and the stops that no touch explains.

    Stops that recur at one place are false, however much they look like touches.
    """
    firsts = [stop for stop in _firsts(stops) if not _is_labelled(*stop)]
    poses = np.array([np.nan_to_num(np.array(event.q, dtype=float)) for _, event in firsts])
    groups = grouped(model, poses) if firsts else []
    recurring = {k for group in groups if len(group) >= LEAST_SEEN for k in group.tolist()}
    lone = [stop for k, stop in enumerate(firsts) if k not in recurring]
    by_name = {recording.name: recording for recording in recordings}
    touches = [
        touch
        for touch in suspects
        if any(_is_of(touch, *stop) for stop in lone)
        or not _is_remembered(touch, by_name[touch.recording], work, model)
    ]
    false_stops = [
        _false_stop(recording, event, poses[k], model)
        for k, (recording, event) in enumerate(firsts)
        if k in recurring or not any(_is_of(touch, recording, event) for touch in touches)
    ]
    return touches, false_stops


def _firsts(stops: Sequence[Stop]) -> list[Stop]:
    """What follows a stop, such as the name of a load, is no stop of its own."""
    firsts, last, end_s = [], None, -np.inf
    for recording, event in stops:
        if recording is not last or event.start_s > end_s + AFTER_S:
            firsts.append((recording, event))
            last, end_s = recording, -np.inf
        end_s = max(end_s, event.start_s if event.end_s is None else event.end_s)
    return firsts


def _is_labelled(recording: Recording, event: Event) -> bool:
    if recording.contact is None:
        return False
    since_s = event.start_s - recording.t[recording.contact]
    return bool(((since_s > -BEFORE_S) & (since_s < AFTER_S)).any())


def _is_of(touch: Touch, recording: Recording, event: Event) -> bool:
    is_then = touch.start_s - BEFORE_S < event.start_s < touch.end_s + AFTER_S
    return touch.recording == recording.name and is_then


def _is_remembered(touch: Touch, log: Recording, work: LearnedWork, model: Model) -> bool:
    q = log.q[(log.t >= touch.start_s) & (log.t <= touch.end_s)]
    return any(inside(model, effort.region, q).any() for effort in work.efforts or ())


def _false_stop(recording: Recording, event: Event, q: Array, model: Model) -> FalseStop:
    x, y, z = model.rigid.link_ends(q)[-1].round(3).tolist()
    t_s = round(event.start_s, 3)
    return FalseStop(recording=recording.name, t_s=t_s, cause=event.cause, tip_m=(x, y, z))
