"""Fills the kernel's stations and its memory of the cycle, from a calibration and a profile."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from torquewatch.config.calibration import RECALIBRATE
from torquewatch.config.calibration_work import (
    Cell,
    Effort,
    Known,
    LearnedWork,
    LoadBounds,
    PressStation,
    Taught,
)
from torquewatch.config.settings import ForceBounds, Load, Profile, Settings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model, shaped
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.statics import torque_per_tool_wrench
from torquewatch.monitor.kernel.allow.constants import MOVED_RAD
from torquewatch.monitor.kernel.allow.memory import MAX_CELLS, REACH, Cells, Layer
from torquewatch.monitor.kernel.allow.places import MAX_LEVELS, MAX_PLACES
from torquewatch.monitor.kernel.estimate.observer import BANDS
from torquewatch.monitor.kernel.state import Setup
from torquewatch.records import Array, Payload


class _Entry(NamedTuple):
    """A cell of the memory. One with a `reach` is a box."""

    layer: Layer
    place: int
    cell: Cell
    reach: list[float] | None = None


def places_of(work: LearnedWork, settings: Settings) -> list[Known]:
    """The kernel's place 1 is the first of these."""
    return [*work.stations, *work.taught] if settings.work.stations else [*work.taught]


def pack_work(setup: Setup, model: Model, work: LearnedWork, settings: Settings) -> None:
    places, packed, robot = places_of(work, settings), setup.work, model.robot
    range_kg = settings.payload and settings.payload.range_kg
    centre_m = model.payload.centre_m if range_kg and not work.loads else work.centre_m
    work = work if settings.work.stations else LearnedWork()
    levels_kg = work.levels_kg
    if len(places) >= MAX_PLACES or len(levels_kg) > MAX_LEVELS:
        cause = f"it has over {MAX_PLACES - 1} stations and taught places, or {MAX_LEVELS} loads"
        raise InputError("calibration", cause, RECALIBRATE)
    packed.count, packed.handover_s = 1 + len(work.loads), settings.work.handover_s
    packed.guiding_joint_rad_s = settings.guiding.joint_speed_rad_s
    packed.guiding_tool_m_s = settings.guiding.tool_speed_m_s
    packed.level_count, packed.levels_kg[: len(levels_kg)] = len(levels_kg), levels_kg
    packed.has_range, packed.per_kg[:] = bool(range_kg), robot.about_tip(Payload(1.0, centre_m))
    setup.arm.held_per_kg[:] = robot.load_parameters(Load(mass_kg=1.0, centre_m=centre_m))
    for index, station in enumerate(work.loads, 1):
        box = [station.region.centre, station.region.reach]
        packed.boxes[index, :, : robot.n] = shaped(box, "a place", 2, robot.n)
        packed.loads_kg[index] = station.before_kg, station.after_kg
        packed.optional[index] = station.optional
        packed.load_bounds[levels_kg.index(station.after_kg)] = packed_bounds(station.varies)
    setup.cells.has_path = bool(work.path)
    _pack_cells(setup.cells, list(_entries(places, work, robot)), robot)


def packed_bounds(bounds: LoadBounds | UnsetType) -> Array:
    """They always hold the model's own load."""
    if bounds is UNSET:
        return np.zeros((2, 4))
    return np.array([np.minimum(bounds.low, 0.0), np.maximum(bounds.high, 0.0)])


def _entries(places: list[Known], work: LearnedWork, robot: Robot) -> Iterator[_Entry]:
    for number, known in enumerate(places, 1):
        layer = Layer.TAUGHT if isinstance(known, Taught) else Layer.WORK
        if cells := cells_of(known):
            yield from (_Entry(layer, number, cell) for cell in cells)
        elif isinstance(known, PressStation | Taught):
            yield _Entry(layer, number, box_cell(known, robot), known.region.reach)
    for cell in work.floors or ():
        yield _Entry(Layer.RESTING_FLOORS if cell.at_rest else Layer.FLOORS, 0, cell)
    yield from (_Entry(Layer.PATH, 0, cell) for cell in work.path or ())


def cells_of(known: Known) -> list[Cell]:
    """Picks and drops have none, and nor have the boxes of older calibrations."""
    return known.cells if isinstance(known, Effort | Taught) else []


def most_torques(cell: Cell) -> Array:
    """Return the torques at the corners of its bounds."""
    corners = itertools.product(*zip(cell.low, cell.high, strict=True))
    return np.asarray(np.array(list(corners)) @ cell.torques)


def box_cell(known: PressStation | Taught, robot: Robot) -> Cell:
    """A press gets the torques that its force has at its centre."""
    q = known.region.centre
    if isinstance(known, Taught):
        return Cell(
            q=q, heading=known.heading, torques=known.torques, low=known.low, high=known.high
        )
    (levers,) = torque_per_tool_wrench(robot, shaped([q], "a place", 1, robot.n), known.at_m)
    torques = levers.T[:3].tolist()
    low, high = _by_axis(known.expect_n).tolist()
    return Cell(q=q, heading=[0.0] * robot.n, torques=torques, low=low, high=high)


def _pack_cells(packed: Cells, entries: list[_Entry], robot: Robot) -> None:
    if len(entries) > MAX_CELLS:
        raise InputError("calibration", f"its memory has over {MAX_CELLS} cells", RECALIBRATE)
    packed.count, n = len(entries), robot.n
    if not entries:
        return
    states = shaped(
        [[one.cell.q, one.cell.heading] for one in entries], "a cell", len(entries), 2, n
    )
    is_plain = ~robot.wraps & ~robot.slides
    key = packed.key_joint = int((states[:, 0].std(axis=0) * is_plain + is_plain).argmax())
    packed.key_reach = MOVED_RAD if is_plain.any() else np.inf
    order = np.argsort(states[:, 0, key], kind="stable")
    packed.state[: len(order), :, :n], packed.key[: len(order)] = (
        states[order],
        states[order, 0, key],
    )
    for index, (layer, place, cell, reach) in enumerate(entries[k] for k in order):
        packed.layer[index], packed.place[index], count = layer, place, len(cell.torques)
        if layer in (Layer.FLOORS, Layer.RESTING_FLOORS):
            packed.table[index, :, :n] = shaped(cell.floors, "a cell's floors", BANDS, n)
        elif layer is not Layer.PATH:
            packed.table[index, :count, :n] = shaped(cell.torques, "a cell's torque", count, n)
            packed.bounds[index, :, :count] = shaped([cell.low, cell.high], "bounds", 2, count)
        if reach is not None:
            packed.is_box[index], packed.table[index, REACH, :n] = 1, shaped(reach, "a place", n)
            packed.key_reach = max(packed.key_reach, reach[key])


def pack_profile(setup: Setup, robot: Robot, profile: Profile | None) -> None:
    """Without a profile the last one's force stays packed, so that it can fade."""
    packed = setup.work
    packed.guiding = bool(profile and profile.guiding)
    packed.profile_expects = bool(profile and profile.expects)
    if profile and profile.expects:
        packed.profile_point[:] = (robot.tip_in_last @ [*profile.at_m, 1.0])[:3]
        both = (bounds or ForceBounds() for bounds in (profile.expect_n, profile.expect_nm))
        packed.profile_bounds[:] = np.hstack([_by_axis(bounds) for bounds in both])


def _by_axis(bounds: ForceBounds) -> Array:
    return np.transpose([bounds.x, bounds.y, bounds.z]).astype(float)
