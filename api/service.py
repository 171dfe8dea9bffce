"""Puts the service together. It lives as long as its link to the watcher."""

import asyncio
import contextlib
import pwd
import socket
from pathlib import Path
from typing import TYPE_CHECKING

from torquewatch.api.http.server import HttpServer
from torquewatch.api.http.shift import shift_view
from torquewatch.api.http.status import status_view
from torquewatch.api.learning.learner import Learner
from torquewatch.api.learning.serving import serve_learning
from torquewatch.api.link.close_calls import CloseCalls
from torquewatch.api.link.downlink import Downlink, NoAnswerError
from torquewatch.api.link.event_writer import EventWriter
from torquewatch.api.link.journal import Journal
from torquewatch.api.link.live import Live
from torquewatch.api.link.trend import Trend
from torquewatch.api.listening.reports import serve_reports
from torquewatch.api.parts import Parts
from torquewatch.api.preview.worker import Worker
from torquewatch.api.recording.black_box import BlackBox
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.recording.recorder import Recorder
from torquewatch.api.store.database import Database, StoreError
from torquewatch.link import EVENTS_FILE, REPORT_SOCKET, RunInfo, ServiceReport, Update, listen_in

if TYPE_CHECKING:
    from torquewatch.api.http.webhooks import WebhookSender

# How long the last webhooks may take. Those that do not make it stay in the outbox.
PARTING_S = 1.0
STORE_CHECK_S = 2.0
# A slow disk must not keep `torquewatch status` from its answer.
SHIFT_S = 1.0


class Service:
    def __init__(self, info: RunInfo, link: socket.socket) -> None:
        self._folder = Path(info.state_dir)
        self._journal = Journal(shadow=info.shadow, only_warnings=info.demo_token is not None)
        warn = self._journal.warn
        downlink, database = Downlink(link), Database(self._folder / EVENTS_FILE, warn)
        calibrations, self._close_calls = Calibrations(info), CloseCalls(info, database)
        event_writer = EventWriter(info, database, downlink, calibrations, warn)
        self._recorder, self._box = (
            Recorder(info, calibrations, warn),
            BlackBox(info, database, event_writer, calibrations, warn),
        )
        self._parts = Parts(
            info=info,
            downlink=downlink,
            database=database,
            event_writer=event_writer,
            live=Live(len(info.arm.joints)),
            worker=Worker(),
            black_box=self._box,
            calibrations=calibrations,
            learner=Learner(info, downlink, database, calibrations),
        )
        self._trend = Trend(info, database, calibrations, self._parts.live.outlook, warn)
        self._http = HttpServer(self._parts, self._journal)
        self._senders: list[WebhookSender] = []
        if info.settings.webhooks:
            from torquewatch.api.http import webhooks

            for name in info.settings.webhooks:
                self._senders.append(webhooks.WebhookSender(name, info, database, warn))
        event_writer.on_stored = self._trend.on_warning = self._wake_senders

    async def run(self) -> None:
        """An error in any part ends the process, which the watcher then starts again."""
        parts = self._parts
        async with asyncio.TaskGroup() as group:
            work = [
                self._serve_reports(),
                parts.event_writer.run(),
                self._box.run(),
                self._close_calls.run(),
                self._trend.run(),
                self._serve_plc(),
                serve_learning(parts, self._journal, _user_name),
                parts.downlink.keep_alive(),
                self._keep_store(),
                *(one.run() for one in self._senders),
            ]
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
            if isinstance(message, Update):
                self._take_update(message)
            else:
                for part in (
                    parts.calibrations,
                    parts.live,
                    self._close_calls,
                    self._trend,
                    self._box,
                    self._recorder,
                    parts.learner,
                ):
                    part.add(message)

    def _take_update(self, update: Update) -> None:
        for entry in update.entries:
            if entry.action and (uid := entry.action.request.uid) is not None:
                entry.action.request.who = _user_name(uid)
            self._journal.entry(entry)
        self._parts.event_writer.add(update.entries)
        self._journal.status(update.status)

    async def _finish(self) -> None:
        self._parts.worker.dismiss()
        await self._parts.event_writer.flush()
        await self._box.flush()
        await self._trend.flush()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PARTING_S):
                for sender in self._senders:
                    await sender.idle.wait()

    async def _keep_store(self) -> None:
        """Rows pass the cap with no recording too. Any job has the database look after its file.

        The event writer reports failures.
        """
        while True:
            with contextlib.suppress(StoreError):
                await self._box.make_room()
            await asyncio.sleep(STORE_CHECK_S)

    async def _serve_reports(self) -> None:
        try:
            listener = listen_in(self._folder, REPORT_SOCKET)
        except OSError as error:
            self._journal.warn(f"`torquewatch status --json` cannot be answered: {error}.")
        else:
            await serve_reports(listener, self._report)

    async def _serve_plc(self) -> None:
        if settings := self._parts.info.settings.plc:
            from torquewatch.api.plc.server import serve_plc

            await serve_plc(settings, self._parts, self._journal)

    async def _report(self) -> ServiceReport:
        shift = None
        with contextlib.suppress(TimeoutError, NoAnswerError, StoreError):
            shift = (await asyncio.wait_for(shift_view(self._parts), SHIFT_S)).model_dump(
                mode="json"
            )
        status = status_view(self._parts).model_dump(mode="json")
        return ServiceReport(status, self._http.address, shift, self._http.no_address)

    def _wake_senders(self) -> None:
        for sender in self._senders:
            sender.wake()


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"
