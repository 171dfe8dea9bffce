"""One instance of the kernel: its memory, and the calls that step it through samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from torquewatch.monitor.build import library
from torquewatch.monitor.kernel.state import SIGNALS, Setup, new_state
from torquewatch.monitor.permit.events import Entry
from torquewatch.records import Recording

# A record array of `SIGNALS`, one element per sample.
Signals = Any

TRACE_ROWS = 2048


class Engine:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.state = setup, new_state(setup.arm.n)
        self.calls = library.bind(setup, self.state)

    def feed(
        self, recording: Recording, *, traced: bool, skips_contacts: bool = False
    ) -> Iterator[Signals]:
        """Step through a recording, yielding each time that the entries must be taken.

        The signals are empty unless `traced`, and are overwritten after each yield.

        Args:
            skips_contacts: learn no friction where the recording is marked, as the monitor will
                not once it can tell the contact or expects it.
        """
        rows = recording.rows(with_wrench=self.setup.mounting.enabled)
        trace = np.empty((TRACE_ROWS if traced else 0, SIGNALS.itemsize // 8))
        marks, learned = recording.contact if skips_contacts else None, self.state.adaptation.memory
        edges = [] if marks is None else np.flatnonzero(np.diff(marks, prepend=False)).tolist()
        for index, part in enumerate(np.split(rows, edges)):
            before = learned.copy()
            while len(part):
                block = part[:TRACE_ROWS] if traced else part
                taken = self.calls.feed(block, trace)
                yield trace[:taken].view(SIGNALS).view(np.recarray)[:, 0]
                part = part[taken:]
            if index % 2:
                learned[:] = before

    def take_entries(self) -> list[Entry]:
        """Return views, which the next sample or command overwrites."""
        events = self.state.events
        entries, events.count, events.completed = events.entries[: events.count], 0, 0
        return entries
