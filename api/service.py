"""The service's end of the link: it stores what the watcher reports, and passes requests on."""

import asyncio
import contextlib
import secrets
import socket
import sqlite3
import time
from collections import deque
from pathlib import Path

import msgspec

from torquewatch.api.control import serve_control
from torquewatch.api.journal import Journal
from torquewatch.api.recorder import Recorder
from torquewatch.api.store import Store
from torquewatch.link import (
    MAX_PACKET_BYTES,
    Ack,
    Answer,
    Brief,
    Entry,
    Inputs,
    News,
    Request,
    Status,
)
from torquewatch.records import Event, Notice

# A watcher that says nothing for this long is in an unknown state.
SILENT_S = 0.5
ANSWER_S = 2.0
STORE_RETRY_S = 1.0
KEPT_ENTRIES = 10_000


class Service:
    def __init__(self, brief: Brief, link: socket.socket) -> None:
        self._brief, self._link, self._folder = brief, link, Path(brief.state_dir)
        self._journal = Journal(shadow=brief.shadow)
        self._recorder = Recorder(brief, self._journal.warn)
        self._store: Store | None = None
        self._unstored: deque[Entry] = deque(maxlen=KEPT_ENTRIES)
        self._store_failed_at: float | None = None
        self._status: Status | None = None
        self._status_at = 0.0
        self._waiting: dict[str, asyncio.Future[str | None]] = {}
        self._test_stop: Event | None = None

    async def run(self) -> None:
        self._link.setblocking(False)
        decode, loop = msgspec.msgpack.Decoder(Inputs | News).decode, asyncio.get_running_loop()
        try:
            control = await serve_control(self._folder, self.ask)
        except OSError as error:
            control = None
            self._journal.warn(f"Commands such as reset cannot be taken: {error}.")
        while packet := await self._receive(loop):
            message = decode(packet)
            if isinstance(message, Inputs):
                self._recorder.add_inputs(message)
            else:
                self._take_news(message)
        self._recorder.close()
        if self._store:
            self._store.close()
        if control:
            control.close()

    async def ask(self, notice: Notice | None, who: str) -> Answer:
        """Pass a notice to the watcher, if there is one, and say how things then stand."""
        refusal = None
        if notice is not None:
            refusal = await self._pass_on(notice, who)
        return Answer(refusal, self.status, self._test_stop)

    @property
    def status(self) -> Status | None:
        return self._status if time.monotonic() - self._status_at < SILENT_S else None

    async def _pass_on(self, notice: Notice, who: str) -> str | None:
        if self.status is None:
            return "The watcher is silent."
        request = Request(secrets.token_hex(8), notice, who, time.monotonic() + ANSWER_S)
        self._waiting[request.id] = asyncio.get_running_loop().create_future()
        try:
            self._link.send(msgspec.msgpack.encode(request))
            return await asyncio.wait_for(self._waiting[request.id], 2 * ANSWER_S)
        except OSError:
            return "The watcher did not answer."
        finally:
            del self._waiting[request.id]

    async def _receive(self, loop: asyncio.AbstractEventLoop) -> bytes:
        # A read that is ready at once would otherwise never give requests a turn.
        await asyncio.sleep(0)
        while True:
            # A watcher that dies with our packets unread resets the link. Its own are still there.
            with contextlib.suppress(ConnectionResetError):
                return await loop.sock_recv(self._link, MAX_PACKET_BYTES)

    def _take_news(self, news: News) -> None:
        self._unstored.extend(news.entries)
        self._save()
        self._recorder.add([], [entry.event for entry in news.entries if entry.event])
        self._status, self._status_at = news.status, news.sent_at
        for entry in news.entries:
            self._journal.entry(entry)
            if entry.event and entry.event.cause == "test_stop":
                self._test_stop = entry.event
            waiting = entry.action and self._waiting.get(entry.action.request.id)
            if entry.action and waiting and not waiting.done():
                waiting.set_result(entry.action.refusal)
        self._journal.status(news.status)

    def _save(self) -> None:
        failed_at = self._store_failed_at
        if not self._unstored or (failed_at and time.monotonic() < failed_at + STORE_RETRY_S):
            return
        try:
            self._store = self._store or Store(self._folder / "events.db")
            self._store.add(self._brief.run, self._unstored)
        except sqlite3.Error as error:
            self._store_failed_at = time.monotonic()
            if not failed_at:
                self._journal.warn(f"Events wait in memory, as they cannot be stored: {error}.")
            return
        with contextlib.suppress(OSError):
            self._link.send(msgspec.msgpack.encode(Ack(self._unstored[-1].serial)))
        self._unstored.clear()
        self._store_failed_at = None
