"""How loose a calibration may be that is taken up in a run, beside the one that the run began with.

The budget is `detection.max_threshold_scale`. A calibration and the scale on top of it share it.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from torquewatch.config.calibration import Coverage, Thresholds
from torquewatch.config.calibration_work import (
    Effort,
    Known,
    LearnedWork,
    LoadStation,
    PressStation,
    Taught,
)
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import STANDARD_GRAVITY_M_S2, Robot
from torquewatch.monitor.events.places import kind_of
from torquewatch.monitor.kernel.estimate.constants import THRESHOLD_SIGMAS
from torquewatch.monitor.kernel.motion import SLIDING_RAD_S
from torquewatch.monitor.setup.adjustable import most_scale
from torquewatch.monitor.setup.in_force import InForce
from torquewatch.monitor.setup.peak_limits import HEADROOM
from torquewatch.monitor.setup.places import box_cell, cells_of, most_torques, packed_bounds
from torquewatch.monitor.setup.sensitivity import Tuned, widening
from torquewatch.records import Array, Bounds, Payload

# Two sound fits of a real arm differ about this much more in their worst joint than at the tool.
JOINT_SPREAD = 2.0
# Positions are held back by the lag, so every stop comes that much later [s].
MORE_LAG_S = 0.01
# Stored forces are rounded.
ROUNDING = 1.05
# No box of a station or of an older taught place reaches this far from its centre [rad].
MOST_REACH_RAD = 1.0
# New places may fill this share of the poses of the work, which count as this wide at least [rad].
MOST_FILLED, LEAST_RANGE_RAD = 0.5, 1.0
START_WITH_IT = "If it is right, start `torquewatch run` again with it as --calibration"


class TooLooseError(InputError):
    """The calibration is sound, but only a new start may put it in force."""


def bounds_for(new: InForce, basis: InForce) -> Bounds | None:
    """Return what holds `new` under the ceilings of `basis`, or raise if nothing can.

    It takes some tenths of a second, so a watcher calls it beside its loop.
    """
    if new.checksum == basis.checksum:
        return None
    for tuning in (new, new.without_velocity()):
        tuning.setup()  # This refuses a damaged one.
    most, names = most_scale(basis.settings), basis.model.robot.joints
    for cause in itertools.chain(_loose_peaks(new, basis), _loose_places(new, basis)):
        raise _too_loose(cause)
    wider = np.ones(len(names))
    for now, then, coverage in () if _is_only_taught(new, basis) else _tunings(new, basis):
        for cause in _loose_checks(now, then, most):
            raise _too_loose(cause)
        tool, joints = widening(now, then, coverage)
        if tool > most:
            raise _too_loose(
                f"it takes {_times(tool)} the force on the tool to stop the arm, and "
                f"detection.max_threshold_scale allows {most:g}"
            )
        if joints.max() > JOINT_SPREAD * most:
            raise _too_loose(
                f"it takes {_times(joints.max())} the torque on {names[joints.argmax()]} to stop "
                f"the arm, and detection.max_threshold_scale allows a joint {JOINT_SPREAD * most:g}"
            )
        wider = np.maximum(wider, joints)
    return Bounds(
        widening=dict(zip(names, wider.round(3).tolist(), strict=True)),
        peak_nm={name: joint.peak_nm for name, joint in basis.configured.joints.items()},
    )


def _too_loose(cause: str) -> TooLooseError:
    cause = f"it is too loose beside the one that this run started with: {cause}"
    return TooLooseError("calibration", cause, START_WITH_IT)


def _is_only_taught(new: InForce, basis: InForce) -> bool:
    now, then = (one.calibration and replace(one.calibration, work=UNSET) for one in (new, basis))
    return now == then


def _times(ratio: float) -> str:
    return f"{ratio:.1f} times" if ratio < 100 else "over 100 times"


def _tunings(new: InForce, basis: InForce) -> Iterator[tuple[Tuned, Tuned, Coverage]]:
    """A source may lose its velocity, and an operator may declare the old payload, later on."""
    for now, then in ((new, basis), (new.without_velocity(), basis.without_velocity())):
        coverage = (then if then.calibration else now).learned_thresholds.coverage
        old = Tuned(then.model, then.learned_thresholds, then.estimates_velocity)
        for held in {now.model.held, then.model.held}:
            model = now.model if held == now.model.held else now.model.carrying(held)
            yield Tuned(model, now.learned_thresholds, now.estimates_velocity), old, coverage


def _loose_peaks(new: InForce, basis: InForce) -> Iterator[str]:
    """Work that stayed within the old limit leads to at most `HEADROOM` times it. The old holds."""
    for name, then in basis.configured.joints.items():
        now_nm = new.configured.joints[name].peak_nm or math.inf
        if then.peak_nm and now_nm > HEADROOM * then.peak_nm:
            yield f"its peak limit for {name} is {now_nm:g}, and the ceiling is {then.peak_nm:g}"


def _loose_checks(new: Tuned, old: Tuned, most: float) -> Iterator[str]:
    """What delays a fault or hides a force, and does not show in the thresholds."""
    if abs(new.model.torque_lag_s) > abs(old.model.torque_lag_s) + MORE_LAG_S:
        yield f"it holds samples back by {abs(new.model.torque_lag_s):g} s"
    least_sigma = np.divide(old.thresholds.bands["steady"].collision_floor, THRESHOLD_SIGMAS)
    now, then = (_tolerances(one.model, one.thresholds, least_sigma) for one in (new, old))
    for what, values in now.items():
        for j in np.flatnonzero(values > most * then[what]):
            yield (
                f"{what} of {old.model.robot.joints[j]} is {_times(values[j] / then[what][j])} as "
                f"large, and detection.max_threshold_scale allows {most:g}"
            )


def _tolerances(model: Model, thresholds: Thresholds, least_sigma: Array) -> dict[str, Array]:
    stuck_s = np.array(thresholds.stuck_s or [0.0] * model.robot.n)
    return {
        "the time allowed for frozen readings": np.array(thresholds.frozen_s),
        "the time allowed for a stuck torque": np.where(stuck_s > 0, stuck_s, np.inf),
        "the noise in the velocity": np.maximum(np.abs(model.velocity_noise), SLIDING_RAD_S),
        # The force on the tool is fitted as if a noisy joint said little.
        "the noise in the torque": np.maximum(
            np.sqrt(np.diag(thresholds.residual_covariance)), least_sigma
        ),
    }


def _loose_places(new: InForce, basis: InForce) -> Iterator[str]:
    """A new place may be as strong as the ceiling and as large as a station, or as the old ones."""
    robot, ceilings = basis.model.robot, basis.ceilings
    added = [place for place in new.places if place not in basis.places]
    ceiling_n = basis.settings.detection.ceiling_n
    most_n = max([ceiling_n, *(_force_n(place, basis) for place in basis.places)])
    most_rad = max([MOST_REACH_RAD, *(HEADROOM * max(one.region.reach) for one in basis.places)])
    for place in added:
        name, force_n = kind_of(place), _force_n(place, new)
        if force_n > most_n:
            yield f"its {name} allows {force_n:.0f} N, and the ceiling is {most_n:.0f} N"
        if isinstance(place, Taught) and force_n > ROUNDING * place.force_n + 1:
            yield f"its {name} allows {force_n:.0f} N, but is shown as {place.force_n:.0f} N"
        if (reach_rad := max(place.region.reach)) > most_rad and not cells_of(place):
            yield f"its {name} reaches {reach_rad:.1f} rad from its centre, so it is no place"
        if isinstance(place, PressStation) and math.hypot(*place.at_m) > ceilings.reach_m:
            yield f"its press acts over {ceilings.reach_m:g} m from the tip"
    work, before = _work(new), _work(basis)
    if _floor_n(work, new) > max(ceiling_n, _floor_n(before, basis)):
        yield f"its memory raises a threshold to over {ceiling_n:.0f} N"
    load = Payload(work.levels_kg[-1], work.centre_m)
    spans = [
        np.ptp(packed_bounds(bounds), axis=0) / [1.0, *[robot.lever_m[0]] * 3]
        for bounds in (work.signalled, *(station.varies for station in work.loads))
    ]
    if np.max(spans) * STANDARD_GRAVITY_M_S2 > most_n:
        yield f"its loads vary by over {most_n:.0f} N"
    is_known = load == Payload(before.levels_kg[-1], before.centre_m)
    if not is_known and (refusal := ceilings.refuse_payload(load)):
        yield f"its stations hand over too much. {refusal.rstrip('.')}"
    coverage = (basis if basis.calibration else new).learned_thresholds.coverage
    now, then = (_filled(one.places, coverage, robot) for one in (new, basis))
    if now - then > MOST_FILLED:
        yield "its stations and taught places fill most of the space that the arm works in"


def _work(in_force: InForce) -> LearnedWork:
    return (in_force.calibration.work if in_force.calibration else None) or LearnedWork()


def _force_n(place: Known, in_force: InForce) -> float:
    """Return the least force that what a place allows amounts to."""
    robot = in_force.model.robot
    if isinstance(place, LoadStation):
        weight_n_kg = float(np.linalg.norm(in_force.model.gravity_m_s2))
        return abs(place.after_kg - place.before_kg) * weight_n_kg
    if isinstance(place, PressStation):
        return float(np.abs([place.expect_n.x, place.expect_n.y, place.expect_n.z]).max())
    cells = place.cells if place.cells or isinstance(place, Effort) else [box_cell(place, robot)]
    return _at_reach_n([most_torques(cell) for cell in cells if cell.torques], robot)


def _floor_n(work: LearnedWork, in_force: InForce) -> float:
    floors = [np.array(cell.floors) for cell in work.floors or () if cell.floors]
    return _at_reach_n(floors, in_force.model.robot)


def _at_reach_n(torques: list[Array], robot: Robot) -> float:
    levers_m = np.where(robot.slides, 1.0, robot.lever_m[0])
    return float(np.abs(np.vstack([0 * levers_m, *torques]) / levers_m).max())


def _filled(places: list[Known], coverage: Coverage, robot: Robot) -> float:
    """Return the places' volumes in all, as a share of that of the covered poses."""
    moved = np.array(coverage.moved) & ~robot.slides
    ranges = np.subtract(coverage.position_max, coverage.position_min).clip(LEAST_RANGE_RAD)
    shares = [
        (2 * np.array(place.region.reach) / ranges).clip(0, 1)[moved]
        for place in places
        if not cells_of(place)
    ]
    return float(sum(map(np.prod, shares))) if moved.any() else 0.0
