"""The Modbus TCP server for a PLC. A port that is taken costs the PLC's link and nothing else.

pymodbus reads and answers each request. Its own server would start on all that a client has sent
at once, so the connections are served here, a request at a time.
"""

import asyncio
import contextlib
import logging
import socket
import struct
import time
from functools import partial
from typing import Any

from pymodbus import ModbusException
from pymodbus.constants import ExcCodes
from pymodbus.framer import FramerSocket
from pymodbus.pdu import DecodePDU, ExceptionResponse, ModbusPDU

from torquewatch.api.link.downlink import NoAnswerError
from torquewatch.api.link.journal import Journal
from torquewatch.api.listening.slots import Connection, Slots, Standing, listen_on
from torquewatch.api.parts import Parts
from torquewatch.api.plc.registers import READINGS, RESET, WRITABLE, Client, Registers
from torquewatch.config.serving import PlcSettings

RETRY_S = 1.0
MAX_CLIENTS = 16
# Read holding and input registers, write one and several, and write and read at once.
FUNCTIONS = (3, 4, 6, 16, 23)
# Some hundred requests. A client that has this much waiting is not waiting for its answers.
READ_BYTES = 4096
MAX_FRAME_BYTES = 260
# Linux' tcp_info, up to the milliseconds since data last came.
TCP_INFO = struct.Struct("52xI")
FRAMER = FramerSocket(DecodePDU(is_server=True))


class _Device:
    """The registers as one client sees them, with the methods that pymodbus asks of a store."""

    def __init__(self, registers: Registers, connection: Connection, *, allow_writes: bool) -> None:
        self.client = Client(connection.socket.getpeername()[0])
        self._registers, self._connection, self._allow_writes = registers, connection, allow_writes

    async def async_getValues(  # noqa: N802
        self, _unit: int, _function: int, address: int, count: int
    ) -> list[int] | ExcCodes:
        if _lies_in(READINGS, address, count):
            return self._registers.read(self.client)[address : address + count]
        if _lies_in(WRITABLE, address, count):
            return [self._registers.written[at] for at in range(address, address + count)]
        return ExcCodes.ILLEGAL_ADDRESS

    async def async_setValues(  # noqa: N802
        self, _unit: int, _function: int, address: int, values: list[int]
    ) -> ExcCodes | None:
        written = dict(enumerate(values, address))
        if not _lies_in(WRITABLE, address, len(values)):
            return ExcCodes.ILLEGAL_ADDRESS
        if not self._allow_writes:
            return ExcCodes.ILLEGAL_FUNCTION
        if written.get(RESET, 0) > 1:
            return ExcCodes.ILLEGAL_VALUE
        self._connection.note_use(Standing.WRITES)
        try:
            await self._registers.write(self.client, written)
        except NoAnswerError:
            return ExcCodes.DEVICE_BUSY
        return None


def _lies_in(span: range, address: int, count: int) -> bool:
    return address in span and address + count - 1 in span


async def _answer(request: bytes, unit: int, device: Any) -> ModbusPDU:
    if (function := request[0]) not in FUNCTIONS:
        return ExceptionResponse(function & 0x7F, ExcCodes.ILLEGAL_FUNCTION)
    try:
        decoded = FRAMER.decoder.decode(request)
    except ModbusException:
        return ExceptionResponse(function, ExcCodes.ILLEGAL_VALUE)
    return await decoded.datastore_update(device, unit)


def _last_sent_at(client: socket.socket) -> float:
    """The kernel knows, however long a request has waited for this process."""
    info = client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
    silent_ms: int = TCP_INFO.unpack(info)[0]
    return time.monotonic() - silent_ms / 1000


async def _attend(registers: Registers, connection: Connection, *, allow_writes: bool) -> None:
    loop, unread, is_behind = asyncio.get_running_loop(), b"", False
    with contextlib.suppress(OSError):
        device = _Device(registers, connection, allow_writes=allow_writes)
        while part := await loop.sock_recv(connection.socket, READ_BYTES):
            unread += part
            # What comes out of a long queue does not show that its sender is still there.
            was_behind, is_behind = is_behind, len(part) == READ_BYTES
            is_news = not (was_behind or is_behind) or not device.client.heard_at
            sent_at = _last_sent_at(connection.socket)
            while (frame := FRAMER.decode(unread))[0]:
                size, unit, transaction, request = frame
                if not request:
                    return  # It does not speak Modbus.
                if is_news:
                    device.client.heard_at, is_news = sent_at, False
                    connection.note_use()
                unread, answer = unread[size:], await _answer(request, unit, device)
                registers.renew(device.client)
                answer.dev_id, answer.transaction_id = unit, transaction
                await loop.sock_sendall(connection.socket, FRAMER.buildFrame(answer))
                await asyncio.sleep(0)
            if len(unread) > MAX_FRAME_BYTES:
                return


async def serve_plc(settings: PlcSettings, parts: Parts, journal: Journal) -> None:
    # It would print each malformed frame.
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    where, warned = f"{settings.host} port {settings.port}", False
    while True:
        with contextlib.suppress(OSError):
            listener = await asyncio.to_thread(listen_on, settings.host, settings.port)
            break
        if not warned:
            journal.warn(
                f"No PLC is served until {where} can be had. "
                "Check plc.host and plc.port. The arm is still watched."
            )
        warned = True
        await asyncio.sleep(RETRY_S)
    access = "whoever reaches it may write" if settings.allow_writes else "for reading only"
    journal.say("plc", f"Modbus TCP at {where}, {access}")
    registers = Registers(parts.info, parts.downlink, parts.live)
    attend = partial(_attend, registers, allow_writes=settings.allow_writes)
    await Slots(MAX_CLIENTS, attend).serve(listener)
