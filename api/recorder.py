"""The recording of a run. Trouble with it ends the recording, and nothing else."""

import contextlib
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.link import Brief, Inputs
from torquewatch.records import Event, Input


class Recorder:
    def __init__(self, brief: Brief, warn: Callable[[str], None]) -> None:
        self._brief, self._warn = brief, warn
        self._writer: McapWriter | None = None
        self._recording, self._next_input = brief.record is not None, 0

    def add_inputs(self, packet: Inputs) -> None:
        if self._recording and packet.first != self._next_input:
            self._warn("Samples are missing from the recording, so its replay may differ.")
        self._next_input = packet.first + len(packet.inputs)
        self.add(packet.inputs)

    def add(self, inputs: Iterable[Input], events: Iterable[Event] = ()) -> None:
        if not self._recording:
            return
        try:
            # Not before the watcher runs, so that a start that fails leaves no file.
            self._writer = self._writer or self._open()
            self._writer.add(inputs, events)
        except (InputError, OSError) as error:
            self._warn(f"The recording has ended: {error}. The arm is still watched.")
            self._recording = False

    def close(self) -> None:
        if self._writer:
            with contextlib.suppress(OSError):
                self._writer.close()

    def _open(self) -> McapWriter:
        """A service that has been restarted goes on in NAME.2.mcap, and so on."""
        first = Path(str(self._brief.record))
        later = (first.with_stem(f"{first.stem}.{part}") for part in itertools.count(2))
        path = next(path for path in itertools.chain([first], later) if not path.exists())
        return McapWriter(path, self._brief.joints, self._brief.setup)
