"""The demo's working arm as a UDP device in a thread, and calibrations of its work."""

import threading
import time

import torquewatch
from tests.live.device import UdpDevice
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.working_arm import SPANS_S, WorkingArm
from torquewatch.offline.teaching import teach
from torquewatch.records import Recording

CYCLE_S = SPANS_S["home"][1]


def calibrations_of_work():
    """Return one with the cell's stations, and the same with a snag taught."""

    def arrays(cycles, seed, *, snags):
        arm = WorkingArm(read_urdf("demo"), seed=seed)
        arm.permit, arm.snags = True, snags
        log = Recording.of("work", arm.record(cycles * CYCLE_S))
        return {name: getattr(log, name) for name in ("t", "q", "dq", "tau")}

    found = torquewatch.calibrate(arrays(6, 0, snags=False), "demo")
    return found, teach(arrays(1, 1, snags=True), "demo", found).calibration


class WorkingDevice(UdpDevice):
    """It is silent until it is started, which keeps a recording short."""

    def __init__(self):
        super().__init__(read_urdf("demo"))
        self.arm, (self.source, self.stop) = WorkingArm(read_urdf("demo"), seed=1), self.urls
        self._closing = threading.Event()

    def start(self):
        threading.Thread(target=self.run, daemon=True).start()

    def run(self):
        due_at = time.monotonic()
        while not self._closing.wait(max(0, due_at - time.monotonic())):
            due_at += self.arm.period_s
            self.arm.permit = self.is_permitted()
            self.send(self.arm.advance())

    def close(self):
        self._closing.set()
