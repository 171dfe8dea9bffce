"""The feedback of a Dobot CR or Nova, which its controller sends unasked every 8 ms.

The layout is from Dobot-Arm/TCP-IP-Protocol-6AXis-V4.
"""

import math
import struct
from collections import deque

from torquewatch.config.settings import Settings
from torquewatch.errors import HardwareError, InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import DriveStates
from torquewatch.hardware.streams.payload import OwnPayload, allow_own_payload
from torquewatch.hardware.streams.tcp import TcpSource, reads_currents
from torquewatch.records import Input, sample_layout

PORT = 30004
JOINTS = 6
PACKET_BYTES = 1440
# The length, the time [ms], and a constant that shows the framing.
HEADER = struct.Struct("<H30xQ8xQ")
TEST_VALUE = 0x0123456789ABCDEF
# Positions [deg], and then speeds [deg/s].
MOTION, MOTION_AT = struct.Struct("<12d"), 432
# The torque at 384 is only a target.
VECTOR, CURRENT_AT, TORQUE_AT = struct.Struct("<6d"), 528, 1120
# The mass [kg], and its centre [mm].
PAYLOAD, PAYLOAD_AT = struct.Struct("<4d"), 1168
ENABLED_AT, DRAGGED_AT, ALARM_AT, COLLISION_AT = 1026, 1027, 1029, 1038


class FeedbackDecoder:
    def __init__(self, joints: Joints, payload: OwnPayload | None = None) -> None:
        self.ready: deque[Input] = deque()
        self._drives, self._payload = DriveStates(self.ready), payload
        self._torque_at = CURRENT_AT if reads_currents(joints) else TORQUE_AT
        self._lines, self._pack = joints.lines(), sample_layout(JOINTS).pack

    def feed(self, buffer: bytearray) -> bool:
        if len(buffer) < HEADER.size:
            return False
        size, milliseconds, test_value = HEADER.unpack_from(buffer)
        if (size, test_value) != (PACKET_BYTES, TEST_VALUE):
            raise HardwareError("it sent something that is not a Dobot's feedback")
        if len(buffer) < size:
            return False
        self._tell_states(buffer)
        motion = map(math.radians, MOTION.unpack_from(buffer, MOTION_AT))
        values = *motion, *VECTOR.unpack_from(buffer, self._torque_at)
        del buffer[:size]
        scaled = [k * value + c for value, (k, c) in zip(values, self._lines, strict=True)]
        self.ready.append(self._pack(milliseconds / 1000, *scaled))
        return True

    def _tell_states(self, packet: bytearray) -> None:
        self._drives.set_enabled("arm", bool(packet[ENABLED_AT]))
        self._drives.set_guided(bool(packet[DRAGGED_AT]))
        for at, what in ((COLLISION_AT, "detected a collision"), (ALARM_AT, "an alarm")):
            self._drives.set_fault(at, f"Its controller has {what}." if packet[at] else None)
        if self._payload:
            kg, x, y, z = PAYLOAD.unpack_from(packet, PAYLOAD_AT)
            if notice := self._payload.take(kg, (x / 1000, y / 1000, z / 1000)):
                self.ready.append(notice)


def open_source(address: Address, joints: Joints, settings: Settings) -> TcpSource:
    allow_own_payload(address)
    if len(joints) != JOINTS:
        cause = f"a Dobot CR has 6 joints and this arm has {len(joints)}"
        raise InputError(address.url, cause, "Use the arm's URDF")
    decoder = FeedbackDecoder(joints, OwnPayload.of(address, settings))
    advice = "Check the cable, and that the controller is in TCP/IP mode"
    return TcpSource(address.url, address.host_and_port(PORT), decoder, advice)
