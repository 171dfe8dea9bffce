"""Puts the service together. It lives as long as its link to the watcher."""

import asyncio
import contextlib
import socket
from pathlib import Path
from typing import TYPE_CHECKING

from torquewatch.api.black_box import BlackBox
from torquewatch.api.control import serve_control
from torquewatch.api.downlink import Downlink, NoAnswerError
from torquewatch.api.http.server import HttpServer
from torquewatch.api.http.status import status_view
from torquewatch.api.journal import Journal
from torquewatch.api.keeper import Keeper
from torquewatch.api.live import Live
from torquewatch.api.parts import Parts
from torquewatch.api.preview import Previewer
from torquewatch.api.recorder import Recorder
from torquewatch.api.store.database import Database
from torquewatch.link import Answer, Brief, News
from torquewatch.records import Event, Notice

if TYPE_CHECKING:
    from torquewatch.api.webhooks import Courier

# How long the last webhooks may take. Those that do not make it stay in the outbox.
PARTING_S = 1.0


class Service:
    def __init__(self, brief: Brief, link: socket.socket) -> None:
        self._folder = Path(brief.state_dir)
        self._journal = Journal(shadow=brief.shadow, only_warnings=brief.demo_token is not None)
        warn = self._journal.warn
        downlink, database = Downlink(link), Database(self._folder / "events.db")
        keeper = Keeper(brief, database, downlink, warn)
        self._recorder, self._box = Recorder(brief, warn), BlackBox(brief, database, keeper, warn)
        contact_stops = brief.settings.detection.stop_on_contact
        self._parts = Parts(
            brief=brief,
            downlink=downlink,
            database=database,
            keeper=keeper,
            live=Live(len(brief.arm.joints)),
            previewer=Previewer(self._box.folder, contact_stops=contact_stops),
            recordings=self._box.folder,
        )
        self._http = HttpServer(self._parts, self._journal)
        self._couriers: list[Courier] = []
        if brief.settings.webhooks:
            from torquewatch.api import webhooks

            for name in brief.settings.webhooks:
                self._couriers.append(webhooks.Courier(name, brief, database, warn))
        keeper.on_stored = self._wake_couriers
        self._test_stop: Event | None = None

    async def run(self) -> None:
        """An error in any part ends the process, which the watcher then starts again."""
        parts = self._parts
        try:
            await serve_control(self._folder, self._ask)
        except OSError as error:
            self._journal.warn(f"Commands such as reset cannot be taken: {error}.")
        async with asyncio.TaskGroup() as group:
            work = [parts.keeper.run(), self._box.run(), *(one.run() for one in self._couriers)]
            tasks = list(map(group.create_task, work))
            group.create_task(self._http.run())
            await self._listen()
            self._http.end()
            await self._finish()
            for task in tasks:
                task.cancel()
        self._recorder.close()
        parts.database.close()

    async def _listen(self) -> None:
        parts = self._parts
        async for message in parts.downlink.messages():
            if isinstance(message, News):
                self._take_news(message)
            else:
                for part in (parts.live, self._box, self._recorder):
                    part.add(message)

    def _take_news(self, news: News) -> None:
        self._parts.keeper.add(news.entries)
        for entry in news.entries:
            self._journal.entry(entry)
            if entry.event and entry.event.cause == "test_stop":
                self._test_stop = entry.event
        self._journal.status(news.status)

    async def _finish(self) -> None:
        self._parts.previewer.dismiss()
        await self._parts.keeper.flush()
        await self._box.flush()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PARTING_S):
                for courier in self._couriers:
                    await courier.idle.wait()

    async def _ask(self, notice: Notice | None, who: str) -> Answer:
        """Pass a notice to the watcher, if there is one, and say how things then stand."""
        downlink = self._parts.downlink
        try:
            refusal = (await downlink.ask(notice, who)).action.refusal if notice else None
        except NoAnswerError as error:
            refusal = str(error)
        report = status_view(self._parts).model_dump(mode="json")
        return Answer(refusal, downlink.status, self._test_stop, report, self._http.address)

    def _wake_couriers(self) -> None:
        for courier in self._couriers:
            courier.wake()
