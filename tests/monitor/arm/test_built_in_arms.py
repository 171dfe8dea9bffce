"""The figures of the built-in arms."""

import msgspec
import numpy as np
import pytest

from torquewatch import InputError, Settings, load_robot, settings_from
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


def test_the_ur5e_has_its_makers_masses():
    assert load_robot("ur5e").inertial[:, 0] == pytest.approx(
        [3.761, 8.058, 2.846, 1.37, 1.3, 0.365]
    )
