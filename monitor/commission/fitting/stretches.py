"""Which samples a calibration may use, and how they are dealt into folds for validation."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from torquewatch.config.calibration import Thresholds
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.build.engine import Engine
from torquewatch.monitor.kernel.state import SIGNALS
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.monitor.setup.packing import packed_setup
from torquewatch.records import Array, Mask, Recording
from torquewatch.signals import PAYLOAD_STEP_KG

MIN_USABLE_S = 2.0
# Force starts before a label does and rings on after it. Between close contacts the guards
# shrink to these shares of the pause, so that the ring is learned too.
BEFORE_S, BEFORE_SHARE = 0.3, 0.25
AFTER_S, AFTER_SHARE = 0.5, 0.45
# A recording is left out whole, unless it is more than this share of all the data.
MAX_FOLD_SHARE = 0.34
MAX_FOLDS, LEAST_BLOCKS = 8, 3
MAX_STRETCH_SAMPLES = 30_000
LEAD_IN_S = 2.0
BIN_S = 0.01

DATA_FAULTS = sum(1 << cause for cause in range(Cause.NON_FINITE, Cause.ENCODER_JUMP + 1))


class Carried(NamedTuple):
    """A load that has been taken off the torques: its (10,) parameters for 1 kg, and its masses."""

    per_kg: Array
    kg: Array


@dataclass(frozen=True)
class Stretch:
    """Part of a recording, with a lead-in that brings the filters up to date.

    Attributes:
        stride: how many samples make one bin of about `BIN_S`.
        start: which of the recordings it is part of, and its first usable row there.
    """

    recording: Recording
    usable: Mask
    stride: int
    estimate_velocity: bool
    start: tuple[int, int] = (0, 0)

    def trace(
        self, model: Model, thresholds: Thresholds, *names: str, carried: Sequence[Carried] = ()
    ) -> dict[str, Array]:
        """With what each recording `carried`, the model carries that again."""
        load = None
        if carried:
            (per_kg, kg), first = carried[self.start[0]], self.start[1] - self.usable.argmax()
            load = Carried(per_kg, kg[first : first + len(self.recording)])
        return trace(self.recording, model, thresholds, self.estimate_velocity, names, load)

    def bins(self, values: Array) -> Array:
        """Return the samples of each wholly usable bin, (bins, stride, ...)."""
        kept: Array = self.all_bins(values)[self.usable_bins]
        return kept

    def all_bins(self, values: Array) -> Array:
        count = len(values) // self.stride
        return values[: count * self.stride].reshape(count, self.stride, *values.shape[1:])

    @property
    def usable_bins(self) -> Mask:
        return np.asarray(self.all_bins(self.usable.astype(float)).all(axis=1))


Fold = Sequence[Stretch]


@dataclass(frozen=True)
class Survey:
    """What the input checks make of one recording."""

    recording: Recording
    usable: Mask
    dt: Array
    clean_s: float
    faulty_samples: int
    longest_unchanged_s: Array

    @property
    def period_s(self) -> float:
        return float(np.mean(self.dt[self.usable]))

    @property
    def usable_s(self) -> float:
        return float(self.dt[self.usable].sum())

    @property
    def stride(self) -> int:
        return max(1, round(BIN_S / self.period_s)) if self.usable.any() else 1


def survey(recordings: Sequence[Recording], model: Model, estimate_velocity: bool) -> list[Survey]:
    """Mark the usable samples of each recording, or refuse if there are too few."""
    surveys = [_survey(recording, model, estimate_velocity) for recording in recordings]
    clean_s = sum(one.clean_s for one in surveys)
    if clean_s < MIN_USABLE_S - 0.02 or sum(one.usable.sum() for one in surveys) < 20:
        raise InputError(
            ", ".join(recording.name for recording in recordings) or "calibrate",
            f"only {clean_s:.2f} s are free of contacts and faults, in unbroken stretches, "
            f"and at least {MIN_USABLE_S:g} s are needed",
            "Record a few minutes of ordinary motion; `torquewatch replay` lists a log's faults",
        )
    return surveys


def deal(
    surveys: Sequence[Survey], estimate_velocity: bool, apart: Sequence[int] = ()
) -> list[Fold]:
    """Return at least three folds: whole recordings where possible, else blocks of time.

    Those that are `apart` are always in blocks, since the others could not teach their work.
    """
    total_s = sum(one.usable_s for one in surveys)
    parts: list[tuple[float, list[Stretch]]] = []
    for index, one in enumerate(surveys):
        rows, seconds = np.flatnonzero(one.usable), one.usable_s
        if not len(rows):
            continue
        share = seconds / total_s
        count = 1 if share <= MAX_FOLD_SHARE else math.ceil(share * 4.5)
        count = min(max(count, LEAST_BLOCKS * (index in apart)), len(rows))
        for block in np.array_split(rows, count):
            pieces = np.array_split(block, math.ceil(len(block) / MAX_STRETCH_SAMPLES))
            stretches = [_stretch(one, index, piece, estimate_velocity) for piece in pieces]
            parts.append((seconds / count, stretches))
    folds: list[list[Stretch]] = [[] for _ in parts[:MAX_FOLDS]]
    sizes = np.zeros(len(folds))
    for seconds, stretches in sorted(parts, key=lambda part: -part[0]):
        folds[sizes.argmin()] += stretches
        sizes[sizes.argmin()] += seconds
    return [fold for fold in folds if any(stretch.usable_bins.any() for stretch in fold)]


def all_stretches(
    recordings: Sequence[Recording], model: Model, estimate_velocity: bool
) -> list[Stretch]:
    folds = deal(survey(recordings, model, estimate_velocity), estimate_velocity)
    return [stretch for fold in folds for stretch in fold]


def _stretch(one: Survey, index: int, rows: np.ndarray, estimate_velocity: bool) -> Stretch:
    start = max(0, rows[0] - round(LEAD_IN_S / one.period_s))
    usable = np.zeros(rows[-1] + 1 - start, dtype=bool)
    usable[rows - start] = True
    part = one.recording[start : rows[-1] + 1]
    return Stretch(part, usable, one.stride, estimate_velocity, (index, int(rows[0])))


def _survey(recording: Recording, model: Model, estimate_velocity: bool) -> Survey:
    # How long a healthy joint can stay unchanged is one of the things to learn.
    patient = msgspec.structs.replace(
        default_thresholds(model.robot), frozen_s=[1e9] * model.robot.n
    )
    names = ("dt", "settled", "muted", "open_causes", "unchanged_s")
    seen = trace(recording, model, patient, estimate_velocity, names)
    dt = seen["dt"]
    faulty = seen["open_causes"].astype(int) & DATA_FAULTS != 0
    contact = np.zeros(len(dt), dtype=bool) if recording.contact is None else recording.contact
    contact = contact | (seen["muted"] > 0)
    usable = ~faulty & (seen["settled"] > 0) & ~near_contact(np.cumsum(dt), contact)
    return Survey(
        recording=recording,
        usable=usable,
        dt=dt,
        clean_s=float(dt[~faulty & ~contact].sum()),
        faulty_samples=int(faulty.sum()),
        longest_unchanged_s=seen["unchanged_s"][~faulty].max(axis=0, initial=0.0),
    )


def near_contact(clock: Array, contact: Mask) -> Mask:
    moments = np.concatenate([[-1e9], clock[contact], [1e9 + clock.max(initial=0.0)]])
    following = np.searchsorted(moments, clock)
    since, until = clock - moments[following - 1], moments[following] - clock
    pause = since + until
    near: Mask = (since < np.minimum(AFTER_S, AFTER_SHARE * pause)) | (
        until < np.minimum(BEFORE_S, BEFORE_SHARE * pause)
    )
    return near | contact


def trace(
    recording: Recording,
    model: Model,
    thresholds: Thresholds,
    estimate_velocity: bool,
    names: Iterable[str],
    load: Carried | None = None,
) -> dict[str, Array]:
    """Return signals of the very kernel that will watch the arm, one row per sample."""
    engine = Engine(
        packed_setup(model, thresholds, Settings(), estimate_velocity=estimate_velocity)
    )
    n, at = model.robot.n, 0
    shapes = {name: SIGNALS[name].shape for name in names}
    traced = {
        name: np.empty((len(recording), *shape[:-1], n) if shape else len(recording))
        for name, shape in shapes.items()
    }
    steps = np.flatnonzero(np.abs(np.diff(load.kg)) >= PAYLOAD_STEP_KG) + 1 if load else ()
    for first, end in pairwise([0, *steps, len(recording)]):
        if load:
            engine.setup.arm.held_per_kg[:] = load.per_kg
            engine.state.links.held_kg = load.kg[first]
        for signals in engine.feed(recording[first:end], traced=True, skips_contacts=True):
            engine.take_entries()
            for name, shape in shapes.items():
                values = signals[name]
                traced[name][at : at + len(signals)] = values[..., :n] if shape else values
            at += len(signals)
    return traced
