"""Universal Robots' Real-Time Data Exchange, and the protocols that have its packets.

It asks for outputs only: each input has one owner, and the arm's own driver may need it.
"""

import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from torquewatch.config.settings import Settings
from torquewatch.errors import HardwareError, InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import DriveStates
from torquewatch.hardware.streams.payload import OwnPayload
from torquewatch.hardware.streams.rtde_program import ProgramOutputs, allow_outputs
from torquewatch.hardware.streams.tcp import Session, TcpSource, reads_currents
from torquewatch.records import Input, sample_layout

PORT = 30004
JOINTS = 6
MAX_UNASKED_PACKETS = 100

HEADER = struct.Struct(">Hc")
TYPES = b"DOUBLE,VECTOR6D,VECTOR6D,VECTOR6D,INT32,INT32,UINT32"
DATA = struct.Struct(">B19diiI")
RUNNING = 7
# In the status bits. Freedrive that a program starts may not set it.
FREEDRIVE_BUTTON = 1 << 2
# A safeguard stop is not among them, because our own output may be what causes it.
SAFETY_FAULTS = {3: "a protective stop", 8: "a safety violation", 9: "a safety fault"}


@dataclass(frozen=True)
class Dialect:
    """One maker's names for the outputs that have `TYPES`.

    Attributes:
        rate_hz: by the major version of the controller's software.
        if_lacking, if_no_signal: what to do if it lacks one of these, or one of the program's.
    """

    name: str
    version: int
    recipe: str
    torque: str
    current: str
    rate_hz: Callable[[int], float]
    if_lacking: str
    if_no_signal: str


RTDE = Dialect(
    name="RTDE",
    version=2,
    recipe="timestamp,actual_q,actual_qd,{torque},robot_mode,safety_mode,robot_status_bits",
    torque="actual_current_as_torque",
    current="actual_current",
    rate_hz=lambda major: 500 if major >= 5 else 125,
    if_lacking="Before software 5.23 or 10.11 it gives currents only: "
    "set torque_gain, in Nm/A, for every joint",
    if_no_signal="Update its software (the payload needs 3.11 or 5.5.1), "
    "or name a register below 24",
)


class DataDecoder:
    def __init__(self, joints: Joints, program: ProgramOutputs | None = None) -> None:
        self._program = program or ProgramOutputs({})
        self.ready: deque[Input] = deque()
        self._drives = DriveStates(self.ready)
        self._lines, self._pack = joints.lines(), sample_layout(JOINTS).pack

    def feed(self, buffer: bytearray) -> bool:
        if (packet := _take_packet(buffer)) and packet[0] == b"U":
            self._decode(packet[1])
        return packet is not None

    def _decode(self, body: bytes) -> None:
        if len(body) != DATA.size + self._program.layout.size:
            raise HardwareError("it sent data of the wrong length")
        _, t, *values, robot_mode, safety_mode, status = DATA.unpack_from(body)
        self._drives.set_enabled("arm", robot_mode == RUNNING)
        self._drives.set_guided(bool(status & FREEDRIVE_BUTTON))
        fault = SAFETY_FAULTS.get(safety_mode)
        self._drives.set_fault("arm", fault and f"It is in {fault}; see its pendant.")
        self.ready.extend(self._program.changes(body[DATA.size :]))
        scaled = [k * value + c for value, (k, c) in zip(values, self._lines, strict=True)]
        self.ready.append(self._pack(t, *scaled))


def _take_packet(buffer: bytearray) -> tuple[bytes, bytes] | None:
    """Return the kind and the body of the first packet, if it is whole."""
    if len(buffer) < HEADER.size:
        return None
    size, kind = HEADER.unpack_from(buffer)
    if size < HEADER.size:
        raise HardwareError("it sent something that is not RTDE")
    if len(buffer) < size:
        return None
    body = bytes(buffer[HEADER.size : size])
    del buffer[:size]
    return kind, body


def _start(session: Session, dialect: Dialect, recipe: str, program: ProgramOutputs) -> None:
    if _ask(session, b"V", struct.pack(">H", dialect.version)) != b"\1":
        raise HardwareError(
            f"it does not speak {dialect.name} version {dialect.version}; update its software"
        )
    rate = struct.pack(">d", dialect.rate_hz(int.from_bytes(_ask(session, b"v")[:4])))

    def set_up() -> bytes:
        return _ask(session, b"O", rate + ",".join([recipe, *program.names]).encode())[1:]

    if (types := set_up()).endswith(b"NOT_FOUND") and program.follows_state:
        # Without it a profile still ends, after its max_s.
        program.follow_state(False)
        types = set_up()
    if not types.startswith(TYPES):
        answer = types.decode(errors="replace")[:80]
        raise HardwareError(f"it lacks an output ({answer}). {dialect.if_lacking}")
    if types != b",".join([TYPES, *map(str.encode, program.types)]):
        raise HardwareError(f"it lacks one of {', '.join(program.names)}. {dialect.if_no_signal}")
    if _ask(session, b"S") != b"\1":
        raise HardwareError("it refused to start the stream")


def _ask(session: Session, kind: bytes, body: bytes = b"") -> bytes:
    session.socket.sendall(HEADER.pack(HEADER.size + len(body), kind) + body)
    for _ in range(MAX_UNASKED_PACKETS):
        while (packet := _take_packet(session.buffer)) is None:
            session.receive()
        if packet[0] == kind:
            return packet[1]
    raise HardwareError("it does not answer as an RTDE server")


def open_dialect(
    dialect: Dialect, address: Address, joints: Joints, program: ProgramOutputs
) -> TcpSource:
    if len(joints) != JOINTS:
        cause = f"{dialect.name} has 6 joints and this arm has {len(joints)}"
        raise InputError(address.url, cause, "Use the arm's URDF")
    torque = dialect.current if reads_currents(joints) else dialect.torque
    return TcpSource(
        address.url,
        address.host_and_port(PORT),
        DataDecoder(joints, program),
        f"Check the cable, and that {dialect.name} is enabled",
        lambda session: _start(session, dialect, dialect.recipe.format(torque=torque), program),
    )


def open_source(address: Address, joints: Joints, settings: Settings) -> TcpSource:
    allow_outputs(address)
    program = ProgramOutputs(address.options, OwnPayload.of(address, settings))
    return open_dialect(RTDE, address, joints, program)
