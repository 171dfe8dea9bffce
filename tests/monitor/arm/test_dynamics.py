"""The kernel and the model against Pinocchio, which reads the same URDF on its own."""

import numpy as np
import pinocchio
import pytest
from numpy.testing import assert_allclose

from tests.support import random_urdf
from torquewatch import InputError, Monitor, settings_from
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.records import Recording


class Oracle:
    def __init__(self, seed, loads=None):
        self.rng = rng = np.random.default_rng(seed)
        kinds = rng.choice(["revolute", "continuous", "prismatic", "fixed"], 1 + seed % 12)
        urdf = random_urdf(rng, [*kinds, "revolute" if seed % 2 else "prismatic", "fixed"][-13:])
        down = rng.normal(size=3)
        self.model = pinocchio.buildModelFromXML(urdf)
        self.model.gravity.linear = gravity = 9.81 * down / np.linalg.norm(down)
        self.data, self.n = self.model.createData(), self.model.nv
        table = {"robot": {"gravity_m_s2": gravity.tolist()}, **(loads or {})}
        self.monitor = Monitor(parse_urdf(urdf), settings=settings_from(table))

    def configuration(self, q):
        return pinocchio.integrate(self.model, pinocchio.neutral(self.model), q)

    def torque(self, q, dq, ddq):
        return pinocchio.rnea(self.model, self.data, self.configuration(q), dq, ddq).copy()


@pytest.mark.parametrize("seed", range(23))
def test_the_kernel_gives_pinocchios_momentum_coriolis_and_gravity(seed):
    arm = Oracle(seed)
    q, dq = arm.rng.uniform(-3, 3, (2, 10, arm.n))
    seen = []
    arm.monitor.run(
        Recording("", np.arange(10) / 100, q, dq, 0 * q), lambda s: seen.extend(s.copy())
    )

    assert len(seen) == 10
    for signals, position, speed in zip(seen, map(arm.configuration, q), dq, strict=True):
        mass = pinocchio.crba(arm.model, arm.data, position)
        coriolis = pinocchio.computeCoriolisMatrix(arm.model, arm.data, position, speed)
        gravity = pinocchio.computeGeneralizedGravity(arm.model, arm.data, position)
        assert_allclose(signals["momentum"][: arm.n], mass @ speed, atol=1e-9)
        assert_allclose(signals["velocity_torque"][: arm.n], coriolis.T @ speed, atol=1e-9)
        assert_allclose(signals["gravity"][: arm.n], gravity, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_each_term_of_the_prediction_is_pinocchios(seed):
    arm = Oracle(seed)
    q, dq, ddq = arm.rng.uniform(-2, 2, (3, arm.n))
    terms, gravity = arm.monitor.predict(q, dq, ddq), arm.torque(q, 0 * q, 0 * q)

    assert_allclose(terms.gravity, gravity, atol=1e-9)
    assert_allclose(terms.velocity, arm.torque(q, dq, 0 * q) - gravity, atol=1e-9)
    assert_allclose(terms.inertia, arm.torque(q, 0 * q, ddq) - gravity, atol=1e-9)
    assert_allclose(terms.total, arm.torque(q, dq, ddq), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_declared_tool_and_payload_are_point_masses_in_the_tip_frame(seed):
    loads = {
        "tool": {"mass_kg": 0.8, "centre_m": [0.0, 0.02, 0.1]},
        "payload": {"mass_kg": 2.0, "centre_m": [0.05, 0.0, 0.2]},
    }
    arm = Oracle(seed, loads)
    tip = arm.model.frames[arm.model.nframes - 1]
    for load in loads.values():
        point = pinocchio.Inertia(load["mass_kg"], np.array(load["centre_m"]), np.zeros((3, 3)))
        arm.model.appendBodyToJoint(tip.parentJoint, point, tip.placement)
    state = arm.rng.uniform(-2, 2, (3, arm.n))

    assert_allclose(arm.monitor.predict(*state).total, arm.torque(*state), atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_observer_finds_an_external_torque_on_uneven_time_steps(seed):
    arm = Oracle(seed)
    external, rate = arm.rng.uniform(-5, 5, arm.n), arm.rng.uniform(0.3, 1, arm.n)
    for t in np.cumsum(arm.rng.uniform(0.0003, 0.002, 600)):
        q, dq, ddq = np.sin(rate * t), rate * np.cos(rate * t), -(rate**2) * np.sin(rate * t)
        arm.monitor.step(t, q, dq, arm.torque(q, dq, ddq) - external)

    assert_allclose(arm.monitor.external_torque, external, atol=0.1)


def test_a_state_of_the_wrong_size_is_refused(monitor):
    with pytest.raises(InputError, match="dq: its shape"):
        monitor.predict([0] * 7, [0] * 6, [0] * 7)
