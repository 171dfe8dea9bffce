"""Takes the work out of recordings, so that the model and the thresholds are those of a bare arm.

Loads are taken off the torques. The moments at which they change, the forces that recur and the
touches are marked as contact, and the memory of the cycle later holds what recurs.
What the program has signalled is believed, and the rest is searched for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import UNSET

from torquewatch.config.calibration_report import Touch
from torquewatch.config.calibration_work import LearnedWork, LoadStation
from torquewatch.config.settings import Settings, Vector
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.cycle import (
    APART_S,
    LEAST_SEEN,
    STEP_S,
    where_it_recurs,
)
from torquewatch.monitor.commission.calibrate.loads import Loads, find_loads, load_torque
from torquewatch.monitor.commission.calibrate.motion import describe_motion
from torquewatch.monitor.commission.calibrate.moves import weigh_moves
from torquewatch.monitor.commission.calibrate.places import (
    grouped,
    inside,
    marked,
    region_around,
    runs,
)
from torquewatch.monitor.commission.calibrate.thresholds import RECIPES, floor_scale
from torquewatch.monitor.commission.calibrate.touches import find_touches, labelled
from torquewatch.monitor.commission.fitting.identify import identify
from torquewatch.monitor.commission.fitting.stretches import Stretch, deal, survey
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.monitor.kernel.motion import MOVING_RAD_S, UNDER_WAY_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask, Payload, Recording
from torquewatch.signals import PAYLOAD_STEP_KG

MARGIN_RAD, AREA_MARGIN_RAD = 0.07, 0.25
MOST_SPOTS = 6
# A torque over this share of the least threshold is left out where it recurs, in so many fits, as
# long as this much of the data stays.
LEFT_SHARE, MOST_FITS, LEAST_LEFT_SHARE, LEAST_LEFT_S = 1.3, 3, 0.5, 20.0
# Where the load changed on fewer of the visits than this, it need not.
USUAL_SHARE = 0.6


@dataclass(frozen=True)
class Separated:
    """Both lists are without their loads. `recordings` has the work marked as contact too."""

    unmarked: list[Recording]
    recordings: list[Recording]
    work: LearnedWork
    touches: list[Touch]
    warnings: list[str]
    has_work: bool


def separate_work(recordings: Sequence[Recording], nominal: Model, settings: Settings) -> Separated:
    signals = (values for log in recordings for values in (log.payload_kg, log.profile))
    has_signals = any(values is not None and np.ptp(np.nan_to_num(values)) for values in signals)
    labels = [recording.contact for recording in recordings]
    recordings = [_without_profiles(recording, settings) for recording in recordings]
    work, warnings, wholes = LearnedWork(), [], _wholes(recordings, nominal)
    if is_told := any(recording.payload_kg is not None for recording in recordings):
        recordings = [_without_signalled_load(whole, nominal) for whole in wholes]
        wholes = _wholes(recordings, nominal)
    moves = weigh_moves(wholes, nominal) if settings.work.stations else None
    if moves and (loads := find_loads(moves, wholes, nominal)):
        if not is_told:
            work = LearnedWork(
                centre_m=loads.centre_m, loads=_load_stations(loads, wholes, nominal)
            )
            warnings = _warnings_on_loads(loads, work.loads)
        else:
            # These are the errors of the program's figures.
            spread_kg = round(float(np.ptp(np.concatenate(loads.held_kg))), 3)
            work = LearnedWork(centre_m=nominal.payload.centre_m, signal_spread_kg=spread_kg)
        recordings = [_without_found_load(k, one, loads, nominal) for k, one in enumerate(wholes)]
    unmarked = [replace(log, contact=own) for log, own in zip(recordings, labels, strict=True)]
    # Work that fills most of the time would pass for the arm's own, so it is left out first.
    worked = [moves.worked(k, whole) for k, whole in enumerate(wholes)] if moves else []
    recurring = _recurring(wholes, worked, nominal)
    recordings = list(map(marked, recordings, recurring)) if recurring else recordings
    touches = find_touches(recordings, nominal, is_cycle=any(rows.any() for rows in recurring))
    unlabelled = labelled([replace(log, contact=None) for log in recordings], touches)
    touched = [
        np.zeros(len(log), bool) if log.contact is None else log.contact for log in unlabelled
    ]
    again = _recurring(wholes, touched, nominal) if settings.work.stations else []
    bare = labelled(list(map(marked, recordings, again)) if again else recordings, touches)
    has_work = has_signals or bool(work.loads) or any(rows.any() for rows in (*recurring, *again))
    if has_work and settings.work.stations:
        bare = _without_the_rest(bare, nominal)
    return Separated(unmarked, bare, work, touches, warnings, has_work)


def _without_the_rest(recordings: list[Recording], nominal: Model) -> list[Recording]:
    """Thresholds lie above all that they are learned from, so what is left of the work blunts them.

    A fit takes some of it for the arm's own, which the next fit is then free of.
    """
    wholes = _wholes([replace(one, contact=None) for one in recordings], nominal)
    motion, estimate_velocity = describe_motion(wholes, nominal), wholes[0].estimate_velocity
    prior = replace(nominal, velocity_noise=motion.velocity_noise)
    thresholds, surveys = (
        default_thresholds(nominal.robot),
        survey(recordings, nominal, estimate_velocity),
    )
    for _ in range(MOST_FITS):
        folds = deal(surveys, estimate_velocity)
        halves = [[one for fold in folds[half::2] for one in fold] for half in range(2)]
        model, _ = identify(halves, prior, motion.moved)
        bar, shows = (
            LEFT_SHARE * RECIPES[Band.STEADY].collision_floor * floor_scale(nominal.robot),
            [],
        )
        for whole in wholes:
            steady = whole.trace(model, thresholds, "residual")["residual"][:, Band.STEADY]
            shows.append(np.asarray((np.abs(steady) > bar).any(axis=1)))
        found = _recurring(wholes, shows, nominal)
        if not any((rows & one.usable).any() for rows, one in zip(found, surveys, strict=False)):
            break
        fewer = list(map(marked, recordings, found))
        usable_s = sum(one.usable_s for one in surveys)
        left_s = sum(
            one.dt[one.usable & ~rows].sum() for one, rows in zip(surveys, found, strict=True)
        )
        if left_s < max(LEAST_LEFT_SHARE * usable_s, LEAST_LEFT_S):
            break
        recordings, surveys = fewer, survey(fewer, nominal, estimate_velocity)
    return recordings


def _recurring(wholes: Sequence[Stretch], masks: Sequence[Mask], nominal: Model) -> list[Mask]:
    """Return the samples at places where most visits are in the masks, even those that are not."""
    if not any(rows.any() for rows in masks):
        return []
    parts, start_s = [], 0.0
    for whole, rows in zip(wholes, masks, strict=True):
        seen = whole.trace(nominal, default_thresholds(nominal.robot), "dt", "q", "travel")
        clock_s = start_s + np.cumsum(seen["dt"])
        parts.append((np.nan_to_num(seen["q"]), seen["travel"], clock_s, rows))
        start_s = clock_s[-1] + 2 * APART_S
    q, travel, clock_s, is_in = map(np.concatenate, zip(*parts, strict=True))
    is_step = np.diff(clock_s // STEP_S, prepend=-1) != 0
    found = where_it_recurs(nominal, q[is_step], travel[is_step], clock_s[is_step], is_in[is_step])
    return np.split(found[np.cumsum(is_step) - 1], np.cumsum(list(map(len, masks)))[:-1])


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
    mass_kg = loads.held_kg[index]
    return marked(_unloaded(whole, nominal, mass_kg, loads.centre_m), unsure)


def _load_stations(loads: Loads, wholes: Sequence[Stretch], nominal: Model) -> list[LoadStation]:
    stations, is_slow = [], [_speed(whole, nominal) < UNDER_WAY_RAD_S for whole in wholes]
    for before, after in dict.fromkeys((change.before, change.after) for change in loads.changes):
        poses = np.array([c.q for c in loads.changes if (c.before, c.after) == (before, after)])
        groups = grouped(nominal, poses)
        # In a bin or on a pallet, the next place may be one that has not been seen yet.
        is_area = len(groups) > MOST_SPOTS
        for group in [np.arange(len(poses))] if is_area else groups:
            if len(group) < LEAST_SEEN:
                continue
            region = region_around(
                nominal, poses[group], AREA_MARGIN_RAD if is_area else MARGIN_RAD
            )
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
                    optional=is_area or len(group) < USUAL_SHARE * visits,
                    spread_kg=float(loads.spreads_kg[after]) or UNSET,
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
