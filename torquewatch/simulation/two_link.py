"""The five cases of Bota Systems' study of wrenches from joint torques, on its two-link arm.

The study does not give its trajectory. This one stretches the arm along x halfway through.
"""

from dataclasses import dataclass

import numpy as np

from torquewatch.config.settings import Settings
from torquewatch.hardware.sim.controllers import ComputedTorque, JointPath
from torquewatch.hardware.sim.model import ArmModel
from torquewatch.hardware.sim.plant import Drives, Plant
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.core import Monitor
from torquewatch.records import Array, Recording

FORCE_N = np.array([10.0, 0.0, 0.0])
SECONDS = 8.0
LEAD_IN_S = 0.6
# With less, each fold's model has to guess, and the stated uncertainty comes out too wide.
CALIBRATION_S = 48.0
SWING_RAD = np.array([-0.5, 1.4])
NOISE = Drives(position_noise=0.0006, velocity_noise=0.011, torque_noise=0.05)
FRICTION = Drives(coulomb=np.array([0.3, 0.2]), viscous=np.array([0.2, 0.15]))


@dataclass(frozen=True)
class Case:
    """`force_n` and `sigma_n` are (samples, 3), and nan where unknown."""

    name: str
    is_calibrated: bool
    t: Array
    q: Array
    force_n: Array
    sigma_n: Array
    true_n: Array


def two_link_urdf(
    masses_kg: tuple[float, float] = (2.0, 1.5), centres_m: tuple[float, float] = (0.3, 0.25)
) -> str:
    """It moves in the upright x-z plane."""
    parts = ['<robot name="two_link"><link name="link0"/>']
    for k, (at_m, mass_kg, centre_m) in enumerate(
        zip((0, 0.6), masses_kg, centres_m, strict=True), 1
    ):
        parts.append(
            f'<joint name="joint{k}" type="continuous"><parent link="link{k - 1}"/>'
            f'<child link="link{k}"/><origin xyz="{at_m} 0 0"/><axis xyz="0 -1 0"/></joint>'
            f'<link name="link{k}"><inertial><origin xyz="{centre_m} 0 0"/>'
            f'<mass value="{mass_kg}"/>'
            '<inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        )
    parts.append(
        '<joint name="mount" type="fixed"><parent link="link2"/><child link="tool"/>'
        '<origin xyz="0.5 0 0"/></joint><link name="tool"/></robot>'
    )
    return "".join(parts)


def _swinging(t: float, size: Array, rates: Array | float) -> Array:
    sin, cos = np.sin(rates * t), np.cos(rates * t)
    return np.array([size * sin, size * rates * cos, -size * rates**2 * sin])


def _crossing(t: float) -> tuple[Array, Array, Array]:
    """Both joints pass zero at half time."""
    q, dq, ddq = _swinging(t - LEAD_IN_S - SECONDS / 2, SWING_RAD, np.pi / SECONDS)
    return q, dq, ddq


def _wandering(t: float) -> tuple[Array, Array, Array]:
    """With one rate to a joint, its inertia could not be told from its weight."""
    slow = _swinging(t, SWING_RAD, np.array([0.45, 0.35]))
    q, dq, ddq = slow + _swinging(t, np.full(2, 0.1), np.array([2.1, 2.9]))
    return q, dq, ddq


def _recorded(
    drives: Drives, path: JointPath, force_n: Array, seconds: float, seed: int
) -> Recording:
    model = ArmModel(two_link_urdf())
    plant = Plant(model, path(0)[0], drives, seed=seed)
    plant.dq, plant.force_n = path(0)[1], force_n
    return Recording.of("two links", plant.run(ComputedTorque(model, path), seconds))


def run_case(name: str, drives: Drives, believed: str, *, gain: float = 1.0, seed: int = 0) -> Case:
    """Only noise is calibrated for, on another motion and without the force."""
    robot, calibration = parse_urdf(believed), None
    if np.any(drives.torque_noise):
        free = _recorded(drives, _wandering, 0 * FORCE_N, CALIBRATION_S, seed + 1000)
        calibration = calibrate_recordings([free], robot, Settings())
    log = _recorded(drives, _crossing, FORCE_N, LEAD_IN_S + SECONDS, seed)
    monitor, rows = Monitor(robot, calibration), []
    assert log.dq is not None
    for t, q, dq, tau in zip(log.t, log.q, log.dq, gain * log.tau, strict=True):
        monitor.step(t, q, dq, tau)
        rows.append(monitor.wrench)
    kept, wrenches = log.t > LEAD_IN_S, np.array(rows)
    figures = log.q[kept], wrenches[kept, 0], wrenches[kept, 2]
    return Case(name, calibration is not None, log.t[kept] - LEAD_IN_S, *figures, FORCE_N)


def five_cases() -> list[Case]:
    true = two_link_urdf()
    return [
        run_case("1: exact model", Drives(), true),
        run_case(
            "2: masses and centres up to 7 % off",
            Drives(),
            two_link_urdf((2.05, 1.575), (0.32, 0.26)),
        ),
        run_case("3: noise", NOISE, true),
        run_case("4: torque gain 2 % high", Drives(), true, gain=1.02),
        run_case("5: unmodelled friction", FRICTION, true),
    ]
