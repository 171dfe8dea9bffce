"""Takes the work out of recordings, so that the model and the thresholds are those of a bare arm.

Loads are taken off the torques. The moments at which they change, the presses and the touches are
marked as contact. What the program has signalled is believed, and the rest is searched for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.config.calibration_report import Touch
from torquewatch.config.calibration_work import LearnedWork, LoadStation, Region
from torquewatch.config.settings import Settings, Vector
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.loads import Loads, find_loads, load_torque
from torquewatch.monitor.commission.calibrate.places import (
    at_places,
    grouped,
    inside,
    marked,
    region_around,
    runs,
)
from torquewatch.monitor.commission.calibrate.presses import LEAST_SEEN, find_presses
from torquewatch.monitor.commission.calibrate.touches import find_touches, labelled
from torquewatch.monitor.commission.fitting.stretches import Stretch, survey
from torquewatch.monitor.kernel.motion import MOVING_RAD_S, UNDER_WAY_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Payload, Recording
from torquewatch.signals import PAYLOAD_STEP_KG

MARGIN_RAD = 0.04
# Where the load changed on fewer of the visits than this, it need not.
USUAL_SHARE = 0.6


@dataclass(frozen=True)
class Separated:
    recordings: list[Recording]
    work: LearnedWork
    touches: list[Touch]
    warnings: list[str]
    has_work: bool


def separate_work(recordings: Sequence[Recording], nominal: Model, settings: Settings) -> Separated:
    signals = (values for log in recordings for values in (log.payload_kg, log.profile))
    has_signals = any(values is not None and np.ptp(np.nan_to_num(values)) for values in signals)
    recordings = [_without_profiles(recording, settings) for recording in recordings]
    work, warnings = LearnedWork(), []
    if any(recording.payload_kg is not None for recording in recordings):
        recordings = [
            _without_signalled_load(whole, nominal) for whole in _wholes(recordings, nominal)
        ]
    elif settings.work.stations:
        wholes = _wholes(recordings, nominal)
        if loads := find_loads(wholes, nominal):
            stations = _load_stations(loads, wholes, nominal)
            work = LearnedWork(centre_m=loads.centre_m, loads=stations)
            recordings = [
                _without_found_load(k, one, loads, nominal) for k, one in enumerate(wholes)
            ]
            warnings = _warnings_on_loads(loads, stations)
    touches = find_touches(recordings, nominal)
    likely_m = next(filter(any, (work.centre_m, nominal.payload.centre_m)), nominal.tool.centre_m)
    presses = find_presses(recordings, touches, nominal, likely_m) if settings.work.stations else []
    work.presses.extend(presses)
    regions, by_name = [one.region for one in presses], {log.name: log for log in recordings}
    others = [one for one in touches if not _is_at(one, by_name[one.recording], regions, nominal)]
    bare = [at_places(log, regions, nominal) for log in labelled(recordings, touches)]
    return Separated(bare, work, others, warnings, has_signals or bool(work.stations))


def _is_at(touch: Touch, log: Recording, regions: Sequence[Region], model: Model) -> bool:
    q = log.q[(log.t >= touch.start_s) & (log.t <= touch.end_s)]
    return any(inside(model, region, q).any() for region in regions)


def _wholes(recordings: Sequence[Recording], nominal: Model) -> list[Stretch]:
    estimate_velocity = any(recording.dq is None for recording in recordings)
    surveys = survey(recordings, nominal, estimate_velocity)
    return [Stretch(one.recording, one.usable, one.stride, estimate_velocity) for one in surveys]


def _without_profiles(recording: Recording, settings: Settings) -> Recording:
    if recording.profile is None:
        return recording
    numbers = np.nan_to_num(recording.profile, nan=-1.0).round()
    known = {0, -1, *(profile.number for profile in settings.profiles.values())}
    for number in set(np.unique(numbers).tolist()) - known:
        raise InputError(
            recording.name,
            f"its program names the profile {number:g}, which the settings lack",
            f"Add a profile with number = {number:g} to the --config file",
        )
    return marked(replace(recording, profile=None), numbers != 0)


def _unloaded(whole: Stretch, nominal: Model, mass_kg: Array, centre_m: Vector) -> Recording:
    torque = mass_kg[:, None] * load_torque(whole, nominal, Payload(1.0, centre_m))
    return replace(whole.recording, tau=whole.recording.tau - torque, payload_kg=None)


def _speed(whole: Stretch, nominal: Model) -> Array:
    seen = whole.trace(nominal, default_thresholds(nominal.robot), "speed")
    return seen["speed"]


def _without_signalled_load(whole: Stretch, nominal: Model) -> Recording:
    """The load changes hands at some time from its signal until the arm next sets off."""
    if (told_kg := whole.recording.payload_kg) is None:
        return whole.recording
    unsure, mass_kg = np.isnan(told_kg), np.nan_to_num(told_kg) - nominal.payload.mass_kg
    is_moving = _speed(whole, nominal) > 2 * MOVING_RAD_S
    sets_off = np.append(np.flatnonzero(is_moving[1:] & ~is_moving[:-1]), len(mass_kg))
    for row in np.flatnonzero(np.abs(np.diff(mass_kg)) >= PAYLOAD_STEP_KG):
        unsure[row : sets_off[np.searchsorted(sets_off, row)] + 1] = True
    return marked(_unloaded(whole, nominal, mass_kg, nominal.payload.centre_m), unsure)


def _without_found_load(index: int, whole: Stretch, loads: Loads, nominal: Model) -> Recording:
    unsure = np.zeros(len(whole.recording), dtype=bool)
    for change in loads.changes:
        unsure[change.rows] |= change.recording == index
    mass_kg = loads.levels_kg[loads.held[index]]
    return marked(_unloaded(whole, nominal, mass_kg, loads.centre_m), unsure)


def _load_stations(loads: Loads, wholes: Sequence[Stretch], nominal: Model) -> list[LoadStation]:
    stations, is_slow = [], [_speed(whole, nominal) < UNDER_WAY_RAD_S for whole in wholes]
    for before, after in dict.fromkeys((change.before, change.after) for change in loads.changes):
        poses = np.array([c.q for c in loads.changes if (c.before, c.after) == (before, after)])
        for group in grouped(nominal, poses):
            if len(group) < LEAST_SEEN:
                continue
            region = region_around(nominal, poses[group], MARGIN_RAD)
            visits = sum(
                bool(held[rows.start] == before and slow[rows].any())
                for whole, held, slow in zip(wholes, loads.held, is_slow, strict=True)
                for rows in runs(inside(nominal, region, whole.recording.q))
            )
            stations.append(
                LoadStation(
                    region=region,
                    seen=len(group),
                    visits=max(visits, len(group)),
                    before_kg=float(loads.levels_kg[before]),
                    after_kg=float(loads.levels_kg[after]),
                    optional=len(group) < USUAL_SHARE * visits,
                )
            )
    return stations


def _warnings_on_loads(loads: Loads, stations: Sequence[LoadStation]) -> list[str]:
    others = len(loads.changes) - sum(station.seen for station in stations)
    if stations and not others:
        return []
    return [
        f"The load differs by up to {loads.levels_kg[-1]:.2f} kg in these recordings, and "
        f"{others or 'all'} of its changes are at no place where that happens {LEAST_SEEN} times. "
        "The model is that of the lightest load, and such a change stops the arm. Record more "
        "cycles, or let the program announce its load."
    ]
