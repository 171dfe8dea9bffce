"""What is warned of in ten simulated jobs, on days with one change and on days with none.

The jobs take turns with the layouts, which are kept out of the choice of any threshold. Give other
layouts' numbers as arguments to try a change. Each day is judged alone, as by
`doctor --calibration`. A gateway asks for two such days before it warns of wear.
"""

import importlib
import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.detection import SHARED
from torquewatch import Calibration, calibrate, load_robot, settings_from
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.offline.changes import compare
from torquewatch.offline.commissioning import Checkup
from torquewatch.offline.opening import read_whole

CELL = SHARED / "cell"
LAYOUTS = (21, 22, 23)
CALIBRATED_MINUTES, JUDGED_MINUTES = 8, 2
ELBOW = 2
SETTINGS = settings_from(
    {"tool": {"mass_kg": 1.0, "centre_m": [0, 0, 0.06]}, "payload": {"centre_m": [0, 0, 0.16]}}
)
ROBOT = load_robot("ur5e", SETTINGS)


class Day(NamedTuple):
    """`code` is the warning that is due, and `how` goes to the simulator."""

    name: str
    code: str | None
    how: dict[str, float]
    elbow_nm: float = 0.0
    more_kg: float = 0.0


DAYS = (
    Day("cold", None, {"warm": 0}),
    Day("warm", None, {"warm": 90}),
    Day("slider at 60 %", None, {"warm": 60, "speed": 0.6}),
    Day("30 % more friction, cold", "wear", {"warm": 0, "wear": 1.3}),
    Day("30 % more friction, warm", "wear", {"warm": 90, "wear": 1.3}),
    Day("elbow reads 6 Nm high", "offset", {"warm": 30}, elbow_nm=6.0),
    Day("1.5 kg more on the tool", "load", {"warm": 30}, more_kg=1.5),
    Day("30 % faster", "new_motion", {"warm": 30, "speed": 1.3}),
)


def simulator() -> Any:
    sys.path.append(str(CELL))
    sys.dont_write_bytecode = True
    return importlib.import_module("jobs")


def log_of(job: str, layout: int, number: int, minutes: float, **how: float) -> dict[str, Any]:
    log, _ = simulator().day(job, layout, 10 * layout + number, minutes, **how)
    return {name: log[name] for name in ("t", "q", "dq", "tau")}


def calibrated(job: str, layout: int) -> Calibration:
    return calibrate(log_of(job, layout, 0, CALIBRATED_MINUTES), ROBOT, SETTINGS)


def warned_of(job: str, layout: int, calibration: Calibration) -> Iterator[set[str]]:
    """Yield the codes of each of `DAYS`."""
    for number, day in enumerate(DAYS, 1):
        log, load = log_of(job, layout, number, JUDGED_MINUTES, **day.how), np.zeros((ROBOT.n, 10))
        load[-1, :4] = day.more_kg * (ROBOT.tip_in_last @ [0, 0, 0.1, 1])[[3, 0, 1, 2]]
        log["tau"] += gravity_torques(ROBOT, load, np.array(calibration.gravity_m_s2), log["q"])
        log["tau"][:, ELBOW] += day.elbow_nm
        loaded = read_whole(log, ROBOT, SETTINGS)
        checkup, _ = compare(loaded, calibration, Checkup([], [], SETTINGS, ""))
        yield {str(one.code) for one in checkup.findings}


def main(layouts: tuple[int, ...] = LAYOUTS) -> None:
    print("Early warnings in ten jobs (simulated)", flush=True)
    if not CELL.is_dir():
        print(f"  Skipped: the jobs are not in {CELL}.")
        return
    cells = list(zip(itertools.cycle(layouts), simulator().JOBS))
    found, false = Counter[str](), {day.name: Counter[str]() for day in DAYS}
    for layout, job in cells:
        for day, codes in zip(DAYS, warned_of(job, layout, calibrated(job, layout)), strict=True):
            found[day.name] += day.code in codes
            false[day.name].update(codes - {day.code})
            if codes != {day.code} - {None}:
                named = ", ".join(sorted(codes)) or "nothing"
                print(f"  {job} in layout {layout}, {day.name}: {named}", flush=True)
    for day in DAYS:
        due = f"{day.code} in {found[day.name]}" if day.code else "nothing is due in any"
        others = ", ".join(f"{code} in {count}" for code, count in false[day.name].items())
        print(f"  {day.name:<26}{due} of {len(cells)} cells; false: {others or 'none'}")


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or LAYOUTS)
