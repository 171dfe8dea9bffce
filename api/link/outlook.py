"""What the trend has found so far, and the recent readings that it goes by."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from torquewatch.api.store.warnings import StoredWarning
from torquewatch.monitor.drift.readings import Reading

# A quarter of an hour of checkpoints.
KEPT_READINGS = 1800
# A pause leaves only its last few, so that it does not push the motion out.
RESTING_READINGS, RESTING_RAD = 10, 0.01


class Recent:
    """The readings under the calibration `checksum`. `added` counts those that brought motion."""

    def __init__(self) -> None:
        self.checksum: str | None = None
        self.added = self._since_stop = self._resting = 0
        self._readings: deque[Reading] = deque(maxlen=KEPT_READINGS)
        self._rest_q = np.zeros(1)

    def start(self, checksum: str | None) -> None:
        self.checksum, self._since_stop = checksum, 0
        self._readings.clear()

    def add(self, reading: Reading, *, armed: bool) -> None:
        if not self._readings or np.abs(reading.row[0] - self._rest_q).max() > RESTING_RAD:
            self._rest_q, self._resting = reading.row[0], 0
        is_pause = self._resting == RESTING_READINGS
        if is_pause:
            del self._readings[-RESTING_READINGS]
        else:
            self.added, self._resting = self.added + 1, self._resting + 1
        self._readings.append(reading)
        self._since_stop = 0 if armed else max(self._since_stop + (not is_pause), 1)

    @property
    def is_stopped(self) -> bool:
        return self._since_stop > 0

    def last(self, count: int = KEPT_READINGS) -> list[Reading]:
        return list(self._readings)[-count:] if count else []

    def present(self) -> list[Reading]:
        """What has stopped the arm was not there before, so a stop has only its own."""
        return self.last(self._since_stop or KEPT_READINGS)


@dataclass
class Outlook:
    """
    Attributes:
        friction, nearness: of the latest day, by joint and at its worst place.
        is_outdated: set it to have the stored trend judged again.
    """

    recent: Recent = field(default_factory=Recent)
    warnings: list[StoredWarning] = field(default_factory=list)
    friction: dict[str, float] = field(default_factory=dict)
    nearness: float | None = None
    halt_s: float | None = None
    is_outdated: asyncio.Event = field(default_factory=asyncio.Event)
