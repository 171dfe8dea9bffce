"""Runs recordings through the monitor that will watch the arm, to learn its memory."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from torquewatch.config.calibration import Calibration, Tuning
from torquewatch.config.calibration_work import Cell, LearnedWork
from torquewatch.config.settings import Settings
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.calibrate import cycle
from torquewatch.monitor.commission.fitting.stretches import near_contact
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.estimate.observer import BANDS, Band
from torquewatch.records import Array, Mask, Recording

# Work that is not yet remembered must not stop the arm, since a stop can change the load.
LENIENT_SCALE = 10.0
PAUSE_S = 60.0
# Which recording, and which rows of it.
Span = tuple[int, slice]


def lenient(settings: Settings, scale: float = LENIENT_SCALE) -> Settings:
    detection = replace(settings.detection, threshold_scale=scale, ceiling_n=10_000.0)
    return replace(settings, detection=detection)


def path_of(
    recordings: Sequence[Recording],
    robot: Robot,
    calibration: Calibration,
    settings: Settings,
    scale: float,
    worked: Sequence[Mask | None],
) -> cycle.Path:
    """Labelled contacts, guiding and samples that were not watched are left out."""
    settings = lenient(settings, scale)
    parts = []
    for recording, clock_s, marks in zip(recordings, _clocks(recordings), worked, strict=True):
        monitor = Monitor(robot, calibration, settings, has_velocity=recording.dq is not None)
        usable, *signals = _traced(monitor, dataclasses.replace(recording, contact=marks), scale)
        if recording.contact is not None:
            usable &= ~near_contact(clock_s, recording.contact)
        watched_s = clock_s[0] + np.cumsum(np.diff(clock_s, prepend=clock_s[0]) * usable)
        steps = np.flatnonzero(np.diff(clock_s // cycle.STEP_S, prepend=-1))
        speed, q, travel, torque, explained, peaks, bars = signals
        kept = np.logical_and.reduceat(usable, steps)
        peaks = np.maximum.reduceat(peaks, steps)
        at_steps = (values[steps] for values in (clock_s, watched_s, q, travel, speed))
        # A mean, so that a vibration does not widen the bounds of a force.
        counts = np.diff(steps, append=len(q))[:, None]
        means = (np.add.reduceat(values, steps) / counts for values in (torque, explained))
        by_step = *at_steps, *means, peaks, bars[steps]
        parts.append([values[kept] for values in by_step])
    return cycle.Path(*map(np.concatenate, zip(*parts, strict=True)))


def _traced(monitor: Monitor, recording: Recording, scale: float) -> list[np.ndarray]:
    count, n, at = len(recording), monitor.model.robot.n, 0
    by_joint, by_band = np.empty((4, count, n)), np.empty((2, count, BANDS, n), "f4")
    traced = [np.empty(count, bool), np.empty(count), *by_joint, *by_band]

    def keep(seen: Signals) -> None:
        nonlocal at
        usable = (seen.settled > 0) & (seen.muted == 0) & (seen.guided == 0)
        own = (seen[name][:, :n] for name in ("q", "travel", "external", "explained"))
        peaks, bars = np.abs(seen.residual[..., :n]), seen.contact[..., :n] / scale
        for whole, block in zip(traced, (usable, seen.speed, *own, peaks, bars), strict=True):
            whole[at : at + len(seen)] = block
        at += len(seen)

    monitor.run(recording, keep, skips_contacts=True)
    return traced


class Rehearsal:
    """`calibration` is the one that was given, with a memory of what recurs in the recordings."""

    def __init__(
        self,
        bare: Calibration,
        recordings: Sequence[Recording],
        robot: Robot,
        settings: Settings,
        worked: Sequence[Mask | None] = (),
    ) -> None:
        """`worked` marks where forces are known to act, which must not be taken for friction."""
        labels = [recording.contact for recording in recordings]
        self._model, self._clocks = Monitor(robot, bare, settings).model, list(_clocks(recordings))
        self._path = path_of(recordings, robot, bare, settings, LENIENT_SCALE, worked or labels)
        self._remembers = settings.work.stations and len(self._path.q) > 0
        if self._remembers:
            forced = self._having(bare, cycle.learn_forces(self._model, self._path))
            self._left = path_of(recordings, robot, forced, settings, 1.0, labels)
            profiled = np.asarray(self._path.explained.any(axis=1))
            self._sides = cycle.side_forces(self._model, self._left, profiled)
        self.calibration = self.without(bare, [])
        # Where nothing is remembered, nothing is lost by leaving the path.
        work = self.calibration.work
        if self._remembers and work and (path := cycle.learn_path(self._model, self._path)):
            work = replace(work, path=path)
            self.calibration = replace(self.calibration, work=work)

    def without(self, bare: Calibration, spans: Sequence[Span]) -> Calibration:
        """Return it with a memory of all but these parts of the recordings."""
        steps, clock_s = np.ones(len(self._path.q), dtype=bool), self._path.clock_s
        for index, rows in spans:
            start_s, end_s = self._clocks[index][rows][[0, -1]]
            steps &= (clock_s < start_s) | (clock_s > end_s)
        if not (self._remembers and steps.any()):
            return bare
        forces = cycle.learn_forces(self._model, self._path[steps])
        floors = cycle.learn_floors(self._model, self._left[steps], self._sides[steps])
        return self._having(bare, forces, floors)

    def quieted(self, tuning: Tuning) -> Tuning:
        """The starts at stations were left out of the thresholds, and in a bin they have no place.

        So the level of a light touch goes above those too. That of a collision stays as it is.
        """
        if not self._remembers:
            return tuning
        work, bands = self.calibration.work or LearnedWork(), dict(tuning.thresholds.bands)
        peaks = cycle.stray_peaks(self._model, self._left, work.floors or ())
        for name in bands.keys() - {Band.STEADY.name.lower()}:
            band = bands[name]
            most = (band.lone_factor or 1) * np.array(band.collision_floor)
            floor = np.minimum(cycle.HEADROOM * peaks[Band[name.upper()]], most)
            bands[name] = replace(
                band, contact_floor=np.maximum(band.contact_floor, floor).tolist()
            )
        return replace(tuning, thresholds=replace(tuning.thresholds, bands=bands))

    def _having(
        self, bare: Calibration, forces: Sequence[Cell], floors: Sequence[Cell] = ()
    ) -> Calibration:
        if not (forces or floors):
            return bare
        unit = np.median(self._path.bars[:, Band.STEADY], axis=0).astype(float)
        efforts = cycle.efforts_of(self._model, forces, unit)
        work = replace(bare.work or LearnedWork(), efforts=efforts, floors=list(floors))
        return replace(bare, work=work)


def _clocks(recordings: Sequence[Recording]) -> Iterator[Array]:
    """Yield times that run on through all recordings, whatever their own do."""
    start_s = 0.0
    for recording in recordings:
        steps_s = np.nan_to_num(np.diff(recording.t, prepend=recording.t[0])).clip(0, 1)
        yield (clock_s := start_s + np.cumsum(steps_s))
        start_s = clock_s[-1] + PAUSE_S
