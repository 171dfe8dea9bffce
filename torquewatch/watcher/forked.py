"""Slow work in a copy of the watcher, which starts at once and takes its imports with it.

A thread would keep the interpreter from the loop, at the loop's own priority.
"""

import contextlib
import gc
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import BinaryIO, Generic, NoReturn, TypeVar

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.loading import as_robot
from torquewatch.monitor.arm.robot import Robot

Result = TypeVar("Result")

NO_ANSWER = "watcher", "its helper ended without an answer", "Try again"


class Forked(Generic[Result]):
    """`work` returns something that fits in a pipe, or raises `InputError`.

    Args:
        unanswered: the place, cause and remedy of the error if it does neither.
    """

    def __init__(
        self, work: Callable[[], Result], unanswered: tuple[str, str, str] = NO_ANSWER
    ) -> None:
        self._unanswered = unanswered
        ours, theirs = os.pipe()
        self._answer = os.fdopen(ours, "rb")
        with os.fdopen(theirs, "wb", buffering=0) as pipe:
            self._pid = os.fork()
            if not self._pid:
                _do(work, pipe)

    @property
    def is_done(self) -> bool:
        if self._pid and os.waitpid(self._pid, os.WNOHANG)[0]:
            self._pid = 0
        return not self._pid

    def result(self) -> Result:
        """Call this once. It waits unless the work `is_done`."""
        with self._answer as pipe:
            content = pipe.read()
        if self._pid:
            os.waitpid(self._pid, 0)
        self._pid = 0
        if not content:
            raise InputError(*self._unanswered)
        answer: Result | InputError = pickle.loads(content)
        if isinstance(answer, InputError):
            raise answer
        return answer

    def abandon(self) -> None:
        if not self.is_done:
            os.kill(self._pid, signal.SIGKILL)


def read_in_child(robot: PathLike, settings: Settings, joint_count: int | None) -> Robot:
    """As `as_robot`, but Pinocchio and its 50 MB stay out of this process."""
    failed = str(robot), "the URDF parser failed", "Correct what it reported above, if anything"
    return Forked(lambda: as_robot(robot, settings, joint_count), failed).result()


def _do(work: Callable[[], object], pipe: BinaryIO) -> NoReturn:
    try:
        gc.disable()  # Garbage could close a descriptor whose number has been used again.
        # It must hold no stop output, socket or lock of a watcher that dies.
        os.closerange(3, pipe.fileno())
        os.closerange(pipe.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        try:
            pipe.write(pickle.dumps(work()))
        except InputError as error:
            pipe.write(pickle.dumps(error))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
