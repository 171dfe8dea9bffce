"""Records some minutes of work, in pieces that each begin at a checkpoint."""

import contextlib
import errno
import math
import shutil
from pathlib import Path

from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.recording.recorder import start_after
from torquewatch.errors import InputError
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.link import Chunk, RunInfo, positions_of
from torquewatch.records import time_of

# A recording that reaches one of these counts as complete.
MAX_SAMPLES, MAX_BYTES = 1_200_000, 250_000_000
MAX_PIECES = 30
# This much of the disk is left to the events and their black boxes.
RESERVE_BYTES = 100_000_000
# An arm that has not moved this far [rad] for this long is not at work.
MOVED_RAD, IDLE_S = 0.02, 30.0
# A candidate may stop the arm a little later, so a piece goes on for this many batches.
AFTER_STOP = 3
LONGEST_BATCH_S = 60.0
STOPPED = "the arm is stopped"
STILL = "the arm stands still"
SILENT = "no samples come"


class Tape:
    """Its methods wait for the disk, and raise `OSError` or `InputError`.

    Attributes:
        pieces: the files that are complete. One that is being written ends in .part.
        pause: why nothing is being recorded, if that is so.
        stops_s: when a live arm was stopped, on the samples' clock.
    """

    def __init__(self, stem: Path, wanted_s: float, info: RunInfo, calibrations: Calibrations):
        self.pieces: list[Path] = []
        self.stops_s: set[float] = set()
        self.pause: str | None = None
        self.done_s, self.wanted_s = 0.0, wanted_s
        self._stem, self._info, self._calibrations = stem, info, calibrations
        self._draft = stem.with_suffix(".part")
        self._writer: McapWriter | None = None
        self._last: Chunk | None = None
        self._pose: tuple[float, ...] | None = None
        self._still_s, self._since_stop = math.inf, AFTER_STOP
        self._samples = self._bytes = 0

    @property
    def is_complete(self) -> bool:
        is_full = self._samples >= MAX_SAMPLES or self._bytes >= MAX_BYTES
        return is_full or self.done_s >= self.wanted_s

    def write(self, batch: list[Chunk]) -> None:
        """Take the chunks up to and with the next one that has a checkpoint."""
        before, self._last = self._last, batch[-1]
        samples = [item for chunk in batch for item in chunk.inputs if isinstance(item, bytes)]
        seconds = _seconds(samples)
        is_free = before and (self._info.shadow or all(one.armed for one in (before, *batch)))
        self._since_stop = 0 if is_free else self._since_stop + 1
        self._follow_motion(samples, seconds)
        if not samples:
            self.pause = SILENT
        elif before and not is_free:
            self.pause = STOPPED
        else:
            self.pause = STILL if before and self._still_s > IDLE_S else None
        is_unbroken = before and batch[-1].index - before.index == len(batch)
        lingers = self.pause == STOPPED and self._writer and self._since_stop <= AFTER_STOP
        if not (before and is_unbroken) or (self.pause and not lingers):
            self._end_piece()
            return
        self._add(before, batch)
        self._samples += len(samples)
        self.done_s += 0.0 if self.pause else seconds
        if self.is_complete:
            self._end_piece()

    def abandon(self) -> None:
        if self._writer:
            with contextlib.suppress(OSError):
                self._writer.close()
        self._writer = None
        with contextlib.suppress(OSError):
            self._draft.unlink()

    def _follow_motion(self, samples: list[bytes], seconds: float) -> None:
        self._still_s += seconds
        for sample in (*samples[:1], *samples[-1:]):
            pose = positions_of(sample, len(self._info.arm.joints))
            if not all(map(math.isfinite, pose)):
                continue
            if self._pose and math.dist(pose, self._pose) > MOVED_RAD:
                self._pose, self._still_s = pose, 0.0
            self._pose = self._pose or pose

    def _add(self, before: Chunk, batch: list[Chunk]) -> None:
        if shutil.disk_usage(self._stem.parent).free < RESERVE_BYTES:
            raise OSError(errno.ENOSPC, "the disk is nearly full")
        if not self._writer:
            if len(self.pieces) >= MAX_PIECES:
                remedy = "If the calibration in force cannot run it, learn it in shadow mode"
                raise InputError("work", f"the work was interrupted {MAX_PIECES} times", remedy)
            self._writer = start_after(before, self._draft, self._info, self._calibrations)
        self._writer.add(item for chunk in batch for item in chunk.inputs)
        self._bytes = sum(path.stat().st_size for path in (*self.pieces, self._draft))
        if not self._info.shadow:
            for chunk in batch:
                self.stops_s |= {one.start_s for one in chunk.events if one.number == chunk.stop}

    def _end_piece(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
            name = f"{self._stem.name}-{len(self.pieces) + 1}.mcap"
            self.pieces.append(self._draft.replace(self._stem.with_name(name)))


def _seconds(samples: list[bytes]) -> float:
    if len(samples) < 2:
        return 0.0
    span_s = time_of(samples[-1]) - time_of(samples[0])
    return span_s * len(samples) / (len(samples) - 1) if 0 < span_s < LONGEST_BATCH_S else 0.0
