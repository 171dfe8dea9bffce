"""The queues in which requests wait for their turn. A stop waits in none."""

import asyncio
from collections.abc import Callable

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from torquewatch.api.http.connections import connection_of
from torquewatch.api.listening.slots import Connection, Standing
from torquewatch.api.listening.turns import Turns

# A turn lasts until the answer begins. Those of writes also keep the watcher's queue short.
TURN_S = 0.05
# Reads of the store work in threads, of which many at once would starve the loop.
STORE_TURN_S = 1.0
STORE_PATHS = ("/v1/events", "/v1/audit", "/v1/shift", "/v1/trend", "/v1/zeros")
# Nobody expects a command to act later than this.
WRITE_PATIENCE_S = 2.0
TOO_MANY = "Too many commands are waiting, so this one is dropped. Send it again."


class Lanes:
    def __init__(self) -> None:
        self._writes, self._reads = Turns(TURN_S), Turns(TURN_S)
        self._store_reads = Turns(STORE_TURN_S)

    async def run(
        self, app: ASGIApp, standing: Standing, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_after_turn(message: Message) -> None:
            end_turn()  # Or a client that does not read would hold the lane.
            await send(message)

        try:
            end_turn = await self._turn(standing, scope)
        except TimeoutError:
            await JSONResponse({"detail": TOO_MANY}, 429)(scope, receive, send)
            return
        try:
            await app(scope, receive, send_after_turn)
        finally:
            end_turn()

    async def _turn(self, standing: Standing, scope: Scope) -> Callable[[], None]:
        if standing is Standing.STOPS:
            return lambda: None
        if standing is Standing.WRITES:
            async with asyncio.timeout(WRITE_PATIENCE_S):
                return await self._writes.take()
        lane = self._store_reads if scope["path"].startswith(STORE_PATHS) else self._reads
        return await _while_connected(lane, connection_of(scope))


async def _while_connected(lane: Turns, connection: Connection) -> Callable[[], None]:
    """Raise `TimeoutError` once it has ended, so that no lane is longer than there are slots."""
    async with asyncio.timeout(0 if connection.has_ended else None) as waiting:
        connection.on_end = lambda: waiting.reschedule(0)
        try:
            return await lane.take()
        finally:
            connection.on_end = lambda: None
