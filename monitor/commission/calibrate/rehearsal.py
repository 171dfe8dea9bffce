"""Runs recordings through the monitor that will watch the arm, to learn and test its memory."""

import itertools
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_work import Cell, LearnedWork
from torquewatch.config.settings import Settings
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.calibrate import cycle
from torquewatch.monitor.commission.fitting.stretches import near_contact
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.estimate.observer import Band
from torquewatch.records import Array, Event, EventKind, Mask, Recording

# Work that is not yet remembered must not stop the arm, since a stop can change the load.
LENIENT_SCALE = 10.0
PAUSE_S = 60.0
FOLDS = 5
# A fault of the data is no matter of the calibration.
NO_FALSE_STOPS = (EventKind.CONTACT, EventKind.FAULT)


def path_of(
    recordings: Sequence[Recording],
    robot: Robot,
    calibration: Calibration,
    settings: Settings,
    scale: float,
) -> cycle.Path:
    """Labelled contacts, guiding and samples that were not watched are left out."""
    detection = {"threshold_scale": scale, "ceiling_n": 10_000.0}
    settings = msgspec.structs.replace(
        settings, detection=msgspec.structs.replace(settings.detection, **detection)
    )
    parts = []
    for recording, clock_s in zip(recordings, _clocks(recordings), strict=True):
        monitor = Monitor(robot, calibration, settings, has_velocity=recording.dq is not None)
        usable, *signals = _traced(monitor, recording, scale)
        if recording.contact is not None:
            usable &= ~near_contact(clock_s, recording.contact)
        steps = np.flatnonzero(np.diff(clock_s // cycle.STEP_S, prepend=-1))
        q, travel, torque, peaks, bars = signals
        kept = np.logical_and.reduceat(usable, steps)
        peaks = np.maximum.reduceat(peaks, steps)
        by_step = clock_s[steps], q[steps], travel[steps], torque[steps], peaks, bars[steps]
        parts.append([values[kept] for values in by_step])
    return cycle.Path(*map(np.concatenate, zip(*parts, strict=True)))


def _traced(monitor: Monitor, recording: Recording, scale: float) -> list[np.ndarray]:
    n, blocks = monitor.model.robot.n, []

    def keep(seen: Signals) -> None:
        usable = (seen.settled > 0) & (seen.muted == 0) & (seen.guided == 0)
        by_joint = (seen[name][:, :n].copy() for name in ("q", "travel", "external"))
        peaks, bars = np.abs(seen.residual[..., :n]), seen.contact[..., :n] / scale
        blocks.append([usable, *by_joint, peaks.astype("f4"), bars.astype("f4")])

    monitor.run(recording, keep)
    return list(map(np.concatenate, zip(*blocks, strict=True)))


class Rehearsal:
    """`calibration` is the one that was given, with a memory of what recurs in the recordings."""

    def __init__(
        self, bare: Calibration, recordings: Sequence[Recording], robot: Robot, settings: Settings
    ) -> None:
        self._bare, self._recordings, self._arm = bare, recordings, (robot, settings)
        self._model = Monitor(robot, bare, settings).model
        self._path = path_of(recordings, robot, bare, settings, LENIENT_SCALE)
        self._remembers = settings.work.stations and len(self._path.q) > 0
        forces = cycle.learn_forces(self._model, self._path) if self._remembers else []
        self._left = path_of(recordings, robot, self._having(forces, []), settings, 1.0)
        self.calibration = self._learned_from(np.ones(len(self._path.q), dtype=bool))

    def stops(self) -> list[tuple[Recording, Event]]:
        """Return what stops the arm in each part of the time, under the other parts' memory.

        The thresholds were already set by models that had not seen each part.
        """
        robot, settings = self._arm
        clock_s, found = self._path.clock_s, []
        shares = np.arange(1, FOLDS) / FOLDS
        inner = np.quantile(clock_s, shares) if self.calibration != self._bare else shares[:0]
        edges = [-np.inf, *inner, np.inf]
        for start_s, end_s in itertools.pairwise(edges):
            calibration = self._learned_from((clock_s < start_s) | (clock_s >= end_s))
            for recording, own_s in zip(self._recordings, _clocks(self._recordings), strict=True):
                if own_s[-1] < start_s or own_s[0] >= end_s:
                    continue
                monitor = Monitor(
                    robot, calibration, settings, has_velocity=recording.dq is not None
                )
                first, last = np.searchsorted(own_s, [start_s, end_s])
                monitor.run(recording[:first])
                earlier = max((event.number for event in monitor.take_events()), default=0)
                monitor.run(recording[first:last])
                events = {e.number: e for e in monitor.take_events() if e.number > earlier}
                found += [(recording, e) for e in events.values() if e.kind not in NO_FALSE_STOPS]
        return found

    def _learned_from(self, steps: Mask) -> Calibration:
        if not (self._remembers and steps.any()):
            return self._bare
        forces = cycle.learn_forces(self._model, self._path[steps])
        return self._having(forces, cycle.learn_floors(self._model, self._left[steps]))

    def _having(self, forces: Sequence[Cell], floors: list[Cell]) -> Calibration:
        if not (forces or floors):
            return self._bare
        unit = np.median(self._path.bars[:, Band.STEADY], axis=0).astype(float)
        efforts = cycle.efforts_of(self._model, forces, unit)
        work = self._bare.work or LearnedWork()
        work = msgspec.structs.replace(work, efforts=efforts, floors=floors)
        return msgspec.structs.replace(self._bare, work=work)


def _clocks(recordings: Sequence[Recording]) -> Iterator[Array]:
    """Yield times that run on through all recordings, whatever their own do."""
    start_s = 0.0
    for recording in recordings:
        steps_s = np.nan_to_num(np.diff(recording.t, prepend=recording.t[0])).clip(0, 1)
        yield (clock_s := start_s + np.cumsum(steps_s))
        start_s = clock_s[-1] + PAUSE_S
