"""The simulated arm's frames: one for each joint in each cycle, and a permit in return."""

import struct
import time

import can
import numpy as np

from torquewatch.errors import HardwareError
from torquewatch.records import Sample

FIRST_JOINT_ID = 0x200
PERMIT_ID = 0x010
# Position, velocity and torque, in these units.
JOINT_FRAME = struct.Struct("<ihh")
UNITS = np.array([1e-6, 2e-4, 0.01])


def joint_frames(sample: Sample) -> list[can.Message]:
    counts = np.rint(np.array(sample[1:]).T / UNITS).astype(int)
    return [
        can.Message(
            timestamp=sample.t,
            arbitration_id=FIRST_JOINT_ID + joint,
            is_extended_id=False,
            data=JOINT_FRAME.pack(*values),
        )
        for joint, values in enumerate(counts)
    ]


class CanSource:
    """Gives a sample once every joint has sent a new frame, so one silent joint is silence."""

    def __init__(self, bus: can.BusABC, joints: int) -> None:
        self._bus = bus
        self._counts = np.zeros((joints, 3))
        self._missing = set(range(joints))

    def read(self, timeout_s: float) -> Sample | None:
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            try:
                frame = self._bus.recv(left_s)
            except can.CanError as error:
                raise HardwareError(f"Cannot read {self._bus}: {error}") from error
            if frame is None or frame.is_error_frame or len(frame.data) != JOINT_FRAME.size:
                continue
            if 0 <= (joint := frame.arbitration_id - FIRST_JOINT_ID) < len(self._counts):
                self._counts[joint] = JOINT_FRAME.unpack(frame.data)
                self._missing.discard(joint)
            if not self._missing:
                self._missing.update(range(len(self._counts)))
                return Sample(frame.timestamp, *(self._counts * UNITS).T)
        return None


class CanPermit:
    """A heartbeat. Its receiver must take silence for a stop."""

    def __init__(self, bus: can.BusABC) -> None:
        self._bus = bus

    def write(self, *, permit: bool) -> None:
        frame = can.Message(arbitration_id=PERMIT_ID, is_extended_id=False, data=[permit])
        try:
            self._bus.send(frame, timeout=0)
        except can.CanError as error:
            raise HardwareError(f"Cannot send the permit on {self._bus}: {error}") from error
