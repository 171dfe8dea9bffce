"""Writes the calibration for guest.py, which also compiles the kernel."""

import sys

from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm

PERIOD_S = 0.02

if __name__ == "__main__":
    # The guest imports this file too, and has no time for SciPy.
    from torquewatch import Settings, load_robot
    from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings

    rehearsal = SimulatedArm(read_urdf("demo"), period_s=PERIOD_S).rehearse(60)
    calibrate_recordings([rehearsal], load_robot("demo"), Settings()).save(sys.argv[1])
