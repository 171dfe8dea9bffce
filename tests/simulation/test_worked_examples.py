"""Published figures, each through the product's own dynamics, controllers and estimator."""

import numpy as np
import pytest

from torquewatch import Monitor, Settings
from torquewatch.config.body import TABLE_2016, body_region, permissible_speed_m_s
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.simulation import (
    ArmModel,
    CartesianImpedance,
    Drives,
    FeedforwardPid,
    Plant,
    holding,
    line,
)
from torquewatch.simulation.two_link import NOISE, five_cases, run_case, two_link_urdf

X = (1, 0, 0)


def one_joint(kind, axis, mass_kg, centre_m=0.0, tool_m=0.0):
    return f"""<robot name="one"><link name="base"/>
    <joint name="joint" type="{kind}"><parent link="base"/><child link="body"/><axis xyz="{axis}"/>
      <limit lower="-9" upper="9" effort="1000" velocity="99"/></joint>
    <link name="body"><inertial><origin xyz="{centre_m} 0 0"/><mass value="{mass_kg}"/>
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>
    <joint name="mount" type="fixed"><parent link="body"/><child link="tool"/>
      <origin xyz="{tool_m} 0 0"/></joint><link name="tool"/></robot>"""


def spring(k=100, b=20, x=0.0, v=0.0, push_n=0.0, limit=np.inf, period_s=0.001):
    """2 kg on a level slide, under Cartesian impedance."""
    model = ArmModel(one_joint("prismatic", "1 0 0", 2))
    plant = Plant(model, [x], Drives(limit=limit), period_s=period_s)
    plant.dq, plant.force_n = np.array([v]), (push_n, 0, 0)
    return plant, CartesianImpedance(model, line((0, 0, 0)), k, b)


def energy_j(plant, k=100):
    return (plant.dq @ plant.model.inertia(plant.q) @ plant.dq + k * plant.q[0] ** 2) / 2


def test_torque_term_by_term():
    """The states are chosen so that the first joint has 4, 1 and 3 Nm."""
    elbow = np.pi / 2
    shoulder = np.arccos(3 / 9.81 / np.hypot(1.5, 0.375)) - np.arctan2(0.375, 1.5)
    state = [shoulder, elbow], [-49 / 18, 1], [4 / 0.81375, 0]
    terms = Monitor(parse_urdf(two_link_urdf())).predict(*state)
    assert [term[0] for term in (*terms[:3], terms.total)] == pytest.approx([4, 1, 3, 8])


@pytest.mark.parametrize(("compensated", "sag_m"), [(False, 0.02), (True, 0.0)])
def test_a_position_loop_sags_without_gravity_compensation(compensated, sag_m):
    model = ArmModel(one_joint("prismatic", "0 0 1", 2), gravity_m_s2=(0, 0, -10))
    plant = Plant(model, [0])
    plant.run(FeedforwardPid(model, holding([0]), kp=1000, kd=80, feedforward=compensated), 1.5)
    assert -plant.q[0] == pytest.approx(sag_m, abs=1e-7)


def test_damping_ratio_and_critical_damping():
    plant, controller = spring()
    assert controller.damping_ratio(plant.q, X) == pytest.approx(0.707, abs=5e-4)
    assert controller.critical_damping(plant.q, X) == pytest.approx(28.28, abs=5e-3)


def test_acceleration_under_a_push():
    plant, controller = spring(x=0.1, v=0.2, push_n=10)
    plant.step(controller)
    assert (plant.dq[0] - 0.2) / plant.period_s == pytest.approx(-2)


@pytest.mark.parametrize(("k", "settled_m"), [(100, 0.1), (400, 0.025)])
def test_it_settles_at_force_over_stiffness(k, settled_m):
    plant, controller = spring(k, push_n=10)
    plant.run(controller, 3)
    assert plant.q[0] == pytest.approx(settled_m, abs=1e-6)


def test_a_release_from_rest():
    plant, controller = spring(x=0.1, period_s=2e-5)
    assert energy_j(plant) == pytest.approx(0.5)
    plant.run(controller, 0.2)
    assert (plant.q[0], plant.dq[0], energy_j(plant)) == pytest.approx(
        (0.05083, -0.30956, 0.22502), rel=3e-4
    )
    plant.run(controller, 0.4)
    assert energy_j(plant) == pytest.approx(0.000942, rel=2e-3)


@pytest.mark.parametrize("push_n", [0, 10])
def test_energy_changes_by_the_push_less_the_damping(push_n):
    plant, controller = spring(x=0.05, push_n=push_n, period_s=1e-4)
    rows = np.array([(plant.step(controller).dq[0], energy_j(plant)) for _ in range(4000)])
    v, power = rows[1:, 0], np.diff(rows[:, 1]) / plant.period_s
    assert power == pytest.approx(push_n * v - 20 * v**2, abs=2e-3)
    assert (power.max() < 1e-9) == (push_n == 0)


def test_a_force_at_a_lever():
    urdf = one_joint("revolute", "0 0 1", 2, centre_m=0.25, tool_m=0.5)
    model, monitor = ArmModel(urdf), Monitor(parse_urdf(urdf))
    plant = Plant(model, [0])
    plant.force_n = (0, -10, 0)
    for sample in plant.run(FeedforwardPid(model, holding([0]), kp=2000, kd=30), 1):
        monitor.step(*sample)
    assert monitor.external_torque == pytest.approx([-5], abs=1e-3)
    assert monitor.wrench.force_n[1] == pytest.approx(-10, abs=0.02)


def test_a_saturated_actuator_has_no_equilibrium():
    plant, controller = spring(push_n=16, limit=12)
    plant.run(controller, 1)
    before = plant.dq[0]
    assert plant.run(controller, 1)[-1].tau == -12
    assert plant.dq[0] - before == pytest.approx(2)


@pytest.fixture(scope="module")
def cases():
    return five_cases()


def far_and_near(case):
    """Return the error in x where the elbow is well bent, and where it is all but straight."""
    error, bend = (case.force_n - case.true_n)[:, 0], np.abs(case.q[:, 1])
    return error[(bend > 1.2) & (bend < 1.35)], error[(bend < 0.45) & np.isfinite(error)]


def test_an_exact_model_recovers_the_force_and_never_says_zero(cases):
    case = cases[0]
    assert np.nanmax(np.abs(case.force_n - case.true_n)) < 0.05
    straight = np.abs(case.q[:, 1]) < 0.1
    assert np.isnan(case.force_n[straight, 0]).all()
    assert np.isfinite(case.force_n[:, 2]).all()
    assert np.isnan(case.force_n[:, 1]).all()


def test_wrong_masses_give_a_bias_that_grows_near_the_singularity(cases):
    far, near = far_and_near(cases[1])
    assert np.abs(near).mean() > 3 * np.abs(far).mean() > 1


def test_noise_scatters_more_near_the_singularity_and_two_sigma_hold_the_truth(cases):
    case = cases[2]
    far, near = far_and_near(case)
    assert near.std() > 2 * far.std()
    inside = (np.abs(case.force_n - case.true_n) <= 2 * case.sigma_n)[np.isfinite(case.force_n)]
    assert 0.90 <= inside.mean() <= 0.99


def test_the_noise_as_printed_is_a_fault_and_gives_no_force():
    case = run_case(
        "0.6 rad", Drives(position_noise=0.6, velocity_noise=NOISE.velocity_noise), two_link_urdf()
    )
    assert np.isnan(case.force_n).all()


def test_a_small_gain_error_is_a_large_force_error(cases):
    assert np.abs(far_and_near(cases[3])[1]).max() > 5 * 0.02 * 10


def test_friction_gives_an_error_that_follows_the_motion(cases):
    case = cases[4]
    error = np.nan_to_num((case.force_n - case.true_n)[:, 0])
    assert (
        error[(case.t > 1) & (case.t < 3.3)].max()
        < -0.5
        < 0.5
        < error[(case.t > 4.7) & (case.t < 7)].min()
    )


@pytest.mark.parametrize(
    ("name", "speed_m_s"), [("hand", 1.36), ("lower_arm", 1.24), ("chest", 0.63)]
)
def test_permissible_speeds_for_a_robot_of_10_kg(name, speed_m_s):
    found = permissible_speed_m_s(body_region(name, Settings()), 10)
    assert found == pytest.approx(speed_m_s, abs=0.005)


def test_the_body_regions_are_those_of_2016():
    assert list(zip(*TABLE_2016.values(), strict=True)) == [
        (130, 65, 150, 210, 140, 110, 180, 150, 160, 140, 220, 130),
        (None, None, *[2] * 10),
        (150, 75, 50, 35, 25, 10, 25, 30, 40, 75, 50, 60),
        (4.4, 4.4, 1.2, 40, 40, 40, 40, 3, 2, 0.6, 75, 75),
    ]
