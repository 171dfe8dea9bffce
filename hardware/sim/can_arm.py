"""A simulated arm on a CAN bus, which moves only while permits keep coming."""

import time

import can

from torquewatch.hardware.can.frames import PERMIT_ID, joint_frames
from torquewatch.hardware.sim.arm import SimulatedArm

PERMIT_LASTS_S = 0.05


class CanArm:
    """Set `silent_joint` to withhold that joint's frames, as a loose connector would."""

    def __init__(self, arm: SimulatedArm, bus: can.BusABC) -> None:
        self.arm, self._bus = arm, bus
        self.silent_joint: int | None = None
        self._permitted_until = 0.0
        self._due_at = time.monotonic()

    def cycle(self) -> None:
        """Wait for the next period, obey the permit, move, and report."""
        self._due_at += self.arm.period_s
        time.sleep(max(0.0, self._due_at - time.monotonic()))
        while frame := self._bus.recv(0):
            if frame.arbitration_id == PERMIT_ID:
                self._permitted_until = self.arm.t + PERMIT_LASTS_S if frame.data[0] else 0.0
        self.arm.permit = self.arm.t < self._permitted_until
        for joint, frame in enumerate(joint_frames(self.arm.advance())):
            if joint != self.silent_joint:
                self._bus.send(frame)
