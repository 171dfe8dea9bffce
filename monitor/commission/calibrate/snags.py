"""From stretches of motion that stopped the arm for nothing, to places that allow for them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquewatch.config.calibration_work import Region, Taught
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.places import inside, offsets, per_rad, region_around
from torquewatch.monitor.kernel.allow.constants import SAME_WAY
from torquewatch.records import Array

# A touch-up of 2 cm moves a joint by about this much.
MARGIN_RAD = 0.05
# The next pass may catch sooner and let go later, by this share of the stretch's length.
AHEAD_SHARE = 0.2
# A place is a box, so a long or bent stretch gets several. Passes share one up to the second size.
# Both shrink with each try, since a small box holds less of a force that turns as the arm does.
PIECE_RAD, MERGED_RAD = 0.5, 0.8
ONE_HEADING = 0.85
# A force that lasts over more travel than this belongs to no place.
LONGEST_RAD = 2.0
# On the force that was seen, for each try at a stop that would not go.
HEADROOMS = (1.3, 1.6, 2.0, 3.0)
MOST_DIRECTIONS = 3
# A further direction is allowed for, if without it this share of a threshold would be left.
LEFT_SHARE = 0.35
# A force on the tool acts at one of these shares of the reach beyond the tip.
TOOL_SHARES = np.linspace(0.0, 0.3, 7)
# A point of the arm explains torques about as well as the best one up to this ratio of misfits.
AS_GOOD = 1.5
# Directions in which the pose gives this little leverage cannot show a force.
RESOLVED_SHARE = 0.05


class TeachingRefused(InputError):  # noqa: N818
    """The input is sound, but it would not be safe, or of no use, to allow for it."""


@dataclass(frozen=True)
class Snag:
    """Samples in a row. The arrays are (samples, n).

    Attributes:
        travel: the direction in which the joints last moved.
        torque: what the surroundings exerted.
        threshold: the steady band's.
        tries: how often it has been allowed for in vain.
        is_cut_short: the arm halted, or the log ended, before the snag was passed.
    """

    recording: str
    t_s: float
    q: Array
    travel: Array
    torque: Array
    threshold: Array
    tries: int
    is_cut_short: bool

    @property
    def place(self) -> str:
        return f"{self.recording} at {self.t_s:.2f} s"


@dataclass(frozen=True)
class _Piece:
    """What one box is to hold: some of a snag, an older place, or several of those."""

    snag: Snag
    poses: Array
    heading: Array
    torque: Array
    replaces: frozenset[int] = frozenset()


def allow_for(
    snags: Sequence[Snag], known: Sequence[Taught], model: Model, max_force_n: float
) -> list[Taught]:
    """Return the known places that stay, followed by the new ones."""
    for snag in snags:
        _check(snag, model, max_force_n)
    pieces: list[_Piece] = []
    for snag in snags:
        for piece in _pieces(snag, model):
            _merge(pieces, piece, model)
    older = [_as_piece(place, snags[0], model) for place in known]
    for piece in older:
        _merge(pieces, piece, model, or_add=False)
    replaced = {number for piece in pieces for number in piece.replaces}
    first = 1 + max((place.number for place in known), default=0)
    new = []
    for number, piece in enumerate(pieces, first):
        # Only one place is in force at a time, so it must serve for those that it overlaps.
        region, torques = _region(piece, model), [piece.torque]
        torques += [one.torque for one in older if _meet(one, piece, model)]
        torques += [
            snag.torque[
                inside(model, region, snag.q) & (_unit(snag.travel) @ piece.heading > SAME_WAY)
            ]
            for snag in snags
        ]
        new.append(_place(number, replace(piece, torque=np.vstack(torques)), model, max_force_n))
    return [place for place in known if place.number not in replaced] + new


def least_force_n(model: Model, q: Array, torques: Array, threshold: Array) -> Array:
    """Return the least force on the arm or its tool that amounts to each row of torques."""
    rigid, reach_m = model.rigid, model.robot.lever_m[0]
    wrench = rigid.torque_per_tip_wrench(q)
    levers = [rigid.torque_per_force(q, link) for link in range(model.robot.n - 1)]
    levers += [wrench[:, :3] + np.cross(wrench[:, 3:], [0, 0, z]) for z in TOOL_SHARES * reach_m]
    weighted, target = np.array(levers) / threshold[:, None], (torques / threshold).T
    forces = np.linalg.pinv(weighted, RESOLVED_SHARE) @ target
    misfit = np.linalg.norm(weighted @ forces - target, axis=1)
    fits = misfit <= AS_GOOD * misfit.min(axis=0) + RESOLVED_SHARE * np.linalg.norm(target, axis=0)
    least = np.where(fits, np.linalg.norm(forces, axis=1), np.inf).min(axis=0)
    # Torques that no one force explains still take a force, even at the arm's full reach.
    at_reach = np.abs(torques / np.where(model.robot.slides, 1.0, reach_m)).max(axis=1)
    return np.asarray(np.maximum(least, at_reach))


def _check(snag: Snag, model: Model, max_force_n: float) -> None:
    threshold = np.median(snag.threshold, axis=0)
    peak = np.linalg.norm(snag.torque / threshold, axis=1).argmax()
    (force_n,) = least_force_n(model, snag.q[peak], snag.torque[[peak]], threshold)
    if force_n > max_force_n:
        cause = f"the force is about {force_n:.0f} N, over the ceiling of {max_force_n:g} N"
        remedy = "Remove its cause. If a person could bear that much there, raise --max-force"
        raise TeachingRefused(snag.place, cause, remedy)
    if _size_rad(snag.q, model) > LONGEST_RAD:
        cause = f"the force lasts over {_size_rad(snag.q, model):.1f} rad of travel, so is no snag"
        raise TeachingRefused(snag.place, cause, "Declare the load, or calibrate again")


def _size_rad(poses: Array, model: Model) -> float:
    return float((np.ptp(offsets(model, poses, poses[0]), axis=0) / per_rad(model)).max())


def _unit(vectors: Array) -> Array:
    """An arm that has only trembled has no heading."""
    size = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray((size > SAME_WAY) * vectors / np.maximum(size, SAME_WAY))


def _pieces(snag: Snag, model: Model) -> Iterator[_Piece]:
    headings, start = _unit(snag.travel), 0
    length = np.linalg.norm(offsets(model, snag.q[-1], snag.q[0]))
    while start < len(snag.q):
        far = np.abs(offsets(model, snag.q[start:], snag.q[start]) / per_rad(model)).max(axis=1)
        turned = np.linalg.norm(headings[start:] - headings[start], axis=1) ** 2 / 2
        ends = np.append((far > PIECE_RAD / (1 + snag.tries)) | (turned > 1 - ONE_HEADING), True)
        rows = slice(start, start + int(ends.argmax()))
        poses, heading = [snag.q[rows]], _unit(headings[rows].mean(axis=0))
        if rows.start == 0:
            poses.append(snag.q[:1] - AHEAD_SHARE * length * heading)
        if rows.stop == len(snag.q):
            ahead = 1.0 if snag.is_cut_short else AHEAD_SHARE
            poses.append(snag.q[-1:] + min(ahead * length, PIECE_RAD) * heading)
        own = replace(snag, threshold=snag.threshold[rows])
        yield _Piece(own, np.vstack(poses), heading, snag.torque[rows])
        start = rows.stop


def _as_piece(place: Taught, snag: Snag, model: Model) -> _Piece:
    centre, reach = np.array(place.region.centre), np.array(place.region.reach)
    poses = centre + np.outer([-1, 1], reach - MARGIN_RAD * per_rad(model))
    # Its headroom must not grow each time that it is taught over.
    torque = _corners(place.low, place.high) @ np.array(place.torques) / HEADROOMS[0]
    return _Piece(snag, poses, np.array(place.heading), torque, frozenset([place.number]))


def _corners(low: Sequence[float], high: Sequence[float]) -> Array:
    return np.array(list(itertools.product(*zip(low, high, strict=True))))


def _region(piece: _Piece, model: Model) -> Region:
    return region_around(model, piece.poses, MARGIN_RAD)


def _meet(one: _Piece, other: _Piece, model: Model, cosine: float = SAME_WAY) -> bool:
    """Whether both could be in force at once."""
    a, b = _region(one, model), _region(other, model)
    apart = np.abs(offsets(model, np.array(a.centre), np.array(b.centre)))
    alike = np.linalg.norm(one.heading - other.heading) ** 2 / 2 < 1 - cosine
    return bool(alike and (apart <= np.add(a.reach, b.reach)).all())


def _merge(pieces: list[_Piece], new: _Piece, model: Model, *, or_add: bool = True) -> None:
    for index, piece in enumerate(pieces):
        poses = np.vstack([piece.poses, new.poses])
        snag = max(piece.snag, new.snag, key=lambda one: one.tries) if or_add else piece.snag
        fits = _size_rad(poses, model) <= MERGED_RAD / (1 + snag.tries)
        if fits and _meet(piece, new, model, ONE_HEADING):
            torque = np.vstack([piece.torque, new.torque])
            pieces[index] = _Piece(
                snag, poses, piece.heading, torque, piece.replaces | new.replaces
            )
            return
    if or_add:
        pieces.append(new)


def _place(number: int, piece: _Piece, model: Model, max_force_n: float) -> Taught:
    """Its torques are the principal directions of what was seen, in units of thresholds."""
    snag, region = piece.snag, _region(piece, model)
    threshold = np.median(snag.threshold, axis=0)
    seen = piece.torque / threshold
    directions = np.linalg.eigh(seen.T @ seen)[1].T[::-1][:MOST_DIRECTIONS]
    for count in range(1, len(directions) + 1):
        amounts = seen @ directions[:count].T
        if np.abs(seen - amounts @ directions[:count]).max() < LEFT_SHARE / (1 + snag.tries) ** 2:
            break
    torques = directions[:count] * threshold
    low, high = amounts.min(axis=0, initial=0.0), amounts.max(axis=0, initial=0.0)
    allowed = _corners(low.tolist(), high.tolist()) @ torques
    force_n = least_force_n(model, np.array(region.centre), allowed, threshold).max()
    wanted = HEADROOMS[min(snag.tries + snag.is_cut_short, len(HEADROOMS) - 1)]
    headroom = min(wanted, max_force_n / max(force_n, 1e-9))
    return Taught(
        number=number,
        recording=snag.recording,
        t_s=round(snag.t_s, 3),
        region=region,
        heading=piece.heading.round(4).tolist(),
        torques=torques.round(5).tolist(),
        low=(headroom * low).round(4).tolist(),
        high=(headroom * high).round(4).tolist(),
        force_n=round(float(headroom * force_n), 1),
    )
