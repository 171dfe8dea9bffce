"""A bound on a listener's connections, and who makes way when it is reached."""

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine
from enum import IntEnum

# A new connection waits behind all of these, so a longer queue would only delay a stop.
BACKLOG = 256
# Between these the loop gets a turn, so a new connection is read before a burst can push it out.
ACCEPTS_A_TURN = 16
# Connections that have yet to ask for something wait apart, where they displace only each other.
MAX_ARRIVALS = 128
ARRIVAL_S = 1.0
# A client that was switched off leaves its connection open. This much silence is taken for that.
IDLE_S = 10.0
RETRY_S = 0.05


class Standing(IntEnum):
    """The most that a connection has been let do."""

    READS = 0
    WRITES = 1
    STOPS = 2


class Connection:
    """`on_end` is called when it ends, for whatever reason."""

    def __init__(self, accepted: socket.socket, seat: Callable[["Connection"], None]) -> None:
        self.socket, self._seat = accepted, seat
        self.on_end: Callable[[], None] = lambda: None
        self.has_ended = False
        self._standing, self._heard_at = Standing.READS, time.monotonic()
        self._first_at: float | None = None

    def note_use(self, standing: Standing = Standing.READS) -> None:
        self._standing, self._heard_at = max(self._standing, standing), time.monotonic()
        if self._first_at is None:
            self._first_at = self._heard_at
            self._seat(self)

    def claim(self, now: float) -> tuple[float, ...]:
        """Return its claim to a slot. Of those in use, the one that has worked longest has most."""
        if self._first_at is None:
            return 0, self._heard_at
        if now - self._heard_at > IDLE_S:
            return 1, self._standing, self._heard_at
        return 2, self._standing, self._heard_at - self._first_at, self._heard_at


class Slots:
    """Runs `attend` for each connection, and cancels it if the connection must make way."""

    def __init__(
        self, capacity: int, attend: Callable[[Connection], Coroutine[None, None, None]]
    ) -> None:
        self._capacity, self._attend = capacity, attend
        self._tasks: dict[Connection, asyncio.Task[None]] = {}
        self._arrivals: dict[Connection, asyncio.TimerHandle] = {}
        self._seated: set[Connection] = set()

    async def serve(self, listener: socket.socket) -> None:
        """Accept until this is cancelled, and then close the listener."""
        loop = asyncio.get_running_loop()
        with listener:
            listener.setblocking(False)
            while True:
                try:
                    for _ in range(ACCEPTS_A_TURN):
                        self._admit((await loop.sock_accept(listener))[0])
                except OSError:
                    await asyncio.sleep(RETRY_S)
                await asyncio.sleep(0)

    def _admit(self, accepted: socket.socket) -> None:
        loop, connection = asyncio.get_running_loop(), Connection(accepted, self._seat)
        self._tasks[connection] = task = loop.create_task(self._attend(connection))
        task.add_done_callback(lambda _: self._end(connection))
        self._arrivals[connection] = loop.call_later(ARRIVAL_S, self._seat_silent, connection)
        if len(self._arrivals) > MAX_ARRIVALS:
            self._dismiss(next(iter(self._arrivals)))

    def _seat(self, connection: Connection) -> None:
        """Whoever asks gets a slot, or a few busy readers could lock a PLC out."""
        if connection in self._arrivals:
            self._make_room(self._capacity - 1)
            self._arrivals.pop(connection).cancel()
            self._seated.add(connection)

    def _seat_silent(self, connection: Connection) -> None:
        del self._arrivals[connection]
        self._seated.add(connection)
        self._make_room(self._capacity)

    def _make_room(self, kept: int) -> None:
        if len(self._seated) > kept:
            now = time.monotonic()
            self._dismiss(min(self._seated, key=lambda one: one.claim(now)))

    def _dismiss(self, connection: Connection) -> None:
        self._vacate(connection)
        self._tasks[connection].cancel()

    def _vacate(self, connection: Connection) -> None:
        self._seated.discard(connection)
        if timer := self._arrivals.pop(connection, None):
            timer.cancel()

    def _end(self, connection: Connection) -> None:
        self._vacate(connection)
        del self._tasks[connection]
        connection.socket.close()
        connection.has_ended = True
        connection.on_end()


def listen_on(host: str, port: int) -> socket.socket:
    """Raise `OSError` if the address cannot be had."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except TypeError as error:
        raise OSError("it is no host name") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
