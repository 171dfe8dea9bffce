"""Joins learning to the service: the command line's socket, and the keeping of calibrations."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from pathlib import Path

import msgspec

from torquewatch.api.link.downlink import NoAnswerError
from torquewatch.api.link.journal import Journal
from torquewatch.api.listening.slots import Connection, Slots, Standing
from torquewatch.api.parts import Parts
from torquewatch.api.store import events
from torquewatch.api.store.database import StoreError
from torquewatch.config.adjustments import NOT_STORED
from torquewatch.config.learning import LEARNING_SOCKET, Order, Receipt
from torquewatch.errors import InputError
from torquewatch.link import calibration_notice, listen_in
from torquewatch.records import NoticeKind

MAX_CLIENTS = 16
MAX_LINE_BYTES = 1024
CREDENTIALS = struct.Struct("iII")
LOOK_S, RETRY_S = 0.2, 10.0


async def serve_learning(parts: Parts, journal: Journal, name_of: Callable[[int], str]) -> None:
    """`name_of` gives a user's name for the audit trail."""

    def on_change(sentence: str) -> None:
        parts.event_writer.changes += 1
        journal.say("learning", sentence)

    async def attend(connection: Connection) -> None:
        loop, client = asyncio.get_running_loop(), connection.socket
        with contextlib.suppress(OSError, ValueError, msgspec.DecodeError, RecursionError):
            order = msgspec.json.decode(await loop.sock_recv(client, MAX_LINE_BYTES), type=Order)
            connection.note_use(Standing.READS if order.action == "show" else Standing.WRITES)
            peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
            refusal = await _obey(parts, order, name_of(CREDENTIALS.unpack(peer)[1]))
            receipt = Receipt(refusal, parts.learner.state)
            await loop.sock_sendall(client, msgspec.json.encode(receipt) + b"\n")

    parts.learner.on_change = on_change
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(_keep_calibrations(parts, journal))
            try:
                listener = listen_in(Path(parts.info.state_dir), LEARNING_SOCKET)
            except OSError as error:
                journal.warn(f"`torquewatch learn` cannot be answered: {error}.")
            else:
                await Slots(MAX_CLIENTS, attend).serve(listener)
    finally:
        await parts.learner.end()


async def _obey(parts: Parts, order: Order, who: str) -> str | None:
    match order.action:
        case "start":
            return parts.learner.start(order.minutes, order.trial_minutes)
        case "discard":
            await parts.learner.discard()
        case "apply":
            return await _apply(parts, order.candidate, who)
    return None


async def _apply(parts: Parts, checksum: str, who: str) -> str | None:
    if isinstance(approved := await parts.learner.approved(checksum), str):
        with contextlib.suppress(StoreError):
            refused = who, NoticeKind.CALIBRATION, approved, None
            await parts.database.run(events.add_refusal, *refused)
            parts.event_writer.changes += 1
        return approved
    notice = await asyncio.to_thread(calibration_notice, approved[0])
    try:
        outcome = await parts.downlink.ask(notice, who, replaces=approved[1] or None)
    except NoAnswerError as error:
        return str(error)
    await parts.learner.note_applied()
    return outcome.action.refusal or (NOT_STORED if outcome.unstored else None)


async def _keep_calibrations(parts: Parts, journal: Journal) -> None:
    """The watcher stores those that it changes between. One that a run starts with is kept here."""
    kept = complained = None
    while True:
        await asyncio.sleep(LOOK_S)
        status = parts.downlink.last_status
        if not status or (checksum := status.calibration.checksum) in (None, kept):
            continue
        if parts.calibrations.lack(status.adjustments):
            continue
        needed = checksum, status.calibration.previous, status.adjustments.calibration_basis
        try:
            calibration = await asyncio.to_thread(parts.calibrations.__getitem__, str(checksum))
            await asyncio.to_thread(parts.calibrations.history.keep, calibration, needed)
        except InputError as error:
            if complained != checksum:
                journal.warn(f"The calibration in force cannot be kept for later: {error}")
            complained = checksum
            await asyncio.sleep(RETRY_S)
        else:
            kept = checksum
            parts.event_writer.changes += 1
