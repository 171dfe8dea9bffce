"""What the demo's buttons do works at every moment of the cycle, with the monitor in the loop."""

import copy

import numpy as np
import pytest

from tests.production.cell import CYCLE_S
from torquewatch import Monitor
from torquewatch.cli.demo.stage import HALTED_SPEED, HIT_N, PAYLOAD_KG
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.working_arm import DROP_S, PICK_S, SPANS_S, WorkingArm
from torquewatch.monitor.stored import LAYOUT

# All through the cycle, and more closely where the arm works.
AT_WORK_S = [PICK_S - 0.4, PICK_S, SPANS_S["press"][0], SPANS_S["press"][1], DROP_S, DROP_S + 0.9]
MOMENTS_S = sorted(
    {*np.arange(0.7, CYCLE_S, 1.1).round(2).tolist(), *np.round(AT_WORK_S, 2).tolist()}
)


class Loop:
    def __init__(self, arm, monitor):
        self.arm, self.monitor = arm, monitor

    def run(self, seconds, until=lambda: False):
        for _ in range(round(seconds / self.arm.period_s)):
            self.arm.permit = self.monitor.step(*self.arm.advance())
            if until():
                return True
        return False

    def reset(self):
        return any(not self.run(0.1) and self.monitor.reset() for _ in range(20))

    def works_on(self):
        self.run(0.3)
        return not self.run(CYCLE_S, lambda: not self.arm.permit)

    def is_load_named(self):
        return any(event.cause == "payload" for event in self.monitor.lasting)


@pytest.fixture(scope="module")
def moments(robot, found):
    loop, kept = Loop(WorkingArm(read_urdf("demo"), seed=1), Monitor(robot, found)), {}
    for at_s in MOMENTS_S:
        assert loop.run(CYCLE_S, lambda at_s=at_s: loop.arm.path.progress_s >= at_s)
        kept[at_s] = copy.deepcopy(loop.arm), loop.monitor.checkpoint()
    return kept


@pytest.fixture(params=MOMENTS_S)
def loop(request, moments, robot, found):
    (arm, checkpoint), monitor = moments[request.param], Monitor(robot, found)
    monitor.restore(checkpoint, LAYOUT)
    return Loop(copy.deepcopy(arm), monitor)


def test_after_a_push_and_a_reset_the_work_goes_on(loop):
    arm = loop.arm
    for share in np.linspace(0, 1, 9):
        arm.push_n = share * np.array(HIT_N)
        loop.run(arm.period_s)
    assert loop.run(1, lambda: not arm.permit and np.abs(arm.dq).max() < HALTED_SPEED)
    loop.run(0.15)
    arm.push_n = np.zeros(3)
    assert loop.reset()
    assert loop.works_on()


def test_an_extra_load_is_adopted_at_its_weight_and_the_work_goes_on(loop):
    loop.arm.extra_kg = PAYLOAD_KG
    assert loop.run(CYCLE_S, lambda: not loop.arm.permit)
    if not loop.run(3.5, loop.is_load_named):
        # A press or a part that changes hands can hide it, until the arm has moved on.
        assert loop.reset()
        assert loop.run(CYCLE_S, loop.is_load_named)
    assert loop.monitor.adopt_payload() is not None
    assert loop.reset()
    assert loop.works_on()
    assert loop.monitor.payload.mass_kg == pytest.approx(PAYLOAD_KG, rel=0.1)
