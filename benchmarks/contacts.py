"""Impacts, pushes and squeezes against MuJoCo as an independent plant. All of it is simulated."""

import numpy as np

from benchmarks.mujoco_plant import ENDS, LINK_RADIUS_M, PERIOD_S, ROBOT, MujocoArm
from torquewatch import Monitor, Settings
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.controllers import joint_velocity
from torquewatch.hardware.sim.model import ArmModel
from torquewatch.hardware.sim.path import LoopingPath
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.records import Array, Recording

CENTRE = np.array([0.0, -1.3, 1.5, -1.6, -1.4, 0.0])
STILL = np.zeros(ROBOT.n)
TOOL = ROBOT.n - 1
IMPACT_M_S = 0.25


class Trials:
    """Each trial has a pose, a direction and noise of its own, none of which calibration saw."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(1)
        path = LoopingPath(CENTRE, self._rng)
        arm = MujocoArm(path.advance(0, go=False)[0])
        going = [k * PERIOD_S % 4 > 0.7 for k in range(round(40 / PERIOD_S))]
        work = Recording.of("work", [arm.advance(*path.advance(PERIOD_S, go=go)) for go in going])
        self.calibration = calibrate_recordings([work], ROBOT, Settings())

    def _settled(self) -> tuple[MujocoArm, Monitor, Array]:
        q = CENTRE + self._rng.uniform(-0.35, 0.35, ROBOT.n)
        arm, monitor = MujocoArm(q, self._rng.integers(1 << 30)), Monitor(ROBOT, self.calibration)
        for _ in range(500):
            monitor.step(*arm.advance(q, STILL, STILL))
        assert monitor.permit
        return arm, monitor, q

    def _across(self, line: Array) -> Array:
        direction = np.cross(line, self._rng.standard_normal(3))
        return direction / np.linalg.norm(direction)

    def _aimed(self, link: int) -> tuple[MujocoArm, Monitor, Array]:
        arm, monitor, q = self._settled()
        point, line = arm.point(link, self._rng.uniform(0.45, 0.85))
        arm.aim_finger(point, self._across(line))
        return arm, monitor, q

    def impact_delay_s(self) -> float:
        """From the last sample without contact to the one that withdraws the permit."""
        arm, monitor, q = self._settled()
        kinematics, (point, line) = ArmModel(read_urdf("ur5e")), arm.point(TOOL, 0.7)
        direction, dq, touched_s = self._across(line), STILL, None
        arm.place_wall(point + (0.09 + LINK_RADIUS_M + 0.05) * direction)
        for k in range(1500):
            rising = min(k * PERIOD_S / 0.4, 1.0)
            speed = IMPACT_M_S * rising**2 * (3 - 2 * rising)
            dq, before = joint_velocity(kinematics, q, speed * direction), dq
            q = q + PERIOD_S * dq
            permit = monitor.step(*(sample := arm.advance(q, dq, (dq - before) / PERIOD_S)))
            if touched_s is None and arm.data.ncon:
                touched_s = sample.t - PERIOD_S
            if not permit:
                assert touched_s is not None, "a false stop"
                return sample.t - touched_s
        return np.inf

    def push(self, link: int, force_n: float) -> tuple[bool, float, bool | None]:
        """Return whether it was noticed, the force's error, and whether the link was right.

        The last is None where the finger slid onto a second link.
        """
        arm, monitor, q = self._aimed(link)
        errors, links = [], set()
        for k in range(600):
            arm.finger_n = force_n * min(k * PERIOD_S / 0.1, 1.0)
            monitor.step(*arm.advance(q, STILL, STILL))
            true_n, touched = arm.contact()
            links |= touched
            errors.append(np.linalg.norm(monitor.wrench.force_n - true_n))
        events = monitor.take_events()
        right = bool(events) and events[-1].link == ROBOT.links[link]
        return bool(events), float(np.mean(errors[-200:])), right if links == {link} else None

    def squeeze_n(self) -> float:
        arm, monitor, q = self._aimed(TOOL)
        while monitor.step(*arm.advance(q, STILL, STILL)) and arm.finger_n < 60:
            arm.finger_n += 2.0 * PERIOD_S
        return max(arm.finger_n, float(np.linalg.norm(arm.contact()[0])))

    def links_right(self, rounds: int) -> list[bool]:
        found = [self.push(link, 40)[2] for _ in range(rounds) for link in range(1, len(ENDS))]
        return [right for right in found if right is not None]


def main() -> None:
    print("Against MuJoCo: a UR5e with torque sensors at 1 kHz, masses 5 % off (simulated)")
    trials = Trials()
    delays = [1000 * trials.impact_delay_s() for _ in range(30)]
    print(f"  30 impacts at {IMPACT_M_S} m/s: stop after at most {max(delays):.0f} ms (target 5)")
    noticed, errors, _ = zip(*(trials.push(TOOL, 10) for _ in range(30)), strict=True)
    print(
        f"  30 pushes of 10 N: {sum(noticed)} noticed, worst error {np.max(errors):.2f} N"
        " (target 2)"
    )
    worst_n = max(trials.squeeze_n() for _ in range(15))
    print(f"  15 squeezes at 2 N/s: stop at at most {worst_n:.1f} N (target 30)")
    right = trials.links_right(30)
    print(f"  {len(right)} pushes of 40 N on five links: {np.mean(right):.0%} right (target 90 %)")


if __name__ == "__main__":
    main()
