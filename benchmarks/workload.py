"""A calibration and logs of any length for a simulated arm of 7 joints at 1 kHz."""

from pathlib import Path

import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.robots import BUILT_IN, read_urdf
from torquewatch.config.settings import Settings
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.hardware.sim.path import LOOP_S
from torquewatch.loading import load_robot
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Recording

URDF = BUILT_IN["demo"]
PERIOD_S = 0.001


class Workload:
    """One loop of the arm's path, which ends as it starts and so can be repeated."""

    def __init__(self) -> None:
        arm = SimulatedArm(read_urdf(URDF), period_s=PERIOD_S)
        self.robot = load_robot(URDF)
        self.calibration: Calibration = calibrate_recordings(
            [arm.rehearse(30)], self.robot, Settings()
        )
        arm.permit = True
        arm.record(2)
        self.loop = Recording.of("loop", arm.record(LOOP_S))

    def write_log(self, path: Path, minutes: float) -> int:
        """Write a plain log with six decimals, and return its number of samples."""
        values = np.hstack([self.loop.q, self.loop.dq, self.loop.tau])
        rows = [",".join(f"{value:.6f}" for value in row) for row in values]
        names = [f"{group}{j + 1}" for group in ("q", "dq", "tau") for j in range(self.robot.n)]
        count = round(minutes * 60 / PERIOD_S)
        with path.open("w") as file:
            file.write(",".join(["t", *names]) + "\n")
            file.writelines(f"{k * PERIOD_S:.3f},{rows[k % len(rows)]}\n" for k in range(count))
        return count
