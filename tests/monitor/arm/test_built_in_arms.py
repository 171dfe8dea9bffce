"""The figures of the built-in arms."""

import msgspec
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from torquewatch import InputError, Settings, load_robot, settings_from
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.arm.model import nominal_model

# As release 0.1.0 wrote them into its calibrations.
RELEASED_HASHES = {
    "demo": "60c2cb385344296b",
    "fr3": "39bc60ed1d94c1db",
    "gen3": "c354482abb5804a8",
    "iiwa14": "26ccef1d9cb6ebef",
    "m0609": "0af3d9ffd676f60a",
    "panda": "0f8c6308c7c08c8f",
    "piper": "634d0454a0263aea",
    "ur10e": "35b89003fd06e93f",
    "ur3e": "093d7547d150b9a1",
    "ur5e": "1082a0c146dcb7a6",
    "xarm7": "53bd0ce64884162e",
}
RATED_KG = {
    "ur3e": 3,
    "ur5e": 5,
    "ur10e": 12.5,
    "ur3": 3,
    "ur5": 5,
    "ur10": 10,
    "ur16e": 16,
    "ur20": 20,
    "ur30": 30,
    "xarm7": 3.5,
    "gen3": 2,
    "m0609": 6,
    "panda": 3,
    "fr3": 3,
    "iiwa14": 14,
}


@pytest.mark.parametrize("name", RELEASED_HASHES)
def test_a_released_calibration_belongs_to_its_arm_and_to_no_other(calibration, name):
    robot = load_robot(name)
    for other, model_hash in RELEASED_HASHES.items():
        released = msgspec.structs.replace(calibration, model_hash=model_hash)
        if other == name:
            assert nominal_model(robot, Settings(), released).robot is robot
        else:
            with pytest.raises(InputError, match="another arm"):
                nominal_model(robot, Settings(), released)


@pytest.mark.parametrize(("name", "mass_kg"), RATED_KG.items())
def test_an_arm_holds_its_rated_load_in_any_pose_within_its_limits(name, mass_kg):
    robot = load_robot(name)
    model = nominal_model(robot, settings_from({"payload": {"mass_kg": mass_kg}}))
    q = np.random.default_rng(0).uniform(*robot.position_limits.clip(-3.2, 3.2).T, (1000, robot.n))
    assert (np.abs(model.torques(q, 0 * q, 0 * q).total) < robot.effort_limit).all()


@pytest.mark.parametrize(
    ("name", "masses_kg"),
    {
        "ur5e": [3.761, 8.058, 2.846, 1.37, 1.3, 0.365],
        "ur16e": [7.369, 10.45, 4.321, 2.18, 2.033, 0.907],
        "ur20": [16.343, 29.632, 7.879, 3.054, 3.126, 0.926],
        "ur30": [16.343, 28.542, 7.156, 3.054, 3.126, 0.926],
    }.items(),
)
def test_a_ur_has_its_makers_masses(name, masses_kg):
    assert load_robot(name).inertial[:, 0] == pytest.approx(masses_kg)


@pytest.mark.parametrize(
    ("name", "lengths_m"),
    {
        "ur3": (0.1519, -0.24365, -0.21325, 0.11235, 0.08535, 0.0819),
        "ur5": (0.089159, -0.425, -0.39225, 0.10915, 0.09465, 0.0823),
        "ur10": (0.1273, -0.612, -0.5723, 0.163941, 0.1157, 0.0922),
        "ur16e": (0.1807, -0.4784, -0.36, 0.17415, 0.11985, 0.11655),
        "ur20": (0.2363, -0.862, -0.7287, 0.201, 0.1593, 0.1543),
        "ur30": (0.2363, -0.637, -0.5037, 0.201, 0.1593, 0.1543),
    }.items(),
)
def test_a_urs_flange_is_where_denavit_and_hartenberg_put_it(name, lengths_m):
    robot, (d1, a2, a3, d4, d5, d6) = load_robot(name), lengths_m
    rows = [(0, d1, 1), (a2, 0, 0), (a3, 0, 0), (0, d4, 1), (0, d5, -1), (0, d6, 0)]
    for q in np.random.default_rng(0).uniform(-3, 3, (5, 6)):
        # The controller's base is turned by half a turn against that of ROS.
        turn, place = Rotation.from_euler("z", np.pi), np.zeros(3)
        for angle, (a, d, quarters) in zip(q, rows, strict=True):
            turn *= Rotation.from_euler("z", angle)
            place += turn.apply([a, 0, d])
            turn *= Rotation.from_euler("x", quarters * np.pi / 2)
        flange = joint_frames(robot, q[None])[0, -1] @ robot.tip_in_last
        assert flange[:3] == pytest.approx(np.column_stack([turn.as_matrix(), place]), abs=1e-9)
