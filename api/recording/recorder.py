"""Chunks as MCAP: a whole run, or a black box."""

import contextlib
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.link import Chunk, RunInfo


def start_after(chunk: Chunk, path: Path, info: RunInfo, calibrations: Calibrations) -> McapWriter:
    """Open a recording that goes on from this chunk's checkpoint, under its calibration."""
    setup = {**info.setup, "checkpoint": msgspec.json.encode(chunk.checkpoint).decode()}
    if chunk.checkpoint and (checksum := chunk.checkpoint.calibration_checksum):
        setup["calibration"] = msgspec.json.encode(calibrations[checksum]).decode()
    return McapWriter(path, info.arm.joints, setup)


class Recorder:
    """The recording of a run, in a thread. Trouble with it ends the recording, and nothing else."""

    def __init__(
        self, info: RunInfo, calibrations: Calibrations, warn: Callable[[str], None]
    ) -> None:
        self._info, self._calibrations, self._warn = info, calibrations, warn
        self._writer: McapWriter | None = None
        self._recording, self._next_index = info.record is not None, 0
        self._thread = ThreadPoolExecutor(1, "recorder")

    def add(self, chunk: Chunk) -> None:
        if self._recording:
            self._thread.submit(self._write, chunk)

    def close(self) -> None:
        self._thread.shutdown()
        if self._writer:
            with contextlib.suppress(OSError):
                self._writer.close()

    def _write(self, chunk: Chunk) -> None:
        if not self._recording:
            return
        if self._writer and chunk.index != self._next_index:
            self._warn("Samples are missing from the recording, so its replay may differ.")
        self._next_index = chunk.index + 1
        try:
            if self._writer:
                self._writer.add(chunk.inputs, chunk.events, chunk.traces)
            elif chunk.checkpoint:
                self._writer = start_after(chunk, self._free_path(), self._info, self._calibrations)
        except (InputError, OSError) as error:
            self._warn(f"The recording has ended: {error}. The arm is still watched.")
            self._recording = False

    def _free_path(self) -> Path:
        """A service that has been restarted goes on in NAME.2.mcap, and so on."""
        first = Path(str(self._info.record))
        later = (first.with_stem(f"{first.stem}.{part}") for part in itertools.count(2))
        return next(path for path in itertools.chain([first], later) if not path.exists())
