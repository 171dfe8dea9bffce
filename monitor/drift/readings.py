"""What the monitor's checkpoints say of the arm. Live and from a log, these are all the input."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from torquewatch.records import Array

FIELDS = {
    "q": "sample.q",
    "dq": "sample.dq",
    "error": "observer.felt",
    "friction": "drives.friction",
    "stiction": "observer.stiction",
    "slack": "observer.slack",
    "sticking": "drives.sticking",
    "threshold": "thresholds.collision",
    "work": "expected.allowed",
}


class Readings(NamedTuple):
    """Each is (readings, n), in the kernel's units.

    Attributes:
        error: the predicted torque less the measured one, apart from the work that is expected.
            No adaptation has taken friction's share out of it.
        stiction: the friction at the slowest sliding.
        slack: how much friction a joint at rest may be holding.
        threshold: of a steady force.
        work: what the expected work has been taken to explain.
    """

    q: Array
    dq: Array
    error: Array
    friction: Array
    stiction: Array
    slack: Array
    sticking: Array
    threshold: Array
    work: Array

    @classmethod
    def of(cls, rows: Sequence[Array]) -> "Readings":
        return cls(*np.stack(rows, axis=1))


class Reading(NamedTuple):
    """`row` has a line for each field of `Readings`.

    Motion is new if it is off the remembered path, or `is_unseen`: beyond what the fit has seen.
    """

    row: Array
    is_new_motion: bool = False
    is_unseen: bool = False


class Reader:
    """Give it the checkpoints of one monitor, in their order."""

    def __init__(self, layout: Mapping[str, Sequence[int]], joints: int) -> None:
        self._at = {name: start for name, (start, _) in layout.items()}
        self._row = np.add.outer([self._at[name] for name in FIELDS.values()], np.arange(joints))
        self._watched_s, self._astray_s = -np.inf, np.inf

    def read(self, memory: bytes) -> Reading | None:
        """Return None if no sample has come since the last, or if the torques say nothing."""
        words, counts, at = np.frombuffer(memory), np.frombuffer(memory, np.int64), self._at
        watched_s, astray_s = words[at["clock.watched_s"]], words[at["recall.astray_in_all_s"]]
        is_fresh, is_astray = watched_s > self._watched_s, astray_s > self._astray_s
        self._watched_s, self._astray_s = watched_s, astray_s
        is_blind = any(counts[at[name]] for name in ("power.muted", "guiding.is_on"))
        row = words[self._row]
        row[-1] *= counts[at["expected.active"]]
        if is_blind or not (is_fresh and counts[at["clock.settled"]] and np.isfinite(row).all()):
            return None
        is_unseen = bool(counts[at["budget.unseen"]] >= 0)
        return Reading(row, bool(is_astray or is_unseen), is_unseen)
