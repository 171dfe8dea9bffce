"""Takes the work out of recordings, so that the model and the thresholds are those of a bare arm.

Loads are taken off the torques. The moments at which they change, the forces that recur and the
touches are marked as contact, and the memory of the cycle later holds what recurs.
What the program has signalled is believed, and the rest is searched for.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.config.calibration_report import Touch
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.loads import Loads, find_loads
from torquewatch.monitor.commission.calibrate.moves import Moves, weigh_moves, weighed_by
from torquewatch.monitor.commission.calibrate.places import marked, runs
from torquewatch.monitor.commission.calibrate.rough import RoughModel, bins_of
from torquewatch.monitor.commission.calibrate.route import Route
from torquewatch.monitor.commission.calibrate.stations import take_off_loads
from torquewatch.monitor.commission.calibrate.touches import find_touches, labelled
from torquewatch.monitor.commission.fitting.stretches import (
    AFTER_S,
    BEFORE_S,
    Carried,
    Stretch,
    survey,
)
from torquewatch.records import Mask, Recording

ROUNDS = 3
# A force that takes less of the time than this cannot bend the full model.
BENDING_SHARE = 0.1


@dataclass(frozen=True)
class Separated:
    """All lists are in the order of `given`, which follows from the recordings' content.

    The other two are without their loads, and have their touches marked as contact. `recordings`
    has the work marked too.
    """

    given: list[Recording]
    unmarked: list[Recording]
    recordings: list[Recording]
    carried: list[Carried]
    work: LearnedWork
    touches: list[Touch]
    warnings: list[str]
    has_work: bool
    apart: list[int]  # The recordings whose work no other one shows.
    forced_share: float  # Of the time, in which a force recurs.


def in_own_order(recordings: Sequence[Recording]) -> list[Recording]:
    """It follows from their content, so that neither their names nor their order matter."""
    return sorted(recordings, key=lambda log: hashlib.sha256(log.q.tobytes()).digest())


def separate_work(recordings: Sequence[Recording], nominal: Model, settings: Settings) -> Separated:
    signals = (values for log in recordings for values in (log.payload_kg, log.profile))
    has_signals = any(values is not None and np.ptp(np.nan_to_num(values)) for values in signals)
    given = in_own_order(recordings)
    labels = [recording.contact for recording in given]
    recordings = [replace(log, tau=nominal.with_signalled_weight(log)) for log in given]
    wholes = _wholes([_without_profiles(log, settings) for log in recordings], nominal)
    route, bins = Route(wholes, nominal), bins_of(wholes, nominal)
    moves = weigh_moves(bins, nominal) if settings.work.stations else None
    # Work that fills most of the time would pass for the arm's own, so it is left out first.
    loads, worked = _loads_and_forces(moves, route, wholes, nominal) if moves else (None, [])
    recordings, carried, work, warnings = take_off_loads(wholes, bins, loads, route, nominal)
    unmarked = [replace(log, contact=own) for log, own in zip(recordings, labels, strict=True)]
    recordings = list(map(marked, recordings, worked)) if worked else recordings
    touches, fainter = find_touches(recordings, nominal, route, remembers=settings.work.stations)
    has_work = has_signals or bool(work.loads) or any(rows.any() for rows in (*worked, *fainter))
    bare = labelled(list(map(marked, recordings, fainter)), touches)
    bare = list(map(_without_slivers, bare, labels)) if has_work else bare
    forced = float(np.concatenate(worked).mean()) if worked else 0.0
    unmarked = labelled(unmarked, touches)
    apart = route.apart() if has_work else []
    return Separated(
        given, unmarked, bare, carried, work, touches, warnings, has_work, apart, forced
    )


def _loads_and_forces(
    moves: Moves, route: Route, wholes: Sequence[Stretch], nominal: Model
) -> tuple[Loads | None, list[Mask]]:
    """Return the samples at which a force recurs too. Each is found better without the other."""
    bins, is_free = moves.bins, moves.free
    for _ in range(ROUNDS):
        if loads := find_loads(moves, is_free, nominal):
            forced = loads.model.forced(bins, loads.weighed[loads.carry])
            moves = weighed_by(loads.model, bins, moves.rows, moves.gain, nominal)
            for change in loads.changes:
                forced[(bins.recording == change.recording) & change.holds(bins.row)] = False
        else:
            model = RoughModel(bins, [np.flatnonzero(is_free)], nominal, is_loaded=False)
            forced = model.forced(bins, np.zeros((len(bins.q), 4)))
        worked = route.recurring(bins.by_sample(forced, wholes))
        is_worked = [rows[bins.row[bins.recording == k]] for k, rows in enumerate(worked)]
        # A move that a load explains is weighed again, since its own may have been missed.
        is_forced = (forced | np.concatenate(is_worked)) & ~(moves.free & bool(loads))
        if not (is_free := bins.shows.any(axis=1) & ~is_forced).any():
            break
    # The full model is then the better judge, as the rough one knows no friction but sliding.
    return loads, worked if loads or np.concatenate(worked).mean() > BENDING_SHARE else []


def _without_slivers(recording: Recording, labels: Mask | None) -> Recording:
    """The guards around a mark shrink between close ones, to samples that were never searched."""
    if recording.contact is None:
        return recording
    clock_s = np.nan_to_num(np.diff(recording.t, prepend=recording.t[0])).clip(0).cumsum()
    slivers = np.zeros(len(recording), dtype=bool)
    for rows in runs(~recording.contact):
        is_labelled = labels is not None and labels[max(rows.start - 1, 0) : rows.stop + 1].any()
        slivers[rows] = np.ptp(clock_s[rows]) < BEFORE_S + AFTER_S and not is_labelled
    return marked(recording, slivers)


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
