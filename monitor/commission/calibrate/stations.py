"""Takes loads off the torques of recordings, and lists the places at which they change hands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import UNSET, UnsetType

from torquewatch.config.calibration_work import LearnedWork, LoadBounds, LoadStation
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import point_mass
from torquewatch.monitor.commission.calibrate.cycle import LEAST_SEEN
from torquewatch.monitor.commission.calibrate.loads import Loads, moment_bounds
from torquewatch.monitor.commission.calibrate.moves import LIGHTEST_SHARE
from torquewatch.monitor.commission.calibrate.places import (
    grouped,
    inside,
    marked,
    region_around,
    runs,
)
from torquewatch.monitor.commission.calibrate.rough import Bins
from torquewatch.monitor.commission.calibrate.route import Route
from torquewatch.monitor.commission.fitting.stretches import Carried, Stretch
from torquewatch.monitor.kernel.motion import MOVING_RAD_S, UNDER_WAY_RAD_S
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Mask, Payload, Recording
from torquewatch.signals import PAYLOAD_STEP_KG

MARGIN_RAD, AREA_MARGIN_RAD = 0.1, 0.25
MOST_SPOTS = 6
# Where the load changed on fewer of the visits than this, it need not.
USUAL_SHARE = 0.6


def take_off_loads(
    wholes: Sequence[Stretch], bins: Bins, loads: Loads | None, route: Route, nominal: Model
) -> tuple[list[Recording], list[Carried], LearnedWork, list[str]]:
    """Return the recordings with their handovers marked, their loads, the work and warnings."""
    robot, signals = nominal.robot, [whole.recording.payload_kg for whole in wholes]
    is_told = any(kg is not None for kg in signals)
    declared = robot.about_tip(Payload(1.0, nominal.payload.centre_m))[1:]
    told_kg = [
        np.zeros(len(speed)) if kg is None else np.nan_to_num(kg - nominal.payload.mass_kg)
        for kg, speed in zip(signals, route.speeds, strict=True)
    ]
    held = [np.outer(kg, [1.0, 0.0, 0.0, 0.0]) for kg in told_kg]
    unsure = list(map(_after_signals, signals, route.speeds))
    centre, work, warnings = declared, LearnedWork(), []
    if loads:
        told = np.concatenate([kg[bins.row[bins.recording == k]] for k, kg in enumerate(told_kg)])
        told = np.array([np.median(told[loads.carry == k]) for k in range(len(loads.level))])
        empty_kg = np.median(told[loads.level == 0])
        errors = _errors_of_signals(loads, told - empty_kg, declared, nominal) if is_told else UNSET
        if errors or not is_told:
            carried = loads.carried + empty_kg * np.append(1.0, declared - loads.centre)
            centre, held = loads.centre, bins.by_sample(carried[loads.carry], wholes)
            for change in loads.changes:
                unsure[change.recording][change.rows] = True
        # A program that signals its loads may wait for longer at the stations.
        stations = _stations(loads, bins, wholes, route, nominal)
        x, y, z = (robot.tip_in_last[:3, :3].T @ loads.centre).round(3).tolist()
        work = LearnedWork(centre_m=(x, y, z), loads=stations, signalled=errors)
        warnings = [] if is_told else _warnings_on(loads, stations)
    per_kg = point_mass(1.0, robot.tip_in_last[:3, 3] + centre)
    recordings = [
        marked(_unloaded(whole, nominal, per_kg, own), rows)
        for whole, own, rows in zip(wholes, held, unsure, strict=True)
    ]
    return recordings, [Carried(per_kg, own[:, 0].copy()) for own in held], work, warnings


def _unloaded(whole: Stretch, nominal: Model, per_kg: Array, held: Array) -> Recording:
    """`held` is each sample's mass of the load, and the first moment that it has besides."""
    robot, recording = nominal.robot, replace(whole.recording, payload_kg=None)
    if not held.any():
        return recording

    def predicted(more: Array) -> Array:
        inertial = np.vstack([nominal.inertial[:-1], nominal.inertial[-1] + more])
        model = replace(nominal, inertial=inertial)
        return np.nan_to_num(
            whole.trace(model, default_thresholds(robot), "predicted")["predicted"]
        )

    units = [per_kg, *robot.load_basis.T[1:]]
    bare, tau = predicted(np.zeros(10)), recording.tau.copy()
    for k in np.flatnonzero(held.any(axis=0)):
        tau -= held[:, [k]] * (predicted(units[k]) - bare)
    return replace(recording, tau=tau)


def _after_signals(told_kg: Array | None, speed: Array) -> Mask:
    """The load changes hands at some time from its signal until the arm next sets off."""
    if told_kg is None:
        return np.zeros(len(speed), dtype=bool)
    unsure, is_moving = np.isnan(told_kg), speed > 2 * MOVING_RAD_S
    sets_off = np.append(np.flatnonzero(is_moving[1:] & ~is_moving[:-1]), len(speed))
    for row in np.flatnonzero(np.abs(np.diff(np.nan_to_num(told_kg))) >= PAYLOAD_STEP_KG):
        unsure[row : sets_off[np.searchsorted(sets_off, row)] + 1] = True
    return np.asarray(unsure)


def _errors_of_signals(
    loads: Loads, told_kg: Array, declared: Array, nominal: Model
) -> LoadBounds | UnsetType:
    """`told_kg` is by carry. Nothing is returned where the signals are as good as true."""
    if not (is_loaded := told_kg > 0).any():
        return UNSET
    step_kg, bounds = LIGHTEST_SHARE * nominal.robot.mass_kg, np.zeros((2, 4))
    errors_kg = (loads.carried[:, 0] - told_kg)[is_loaded]
    if np.quantile(np.abs(errors_kg), 0.9) > step_kg:
        bounds[:, 0] = errors_kg.min() - step_kg / 2, errors_kg.max() + step_kg / 2
    moments = loads.carried[:, 1:] + np.outer(told_kg, loads.centre - declared)
    bounds[:, 1:] = moment_bounds(moments[is_loaded], nominal)
    return _stored(bounds)


def _stored(bounds: Array) -> LoadBounds | UnsetType:
    low, high = bounds.round(3).tolist()
    return LoadBounds(low=low, high=high) if bounds.any() else UNSET


def _stations(
    loads: Loads, bins: Bins, wholes: Sequence[Stretch], route: Route, nominal: Model
) -> list[LoadStation]:
    stations, levels = [], bins.by_sample(loads.level[loads.carry], wholes)
    for before, after in sorted({(change.before, change.after) for change in loads.changes}):
        poses = np.array([c.q for c in loads.changes if (c.before, c.after) == (before, after)])
        groups = grouped(nominal, poses)
        # In a bin or on a pallet, the next place may be one that has not been seen yet.
        is_area = len(groups) > MOST_SPOTS
        for group in [np.arange(len(poses))] if is_area else groups:
            if len(group) < LEAST_SEEN:
                continue
            margin_rad = AREA_MARGIN_RAD if is_area else MARGIN_RAD
            region = region_around(nominal, poses[group], margin_rad, sampled=is_area)
            visits = sum(
                bool(level[rows.start] == before and speed[rows].min() < UNDER_WAY_RAD_S)
                for whole, level, speed in zip(wholes, levels, route.speeds, strict=True)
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
                    varies=_stored(loads.bounds[after]),
                )
            )
    return stations


def _warnings_on(loads: Loads, stations: Sequence[LoadStation]) -> list[str]:
    others = len(loads.changes) - sum(station.seen for station in stations)
    if stations and not others:
        return []
    return [
        f"The load differs by up to {loads.levels_kg[-1]:.2f} kg in these recordings, and "
        f"{others or 'all'} of its changes are at no place where that happens {LEAST_SEEN} times. "
        "The model is that of the lightest load, and such a change stops the arm. Record more "
        "cycles, or let the program announce its load."
    ]
