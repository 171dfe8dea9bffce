"""The live loop: a sample in, a permit out, and only then anything else."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from torquewatch.errors import HardwareError
from torquewatch.monitor.core import Monitor
from torquewatch.records import Event, Sample, State

# Outputs hear from the watcher at least this often, with or without samples.
HEARTBEAT_S = 0.008


class Source(Protocol):
    def read(self, timeout_s: float) -> Sample | None:
        """Return the next sample, or None if there is none in time."""


class StopOutput(Protocol):
    def write(self, *, permit: bool) -> None:
        """Renew or withdraw the permit to move. Never blocks."""


class Watcher:
    """Other threads append to `requests` and pop from `events`; neither takes a lock."""

    def __init__(
        self,
        monitor: Monitor,
        source: Source,
        outputs: Sequence[StopOutput],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.requests: deque[Callable[[Monitor], object]] = deque()
        self.events: deque[Event] = deque()
        self._monitor, self._source, self._outputs, self._clock = monitor, source, outputs, clock
        # Before the first sample there is no permit, so waiting is no fault.
        self._last_sample_at = math.inf
        self._ending = False

    def run(self) -> None:
        """Watch until `end` is called. However this returns, the permit is withdrawn."""
        try:
            while not self._ending:
                self.cycle()
        finally:
            self._write(permit=False)

    def end(self) -> None:
        self._ending = True

    def cycle(self) -> None:
        monitor, sample = self._monitor, None
        with contextlib.suppress(HardwareError):  # A broken source is a silent one.
            sample = self._source.read(HEARTBEAT_S)
        if sample is not None:
            monitor.step(*sample)
            self._last_sample_at = self._clock()
        elif self._clock() - self._last_sample_at > monitor.timeout_s:
            monitor.report_silence()
        if not self._write(permit=monitor.state is State.WATCHING):
            monitor.report_output_failure()
            self._write(permit=False)
        if self.requests:
            self.requests.popleft()(monitor)
        self.events.extend(monitor.take_events())

    def _write(self, *, permit: bool) -> bool:
        all_written = True
        for output in self._outputs:
            try:
                output.write(permit=permit)
            except HardwareError:
                all_written = False
        return all_written
