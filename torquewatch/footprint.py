"""Keeps a long-lived process from holding on to what it needs only once."""

import contextlib
import os
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from typing import Any

from torquewatch.errors import InputError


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
