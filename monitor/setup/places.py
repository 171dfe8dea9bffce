"""Fills the kernel's places from a calibration and a profile, and says what each is in words."""

import math

import numpy as np

from torquewatch.config.calibration import RECALIBRATE
from torquewatch.config.calibration_work import (
    Cell,
    Effort,
    LearnedWork,
    LoadStation,
    PressStation,
    Region,
    Taught,
)
from torquewatch.config.settings import ForceBounds, Load, Profile, Settings, Vector
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import shaped
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.kernel.allow.expected import MAX_PLACES, Kind, Place
from torquewatch.monitor.kernel.allow.memory import MAX_CELLS, Cells
from torquewatch.monitor.kernel.allow.places import MAX_LEVELS, PROFILE_PLACE
from torquewatch.monitor.kernel.estimate.observer import BANDS
from torquewatch.monitor.kernel.state import Setup
from torquewatch.records import Array, Payload

Known = LoadStation | PressStation | Effort | Taught
# A force within this angle of a station's, as a cosine, and this share of its size, is like it.
ALIKE, LEAST_SHARE = 0.85, 0.3
STATIONS_FOUND = (
    "These stations were found, and will not stop the arm. Check that each is a part of the work. "
    "Places are those of the tip link, and forces are along its axes."
)


def places_of(work: LearnedWork, settings: Settings) -> list[Known]:
    """The kernel's place 1 is the first of these."""
    return [*work.stations, *work.taught] if settings.work.stations else [*work.taught]


def pack_work(setup: Setup, robot: Robot, work: LearnedWork, settings: Settings) -> None:
    places, packed = places_of(work, settings), setup.work
    levels_kg = work.levels_kg if settings.work.stations else [0.0]
    if len(places) >= MAX_PLACES or len(levels_kg) > MAX_LEVELS:
        cause = f"it has over {MAX_PLACES - 1} stations and taught places, or {MAX_LEVELS} loads"
        raise InputError("calibration", cause, RECALIBRATE)
    packed.count, packed.handover_s = 1 + len(places), settings.work.handover_s
    packed.guiding_joint_rad_s = settings.guiding.joint_speed_rad_s
    packed.guiding_tool_m_s = settings.guiding.tool_speed_m_s
    packed.level_count, packed.levels_kg[: len(levels_kg)] = len(levels_kg), levels_kg
    spreads_kg = {one.after_kg: one.spread_kg for one in work.loads if one.spread_kg}
    packed.spreads_kg[: len(levels_kg)] = [spreads_kg.get(level, 0.0) for level in levels_kg]
    packed.per_kg[:] = robot.about_tip(Payload(1.0, work.centre_m))
    setup.arm.held_per_kg[:] = robot.load_parameters(Load(mass_kg=1.0, centre_m=work.centre_m))
    for place, known in zip(packed.places[1:], places, strict=False):
        _pack_place(place, known, robot)
    _pack_cells(setup.cells, places, (settings.work.stations and work.floors) or [], robot)


def _pack_cells(packed: Cells, places: list[Known], floors: list[Cell], robot: Robot) -> None:
    efforts = [(k, one) for k, one in enumerate(places, 1) if isinstance(one, Effort)]
    cells, n = [(k, cell) for k, effort in efforts for cell in effort.cells], robot.n
    cells += [(0, cell) for cell in floors]
    if len(cells) > MAX_CELLS:
        raise InputError("calibration", f"its memory has over {MAX_CELLS} cells", RECALIBRATE)
    packed.count = len(cells)
    for index, (packed.place[index], cell) in enumerate(cells):
        count = len(cell.torques)
        packed.state[index, :, :n] = shaped([cell.q, cell.heading], "a cell", 2, n)
        if cell.floors:
            packed.has_floors[index] = 1
            packed.floors[index, :, :n] = shaped(cell.floors, "a cell's floors", BANDS, n)
        else:
            packed.torques[index, :count, :n] = shaped(cell.torques, "a cell's torque", count, n)
            packed.bounds[index, :, :count] = shaped([cell.low, cell.high], "bounds", 2, count)
    if cells:
        q = packed.state[: len(cells), 0, :n]
        packed.key_joint = int((q.std(axis=0) * ~robot.wraps * ~robot.slides).argmax())
        packed.key[: len(cells)] = q[:, packed.key_joint]


def pack_profile(setup: Setup, robot: Robot, profile: Profile | None) -> None:
    """Without a profile the last one's force stays packed, so that it can fade."""
    setup.work.guiding = bool(profile and profile.guiding)
    setup.work.profile_expects = bool(profile and profile.expect_n)
    if profile and profile.expect_n:
        _pack_force(setup.work.places[PROFILE_PLACE], robot, profile.at_m, profile.expect_n)


def _pack_place(place: Place, known: Known, robot: Robot) -> None:
    n = robot.n
    place.centre[:n] = shaped(known.region.centre, "a place", n)
    place.reach[:n] = shaped(known.region.reach, "a place", n)
    if isinstance(known, LoadStation):
        place.kind, place.optional = Kind.LOAD, known.optional
        place.before_kg, place.after_kg = known.before_kg, known.after_kg
    elif isinstance(known, Effort):
        place.kind = Kind.EFFORT
    elif isinstance(known, PressStation):
        _pack_force(place, robot, known.at_m, known.expect_n)
    else:
        count = len(known.torques)
        place.kind, place.heading[:n] = Kind.TAUGHT, shaped(known.heading, "a heading", n)
        place.torques[:count, :n] = shaped(known.torques, "a taught torque", count, n)
        place.low[:count], place.high[:count] = shaped([known.low, known.high], "bounds", 2, count)


def _pack_force(place: Place, robot: Robot, at_m: Vector, bounds: ForceBounds) -> None:
    place.kind, place.point[:] = Kind.PRESS, (robot.tip_in_last @ [*at_m, 1.0])[:3]
    place.low[:], place.high[:] = np.transpose([bounds.x, bounds.y, bounds.z])


def where(region: Region) -> str:
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*(round(value, 2) + 0.0 for value in region.tip_m))


def bounds_in_words(bounds: ForceBounds) -> str:
    axes = zip("xyz", (bounds.x, bounds.y, bounds.z), strict=True)
    return ", ".join(f"{low:.0f} to {high:.0f} N along {axis}" for axis, (low, high) in axes)


def kind_of(known: Known) -> str:
    if isinstance(known, LoadStation):
        return "pick" if known.after_kg > known.before_kg else "drop"
    if isinstance(known, Effort):
        return known.kind
    return "press" if isinstance(known, PressStation) else f"taught place {known.number}"


def title(known: Known) -> str:
    return f"{kind_of(known)} at {where(known.region)}"


def allowance(known: Known) -> str:
    """Say what a place allows."""
    if isinstance(known, LoadStation):
        verb = "may change" if known.optional else "changes"
        spread = f", give or take {known.spread_kg:.2f} kg" if known.spread_kg else ""
        return f"The load {verb} from {known.before_kg:.2f} to {known.after_kg:.2f} kg{spread}."
    if isinstance(known, Effort):
        return f"It recurs here with up to {known.force_n:.0f} N, which is allowed."
    if isinstance(known, PressStation):
        return (
            f"The tool presses with about {math.hypot(*known.usual_n):.0f} N, and may feel "
            f"{bounds_in_words(known.expect_n)}."
        )
    way = "one way" if any(known.heading) else "either way"
    return f"A force of up to {known.force_n:.0f} N is allowed, while the arm travels {way}."


def in_words(station: LoadStation | PressStation | Effort) -> str:
    seen = f"seen on {station.seen} of {station.visits} visits"
    return f"A {title(station)}, {seen}. {allowance(station)}"


def remark_on_force(places: list[Known], current: int, tool_force_n: Array) -> str:
    """Say how a collision stands to the work. The force is along the tip link's axes."""
    if 0 < current <= len(places):
        return f"That is beyond what the {title(places[current - 1])} allows."
    for press in (
        known
        for known in places
        if isinstance(known, PressStation | Effort) and kind_of(known) == "press"
    ):
        along, usual = tool_force_n @ press.usual_n, math.hypot(*press.usual_n)
        if along > usual * max(ALIKE * math.hypot(*tool_force_n), LEAST_SHARE * usual):
            return f"It feels like the {title(press)}, but in the wrong place."
    return ""
