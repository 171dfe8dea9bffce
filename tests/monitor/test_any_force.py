"""No order of samples, signals and commands keeps a permit under a force well over the ceiling."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.motions import PERIOD_S, POSE
from tests.squeezes import levers
from torquewatch import Monitor, settings_from
from torquewatch.records import Notice, NoticeKind, Payload

GREAT_N = 200.0
# The ceiling's own lag, after which it has nine tenths of a step.
LASTING_S = 0.2
RECOVERY_S = 0.5
PROFILES = {
    "press": {"number": 1, "scale": 3, "expect_n": {axis: [-900, 900] for axis in "xyz"}},
    "guide": {"number": 2, "guiding": True, "max_s": 600},
}
NOTICES = ["drives_off", "drives_on", "guiding_on", "guiding_off", "adopt_payload", "manual_stop"]
WAYS = [*np.eye(3), *-np.eye(3)]


class AnyForce(RuleBasedStateMachine):
    """The arm is its model, and sways about one pose."""

    def __init__(self, robot, calibration, seen):
        super().__init__()
        # The peak limits are out of the way, so that they cannot stand in for the ceiling.
        limits = {"peak_nm": dict.fromkeys(robot.joints, 5000)}
        guiding = {"joint_speed_rad_s": 2, "tool_speed_m_s": 1}
        tables = {"profiles": PROFILES, "limits": limits, "guiding": guiding}
        self.monitor, self.seen = Monitor(robot, calibration, settings_from(tables)), seen
        self.model, self.signals = self.monitor.model, {"profile": 0, "payload_kg": 0.0}
        self.t, self.recovers_to_s, self.force_n, self.pushed_s = 0.0, -1.0, np.zeros(3), 0.0
        self.watch(0.3, 0.0)

    @rule(seconds=st.sampled_from([0.02, 0.3, 0.8]), rad=st.sampled_from([0.0, 0.002, 0.03]))
    def watch(self, seconds, rad):
        """Each sway starts and ends at rest."""
        phase = np.linspace(0, 2 * np.pi, round(seconds / PERIOD_S))[:, None] + np.zeros(7)
        rad, rate = rad * (seconds / 0.8) ** 2, 2 * np.pi / seconds
        q = POSE + rad * (1 - np.cos(phase))
        dq, ddq = rad * rate * np.sin(phase), rad * rate**2 * np.cos(phase)
        tau = self.model.torques(q, dq, ddq).total - levers(self.model.robot, q) @ self.force_n
        tau += 0.01 * np.random.default_rng(round(self.t / PERIOD_S)).standard_normal(tau.shape)
        for sample in zip(q, dq, tau, strict=True):
            self.t += PERIOD_S
            permit = self.monitor.step(self.t, *sample, **self.signals)
            is_great = np.linalg.norm(self.force_n) >= GREAT_N
            self.pushed_s = self.pushed_s + PERIOD_S if is_great else 0.0
            if self.pushed_s > LASTING_S and self.t > self.recovers_to_s:
                assert not permit, "a permit under a force well over the ceiling"
            self.seen["forgiven"] += permit and 50 < np.linalg.norm(self.force_n) < GREAT_N
            self.seen["great"] += self.pushed_s > LASTING_S

    @rule(size_n=st.sampled_from([0, 80, GREAT_N, 600]), way=st.sampled_from(WAYS))
    def push(self, size_n, way):
        self.force_n, self.pushed_s = size_n * way, 0.0
        self.watch(0.3, 0.0)

    @rule(profile=st.integers(0, 2), payload_kg=st.sampled_from([0.0, 3.0]))
    def signal(self, profile, payload_kg):
        self.signals = {"profile": profile, "payload_kg": payload_kg}

    @rule(kind=st.sampled_from(NOTICES))
    def tell(self, kind):
        # Adopting is an operator's word that the force is a load, after which it is one.
        if self.monitor.apply(Notice(NoticeKind(kind))) is None and kind == "adopt_payload":
            self.model, self.force_n = self.monitor.model, np.zeros(3)

    @rule(
        notice=st.sampled_from(
            [
                *(Notice(NoticeKind.PROFILE, name) for name in ("", *PROFILES)),
                Notice(NoticeKind.PAYLOAD, payload=Payload(3.0, (0, 0, 0)), seconds=10),
            ]
        ),
        scale=st.sampled_from([1, 3]),
    )
    def loosen(self, notice, scale):
        self.monitor.set_thresholds(scale)
        assert self.monitor.apply(notice) is None

    @rule()
    def reset(self):
        self.monitor.reset()
        self.watch(0.3, 0.0)

    @rule()
    def recover(self):
        if self.monitor.apply(Notice(NoticeKind.RECOVER, seconds=RECOVERY_S)) is None:
            self.recovers_to_s = self.t + RECOVERY_S + PERIOD_S


def test_no_order_keeps_a_permit_under_a_lasting_force_well_over_the_ceiling(robot, calibration):
    seen = {"forgiven": 0, "great": 0}
    run_state_machine_as_test(
        lambda: AnyForce(robot, calibration, seen),
        settings=settings(max_examples=60, stateful_step_count=20),
    )
    assert min(seen.values()) > 500
