"""What learning keeps on disk: one candidate, the work that it was fitted to, and its trial."""

import contextlib
import shutil
from pathlib import Path

import msgspec

from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.config.learning import (
    CANDIDATE_FILE,
    LEARNING_FOLDER,
    LEARNING_VERSION,
    UNDER_WAY,
    Learning,
    StoredLearning,
)
from torquewatch.errors import InputError
from torquewatch.files import read_text, write_whole

STATE_FILE = "learning.json"
WORK, TRIAL = "work", "trial"
INTERRUPTED = "Learning was cut short by a restart, and nothing has changed. Start it again."
UNREADABLE = "The last result of learning cannot be read. Start it again."


class Shelf:
    """The state's file is written last, so what it does not vouch for is cleared at a start."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / LEARNING_FOLDER

    def recover(self) -> StoredLearning:
        if not self.folder.exists():
            return StoredLearning()
        try:
            text = read_text(self.folder / STATE_FILE, "state of learning")
            stored = msgspec.json.decode(text, type=StoredLearning)
        except (InputError, msgspec.DecodeError, RecursionError):
            stored = None
        if stored is None or stored.version != LEARNING_VERSION:
            problem = UNREADABLE
        elif stored.learning.phase in UNDER_WAY:
            problem = INTERRUPTED
        else:
            self._remove(".*")
            return stored
        self.clear()
        return StoredLearning(learning=Learning("failed", problem))

    def begin(self) -> None:
        self.clear()
        self.folder.mkdir()
        self.note(StoredLearning(learning=Learning("recording")))

    def finish(self, candidate: str, stored: StoredLearning) -> None:
        self._remove(f"{TRIAL}*")
        unpack_calibration(candidate).save(self.folder / CANDIDATE_FILE)
        self.note(stored)

    def note(self, stored: StoredLearning) -> None:
        write_whole(self.folder / STATE_FILE, msgspec.json.encode(stored))

    def candidate(self) -> Calibration:
        return load_calibration(self.folder / CANDIDATE_FILE)

    def clear(self) -> None:
        self._remove(STATE_FILE)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _remove(self, pattern: str) -> None:
        with contextlib.suppress(OSError):
            for path in self.folder.glob(pattern):
                path.unlink()
