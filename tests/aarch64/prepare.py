"""Writes a calibration, and a log with touches, hits, a load and faults, for `check`."""

import sys
from pathlib import Path

import numpy as np

from tests.support import without, write_log
from torquewatch import Settings, load_robot
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Recording


def eventful_log():
    arm, rng = SimulatedArm(read_urdf("demo"), seed=1), np.random.default_rng(0)
    arm.permit = True
    samples = arm.record(2)
    for size_n in np.geomspace(4, 60, 12):
        direction = rng.normal(size=3)
        arm.force_n = size_n * direction / np.linalg.norm(direction)
        samples += arm.record(0.4)
        arm.force_n = None
        samples += arm.record(1.6)
    arm.carry(1.5)
    log = Recording.of("eventful", samples + arm.record(6))
    log.tau[-300, 2] = np.nan
    return without(log, slice(-200, -100))


if __name__ == "__main__":
    folder, rehearsal = Path(sys.argv[1]), SimulatedArm(read_urdf("demo")).rehearse(40)
    calibrate_recordings([rehearsal], load_robot("demo"), Settings()).save(folder / "arm.json")
    write_log(folder / "log.csv", eventful_log())
