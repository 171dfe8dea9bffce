"""Started by the watcher, with the link's descriptor as its argument and its brief as input."""

import asyncio
import signal
import socket
import sys

import msgspec

from torquewatch.api.service import Service
from torquewatch.link import Brief

if __name__ == "__main__":
    # It ends when the link does, so that it stores the watcher's last words too.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if text := sys.stdin.buffer.read():
        link = socket.socket(fileno=int(sys.argv[1]))
        asyncio.run(Service(msgspec.msgpack.decode(text, type=Brief), link).run())
