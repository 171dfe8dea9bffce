"""What every kind of log offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from torquewatch.errors import InputError
from torquewatch.files import PathLike, unreadable
from torquewatch.records import Checkpoint, Input, Notice, NoticeKind, Recording

BLOCK_SAMPLES = 4096


class Log(ABC):
    """An open log. It can be read once, in blocks, so memory does not grow with its length.

    Attributes:
        joint_names: where the log stores them.
        setup: the settings and calibration of the run that wrote it, as JSON by those names.
        checkpoint, layout: how that run's monitor stood before the first sample.
        warnings: complete once the log has been read.
    """

    joint_count: int
    has_velocity = True
    joint_names: Sequence[str] | None = None
    checkpoint: Checkpoint | None = None
    layout: Mapping[str, Sequence[int]] | None = None

    def __init__(self, path: PathLike) -> None:
        self.name = str(path)
        self.setup: dict[str, str] = {}
        self.warnings: list[str] = []
        try:
            self._file = Path(path).open("rb")  # noqa: SIM115 (closed by __exit__)
            self._size = Path(path).stat().st_size
        except OSError as error:
            raise unreadable(path, "log", error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def progress(self) -> float:
        """The share of the file read so far; 0 for a pipe."""
        return self._file.tell() / self._size if self._size and not self._file.closed else 0.0

    @abstractmethod
    def blocks(self, *, with_contact: bool = False) -> Iterator[Recording | Notice]:
        """Yield all that the log holds, in order."""

    def whole(self) -> Recording:
        """Return all samples at once. `contact` marks those to leave out of a calibration."""
        blocks, off, has_velocity = [], False, self.has_velocity
        for block in self.blocks(with_contact=True):
            if isinstance(block, Recording):
                unusable = np.full(len(block), off) if block.contact is None else block.contact
                blocks.append(replace(block, contact=unusable))
            elif block.kind in (NoticeKind.DRIVES_OFF, NoticeKind.DRIVES_ON):
                off = block.kind is NoticeKind.DRIVES_OFF
            elif block.kind is NoticeKind.NO_VELOCITY:
                has_velocity = False

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(block, name) for block in blocks])

        dq = joined("dq") if has_velocity else None
        return Recording(self.name, joined("t"), joined("q"), dq, joined("tau"), joined("contact"))

    def _in_blocks(self, inputs: Iterable[Input], if_empty: str) -> Iterator[Recording | Notice]:
        samples: list[bytes] = []
        found = False
        for item in inputs:
            if samples and (isinstance(item, Notice) or len(samples) == BLOCK_SAMPLES):
                yield Recording.unpack(self.name, samples)
                samples = []
            if isinstance(item, Notice):
                yield item
            else:
                samples.append(item)
                found = True
        if samples:
            yield Recording.unpack(self.name, samples)
        if not found:
            raise InputError(self.name, "it holds no samples", if_empty)


def check_joints(log: Log, names: Sequence[str]) -> None:
    if log.joint_count != len(names):
        raise InputError(
            log.name,
            f"it has columns for {log.joint_count} joints, but the arm has {len(names)} "
            f"({', '.join(names)})",
            "Use this arm's own log and URDF. Leave out the columns of fingers, "
            "or end the chain with robot.tip in a --config file",
        )
    if log.joint_names and list(log.joint_names) != list(names):
        log.warnings.append(
            f"{log.name} was recorded for the joints {', '.join(log.joint_names)}; "
            "they are taken in that order."
        )
