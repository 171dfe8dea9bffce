"""The real-time report of a UFACTORY arm, which its controller sends unasked at 200 or 250 Hz.

The layout is from xArm-Developer/ufactory_docs. Integers are big-endian, and floats are not.
"""

import struct
from collections import deque

from torquewatch.config.settings import Settings
from torquewatch.errors import HardwareError, InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import DriveStates, Source
from torquewatch.hardware.streams import xarm_status
from torquewatch.hardware.streams.tcp import TcpSource, reads_currents
from torquewatch.hardware.streams.xarm_status import SlowReport
from torquewatch.records import Input, sample_layout

PORT = 30000
# A report always has seven joints, of which a smaller arm fills the first.
JOINT_COUNTS = (5, 6, 7)
# The report's length, its time [µs], and the mode and the state in a nibble each.
HEADER = struct.Struct(">IQB")
MANUAL_MODE = 2
# Moving, waiting and paused. Any error gives state 4, but so does our own stop.
READY_STATES = (1, 2, 3)
POSITION_AT, VELOCITY_AT, CURRENT_AT, TORQUE_AT = 116, 144, 200, 228
# Reports grow with the firmware. The first had 784 bytes, and those of the other ports have less.
REPORT_BYTES = range(784, 4097)


class ReportDecoder:
    def __init__(self, joints: Joints) -> None:
        self.ready: deque[Input] = deque()
        self.slow: SlowReport | None = None
        self._drives = DriveStates(self.ready)
        self._offsets = (
            POSITION_AT,
            VELOCITY_AT,
            CURRENT_AT if reads_currents(joints) else TORQUE_AT,
        )
        self._vector = struct.Struct(f"<{len(joints)}f").unpack_from
        self._lines, self._pack = joints.lines(), sample_layout(len(joints)).pack

    def feed(self, buffer: bytearray) -> bool:
        if len(buffer) < HEADER.size:
            return False
        size, microseconds, mode_and_state = HEADER.unpack_from(buffer)
        if size not in REPORT_BYTES:
            raise HardwareError(f"it sent something that is not the report of port {PORT}")
        if len(buffer) < size:
            return False
        values = [value for offset in self._offsets for value in self._vector(buffer, offset)]
        del buffer[:size]
        self._drives.set_guided(mode_and_state >> 4 == MANUAL_MODE)
        if slow := self.slow:
            # The slow report may not know yet that an arm which moves has been enabled.
            self._drives.set_enabled("arm", mode_and_state & 15 in READY_STATES or slow.is_enabled)
            fault = f"Its controller has the error C{slow.error}." if slow.error else None
            self._drives.set_fault("arm", fault)
        scaled = [k * value + c for value, (k, c) in zip(values, self._lines, strict=True)]
        self.ready.append(self._pack(microseconds / 1e6, *scaled))
        return True


class BothReports:
    def __init__(self, fast: TcpSource, slow: SlowReport) -> None:
        self._fast, self._slow, self.trouble = fast, slow, fast.trouble

    def read(self, timeout_s: float) -> Input | None:
        self._slow.look()
        return self._fast.read(timeout_s)

    def close(self) -> None:
        self._fast.close()
        self._slow.close()


def open_source(address: Address, joints: Joints, _: Settings) -> Source:
    address.allow("status_port")
    if len(joints) not in JOINT_COUNTS:
        cause = f"an xArm has 5 to 7 joints and this arm has {len(joints)}"
        raise InputError(address.url, cause, "Use the arm's URDF")
    advice = "Check the cable, and that the firmware is 2.1.101 or newer"
    decoder, peer = ReportDecoder(joints), address.host_and_port(PORT)
    # Where the port is another, as behind a router, the usual one may be another arm's.
    if peer[1] != PORT and "status_port" not in address.options:
        return TcpSource(address.url, peer, decoder, advice)
    status_port = address.integer("status_port", xarm_status.PORT, 1, 65535)
    decoder.slow = slow = SlowReport(address.url, (peer[0], status_port))
    return BothReports(TcpSource(address.url, peer, decoder, advice), slow)
