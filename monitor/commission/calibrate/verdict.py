"""Sorts what stopped the arm in its own recordings into touches and false stops."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from torquewatch.config.calibration_report import FalseStop, Touch
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cycle import LEAST_SEEN
from torquewatch.monitor.commission.calibrate.places import grouped
from torquewatch.monitor.commission.calibrate.trial import Stop
from torquewatch.records import Array, Event, Recording

# A stop belongs to a touch from this long before it, and until this long after it.
BEFORE_S, AFTER_S = 0.3, 1.0
# The work's own scatter ends far short of so many thresholds, so a lone stop beyond is a touch.
CLEAR_THRESHOLDS = 1.5


def sort_stops(
    stops: Sequence[Stop], suspects: Sequence[Touch], model: Model
) -> tuple[list[Touch], list[FalseStop]]:
    """Return the suspects with the further touches that show here, and the false stops.

    Stops that recur at one place are false, however much they look like touches.
    """
    firsts = [stop for stop in _firsts(stops) if not _is_labelled(stop.recording, stop.event)]
    poses = np.array([np.nan_to_num(np.array(stop.event.q, dtype=float)) for stop in firsts])
    groups = grouped(model, poses) if firsts else []
    recurring = {k for group in groups if len(group) >= LEAST_SEEN for k in group.tolist()}
    touches, false_stops = list(suspects), []
    for k, (log, event, strength) in enumerate(firsts):
        listed = next((i for i, touch in enumerate(touches) if _is_of(touch, log, event)), None)
        if k in recurring or (listed is None and strength < CLEAR_THRESHOLDS):
            false_stops.append(_false_stop(log, event, poses[k], model))
        elif listed is None:
            end_s = event.start_s if event.end_s is None else event.end_s
            touches.append(
                Touch(recording=log.name, start_s=event.start_s, end_s=end_s, stops=True)
            )
        else:
            touches[listed] = replace(touches[listed], stops=True)
    return sorted(touches, key=lambda touch: (touch.recording, touch.start_s)), false_stops


def _firsts(stops: Sequence[Stop]) -> list[Stop]:
    """What follows a stop, such as the name of a load, is no stop of its own."""
    firsts, last, end_s = [], None, -np.inf
    for stop in stops:
        if stop.recording is not last or stop.event.start_s > end_s + AFTER_S:
            firsts.append(stop)
            last, end_s = stop.recording, -np.inf
        end_s = max(end_s, stop.event.end_s or stop.event.start_s)
    return firsts


def _is_labelled(recording: Recording, event: Event) -> bool:
    if recording.contact is None:
        return False
    since_s = event.start_s - recording.t[recording.contact]
    return bool(((since_s > -BEFORE_S) & (since_s < AFTER_S)).any())


def _is_of(touch: Touch, recording: Recording, event: Event) -> bool:
    is_then = touch.start_s - BEFORE_S < event.start_s < touch.end_s + AFTER_S
    return touch.recording == recording.name and is_then


def _false_stop(recording: Recording, event: Event, q: Array, model: Model) -> FalseStop:
    x, y, z = model.rigid.link_ends(q)[-1].round(3).tolist()
    t_s = round(event.start_s, 3)
    return FalseStop(recording=recording.name, t_s=t_s, cause=event.cause, tip_m=(x, y, z))
