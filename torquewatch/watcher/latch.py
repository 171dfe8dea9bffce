"""The latch across restarts, with no disk access while the arm is watched.

The folder holds `running` from the start until a clean exit has stored the latch. So after a kill
or a power cut, or with a disk too full to store it, the next start finds `running` and is stopped.
"""

import fcntl
import os
from pathlib import Path
from typing import Self

import msgspec

from torquewatch.errors import InputError
from torquewatch.files import sync_folder, write_whole

LATCH_VERSION = 1
UNCLEAN = "It did not shut down cleanly, so what happened last is unknown."


class Stored(msgspec.Struct):
    version: int
    cause: str | None


class Latch:
    """Holds a state folder for one watcher."""

    def __init__(self, folder: Path) -> None:
        self._running, self._stored = folder / "running", folder / "latch.json"
        try:
            folder.mkdir(mode=0o750, parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise _unusable(folder, error) from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(self._lock)
            raise InputError(
                folder, "another watcher is using it", "End that one, or give another --state-dir"
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def take(self) -> str | None:
        """Mark the folder as running. Return why the watcher must start stopped, if it must."""
        try:
            if self._running.exists():
                return UNCLEAN
            if self._stored.exists():
                cause = self._stored_cause()
                # Renaming needs no free space.
                self._stored.replace(self._running)
            else:
                cause = None
                self._running.touch()
            sync_folder(self._running.parent)
        except OSError as error:
            raise _unusable(self._running.parent, error) from error
        return cause

    def store(self, cause: str | None) -> None:
        write_whole(self._stored, msgspec.json.encode(Stored(LATCH_VERSION, cause)))
        self._running.unlink(missing_ok=True)
        sync_folder(self._running.parent)

    def _stored_cause(self) -> str | None:
        try:
            stored = msgspec.json.decode(self._stored.read_bytes(), type=Stored)
        except (msgspec.DecodeError, UnicodeError):
            return UNCLEAN
        return stored.cause if stored.version == LATCH_VERSION else UNCLEAN


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(
        folder, f"the latch cannot be kept here ({error.strerror})", "Give a writable --state-dir"
    )
