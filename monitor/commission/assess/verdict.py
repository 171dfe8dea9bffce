"""Where a cycle passes a body region's limits, and what it costs to keep them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from torquewatch.config.body import allowed_peak_n
from torquewatch.monitor.commission.assess.clamp import Clamp
from torquewatch.monitor.commission.assess.halts import as_turning
from torquewatch.monitor.commission.assess.survey import EVERY_S, Cycle
from torquewatch.records import Array, Mask

# Two passes are at one place if their joints are this near, beyond the way between two moments.
SAME_PLACE_RAD = 0.05
# The tool gets this many points for a gauge, and so do the links. Their poses lie this far apart.
GAUGE_POINTS, APART_RAD = 3, 0.3
DIP_SHARE = 0.7


@dataclass(frozen=True)
class Point:
    """A clamp at one moment, on one point of the arm.

    Attributes:
        force_n, allowed_n: of the peak if that is over its limit, or else of the held force.
        place: where on the link: "middle", "end" or "tool".
        request_n: the force at the stop request.
        at_m, direction: where that point is and which way it goes, along the base's axes.
    """

    region: str
    force_n: float
    allowed_n: float
    peak_n: float
    held_n: float
    request_n: float
    link: str
    place: str
    speed_m_s: float
    effective_mass_kg: float
    log: str
    t_s: float
    q: list[float]
    at_m: list[float]
    direction: list[float]

    @property
    def is_over(self) -> bool:
        return self.force_n > self.allowed_n

    @property
    def name(self) -> str:
        return "the tool" if self.place == "tool" else f"the {self.place} of {self.link}"


@dataclass(frozen=True)
class Link:
    """The tool or a link that moves. `held_n` is its most, which need not come with its `worst`."""

    worst: Point
    held_n: float


@dataclass(frozen=True)
class Stretch:
    """A part of the cycle that passes a limit, with the times of one visit.

    Attributes:
        held_n: the most, on any point of the arm.
        speed_m_s: the tool's highest.
        pace: the share of its speed at which it keeps the limits. None is no speed at all.
        tool_alone_m_s: the speed that would do if only the tool could clamp, likewise.
        added_s: what `pace` adds to one visit, and `added_in_all_s` to all of them.
    """

    log: str
    start_s: float
    end_s: float
    visits: int
    worst: Point
    held_n: float
    speed_m_s: float
    pace: float | None
    permitted_m_s: float | None
    tool_alone_m_s: float | None
    added_s: float | None
    added_in_all_s: float | None


@dataclass(frozen=True)
class Verdict:
    """One region's.

    Attributes:
        gauge_points: the worst of the tool and of the links, in poses that lie apart.
        added_share: by how much the logs grow if each stretch is slowed that slowing can mend.
    """

    region: str
    allowed_peak_n: float
    allowed_held_n: float
    worst: Point
    links: list[Link]
    gauge_points: list[Point]
    stretches: list[Stretch]
    over_s: float
    added_share: float


class Judge:
    """`peak_n` and `held_n` are the most on any point of the arm, at each moment of the cycle."""

    def __init__(self, cycle: Cycle, name: str, clamp: Clamp) -> None:
        self.cycle, self.name, self.clamp = cycle, name, clamp
        self.forces = forces = clamp.forces(cycle.contacts)
        self.allowed_peak_n = allowed_peak_n(clamp.region)
        self._is_over = clamp.is_over(forces)
        self._is_over_at = self._most_by_moment(self._is_over.astype(float)) > 0
        # The worst comes first.
        self._order = np.lexsort((-forces.peak_n, ~self._is_over))
        self._rank = self._order.argsort()
        self.peak_n, self.held_n = map(self._most_by_moment, (forces.peak_n, forces.held_n))

    def verdict(self) -> Verdict:
        cycle, order = self.cycle, self._order
        _, link = np.unique([site.link for site in cycle.sites], return_inverse=True)
        owner = link[cycle.site[order]]
        links = [order[owner == one] for one in dict.fromkeys(owner.tolist())]
        stretches = self._stretches()
        added_s = sum(one.added_in_all_s or 0.0 for one in stretches)
        return Verdict(
            region=self.name,
            allowed_peak_n=self.allowed_peak_n,
            allowed_held_n=self.clamp.region.clamping_n,
            worst=self._point(order[0]),
            links=[Link(self._point(own[0]), self._most_held_n(own)) for own in links],
            gauge_points=self._gauge_points(),
            stretches=stretches,
            over_s=round(EVERY_S * int(self._is_over_at.sum()), 3),
            added_share=round(added_s / (EVERY_S * len(cycle.t)), 4),
        )

    def rigid_factor(self) -> float:
        """Return by how many times a peak would grow at most, if the arm did not give way."""
        rigid = replace(self.clamp, resonance_hz=math.inf).forces(self.cycle.contacts)
        return float((rigid.peak_n / self.forces.peak_n).max())

    def _most_by_moment(self, values: Array) -> Array:
        most = np.zeros(len(self.cycle.t))
        np.maximum.at(most, self.cycle.moment, values)
        return most

    def _most_held_n(self, contacts: NDArray[np.intp]) -> float:
        return _rounded_up(self.forces.held_n[contacts].max())

    def _point(self, k: int) -> Point:
        cycle, moment, number = self.cycle, self.cycle.moment[k], self.cycle.site[k]
        request_n, peak_n, held_n = (_rounded_up(one[k]) for one in self.forces)
        clamping_n, speed_m_s = self.clamp.region.clamping_n, float(cycle.contacts.speed_m_s[k])
        by_peak = peak_n > self.allowed_peak_n or self.allowed_peak_n <= clamping_n
        return Point(
            region=self.name,
            force_n=peak_n if by_peak else held_n,
            allowed_n=self.allowed_peak_n if by_peak else clamping_n,
            peak_n=peak_n,
            held_n=held_n,
            request_n=request_n,
            link=cycle.sites[number].link,
            place=cycle.sites[number].place,
            speed_m_s=round(speed_m_s, 4),
            effective_mass_kg=round(float(cycle.contacts.mass_kg[k]), 2),
            log=cycle.logs[cycle.piece[moment]],
            t_s=round(float(cycle.t[moment]), 3),
            q=cycle.q[moment].round(4).tolist(),
            at_m=cycle.at_m[moment, number].round(4).tolist(),
            direction=(cycle.velocity_m_s[moment, number] / speed_m_s).round(3).tolist(),
        )

    def _gauge_points(self) -> list[Point]:
        """The links near the base press hardest, but people work at the tool."""
        cycle, points = self.cycle, []
        is_tool = cycle.site[self._order] == len(cycle.sites) - 1
        for left in (self._order[is_tool], self._order[~is_tool]):
            for _ in range(GAUGE_POINTS):
                if not len(left):
                    break
                points.append(left[0])
                q = cycle.q[cycle.moment[left]]
                left = left[np.abs(as_turning(cycle.robot, q - q[0])).max(axis=1) > APART_RAD]
        return [self._point(k) for k in sorted(points, key=lambda k: self._rank[k])]

    def _stretches(self) -> list[Stretch]:
        cycle, over = self.cycle, np.flatnonzero(self._is_over)
        paces, moments = self.clamp.permitted_pace(cycle.contacts[over]), cycle.moment[over]
        moves = np.cumsum(_begins_move(np.linalg.norm(as_turning(cycle.robot, cycle.dq), axis=1)))
        parts = (moves + cycle.piece)[moments]
        is_apart = (np.diff(moments) > 1) | (np.diff(parts) != 0)
        visits = np.split(np.arange(len(over)), np.flatnonzero(is_apart) + 1) if len(over) else []
        places: list[list[NDArray[np.intp]]] = []
        paths, owners = np.empty(0, np.intp), np.empty(0, np.intp)
        for visit in sorted(visits, key=lambda one: moments[one[0]] - moments[one[-1]]):
            own = np.unique(moments[visit])
            known = self._place_of(own, paths, owners)
            if known is None:
                known, paths = len(places), np.append(paths, own)
                owners = np.append(owners, np.full(len(own), known))
                places.append([])
            places[known].append(visit)
        found = [
            self._stretch([over[visit] for visit in place], paces[np.concatenate(place)])
            for place in places
        ]
        return sorted(found, key=lambda one: (cycle.logs.index(one.log), one.start_s))

    def _place_of(
        self, moments: NDArray[np.intp], paths: NDArray[np.intp], owners: NDArray[np.intp]
    ) -> int | None:
        """Return the owner of the path that these moments lie on, going the same way."""
        q, dq = self.cycle.q, self.cycle.dq
        reach = SAME_PLACE_RAD + EVERY_S * np.abs(dq[paths]).max(axis=1, initial=0)
        shared = set(owners.tolist())
        for k in moments[[len(moments) * quarter // 4 for quarter in (1, 2, 3)]]:
            is_near = (np.abs(q[paths] - q[k]).max(axis=1) < reach) & (dq[paths] @ dq[k] > 0)
            shared &= set(owners[is_near].tolist())
        return min(shared, default=None)

    def _span_s(self, first: int, last: int) -> tuple[float, float]:
        """It reaches to the moments beside it, or at its start to the stretch before it."""
        is_adjoining = first > 0 and self._is_over_at[first - 1]
        start_s, end_s = self.cycle.t[[first, last]].tolist()
        return start_s - EVERY_S * (not is_adjoining), end_s + EVERY_S

    def _stretch(self, visits: list[NDArray[np.intp]], paces: Array) -> Stretch:
        cycle, contacts = self.cycle, np.concatenate(visits)
        spans = [self._span_s(*cycle.moment[visit[[0, -1]]]) for visit in visits]
        lengths_s, moments = np.diff(spans)[:, 0], cycle.moment[contacts]
        # The first visit that is about whole is the easiest to find in the program.
        whole = np.flatnonzero(lengths_s >= lengths_s.max() - 2.5 * EVERY_S)
        shown = min(whole, key=lambda k: visits[k][0])
        speed_m_s = float(np.linalg.norm(cycle.velocity_m_s[moments, -1], axis=1).max())
        tool_pace = paces[cycle.site[contacts] == len(cycle.sites) - 1].min(initial=1.0)
        unmended = Stretch(
            log=cycle.logs[cycle.piece[cycle.moment[visits[shown][0]]]],
            start_s=round(spans[shown][0], 3),
            end_s=round(spans[shown][1], 3),
            visits=len(visits),
            worst=self._point(self._order[self._rank[contacts].min()]),
            held_n=self._most_held_n(contacts),
            speed_m_s=round(speed_m_s, 4),
            pace=None,
            permitted_m_s=None,
            tool_alone_m_s=_rounded_down(tool_pace * speed_m_s) if tool_pace else None,
            added_s=None,
            added_in_all_s=None,
        )
        if not (pace := _rounded_down(paces.min())):
            return unmended
        return replace(
            unmended,
            pace=pace,
            permitted_m_s=_rounded_down(pace * speed_m_s),
            added_s=round((unmended.end_s - unmended.start_s) * (1 / pace - 1), 2),
            added_in_all_s=round(float(lengths_s.sum()) * (1 / pace - 1), 2),
        )


def _rounded_up(force_n: float) -> float:
    """A force that is just over its limit stays over it."""
    return float(math.ceil(force_n))


def _rounded_down(value: float) -> float:
    return math.floor(1000 * value) / 1000


def _begins_move(speeds: Array) -> Mask:
    """A cycle need never rest, so a move also ends at the bottom of a clear dip in speed."""
    begins, highest, lowest = np.zeros(len(speeds), bool), 0.0, 0
    for k, speed in enumerate(speeds):
        if speeds[lowest] < DIP_SHARE * min(highest, speed):
            begins[lowest], highest = True, 0.0
        if speed > highest:
            highest, lowest = speed, k
        elif speed < speeds[lowest]:
            lowest = k
    return begins
