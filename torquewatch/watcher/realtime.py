"""What the watcher asks of the operating system."""

import contextlib
import gc
import os
import socket
import time

from torquewatch.watcher.loop import Watcher


def raise_priority(priority: int) -> str | None:
    """Apply to this thread and those that it starts. Return a warning if it is not allowed."""
    if not priority:
        return "Real-time priority is switched off, so a busy machine can delay a stop."
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    except OSError:
        return (
            "Real-time priority is not allowed, so a busy machine can delay a stop. "
            f"Raise this user's rtprio limit to {priority}, or grant CAP_SYS_NICE."
        )
    return None


def freeze_collector() -> None:
    """A full collection would walk all that was imported, which takes milliseconds."""
    gc.collect()
    gc.freeze()


class SystemdWatchdog:
    """A chore, so that a loop that hangs is not fed. It does nothing outside systemd."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child can speak for the watcher.
        path = os.environ.pop("NOTIFY_SOCKET", "")
        self._peer = "\0" + path[1:] if path.startswith("@") else path
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self._period_s = min(int(microseconds) / 4e6, 1.0) if microseconds.isdecimal() else 1.0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._due_at = 0.0

    def __call__(self, watcher: Watcher) -> None:
        if self._peer and (now := time.monotonic()) >= self._due_at:
            self._due_at = now + self._period_s
            with contextlib.suppress(OSError):
                message = f"READY=1\nWATCHDOG=1\nSTATUS={watcher.monitor.state}"
                self._socket.sendto(message.encode(), self._peer)

    def close(self) -> None:
        self._socket.close()
