"""The socket that `torquewatch status` reads the service's report from, as one line of JSON."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable

import msgspec

from torquewatch.api.listening.slots import Connection, Slots
from torquewatch.api.listening.turns import Turns
from torquewatch.link import ServiceReport

MAX_CLIENTS = 64
TURN_S = 0.5


async def serve_reports(
    listener: socket.socket, report: Callable[[], Awaitable[ServiceReport]]
) -> None:
    turns = Turns(TURN_S)

    async def attend(connection: Connection) -> None:
        connection.note_use()
        end_turn = await turns.take()
        try:
            line = msgspec.json.encode(await report()) + b"\n"
        finally:
            end_turn()
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().sock_sendall(connection.socket, line)

    await Slots(MAX_CLIENTS, attend).serve(listener)
