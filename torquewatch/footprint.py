"""Keeps a long-lived process from holding on to what it needs only once."""

import contextlib
import ctypes
import mmap
import os
import pickle
import pkgutil
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from torquewatch.errors import InputError

# In /proc/self/smaps: a file's mapping that cannot be written, up to its count of private pages.
READ_ONLY_MAPPING = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) r-.p .* (/.*)\n(?:[A-Z].*\n)*?Anonymous: +(\d+) kB", re.MULTILINE
)


class Helper:
    """A process that calls the function "MODULE:NAME", and takes its imports with it when it ends.

    Each call's arguments go to it as one pickle, and the result comes back as another.
    """

    def __init__(self, function: str, niceness: int | None = None) -> None:
        # -P keeps a user's own modules, in the current folder, out of it.
        command = [sys.executable, "-P", "-m", __name__, function]
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(command, stdin=theirs.fileno())
        if niceness is not None:
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)

    def call(self, *args: object) -> Any:
        """Its `InputError` is raised here, and any other failure as a `ChildProcessError`."""
        try:
            self._socket.sendall(pickle.dumps(args))
            with self._socket.makefile("rb") as answers:
                result = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ChildProcessError(f"its process ended with status {self.close()}") from error
        if isinstance(result, InputError):
            raise result
        return result

    def close(self) -> int:
        """Let it end, and return its exit status."""
        self._socket.close()
        return self._process.wait()

    def kill(self) -> None:
        """This also ends a call that another thread waits for."""
        self._process.kill()
        threading.Thread(target=self.close, name="helper's end").start()


def in_child(function: str, *args: object) -> Any:
    """Call a function once, in a `Helper`."""
    with contextlib.closing(Helper(function)) as helper:
        return helper.call(*args)


def release_library(name: str) -> None:
    """Give back the pages of a shared library that has done its work.

    Only pages that equal the file's are let go, so any that is needed again is just read again.
    """
    try:
        mappings = READ_ONLY_MAPPING.findall(os.fsdecode(Path("/proc/self/smaps").read_bytes()))
    except OSError:
        return
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for start, end, path, changed_kb in mappings:
        # The loader writes to some parts before it makes them read-only. Those must stay.
        if Path(path).name.startswith(name) and not int(changed_kb):
            madvise(int(start, 16), int(end, 16) - int(start, 16), mmap.MADV_DONTNEED)


def _answer_calls(name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.dup2(2, 1)  # What a library prints must not mix with a command's own output.
    function = pkgutil.resolve_name(name)
    with socket.socket(fileno=0) as caller, caller.makefile("rb") as calls:
        while calls.peek(1):
            try:
                result = function(*pickle.load(calls))
            except InputError as error:
                result = error
            caller.sendall(pickle.dumps(result))


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):  # The caller has gone.
        _answer_calls(sys.argv[1])
