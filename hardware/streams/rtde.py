"""Universal Robots' Real-Time Data Exchange, protocol version 2.

It asks for outputs only: each input has one owner, and the arm's own driver may need it.
"""

import select
import socket
import struct
import time
from collections import deque

from torquewatch.config.settings import Settings
from torquewatch.errors import HardwareError, InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.connection import Connection
from torquewatch.hardware.joints import TORQUE, Joints
from torquewatch.hardware.source import LONGEST_READ_S, DriveStates
from torquewatch.records import Input, Notice, NoticeKind, sample_layout

PORT = 30004
JOINTS = 6
HANDSHAKE_S = 1.0
# A pulled cable closes nothing, so a quiet connection is given up.
QUIET_S = 1.0
MAX_UNASKED_PACKETS = 100

HEADER = struct.Struct(">Hc")
RECIPE = "timestamp,actual_q,actual_qd,{torque},robot_mode,safety_mode"
TYPES = b"DOUBLE,VECTOR6D,VECTOR6D,VECTOR6D,INT32,INT32"
DATA = struct.Struct(">B19dii")
RUNNING = 7
# A safeguard stop is not among them, because our own output may be what causes it.
SAFETY_FAULTS = {3: "a protective stop", 8: "a safety violation", 9: "a safety fault"}


class Packets:
    """Cuts a byte stream into packets."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def take(self) -> tuple[bytes, bytes] | None:
        if len(self.buffer) < HEADER.size:
            return None
        size, kind = HEADER.unpack_from(self.buffer)
        if size < HEADER.size:
            raise HardwareError("it sent something that is not RTDE")
        if len(self.buffer) < size:
            return None
        body = bytes(self.buffer[HEADER.size : size])
        del self.buffer[:size]
        return kind, body


class Session:
    """A connection that has been set up and started."""

    def __init__(self, host: str, port: int, torque_field: str) -> None:
        self.socket = socket.create_connection((host, port), HANDSHAKE_S)
        self.packets = Packets()
        try:
            self._start(torque_field)
        except BaseException:
            self.socket.close()
            raise
        self.socket.setblocking(False)
        self.heard_at = time.monotonic()

    def receive(self) -> None:
        if not (data := self.socket.recv(4096)):
            raise HardwareError("the controller closed the connection")
        self.packets.buffer += data
        self.heard_at = time.monotonic()

    def _start(self, torque_field: str) -> None:
        if self._ask(b"V", struct.pack(">H", 2)) != b"\1":
            raise HardwareError("it does not speak RTDE version 2; update its software")
        major = int.from_bytes(self._ask(b"v")[:4])
        rate = struct.pack(">d", 500 if major >= 5 else 125)
        types = self._ask(b"O", rate + RECIPE.format(torque=torque_field).encode())[1:]
        if types != TYPES:
            raise HardwareError(
                f"it lacks an output ({types.decode(errors='replace')[:80]}). Before software "
                "5.23 it gives currents only: set torque_gain, in Nm/A, for every joint"
            )
        if self._ask(b"S") != b"\1":
            raise HardwareError("it refused to start the stream")

    def _ask(self, kind: bytes, body: bytes = b"") -> bytes:
        self.socket.sendall(HEADER.pack(HEADER.size + len(body), kind) + body)
        for _ in range(MAX_UNASKED_PACKETS):
            while (packet := self.packets.take()) is None:
                self.receive()
            if packet[0] == kind:
                return packet[1]
        raise HardwareError("it does not answer as an RTDE server")


class DataDecoder:
    def __init__(self, joints: Joints) -> None:
        self.ready: deque[Input] = deque()
        self._drives = DriveStates(self.ready)
        self._lines, self._pack = joints.lines(), sample_layout(JOINTS).pack

    def feed(self, kind: bytes, body: bytes) -> None:
        if kind != b"U":
            return
        if len(body) != DATA.size:
            raise HardwareError("it sent data of the wrong length")
        _, t, *values, robot_mode, safety_mode = DATA.unpack(body)
        self._drives.set_enabled("arm", robot_mode == RUNNING)
        fault = SAFETY_FAULTS.get(safety_mode)
        self._drives.set_fault("arm", fault and f"It is in {fault}; see its pendant.")
        scaled = [k * value + c for value, (k, c) in zip(values, self._lines, strict=True)]
        self.ready.append(self._pack(t, *scaled))


class RtdeSource:
    def __init__(self, address: Address, joints: Joints) -> None:
        address.allow()
        host, port = address.host_and_port(PORT)
        field = _torque_field(address, joints)
        self._url, self._decoder = address.url, DataDecoder(joints)
        self._connection = Connection(
            lambda: Session(host, port, field), lambda session: session.socket.close()
        )

    def read(self, timeout_s: float) -> Input | None:
        ready, session = self._decoder.ready, self._connection.link
        if session is None and not ready:
            time.sleep(timeout_s)
        deadline = time.monotonic() + LONGEST_READ_S
        try:
            while session and not ready and time.monotonic() < deadline:
                if packet := session.packets.take():
                    self._decoder.feed(*packet)
                elif select.select([session.socket], [], [], timeout_s)[0]:
                    session.receive()
                    deadline, timeout_s = deadline + timeout_s, 0.0
                elif time.monotonic() - session.heard_at > QUIET_S:
                    raise HardwareError("the controller has gone quiet")
                else:
                    break
        except OSError as error:
            self._connection.drop(str(error))
            return Notice(NoticeKind.SOURCE_FAULT, self.trouble())
        return ready.popleft() if ready else None

    def trouble(self) -> str:
        problem = "it sends nothing" if self._connection.link else self._connection.problem
        return f"{self._url}: {problem}. Check the cable, and that RTDE is enabled."

    def close(self) -> None:
        self._connection.close()


def _torque_field(address: Address, joints: Joints) -> str:
    if len(joints) != JOINTS:
        raise InputError(
            address.url, f"RTDE has 6 joints and this arm has {len(joints)}", "Use the arm's URDF"
        )
    bare = [name for j, name in enumerate(joints.names) if joints.gain(TORQUE, j) is None]
    if 0 < len(bare) < JOINTS:
        raise InputError(
            f"joints.{bare[0]}.torque_gain",
            "other joints have one, so currents are read",
            "Give every joint its Nm/A, or none to read the controller's own torques",
        )
    return "actual_current_as_torque" if bare else "actual_current"


def open_source(address: Address, joints: Joints, _: Settings) -> RtdeSource:
    return RtdeSource(address, joints)
