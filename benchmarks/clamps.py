"""The force that `assess` states, against clamps in MuJoCo with the real monitor in the loop.

Each cell has servos, drives, a stop and a program of its own. `assess` is told none of them: it
gets a recording of the program and one of three test stops, as it would of a real cell.
"""

import copy
import math
import sys
from dataclasses import dataclass

import numpy as np

from benchmarks.contacts import CENTRE, Trials
from benchmarks.mujoco_plant import PERIOD_S, ROBOT, MujocoArm, Servo
from torquewatch import Calibration, Monitor, Settings
from torquewatch.config.body import TABLE_2016, body_region
from torquewatch.hardware.sim.path import LOOP_S, STARTING_S, LoopingPath
from torquewatch.monitor.commission.assess.clamp import is_over
from torquewatch.monitor.commission.assess.sites import sites_of
from torquewatch.monitor.commission.assess.survey import EVERY_S
from torquewatch.monitor.stored import LAYOUT
from torquewatch.offline.assessing import Study, judged, surveyed
from torquewatch.records import Notice, NoticeKind, Recording, Sample

# The model was tuned on cells with seeds below this one, and on none from here on.
FIRST_SEED = 200
CELLS, TRIALS_A_CELL = 60, 8
SERVO_HZ, HEADROOMS = (6.5, 11.0), (1.0, 1.5)
REACTIONS_S, BRAKINGS_S = (0.02, 0.12), (0.08, 0.3)
# The tool has about 0.25 m/s at a pace of 1.
PACES, TEST_PACE = (0.08, 2.0), 2.0
STARTED_S, PROGRAM_S, SETTLING_S, LONGEST_S = 0.8, 4.0, 0.3, 4.0
SLOWEST_M_S = 0.01
SITES = sites_of(ROBOT)


class Cell:
    """An arm that follows a path, and brakes along it some time after its monitor has asked."""

    def __init__(
        self, seed: int, calibration: Calibration, pace: float | None = None, ahead_s: float = 0.0
    ) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.servo = Servo(
            2 * np.pi * rng.uniform(*SERVO_HZ), rng.uniform(*HEADROOMS), seed % 2 > 0
        )
        self.reaction_s = rng.uniform(*REACTIONS_S)
        self.path = LoopingPath(CENTRE + rng.uniform(-0.15, 0.15, ROBOT.n), rng)
        self.path.stopping_s = rng.uniform(*BRAKINGS_S)
        self.path.progress_s = rng.uniform(0, LOOP_S) + ahead_s
        own_pace = math.exp(rng.uniform(*np.log(PACES)))
        self.path.pace = pace or own_pace
        self.arm = MujocoArm(self.path.advance(0, go=False)[0], seed, self.servo)
        self.monitor, self.asked_s = Monitor(ROBOT, calibration), math.inf

    def step(self) -> Sample:
        now_s = self.arm.data.time
        go = now_s < self.asked_s + self.reaction_s - PERIOD_S / 2
        self.monitor.step(*(sample := self.arm.advance(*self.path.advance(PERIOD_S, go=go))))
        if self.monitor.state == "stopped":
            self.asked_s = min(self.asked_s, sample.t)
        return sample

    def record(self, seconds: float) -> Recording:
        return Recording.of("cell", [self.step() for _ in range(round(seconds / PERIOD_S))])

    def branch(self) -> "Cell":
        twin = copy.copy(self)
        twin.path, twin.arm = copy.deepcopy(self.path), self.arm.copy()
        twin.monitor = Monitor(ROBOT, self.monitor.calibration)
        twin.monitor.restore(self.monitor.checkpoint(), LAYOUT)
        return twin

    def clamp(self, site: int, region: str) -> tuple[float, float, float]:
        """Return the point's speed, and the peak and the held force of a clamp that begins now."""
        stiffness_n_m = body_region(region, Settings()).stiffness_n_m
        speed_m_s = self.arm.clamp(SITES[site].joint, SITES[site].offset_m, stiffness_n_m)
        touched_s, peak_n = self.arm.data.time, 0.0
        halting_s = self.reaction_s + self.path.stopping_s + SETTLING_S
        while self.arm.data.time < min(self.asked_s + halting_s, touched_s + LONGEST_S):
            self.step()
            peak_n = max(peak_n, self.arm.clamped_n)
            if not self.arm.clamped_n and peak_n and self.asked_s == math.inf:
                break  # The program has drawn back unnoticed.
        return speed_m_s, peak_n, self.arm.clamped_n


@dataclass(frozen=True)
class Trial:
    t_s: float
    site: int
    region: str
    speed_m_s: float
    peak_n: float
    held_n: float


@dataclass(frozen=True)
class Visit:
    """What one cell gives `assess`, and the clamps that were made in it."""

    seed: int
    logs: list[list[Recording | Notice]]
    trials: list[Trial]


def stops_on_test(seed: int, calibration: Calibration, count: int) -> list[Recording | Notice]:
    cell, blocks = Cell(seed, calibration, TEST_PACE), [Notice(NoticeKind.ENFORCING)]
    for _ in range(count):
        blocks += [cell.record(STARTED_S), Notice(NoticeKind.TEST_STOP)]
        cell.asked_s = min(cell.asked_s, cell.arm.data.time)
        blocks += [cell.record(cell.reaction_s + cell.path.stopping_s + 0.2)]
        blocks += [Notice(NoticeKind.RESET)]
        cell.monitor.reset()
        cell.asked_s = math.inf
    return blocks


def visit(
    seed: int, calibration: Calibration, trials: int = TRIALS_A_CELL, program_s: float = PROGRAM_S
) -> Visit:
    cell, found = Cell(seed, calibration), []
    parts = [cell.record(STARTED_S + PERIOD_S)]
    every_s = EVERY_S * round(program_s / trials / EVERY_S)
    for _ in range(trials):
        if not cell.monitor.permit:
            break  # A false stop, in motion that calibration did not see.
        speeds = [cell.arm.speed_of(site.joint, site.offset_m) for site in SITES]
        moving = np.flatnonzero(np.greater(speeds, SLOWEST_M_S))
        region = str(cell.rng.choice(list(TABLE_2016)))
        if len(moving):
            # The tool is met as often as all the links together.
            site = int(moving[-1] if cell.rng.random() < 0.5 else cell.rng.choice(moving))
            found.append(
                Trial(cell.arm.data.time, site, region, *cell.branch().clamp(site, region))
            )
        parts.append(cell.record(every_s))
    return Visit(seed, [parts, stops_on_test(seed, calibration, 3)], found)


def assessed(logs: list[list[Recording | Notice]], calibration: Calibration, regions) -> Study:
    monitors = [Monitor(ROBOT, calibration) for _ in logs]
    surveys = [surveyed(str(k), log, monitors[k]) for k, log in enumerate(logs)]
    return judged(surveys, monitors, regions)


def stated(one: Visit, calibration: Calibration) -> np.ndarray:
    """Return the peak and the held force that are stated for each trial, (trials, 2)."""
    judges = {j.name: j for j in assessed(one.logs, calibration, list(TABLE_2016)).judges}
    found = []
    for trial in one.trials:
        cycle, forces = judges[trial.region].cycle, judges[trial.region].forces
        is_then = (cycle.piece == 0) & (np.abs(cycle.t - trial.t_s) < PERIOD_S * 1.5)
        (k,) = np.flatnonzero(is_then[cycle.moment] & (cycle.site == trial.site))
        found.append((forces.peak_n[k], forces.held_n[k]))
    return np.reshape(found, (-1, 2))


def slowed(one: Visit, calibration: Calibration, region: str) -> list[float]:
    """Clamp at the worst point of a stretch, at its permitted speed. Return the limit's share."""
    result, pace = (
        assessed(one.logs, calibration, [region]).result,
        Cell(one.seed, calibration).path.pace,
    )
    shares = []
    for stretch in result.regions[0].stretches:
        point = stretch.worst
        if stretch.pace and point.log == "0" and point.t_s > STARTED_S and not shares:
            slower = stretch.pace * pace
            ahead_s = pace * (point.t_s - STARTING_S / 2) - slower * (STARTED_S - STARTING_S / 2)
            cell = Cell(one.seed, calibration, slower, ahead_s)
            cell.record(STARTED_S)
            site = [(site.link, site.place) for site in SITES].index((point.link, point.place))
            _, peak_n, held_n = cell.clamp(site, region)
            limits = result.regions[0]
            shares.append(max(peak_n / limits.allowed_peak_n, held_n / limits.allowed_held_n))
    return shares


def summarise(visits: list[Visit], calibration: Calibration) -> None:
    said = np.vstack([stated(one, calibration) for one in visits])
    trials = [trial for one in visits for trial in one.trials]
    true = np.array([(trial.peak_n, trial.held_n) for trial in trials])
    speeds = [trial.speed_m_s for trial in trials]
    print(f"  {len(trials)} clamps in {len(visits)} cells, at {min(speeds):.2f} to ", end="")
    print(f"{max(speeds):.2f} m/s, on {len({trial.region for trial in trials})} regions")
    for k, name in enumerate(("peak", "held")):
        medians = np.median(said[:, k]), np.median(true[:, k])
        print(
            f"  {name}: {np.mean(true[:, k] <= said[:, k]):.1%} at or under the stated force "
            f"(target 95 %), at worst {np.max(true[:, k] / said[:, k]):.2f} times it; medians "
            f"{medians[0]:.0f} N stated and {medians[1]:.0f} N true, {medians[0] / medians[1]:.2f} "
            f"times (target 1.6); median ratio {np.median(said[:, k] / true[:, k].clip(1)):.2f}"
        )
    regions = [body_region(trial.region, Settings()) for trial in trials]
    said_over, true_over = (
        np.array([is_over(region, *pair) for region, pair in zip(regions, forces, strict=True)])
        for forces in (said, true)
    )
    print(
        f"  {true_over.sum()} pass a limit, of which {(true_over & ~said_over).sum()} are stated "
        f"not to; {(said_over & ~true_over).sum()} of the other {(~true_over).sum()} are stated to"
    )
    shares = [
        s for one in visits if one.trials for s in slowed(one, calibration, one.trials[0].region)
    ]
    print(
        f"  {len(shares)} stretches slowed as advised: {np.sum(np.less_equal(shares, 1))} keep the "
        f"limits, at {np.median(shares):.0%} of them in the median and {max(shares):.0%} at most"
    )


def main(first_seed: int = FIRST_SEED) -> None:
    print("The force at the halt against MuJoCo: a UR5e at 1 kHz, with a delayed stop (simulated)")
    calibration = Trials().calibration
    summarise([visit(first_seed + k, calibration) for k in range(CELLS)], calibration)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
