"""The Modbus TCP server for a PLC. A port that is taken costs the PLC's link and nothing else."""

import asyncio
import logging
import time
from contextvars import ContextVar
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from torquewatch.api.link.downlink import NoAnswerError
from torquewatch.api.link.journal import Journal
from torquewatch.api.parts import Parts
from torquewatch.api.plc.registers import READINGS, RESET, WRITABLE, Client, Registers
from torquewatch.config.serving import PlcSettings

RETRY_S = 1.0
MAX_CLIENTS = 16
ANY_UNIT = 0
# Read holding and input registers, write one and several, and write and read at once.
FUNCTIONS = (3, 4, 6, 16, 23)

# pymodbus does not tell a device which connection a request came on.
_client: ContextVar[Client] = ContextVar("client")


class _Connection(ServerRequestHandler):
    def __init__(self, server: ModbusTcpServer) -> None:
        super().__init__(server, None, None, None)  # type: ignore[no-untyped-call]
        self.client = Client()

    async def handle_request(self, *request: Any, **options: Any) -> None:
        if self.transport and (peer := self.transport.get_extra_info("peername")):
            self.client.address, self.client.heard_at = peer[0], time.monotonic()
            _client.set(self.client)
            await super().handle_request(*request, **options)


class _Server(ModbusTcpServer):
    def callback_new_connection(self) -> _Connection:
        """A PLC that was switched off leaves its connection open, so the idlest makes way."""
        others = [one for one in self.active_connections.values() if isinstance(one, _Connection)]
        if len(others) >= MAX_CLIENTS:
            min(others, key=lambda one: one.client.heard_at).close()
        return _Connection(self)


def _device(registers: Registers, *, allow_writes: bool) -> SimDevice:
    async def act(
        function: int, _: int, address: int, count: int, held: list[int], values: Any
    ) -> ExcCodes | None:
        if function not in FUNCTIONS or (values and not allow_writes):
            return ExcCodes.ILLEGAL_FUNCTION
        if not values:
            if address in READINGS:
                held[: len(READINGS)] = registers.read(_client.get())
            return None
        written = dict(enumerate(values, address))
        if written.get(RESET, 0) > 1:
            return ExcCodes.ILLEGAL_VALUE
        try:
            await registers.write(_client.get(), written)
        except NoAnswerError:
            return ExcCodes.DEVICE_BUSY
        return None

    blocks = [
        SimData(span.start, len(span), datatype=DataType.REGISTERS, readonly=span is READINGS)
        for span in (READINGS, WRITABLE)
    ]
    return SimDevice(ANY_UNIT, blocks, action=act)


async def serve_plc(settings: PlcSettings, parts: Parts, journal: Journal) -> None:
    # It would print each malformed frame, and each try for the port.
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    registers = Registers(parts.info, parts.downlink, parts.live)
    device = _device(registers, allow_writes=settings.allow_writes)
    server = _Server(device, address=(settings.host, settings.port))
    where, warned = f"{settings.host} port {settings.port}", False
    while not await _listens(server):
        if not warned:
            journal.warn(
                f"No PLC is served until {where} can be had. "
                "Check plc.host and plc.port. The arm is still watched."
            )
        warned = True
        await asyncio.sleep(RETRY_S)
    access = "whoever reaches it may write" if settings.allow_writes else "for reading only"
    journal.say("plc", f"Modbus TCP at {where}, {access}")
    try:
        await server.serving
    finally:
        server.close()


async def _listens(server: _Server) -> bool:
    try:
        return await server.listen()
    except ValueError:  # The host is no name at all.
        return False
