"""What single channels show without a model: their wrapping, units, freezing and saturation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.kernel.motion import MOVING_RAD_S
from torquewatch.records import Array, Mask, Recording

DEGREE = math.pi / 180
# Of a joint that turns freely, or whose URDF gives no limit.
USUAL_SPEED = 5.0
CHORD_S = 0.1
# A healthy M0609 holds one joint's readings for 80 ms in motion.
FROZEN_S = 0.5
# At rest it repeats them for up to 9 s while other joints move, as long as its load stays the same.
LONGEST_IDLE_S = 20.0
# Of the torque scale, in rad, and of all readings.
IDLE_LOAD_CHANGE, IDLE_TRAVEL, IDLING_SHARE = 0.01, 1e-3, 0.01
# Reported and shown speeds agree if the ratios' quartiles are less than this share apart.
RATIO_SPREAD = 0.5
SATURATED_S = 0.1
SATURATED_SHARE = 0.003
# A wrap leaves this share of the range empty, with this many different readings on each side.
EMPTY_SHARE, LEAST_LEVELS, NEAR_ZERO_SHARE = 0.6, 4, 0.01


def resolution(values: Array) -> float:
    """Return the smallest step between two of a channel's readings."""
    steps = np.diff(np.unique(values))
    return float(steps.min()) if len(steps) else 0.0


def unwrapped(run: Recording, robot: Robot) -> Recording:
    """Take the jumps by whole turns out of the angles, which may be in radians or in degrees."""
    q = run.q.copy()
    for j in np.flatnonzero(~robot.slides):
        steps = np.diff(q[:, j])
        for turn in (360.0, math.tau):
            turns = np.round(steps / turn)
            # Degrees may well change by 6.3 in a step, but then by 3 in others.
            between = np.abs(steps / turn - turns) > 1 / 6
            if np.count_nonzero(turns) > 3 * between.sum():
                q[1:, j] -= turn * np.cumsum(turns)
                break
    return replace(run, q=q)


def _chords(runs: Sequence[Recording], period_s: float) -> tuple[Array, Array | None]:
    """Return the speed that the positions show, and the mean that is reported meanwhile."""
    size, shown, reported = max(1, round(CHORD_S / period_s)), [], []
    for run in runs:
        spans = np.diff(run.t[::size])[:, None]
        shown.append(np.diff(run.q[::size], axis=0) / spans)
        if run.dq is not None:
            areas = np.diff(run.t)[:, None] * (run.dq[1:] + run.dq[:-1]) / 2
            travel = np.cumsum(np.vstack([0 * areas[:1], areas]), axis=0)
            reported.append(np.diff(travel[::size], axis=0) / spans)
    return np.vstack(shown), np.vstack(reported) if len(reported) == len(runs) else None


def _reach_and_speed(runs: Sequence[Recording], shown: Array) -> tuple[Array, Array]:
    reach = np.quantile(np.abs(np.vstack([run.q for run in runs])), 0.98, axis=0)
    return reach, np.quantile(np.abs(shown), 0.95, axis=0)


def beyond_radians(runs: Sequence[Recording], robot: Robot, period_s: float) -> tuple[Mask, Mask]:
    """Return the joints that go too far for angles in radians, and those that go too fast."""
    reach, speed = _reach_and_speed(runs, _chords(runs, period_s)[0])
    limit = np.maximum(np.abs(robot.position_limits).max(axis=1), math.tau)
    # An angle that was unwrapped may be a turn off.
    too_far = (reach > limit + math.tau) & (~robot.wraps | (reach > 8 * math.tau)) & (reach < 1100)
    too_fast = speed > 3 * np.clip(robot.speed_limit, 2.0, USUAL_SPEED)
    return too_far & ~robot.slides, too_fast & ~robot.slides


def find_units(
    runs: Sequence[Recording], robot: Robot, period_s: float, degrees: Mask
) -> tuple[Array, Array, list[tuple[int, Code, str]]]:
    """Return the factors that put positions and velocities in SI, and why each is needed."""
    shown, reported = _chords(runs, period_s)
    reach, speed = _reach_and_speed(runs, shown)
    # A joint near zero cannot tell, unless it moves as radians would.
    others = (degrees.sum() >= 2) & ~degrees & ~robot.slides
    others &= (speed < MOVING_RAD_S) | (2 * degrees.sum() >= robot.n)
    notes = [
        (
            j,
            Code.DEGREES,
            f"It reaches {reach[j]:.0f} and moves at {speed[j]:.0f} a second: degrees.",
        )
        if degrees[j]
        else (j, Code.DEGREES, "It stays near zero, but will be in degrees like the others.")
        for j in map(int, np.flatnonzero(degrees | others))
    ]
    to_si = np.where(degrees | others, DEGREE, 1.0)
    if reported is None:
        return to_si, to_si, notes
    return to_si, _velocity_factors(shown * to_si, reported, to_si, notes), notes


def _velocity_factors(
    shown: Array, reported: Array, to_si: Array, notes: list[tuple[int, Code, str]]
) -> Array:
    factors = np.full(len(to_si), np.nan)
    for j, moving in enumerate((np.abs(shown) > MOVING_RAD_S).T):
        if moving.sum() < 10:
            continue
        low, ratio, high = np.quantile(reported[moving, j] / shown[moving, j], [0.25, 0.5, 0.75])
        off = np.linalg.norm(reported[:, [j]] * to_si[j] - shown, axis=0)
        is_anothers = off.min() < min(off[j], np.linalg.norm(reported[:, j]) * to_si[j]) / 5
        is_loose = high - low > RATIO_SPREAD * abs(ratio)
        if (is_anothers or is_loose) and not 0.7 < ratio * to_si[j] < 1.4:
            text = "Its velocity does not follow its position. Check its column, or leave dq out."
            notes.append((j, Code.MISFIT, text))
            continue
        size = next((k for k in (1.0, 1 / DEGREE) if 0.7 < abs(ratio) / k < 1.4), abs(ratio))
        factors[j] = math.copysign(1 / size, ratio) if size > 1e-6 else to_si[j]
        if size <= 1e-6:
            notes.append((j, Code.FROZEN, "Its velocity reads zero while it moves. Leave dq out."))
        elif not math.isclose(factors[j], to_si[j]) and (to_si[j] == 1 or factors[j] != 1):
            code = Code.SIGN if ratio < 0 else Code.DEGREES if size == 1 / DEGREE else Code.SCALE
            notes.append((j, code, f"Its velocity is {ratio:.3g} times what its position shows."))
    known = ~np.isnan(factors)
    in_degrees = np.isclose(factors[known], DEGREE)
    usual = DEGREE if in_degrees.sum() > max(1, known.sum() / 2) else 1.0
    return np.where(known, factors, usual if known.any() else to_si)


def find_unsigned(runs: Sequence[Recording], joints: Sequence[str]) -> Iterator[Finding]:
    """Yield the readings that lie at both ends of a range from zero, and never between."""
    for j, name in enumerate(joints):
        for what, part in ("torque", "tau"), ("velocity", "dq"):
            given = [values[:, j] for run in runs if (values := getattr(run, part)) is not None]
            if not given or (values := np.concatenate(given)).min() * values.max() < 0:
                continue
            levels = np.unique(np.abs(values))
            if len(levels) < 2 * LEAST_LEVELS:
                continue
            below = int(np.diff(levels).argmax()) + 1
            if (
                LEAST_LEVELS <= below <= len(levels) - LEAST_LEVELS
                and levels[below] - levels[below - 1] > EMPTY_SHARE * levels[-1]
                and levels[0] < NEAR_ZERO_SHARE * levels[-1]
            ):
                yield Finding(
                    Code.MISFIT,
                    name,
                    f"Its {what} never changes sign, but wraps round from 0 to about "
                    f"{levels[-1]:.4g}: a signed number is read as unsigned. Correct its type in "
                    "the driver or the DBC file, such as int16 for uint16.",
                )
                break


def _longest(flags: Mask, steps: Array) -> float:
    """Return the longest time for which a flag stays up."""
    total = np.cumsum(steps * flags)
    return float((total - np.maximum.accumulate(total * ~flags)).max(initial=0.0))


def find_frozen(runs: Sequence[Recording], model: Model) -> dict[int, str]:
    """The runs are in SI. A joint at rest may rightly repeat its readings, so this takes motion."""
    found = {}
    for run in runs:
        steps, moves = np.diff(run.t), np.diff(run.q, axis=0)
        fast = np.abs(moves) / steps[:, None] > MOVING_RAD_S
        same_q, same_tau = moves == 0, np.diff(run.tau, axis=0) == 0
        for j in range(model.robot.n):
            at_end = np.isin(run.tau[1:, j], (run.tau[:, j].min(), run.tau[:, j].max()))
            stuck = same_tau[:, j] & ~(at_end & (np.ptp(run.tau[:, j]) > 0))
            claims = np.zeros(len(steps)) if run.dq is None else np.abs(run.dq[1:, j])
            ever_changes = not (same_tau[:, j].all() and run.tau[0, j] == 0)
            arm_moves = fast.any(axis=1) & ever_changes
            cases = {
                "Its readings stay the same for {:.1f} s while the arm moves.": (
                    _unduly_still(run, model, j, same_q & same_tau, steps * arm_moves),
                    arm_moves,
                ),
                "Its torque stays the same for {:.1f} s of its own motion.": (stuck, fast[:, j]),
                "Its position stays the same for {:.1f} s while it reports a speed.": (
                    same_q[:, j],
                    claims > 2 * MOVING_RAD_S,
                ),
            }
            for text, (same, moving) in cases.items():
                if (seconds := _longest(same, steps * moving)) >= FROZEN_S:
                    found[j] = f"{text.format(seconds)} Check its cable, node and driver."
    return found


def _unduly_still(run: Recording, model: Model, j: int, repeats: Mask, motion_s: Array) -> Mask:
    """Return the steps in which a joint repeats its readings, and is not simply at rest.

    Args:
        repeats: (steps, n). motion_s: how long the arm moves in each step.
    """
    edges = np.flatnonzero(np.diff(repeats[:, j], prepend=False, append=False)).reshape(-1, 2)
    total_s = np.append(0.0, np.cumsum(motion_s))
    spans_s = total_s[edges[:, 1]] - total_s[edges[:, 0]]
    undue, count = np.zeros(len(repeats), dtype=bool), repeats.sum()
    for (start, end), span_s in zip(
        edges[spans_s >= FROZEN_S], spans_s[spans_s >= FROZEN_S], strict=True
    ):
        q = run.q[start : end : 1 + (end - start) // 20]
        load = model.rigid.torques(model.inertial, q, 0 * q, 0 * q)[:, j]
        undue[start:end] = (
            span_s > LONGEST_IDLE_S
            or count - (end - start) < IDLING_SHARE * repeats.size
            or np.ptp(load) > IDLE_LOAD_CHANGE * model.robot.torque_scale[j]
            or np.ptp(run.q[max(start - 2, 0) : end + 2, j]) > IDLE_TRAVEL
        )
    return undue


def find_saturated(runs: Sequence[Recording], period_s: float) -> dict[int, tuple[float, float]]:
    """Return each clipped torque's level, and the share of the time in motion spent there."""
    tau = np.vstack([run.tau[1:] for run in runs])
    moving = np.vstack([np.diff(run.q, axis=0) != 0 for run in runs])
    found = {}
    for j, values in enumerate(tau.T):
        values = values[moving[:, j]]
        levels, counts = np.unique(values, return_counts=True)
        for end, inside in ((0, slice(1, 4)), (-1, slice(-4, -1))) if len(levels) > 20 else ():
            # A coarse sensor repeats every level, and clipping piles up on the last alone.
            piled = counts[end] > 10 * counts[inside].max()
            share = counts[end] / len(values)
            if piled and counts[end] * period_s >= SATURATED_S and share > SATURATED_SHARE:
                found[j] = abs(float(levels[end])), float(share)
    return found
