"""The calibrations that have been in force, which the state folder keeps under their checksums."""

import contextlib
import re
import time
from collections.abc import Container
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from torquewatch.config.adjustments import CALIBRATIONS_FOLDER, calibration_path, store_calibration
from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.errors import InputError

CHECKSUM = "[0-9a-f]{12}"
# That is some hundreds of them. Beyond it, those that have been out of use for longest go.
MAX_BYTES = 100_000_000
# No write takes this long, so an older draft is what a crash has left.
DRAFT_S = 60.0


@dataclass(frozen=True)
class Kept:
    """`last_used` is when it last came into force, or was replaced in a run.

    `push_n` and `squeeze_n` stopped the arm at a typical moment of its own recordings.
    `taught_n` has what each taught place allows.
    """

    checksum: str
    last_used: datetime
    push_n: float
    squeeze_n: float
    stations: int
    taught_n: list[float]
    not_ready: list[str]


class History:
    """Its methods wait for the disk."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._folder = state_dir, state_dir / CALIBRATIONS_FOLDER
        self._known: dict[str, tuple[str, Kept]] = {}

    def load(self, checksum: str) -> Calibration:
        path = calibration_path(self._state_dir, checksum)
        if not (re.fullmatch(CHECKSUM, checksum) and path.exists()):
            raise InputError(checksum, "no such calibration is kept", "Choose one of those listed")
        if (found := load_calibration(path)).checksum != checksum:
            raise InputError(path, "its file holds another calibration", "Restore it from a copy")
        return found

    def listed(self, model_hash: str) -> list[Kept]:
        """Return this arm's, the most recently used first. A damaged file is no choice."""
        found = []
        for path, used_s, _ in self._files():
            with contextlib.suppress(InputError):
                if path.stem not in self._known:
                    calibration = self.load(path.stem)
                    self._known[path.stem] = calibration.model_hash, _summary(calibration)
                arm, kept = self._known[path.stem]
                if arm == model_hash:
                    found.append(replace(kept, last_used=datetime.fromtimestamp(used_s, UTC)))
        return found

    def keep(self, calibration: Calibration, needed: Container[str | None]) -> None:
        """Store one that has come into force, and make room without touching the `needed`."""
        store_calibration(calibration, self._state_dir)
        total = 0
        with contextlib.suppress(OSError):
            for path, _, size in self._files():
                total += size
                if total > MAX_BYTES and path.stem not in needed:
                    path.unlink()
            for draft in self._folder.glob(".torquewatch-*"):
                if draft.stat().st_mtime < time.time() - DRAFT_S:
                    draft.unlink()

    def _files(self) -> list[tuple[Path, float, int]]:
        found = []
        for path in self._folder.glob("*.json"):
            with contextlib.suppress(OSError):
                if re.fullmatch(CHECKSUM, path.stem):
                    found.append((path, (facts := path.stat()).st_mtime, facts.st_size))
        return sorted(found, key=lambda one: -one[1])


def _summary(calibration: Calibration) -> Kept:
    typical, work = calibration.report.sensitivity, calibration.work or LearnedWork()
    return Kept(
        checksum=calibration.checksum,
        last_used=datetime.fromtimestamp(0, UTC),
        push_n=round(typical.sudden_at_tool_n, 1),
        squeeze_n=round(typical.steady_at_tool_n, 1),
        stations=len(work.stations),
        taught_n=[round(one.force_n, 1) for one in work.taught],
        not_ready=calibration.report.not_ready or [],
    )
