"""How true the stated stopping force is, by squeezes planted in real recordings."""

import numpy as np

from benchmarks.detection import DATA
from tests.squeezes import squeezes, summary, watch
from torquewatch import Monitor, calibrate, load_robot, load_settings
from torquewatch.offline.opening import read_whole

# The folder that is scored, the one that is calibrated on, and any settings.
ARMS = (
    ("m0609", "m0609", None),
    ("m0609-tool", "m0609-tool", None),
    ("m0609-tool", "m0609", "declared.toml"),
    ("ur10e", "ur10e", None),
    ("ur10e-days", "ur10e", None),
    ("ur10-clamp", "ur10-clamp", None),
    ("ur5-pauses", "ur5-pauses", None),
)
RISES_S, EVERY_S = (0.5, 3.0), 1.37


def main() -> None:
    print("Squeezes against the motion, planted in real recordings")
    if not DATA.is_dir():
        print(f"  Skipped: the recordings are not in {DATA}.")
        return
    calibrations = {}
    for folder, learned_on, toml in ARMS:
        urdf, settings = DATA / folder / "robot.urdf", toml and load_settings(DATA / folder / toml)
        if learned_on not in calibrations:
            logs = sorted((DATA / learned_on).glob("calibrate*.csv"))
            calibrations[learned_on] = calibrate(logs, urdf)
        robot, found, stated = load_robot(urdf), {rise_s: [] for rise_s in RISES_S}, []
        for path in sorted([*(DATA / folder).glob("test*.csv"), *(DATA / folder).glob("free*")]):
            for log in read_whole(path, robot, settings).recordings:
                arm = robot, calibrations[learned_on], settings
                monitors = [Monitor(*arm, has_velocity=log.dq is not None) for _ in range(3)]
                stated.append(watch(monitors.pop(), log)[0])
                for rise_s, monitor in zip(RISES_S, monitors, strict=True):
                    times_s = np.arange(log.t[0], log.t[-1], EVERY_S)
                    found[rise_s] += squeezes(monitor, log, times_s, rise_s)
        over = np.mean(np.concatenate(stated) > 140)
        print(f"  {folder}{', declared' * bool(toml)}: over the ceiling for {over:.1%} of the time")
        for rise_s, trials in found.items():
            in_time, stated_n, true_n = summary(trials)
            print(
                f"    {len(trials):4} rising over {rise_s} s: {in_time:.1%} stop by 1.2 times the "
                f"stated force; medians {stated_n:.0f} N stated and {true_n:.0f} N true",
                flush=True,
            )


if __name__ == "__main__":
    main()
