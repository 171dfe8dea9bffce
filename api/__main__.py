"""Started by the watcher, with the link's descriptor as its argument and a `RunInfo` as input."""

import os
import signal
import sys

# Where the watcher has no real-time priority, it still comes first.
NICENESS = 5


def serve(descriptor: int, text: bytes) -> None:
    import asyncio
    import socket
    from pathlib import Path

    import msgspec
    from pydantic import BaseModel

    # FastAPI's own models take 1 MB, and serve only /openapi.json. They are built when it is read.
    BaseModel.model_config["defer_build"] = True
    import fastapi  # noqa: F401

    del BaseModel.model_config["defer_build"]

    from torquewatch.api.service import Service
    from torquewatch.files import wait_for_lock
    from torquewatch.link import SERVICE_LOCK, RunInfo

    info = msgspec.msgpack.decode(text, type=RunInfo)
    with wait_for_lock(Path(info.state_dir) / SERVICE_LOCK):
        asyncio.run(Service(info, socket.socket(fileno=descriptor)).run())


if __name__ == "__main__":
    # It ends when the link does, so that it stores the watcher's last words too. This comes
    # before the imports, which take a second.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    os.nice(NICENESS)
    if given := sys.stdin.buffer.read():
        serve(int(sys.argv[1]), given)
