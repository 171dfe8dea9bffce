"""Follows the monitor through a log, and notes how each point of the arm would meet a body part."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.assess import sites
from torquewatch.monitor.commission.assess.clamp import RAMPS_N_S, Contacts
from torquewatch.monitor.commission.assess.halts import Halt, Stop, as_turning, measured_halt
from torquewatch.monitor.commission.assess.probe import (
    LOOKS_S,
    Probe,
    creeping_forces,
    request_forces,
)
from torquewatch.monitor.core import Monitor
from torquewatch.records import MAX_READING, Array, Event, Mask, Recording

EVERY_S = 0.1
# A speed is read from the positions this long before and after.
SPAN_S = 0.02
# The path is unknown across a longer pause.
BREAK_S = 0.25
MOVING_M_S = 0.002
# A point that still advances after this many moments is taken to go on for ever.
ROOM_MOMENTS = 50
SEEN = ("threshold", "slack", "heading", "stopping_force_n", "gravity", "held_kg", "load_bounds")

# What the monitor is told before the sample of each row.
Commands = Mapping[int, Sequence[Callable[[], object]]]


@dataclass(frozen=True)
class Piece:
    """Unbroken samples `t` and `q`, and the moments of them that are assessed.

    The arrays from `at_m` on are (moments, sites, ...), and `requests_n` ends in the three forces
    of `Contacts`.
    """

    log: str
    t: Array
    q: Array
    rows: NDArray[np.intp]
    dq: Array
    is_watched: Mask
    at_m: Array
    velocity_m_s: Array
    mass_kg: Array
    drives_n: Array
    requests_n: Array

    @property
    def is_moving(self) -> Mask:
        return np.asarray(np.linalg.norm(self.velocity_m_s, axis=2) > MOVING_M_S)


@dataclass(frozen=True)
class Survey:
    """`broken_s` is about how much of the log's `duration_s` is in none of the pieces."""

    log: str
    robot: Robot
    pieces: list[Piece]
    events: list[Event]
    duration_s: float
    broken_s: float
    most_load_kg: float

    def halt_of(self, test: Event) -> Halt | None:
        for piece in self.pieces:
            if test.halt_s is not None and piece.t[0] < test.start_s < piece.t[-1]:
                q = as_turning(self.robot, piece.q)
                return measured_halt(piece.log, piece.t, q, test.start_s, test.halt_s)
        return None


@dataclass(frozen=True)
class Cycle:
    """The moments of all logs in a row, and a contact for each site that moves at one of them.

    Attributes:
        piece: of each moment. Moments follow each other only within one piece.
        moment, site: of each contact.
        at_m, velocity_m_s: (moments, sites, 3).
        unwatched_s: the time in which the arm moved, but the monitor could not be asked.
    """

    robot: Robot
    sites: list[sites.Site]
    logs: list[str]
    piece: NDArray[np.intp]
    t: Array
    q: Array
    dq: Array
    at_m: Array
    velocity_m_s: Array
    moment: NDArray[np.intp]
    site: NDArray[np.intp]
    contacts: Contacts
    unwatched_s: float


class Surveyor:
    """Steps a monitor through all of a log, as a replay does, and asks it on the way."""

    def __init__(self, monitor: Monitor, log: Recording, commands: Commands) -> None:
        self._monitor, self._log, self._probe = monitor, log, Probe(monitor)
        self._robot = monitor.model.robot
        self._sites = sites.sites_of(self._robot)
        self._commands = sorted(commands.items(), reverse=True)
        self._fed = 0
        self._events: dict[int, Event] = {}
        self._most_load_kg = 0.0
        self._last: dict[str, Array] = {}
        # The rows from which a copy of the monitor would have gone another way than it did.
        self._turns = [*commands]

    def survey(self, on_progress: Callable[[float], None] = lambda _: None) -> Survey:
        pieces = [self._piece(start, end, on_progress) for start, end in _unbroken(self._log)]
        self._feed(len(self._log))
        self._obey()
        covered_s, rows = sum(np.ptp(one.t) for one in pieces), sum(len(one.t) for one in pieces)
        broken_s = (len(self._log) - rows) * covered_s / max(rows, 1)
        figures = float(covered_s + broken_s), float(broken_s), self._most_load_kg
        return Survey(self._log.name, self._robot, pieces, list(self._events.values()), *figures)

    def _piece(self, start: int, end: int, on_progress: Callable[[float], None]) -> Piece:
        robot, monitor, log = self._robot, self._monitor, self._log[start:end]
        t, q = log.t, np.where(robot.wraps, np.unwrap(log.q, axis=0), log.q)
        rows = np.unique(np.searchsorted(t, np.arange(t[0], t[-1], EVERY_S) - 1e-6))
        early, late = (np.clip(t[rows] + side, t[0], t[-1]) for side in (-SPAN_S, SPAN_S))
        dq = (_at(late, t, q) - _at(early, t, q)) / (late - early)[:, None]
        levers = sites.levers(robot, self._sites, q[rows])
        velocity = np.einsum("ksja,kj->ksa", levers, dq)
        speed = np.linalg.norm(velocity, axis=2, keepdims=True)
        per_newton = np.einsum("ksja,ksa->ksj", levers, velocity / speed.clip(1e-12))
        is_moving = speed[..., 0] > MOVING_M_S

        delays_s = np.full((len(RAMPS_N_S), *is_moving.shape), np.inf)
        ends = np.searchsorted(t, t[rows] + np.max(LOOKS_S[0]), "right")
        noted, models, sees = [], [], []
        for k, row in enumerate(rows):
            self._feed(start + row + 1)
            noted.append(self._last)
            models.append(monitor.model)
            sees.append(monitor.sees)
            if sees[-1] and is_moving[k].any():
                found = self._probe.delays_s(log[row : ends[k]], per_newton[k, is_moving[k]])
                delays_s[:, k, is_moving[k]] = found
            on_progress((start + row) / len(self._log))
        self._feed(end)

        seen = {name: np.array([one[name] for one in noted]) for name in SEEN}
        creeping_n = creeping_forces(seen, per_newton, levers[:, -1])
        # A stop that came anyway, or after a command that the copy missed, proves nothing.
        turns = np.unique([*self._turns, end]) - start
        turn = turns[np.searchsorted(turns, rows, "right")]
        valid_s = (t[turn.clip(max=len(t)) - 1] - t[rows]) * sees
        tried_s = np.where(is_moving, valid_s[:, None], 0.0)
        requests_n = request_forces(delays_s, tried_s, creeping_n, float(np.median(np.diff(t))))

        mass_kg = np.empty(is_moving.shape)
        for model in dict.fromkeys(models):
            own = np.array([one is model for one in models])
            most_kg = seen["held_kg"][own] + seen["load_bounds"][own, 1, 0]
            given = q[rows[own]], per_newton[own], most_kg
            mass_kg[own] = sites.effective_masses(model, *given)
            load_kg = model.tool.mass_kg + model.payload.mass_kg + given[2].max()
            self._most_load_kg = max(self._most_load_kg, float(load_kg))
        drives_n = sites.drive_forces(self._limits(), seen["gravity"][:, : robot.n], per_newton)
        at_m = sites.positions(robot, self._sites, q[rows])
        figures = at_m, velocity, mass_kg, drives_n, requests_n
        return Piece(log.name, t, q, rows, dq, np.array(sees), *figures)

    def _limits(self) -> Array:
        """A limit of the settings stops the arm, but does not make its drives weaker."""
        joints = self._monitor.thresholds.joints
        own = [joints[name].peak_nm or np.inf for name in self._robot.joints]
        return np.maximum(self._robot.effort_limit, own)

    def _feed(self, end: int) -> None:
        while self._fed < end:
            self._obey()
            upto = min(end, self._commands[-1][0]) if self._commands else end
            start, before = self._fed, self._monitor.in_force
            self._monitor.run(self._log[start:upto], self._note)
            if self._monitor.in_force is not before:
                self._turns.append(start)
            self._take_events()

    def _obey(self) -> None:
        while self._commands and self._commands[-1][0] <= self._fed:
            for command in self._commands.pop()[1]:
                command()
        self._take_events()

    def _take_events(self) -> None:
        self._events.update((event.number, event) for event in self._monitor.take_events())

    def _note(self, signals: Signals) -> None:
        if len(signals):
            plain = signals.view(np.ndarray)
            self._last = {name: plain[name][-1].copy() for name in SEEN}
            stopping = np.flatnonzero(plain["open_causes"].astype(np.int64) & self._probe.stops)
            self._turns += (self._fed + stopping).tolist()
            self._fed += len(signals)


def cycle_of(surveys: Sequence[Survey], stop: Stop) -> Cycle:
    robot = surveys[0].robot
    own_sites, pieces = sites.sites_of(robot), [one for each in surveys for one in each.pieces]
    found = []
    for piece in pieces:
        speed = np.linalg.norm(piece.velocity_m_s, axis=2)
        way = piece.velocity_m_s / speed.clip(1e-12)[..., None]
        joint_rad_s = np.abs(as_turning(robot, piece.dq)).max(axis=1)
        t, overrun_s = piece.t[piece.rows], stop.overrun_s(joint_rad_s) + SPAN_S
        gone_m = np.zeros_like(speed)
        for share in (1 / 3, 2 / 3, 1):
            ahead = sites.positions(robot, own_sites, _at(t + share * overrun_s, piece.t, piece.q))
            gone_m = np.maximum(gone_m, ((ahead - piece.at_m) * way).sum(axis=2))
        onward = gone_m / overrun_s[:, None]
        # Where the log ends first, nothing shows that the arm slows down.
        onward = np.where((t + overrun_s > piece.t[-1])[:, None], np.maximum(onward, speed), onward)
        room_m = np.maximum(_room_m(piece.at_m, way) + EVERY_S / 2 * speed, gone_m)
        found.append(
            Contacts(
                speed,
                onward,
                room_m,
                joint_rad_s[:, None] + 0 * speed,
                piece.mass_kg,
                piece.drives_n,
                *np.moveaxis(piece.requests_n, 2, 0),
            )
        )
    is_moving = np.concatenate([piece.is_moving for piece in pieces])
    is_watched = np.concatenate([piece.is_watched for piece in pieces])
    chosen = is_moving & is_watched[:, None]
    columns = ([getattr(one, field.name) for one in found] for field in fields(Contacts))
    moment, site = np.nonzero(chosen)
    return Cycle(
        robot=robot,
        sites=own_sites,
        logs=[piece.log for piece in pieces],
        piece=np.repeat(np.arange(len(pieces)), [len(piece.rows) for piece in pieces]),
        t=np.concatenate([piece.t[piece.rows] for piece in pieces]),
        q=np.concatenate([piece.q[piece.rows] for piece in pieces]),
        dq=np.concatenate([piece.dq for piece in pieces]),
        at_m=np.concatenate([piece.at_m for piece in pieces]),
        velocity_m_s=np.concatenate([piece.velocity_m_s for piece in pieces]),
        moment=moment,
        site=site,
        contacts=Contacts(*(np.concatenate(column)[chosen] for column in columns)),
        unwatched_s=EVERY_S * float((is_moving.any(axis=1) & ~is_watched).sum()),
    )


def _room_m(at_m: Array, way: Array) -> Array:
    """Return how far each point goes its way before it first stands or turns back."""
    room_m, goes_on = np.zeros(at_m.shape[:2]), np.ones(at_m.shape[:2], bool)
    steps = np.diff(at_m, axis=0)
    for ahead in range(min(ROOM_MOMENTS, len(steps))):
        count = len(steps) - ahead
        step_m = (steps[ahead:] * way[:count]).sum(axis=2)
        room_m[:count] += goes_on[:count] * step_m.clip(0)
        goes_on[:count] &= step_m > MOVING_M_S * EVERY_S / 2
    return np.where(goes_on, np.inf, room_m)


def _at(times: Array, t: Array, q: Array) -> Array:
    return np.column_stack([np.interp(times, t, joint) for joint in q.T])


def _unbroken(log: Recording) -> Iterator[tuple[int, int]]:
    is_sound = (np.abs(np.column_stack([log.t / 1e6, log.q])) < MAX_READING).all(axis=1)
    steps = np.diff(np.where(is_sound, log.t, np.nan))
    breaks = np.flatnonzero(~((steps >= 0) & (steps < BREAK_S))) + 1
    for start, end in pairwise([0, *breaks.tolist(), len(log)]):
        if end - start > 2 and log.t[end - 1] - log.t[start] > EVERY_S:
            yield start, end
