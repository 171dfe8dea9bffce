"""Slow work in a process that gets only what the watcher and the service leave over."""

import asyncio
import contextlib
import ctypes
import os
import pkgutil
import signal
from pathlib import Path
from typing import Any

from torquewatch.footprint import Helper

LOWEST_PRIORITY = 19
PR_SET_PDEATHSIG = 1


async def in_background(function: str, *args: object) -> Any:
    """Call "MODULE:NAME" as `Helper.call` does. Cancelling this ends the process."""
    helper = Helper(f"{__name__}:_call", LOWEST_PRIORITY)
    try:
        return await asyncio.to_thread(helper.call, function, *args)
    finally:
        helper.kill()


def _call(function: str, *args: object) -> Any:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # Unlike one that is merely nice, an idle process gives up its core the moment a sample comes.
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    # If memory runs out, this is the process to end.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    return pkgutil.resolve_name(function)(*args)
