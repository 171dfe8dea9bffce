"""The calibrations that this run has had, for its recordings and for the next start."""

from pathlib import Path

from torquewatch.api.recording.history import History
from torquewatch.config.adjustments import Adjustments, calibration_path, store_calibration
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.errors import InputError
from torquewatch.link import Chunk, RunInfo, keep_newest
from torquewatch.records import Notice, NoticeKind


class Calibrations:
    def __init__(self, info: RunInfo) -> None:
        self._texts, self._folder = dict(info.calibrations), Path(info.state_dir)
        self.history = History(self._folder)

    def add(self, chunk: Chunk) -> None:
        if chunk.taken_up:
            for item in chunk.inputs:
                if isinstance(item, Notice) and item.kind is NoticeKind.CALIBRATION:
                    keep_newest(self._texts, chunk.taken_up, item.detail)

    def packed(self, checksum: str) -> str:
        if (text := self._texts.get(checksum)) is None:
            raise InputError(f"calibration {checksum}", "it is not at hand", "Take it up again")
        return text

    def __getitem__(self, checksum: str) -> Calibration:
        """This takes some milliseconds, so call it in a thread. An old one comes from disk."""
        if checksum not in self._texts:
            return self.history.load(checksum)
        return unpack_calibration(self.packed(checksum))

    def lack(self, adjustments: Adjustments) -> bool:
        """The watcher's status can overtake the chunk that brings a calibration."""
        return not _named(adjustments) <= self._texts.keys()

    def save(self, adjustments: Adjustments) -> None:
        """Store the adjustments, such that the files which they name exist at every moment."""
        for checksum in _named(adjustments):
            # The watcher has written it, but it may have been deleted since.
            if not calibration_path(self._folder, checksum).exists():
                store_calibration(self[checksum], self._folder)
        adjustments.save(self._folder)


def _named(adjustments: Adjustments) -> set[str]:
    return {one for one in (adjustments.calibration, adjustments.previous_calibration) if one}
