"""Hands a connection that has its slot to uvicorn, and bounds what its bytes can cost."""

import asyncio
import contextlib
import socket
import time

import uvicorn
from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from torquewatch.api.listening.slots import Connection

MAX_CONNECTIONS = 256
# A body in chunks of one byte takes some milliseconds to parse for each read of this size.
READ_BYTES = 4096
COSTLY_S = 0.001
# All bodies that are so costly share this part of the loop's time.
COSTLY_SHARE = 0.25


def connection_of(scope: Scope) -> Connection:
    connection: Connection = scope["state"]["connection"]
    return connection


class _Protocol(H11Protocol, asyncio.BufferedProtocol):
    def __init__(self, config: uvicorn.Config, state: ServerState, connection: Connection) -> None:
        super().__init__(config, state, {"connection": connection})
        self.lost, self._inbox = asyncio.Event(), memoryview(bytearray(READ_BYTES))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbox

    def buffer_updated(self, nbytes: int) -> None:
        began_s = time.thread_time()
        self.data_received(bytes(self._inbox[:nbytes]))
        taken_s = time.thread_time() - began_s
        if taken_s > COSTLY_S and self.cycle and self.cycle.more_body:
            self.flow.pause_reading()
            self.loop.call_later(taken_s * len(self.connections) / COSTLY_SHARE, self._read_on)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(exc)

    def _read_on(self) -> None:
        if not self.lost.is_set():
            self.flow.resume_reading()


async def attend(server: uvicorn.Server, connection: Connection) -> None:
    """It has had its slot since before the TLS handshake, which a client can draw out."""
    protocol = _Protocol(server.config, server.server_state, connection)
    # From here on the transport closes it.
    accepted = socket.socket(fileno=connection.socket.detach())
    with contextlib.suppress(OSError):
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: protocol, accepted, ssl=server.config.ssl
        )
        try:
            await protocol.lost.wait()
        finally:
            if not protocol.lost.is_set():
                transport.abort()
