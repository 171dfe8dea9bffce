"""The service's end of the link."""

import asyncio
import contextlib
import secrets
import select
import socket
import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import TypedDict, Unpack

import msgspec

from torquewatch.config.learning import CHECKING_S
from torquewatch.link import (
    ALIVE_S,
    MAX_PACKET_BYTES,
    Ack,
    Action,
    Chunk,
    Entry,
    Joiner,
    Request,
    Signals,
    Status,
    Update,
    packets_of,
)
from torquewatch.records import Notice, NoticeKind

# A watcher that says nothing for this long is in an unknown state.
SILENT_S = 0.5
ANSWER_S = 2.0
# After a stall, requests that waited it out are still being read for this long.
CATCHING_UP_S = 1.0
ROOM_S = 0.005


class NoAnswerError(Exception):
    """The watcher is silent."""


class Terms(TypedDict, total=False):
    """The optional fields of a `Request`."""

    revision: int | None
    stop: str | None
    replaces: str | None
    event_id: int | None


@dataclass(frozen=True)
class Outcome:
    """`unstored` says why an action is not yet on disk, if it is not."""

    action: Action
    unstored: str | None


class Downlink:
    """`last_status` may be old; `status` never is. `spoke_at` is when it was sent."""

    def __init__(self, link: socket.socket) -> None:
        link.setblocking(False)
        self.last_status: Status | None = None
        self.has_ended = False
        self._link, self.spoke_at = link, 0.0
        self._heard_at = self._stalled_at = self._caught_up_at = self._stopped_at = 0.0
        self._waiting: dict[str, asyncio.Future[Outcome]] = {}
        self._sending_pieces = asyncio.Lock()

    @property
    def status(self) -> Status | None:
        is_fresh = not self.has_ended and time.monotonic() - self.spoke_at < SILENT_S
        return self.last_status if is_fresh else None

    async def messages(self) -> AsyncIterator[Update | Chunk]:
        """Yield all that the watcher sends, until it is gone."""
        decode, loop = msgspec.msgpack.Decoder(Update | Chunk).decode, asyncio.get_running_loop()
        inbox, joiner = memoryview(bytearray(MAX_PACKET_BYTES)), Joiner()
        while True:
            try:
                packet = inbox[: await loop.sock_recv_into(self._link, inbox)]
            except ConnectionResetError:
                continue  # It died with our packets unread. Its own are still there.
            if not packet:
                self.has_ended = True
                return
            if (whole := joiner.message_of(packet)) is None:
                continue
            message = decode(whole)
            if isinstance(message, Update):
                self._note(message)
            yield message

    async def keep_alive(self) -> None:
        while True:
            self.send(Ack(0))
            await asyncio.sleep(ALIVE_S)

    def has_stopped_since(self, began_at: float) -> bool:
        """Whether a request that we began to read then may be older than the latest stop."""
        return self._stopped_at > (self._stalled_at if began_at < self._caught_up_at else began_at)

    async def ask(self, notice: Notice, who: str, **terms: Unpack[Terms]) -> Outcome:
        """Return once the watcher has acted, and that is stored."""
        # A stop can do no harm by coming late, so it is always sent.
        if self.status is None and notice.kind is not NoticeKind.MANUAL_STOP:
            raise NoAnswerError("The watcher is silent.")
        expires_at = time.monotonic() + ANSWER_S
        request = Request(secrets.token_hex(8), notice, who, expires_at, **terms)
        self._waiting[request.id] = asyncio.get_running_loop().create_future()
        try:
            await self._send_request(request)
            wait_s = 2 * ANSWER_S + CHECKING_S * (notice.kind is NoticeKind.CALIBRATION)
            return await asyncio.wait_for(self._waiting[request.id], wait_s)
        except OSError as error:
            raise NoAnswerError("The watcher did not answer. Look at its status.") from error
        finally:
            del self._waiting[request.id]

    def answer(self, entries: Iterable[Entry], unstored: str | None) -> None:
        for action in (entry.action for entry in entries if entry.action):
            if (waiting := self._waiting.get(action.request.id)) and not waiting.done():
                waiting.set_result(Outcome(action, unstored))

    def send(self, message: Ack | Signals) -> bool:
        """Return whether it is on its way."""
        with contextlib.suppress(OSError):
            return self._link.send(msgspec.msgpack.encode(message)) > 0
        return False

    async def _send_request(self, request: Request) -> None:
        packets = packets_of(msgspec.msgpack.encode(request))
        if len(packets) == 1:
            self._link.send(packets[0])
            return
        async with asyncio.timeout(ANSWER_S), self._sending_pieces:
            for packet in packets:
                # Linux calls it writable while three quarters are free, so a stop still has room.
                while not select.select([], [self._link], [], 0)[1]:
                    await asyncio.sleep(ROOM_S)
                self._link.send(packet)

    def _note(self, update: Update) -> None:
        now = time.monotonic()
        if self.last_status:
            if now - self._heard_at > SILENT_S:
                self._stalled_at, self._caught_up_at = self._heard_at, now + CATCHING_UP_S
            if update.status.stop != self.last_status.stop:
                self._stopped_at = now
        self.last_status, self.spoke_at, self._heard_at = update.status, update.sent_at, now
