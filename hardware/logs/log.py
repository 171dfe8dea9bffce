"""What every kind of log offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal, Self

import numpy as np

from torquewatch.config.settings import Profile
from torquewatch.config.wiring import JointSettings
from torquewatch.errors import InputError
from torquewatch.files import PathLike, unreadable
from torquewatch.hardware.arrival import ArrivalClock
from torquewatch.hardware.bursts import PAUSE_S
from torquewatch.hardware.joints import TORQUE, Joints, Wiring
from torquewatch.hardware.logs.flaws import Flaws, without_strays
from torquewatch.hardware.logs.names import ON_A_RAIL
from torquewatch.hardware.logs.program import Program, joined_signal, steadied
from torquewatch.hardware.readings import ESTIMATED, NO_TORQUE, Unwrapper, VelocityCheck, is_filled
from torquewatch.records import Array, Checkpoint, Input, Notice, NoticeKind, Recording

BLOCK_SAMPLES = 4096
# 83 minutes at 1 kHz, and about 1 GB. Replay has no limit.
MAX_WHOLE_SAMPLES = 5_000_000
# Other topics, such as /rosout, may go on for this long while a launch shuts down.
SHUTDOWN_S = 1.0
# A repair that takes less than this off a pause hides no stall.
SLIGHT_S = 0.003
# What follows it has nothing to do with what came before.
NEW_EPISODE = Notice(NoticeKind.RESTART, "Another episode of the data set begins.")


class Log(ABC):
    """An open log. It can be read once, in blocks, so memory does not grow with its length.

    Attributes:
        joint_names: where the log stores them.
        setup: the settings and calibration of the run that wrote it, as JSON by those names.
        checkpoint, layout: how that run's monitor stood before the first sample.
        opening_signals: the program's signals as that checkpoint has them.
        profiles: by which the program's numbers are understood.
        default_gains: by slot, where its protocol has any.
        currents: if its torques are amperes, each channel's Nm/A where the log shows it.
        has_torque: whether any torque read so far was filled in.
        stalls: how often its clock paused and then came in a burst, once it has been read.
        warnings: complete once the log has been read.
    """

    joint_count: int
    has_velocity = True
    has_torque = False
    stalls = 0
    # A planned trajectory is judged as it is, and a watcher's recording replays what it was given.
    _is_verbatim = False
    joint_names: Sequence[str] | None = None
    checkpoint: Checkpoint | None = None
    layout: Mapping[str, Sequence[int]] | None = None
    opening_signals: Sequence[Notice] = ()
    profiles: Mapping[str, Profile] = {}
    # What the tool held before the program first said so, where the log tells.
    _declared_kg: float | None = None
    default_gains: Sequence[float] = ()
    currents: Sequence[float | None] | None = None

    def __init__(self, path: PathLike) -> None:
        self.name = str(path)
        self.setup: dict[str, str] = {}
        self.warnings: list[str] = []
        self.joints: Joints | None = None
        self._flaws, self._opened = Flaws(), ExitStack()
        self._rewiring: Wiring | None = None
        try:
            self._open(Path(path))
        except BaseException:
            self._opened.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @abstractmethod
    def _open(self, path: Path) -> None:
        """Read as far as is needed to fill in the attributes."""

    @abstractmethod
    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]: ...

    def _applied(self, joints: Joints) -> Wiring:
        """Return the conversion that `_read` gives its values with."""
        return Joints.of(joints.names, {}).wiring()

    def _with_own(
        self, names: Sequence[str], given: Mapping[str, JointSettings]
    ) -> Mapping[str, JointSettings]:
        return given

    @property
    def progress(self) -> float:
        """The share of the file read so far; 0 for a pipe."""
        return self._file.tell() / self._size if self._size and not self._file.closed else 0.0

    def check_joint_count(self, names: Sequence[str]) -> None:
        if self.joint_count != len(names):
            raise InputError(
                self.name,
                f"it has columns for {self.joint_count} joints, but the arm has {len(names)} "
                f"({', '.join(names)})",
                "Use this arm's own log and URDF. Leave out fingers with log.position, "
                "log.velocity and log.torque, or end the chain with robot.tip, in a --config "
                f"file. {ON_A_RAIL}",
            )

    def wire(
        self, names: Sequence[str], given: Mapping[str, JointSettings], usual: Array | None = None
    ) -> Joints:
        """Say which arm it is read for, and how its numbers become that arm's values."""
        self.check_joint_count(names)
        if self.joint_names and list(self.joint_names) != list(names):
            self.warnings.append(
                f"{self.name}: its joints {', '.join(self.joint_names)} are taken for the arm's, "
                "in that order."
            )
        self.joints = joints = Joints.of(names, self._with_own(names, given), usual)
        rewiring = joints.wiring(self.default_gains).instead_of(self._applied(joints))
        self._rewiring = None if rewiring.changes_nothing else rewiring
        return joints

    def expect_angles(self, usual: Array) -> None:
        """Replace the ranges that `wire` was given."""
        self.joints = self.joints and replace(self.joints, usual=usual)

    @property
    def is_rewired(self) -> bool:
        return self._rewiring is not None

    def check_torques(self) -> None:
        """Refuse amperes that no setting turns into torques."""
        if self.currents is None or self.joints is None:
            return
        if any(self.joints.gain(TORQUE, j) is None for j in range(self.joint_count)):
            raise InputError(
                self.name,
                "it holds motor currents, not torques",
                "Give every joint its torque_gain in Nm/A; `torquewatch doctor` estimates them",
            )

    def blocks(self, *, with_contact: bool = False) -> Iterator[Recording | Notice]:
        """Yield all that the log holds, in order. A row that is out of order is a fault."""
        blocks = steadied(self._converted(self._read(with_contact=with_contact)), self._warn)
        if self._is_verbatim:
            self.has_torque = True
        else:
            blocks = self._retimed(self._screened(blocks))
        is_first = True
        for block in blocks:
            if isinstance(block, Recording) and len(block):
                self._flaws.look_at(block)
                if is_first and (unread_s := self._flaws.unread_s()[0]):
                    yield block[:1]
                    yield from silence(unread_s, "first")
                    block = block[1:]
                is_first = False
            if isinstance(block, Notice) or len(block):
                yield block
        yield from silence(self._flaws.unread_s()[1], "last")
        self.warnings += [f"{self.name}: {line}" for line in self._flaws.report()]

    def _warn(self, line: str) -> None:
        self.warnings.append(f"{self.name}: {line}")

    def _converted(self, blocks: Iterable[Recording | Notice]) -> Iterator[Recording | Notice]:
        for block in blocks:
            wiring = self._rewiring
            yield _rewired(block, wiring) if wiring and isinstance(block, Recording) else block

    def _screened(self, blocks: Iterable[Recording | Notice]) -> Iterator[Recording | Notice]:
        """Unwrap the angles, and see through fields that the sender did not fill in."""
        angles = Unwrapper(self.joints) if self.joints else None
        velocity = VelocityCheck(self.joint_count)
        estimates, estimated = not self.has_velocity, 0
        for block in blocks:
            if isinstance(block, Notice):
                if block is NEW_EPISODE:
                    # The arm has been moved in between, which is no travel at a velocity of zero.
                    velocity = VelocityCheck(self.joint_count)
                estimates |= block.kind is NoticeKind.NO_VELOCITY
                yield block
                continue
            self.has_torque = self.has_torque or bool(is_filled(block.tau).any())
            if angles:
                block = replace(block, q=angles.unwrapped(block.q))
            if not estimates and block.dq is not None:
                start = velocity.unfilled_from(block.q, block.dq)
                if estimates := start is not None:
                    if start:
                        yield block[:start]
                    yield Notice(NoticeKind.NO_VELOCITY)
                    block = block[start:]
            estimated += len(block) * (estimates and self.has_velocity)
            yield replace(block, dq=None) if estimates else block
        if not self.has_torque:
            raise InputError(self.name, f"it has {NO_TORQUE}", "Record the torques or currents too")
        if estimated:
            self.warnings.append(f"{self.name}: {ESTIMATED}, for {estimated} samples.")
        if angles and angles.has_unwrapped:
            self.warnings.append(f"{self.name}: its angles wrap at a full turn, and are unwrapped.")

    def _retimed(self, blocks: Iterable[Recording | Notice]) -> Iterator[Recording | Notice]:
        """A stall that a live run would have timed out in is still a fault."""
        clock, stamp, t = ArrivalClock(self.joint_count), np.nan, np.nan
        for block in blocks:
            if isinstance(block, Notice) or not len(block):
                yield block
                continue
            stamps, start = block.t, 0
            block = replace(block, t=clock.retime_rows(stamps, block.q, block.dq))
            with np.errstate(invalid="ignore", over="ignore"):
                pauses_s = np.diff(stamps, prepend=stamp)
                hidden_s = pauses_s - np.diff(block.t, prepend=t)
            for row in np.flatnonzero((pauses_s > PAUSE_S) & (hidden_s > SLIGHT_S)).tolist():
                yield block[start:row]
                detail = f"Samples were held up for {1000 * pauses_s[row]:.0f} ms."
                yield Notice(NoticeKind.SILENCE, detail, seconds=float(pauses_s[row]))
                start = row
            yield block[start:]
            stamp, t = stamps[-1], block.t[-1]
        self.stalls = clock.stalls
        for line in clock.report():
            self._warn(line)

    def whole(self, *, as_it_is: bool = False) -> Recording:
        """Return all samples at once. `contact` marks those to leave out of a calibration."""
        blocks, count, has_velocity = [], 0, self.has_velocity
        program = Program(self.profiles, self.opening_signals)
        for block in self.blocks(with_contact=True):
            if isinstance(block, Recording):
                blocks.append(program.marked(block))
                self._check_length(count := count + len(block))
            elif block.kind is NoticeKind.NO_VELOCITY:
                has_velocity = False
            else:
                program.note(block)

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(block, name) for block in blocks])

        dq = joined("dq") if has_velocity else None
        wrench = joined("wrench") if all(one.wrench is not None for one in blocks) else None
        payload_kg, early = joined_signal(blocks, "payload_kg", self._declared_kg)
        profile, _ = joined_signal(blocks, "profile", 0.0)
        contact = joined("contact")
        if early and self._declared_kg is None:
            contact[:early] = True
            self._warn(f"{early} samples come before the first payload_kg, and are left out.")
        parts = joined("t"), joined("q"), dq, joined("tau"), contact
        whole = Recording(self.name, *parts, wrench, payload_kg, profile)
        kept = whole if as_it_is else without_strays(whole)
        if len(kept) < count:
            strays = f"{count - len(kept)} rows that do not fit in with their neighbours' times"
            self.warnings.append(f"{self.name}: {strays} are left out.")
        return kept

    def _check_length(self, count: int) -> None:
        # Twice the limit is refused by estimate, without reading that far.
        expected = count / self.progress / 2 if self.progress and count > BLOCK_SAMPLES else 0
        if max(count, expected) > MAX_WHOLE_SAMPLES:
            raise InputError(
                self.name,
                f"it has over {MAX_WHOLE_SAMPLES:,} samples, which only replay can take",
                "Cut it to some minutes of typical work",
            )

    def _open_file(self, path: Path) -> None:
        try:
            self._file: BinaryIO = self._opened.enter_context(path.open("rb"))
            self._size = path.stat().st_size
        except OSError as error:
            raise unreadable(path, "log", error) from error

    def _in_blocks(self, inputs: Iterable[Input], if_empty: str) -> Iterator[Recording | Notice]:
        samples: list[bytes] = []
        found = False
        for item in inputs:
            if samples and (
                isinstance(item, Notice)
                or len(item) != len(samples[0])
                or len(samples) == BLOCK_SAMPLES
            ):
                yield Recording.unpack(self.name, samples, self.joint_count)
                samples = []
            if isinstance(item, Notice):
                yield item
            else:
                samples.append(item)
                found = True
        if samples:
            yield Recording.unpack(self.name, samples, self.joint_count)
        if not found:
            raise InputError(self.name, "it holds no samples", if_empty)


def silence(seconds: float, end: Literal["first", "last"], why: str = "") -> Iterator[Notice]:
    """Yield the fault for an end of a log that has no samples. Replay forgives a short one."""
    if seconds > 0:
        detail = f"The log's {end} {seconds:.2f} s hold no usable sample of the arm. {why}"
        yield Notice(NoticeKind.SILENCE, detail.strip(), seconds=seconds)


def _rewired(block: Recording, wiring: Wiring) -> Recording:
    values = block.rows()[:, 1 + wiring.order] * wiring.factor + wiring.offset
    q, dq, tau = np.split(values, 3, axis=1)
    return replace(block, q=q, dq=None if block.dq is None else dq, tau=tau)


@contextmanager
def read_as(title: str, name: str, remedy: str = "Save or copy it again") -> Iterator[None]:
    """Name the file in whatever a library's parser lets through."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"it cannot be read as {title} ({str(error).rstrip('.')[:200]})"
        raise InputError(name, cause, remedy) from error
