"""The socket that `torquewatch stop`, `reset` and their kin speak to: a line of JSON each way.

The watcher serves it itself, so that these commands work while the service hangs.
"""

import contextlib
import functools
import socket
import struct
from pathlib import Path

import msgspec

from torquewatch.link import (
    CONTROL_SOCKET,
    MAX_CALIBRATION_BYTES,
    Answer,
    Command,
    Request,
    listen_in,
)
from torquewatch.records import FROM_COMMAND_LINE, Notice, NoticeKind
from torquewatch.watcher.loop import Watcher
from torquewatch.watcher.uplink import Uplink

MAX_LINE_BYTES = 1024
# Only a calibration may be longer, and it comes in several reads.
MAX_LONG_LINE_BYTES = MAX_LINE_BYTES + MAX_CALIBRATION_BYTES
READ_BYTES = 1 << 16
# Connections that have not finished their line. A new one pushes the oldest out.
MAX_WAITING = 16
ACCEPTS_A_ROUND = 8
CREDENTIALS = struct.Struct("iII")


class ControlSocket:
    """A chore. It obeys one command a round, so that a flood cannot hold up the samples."""

    def __init__(self, folder: Path, uplink: Uplink) -> None:
        self._listener, self._uplink = listen_in(folder, CONTROL_SOCKET), uplink
        self._waiting: dict[socket.socket, bytearray] = {}

    def __call__(self, _: Watcher) -> None:
        for client in tuple(self._waiting):
            if self._serve(client):
                del self._waiting[client]
                return
        with contextlib.suppress(OSError):
            for _round in range(ACCEPTS_A_ROUND):
                client, _address = self._listener.accept()
                client.setblocking(False)
                self._waiting[client] = bytearray()
                if len(self._waiting) > MAX_WAITING:
                    del self._waiting[oldest := next(iter(self._waiting))]
                    oldest.close()

    def close(self) -> None:
        for one in (self._listener, *self._waiting):
            one.close()

    def _serve(self, client: socket.socket) -> bool:
        """Return whether the client is done with."""
        line = self._waiting[client]
        try:
            line += (part := client.recv(READ_BYTES))
        except BlockingIOError:
            return False
        except OSError:
            part = b""
        if part and b"\n" not in part and MAX_LINE_BYTES < len(line) <= MAX_LONG_LINE_BYTES:
            return False
        with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
            command = msgspec.json.decode(line, type=Command)
            if not (notice := command.notice):
                self._answer(client, None)
            elif _is_allowed(notice, len(line)) and not _has_gone(client, notice):
                peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
                request = Request(
                    "", notice, "", stop=command.stop, uid=CREDENTIALS.unpack(peer)[1]
                )
                self._uplink.submit(request, functools.partial(self._answer, client))
                return True
        client.close()
        return True

    def _answer(self, client: socket.socket, refusal: str | None) -> None:
        with client, contextlib.suppress(OSError):
            client.send(msgspec.json.encode(Answer(refusal, self._uplink.status())) + b"\n")


def _is_allowed(notice: Notice, line_bytes: int) -> bool:
    if notice.kind is NoticeKind.CALIBRATION:
        return line_bytes <= MAX_LONG_LINE_BYTES
    return notice.kind in FROM_COMMAND_LINE and line_bytes <= MAX_LINE_BYTES


def _has_gone(client: socket.socket, notice: Notice) -> bool:
    """Nobody expects a command whose sender has given up. A stop is obeyed all the same."""
    try:
        return not client.recv(1) and notice.kind is not NoticeKind.MANUAL_STOP
    except BlockingIOError:
        return False
