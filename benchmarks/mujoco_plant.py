"""A UR5e in MuJoCo: another physics, masses 5 % off, friction, noise and real contact, at 1 kHz."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from torquewatch import load_robot
from torquewatch.records import Array, Sample

ROBOT = load_robot("ur5e")
PERIOD_S = 0.001
MASS_ERROR = 0.05
# What a torque sensor behind the gear still feels, and its noise, in shares of the effort limit.
FRICTION, DAMPING, ROTOR, TORQUE_NOISE = 0.003, 0.004, 0.002, 0.0005
VELOCITY_NOISE = 0.0005
LINK_RADIUS_M, FINGER_RADIUS_M, TOOL_M = 0.04, 0.02, 0.12
CONTROL_RATE = 40.0
FAR_AWAY = (0.0, 0.0, 50.0)
# Each link's line, in its joint's frame. The last link has a massless tool.
ENDS = np.vstack([ROBOT.placement[1:, :3, 3], [0, 0, TOOL_M]])


def _words(values) -> str:
    return " ".join(map(str, values))


def _arm_xml(rng: np.random.Generator) -> str:
    text = ""
    for j in reversed(range(ROBOT.n)):
        mass, *moment, xx, xy, yy, xz, yz, zz = ROBOT.inertial[j] * (
            1 + MASS_ERROR * rng.choice([-1, 1])
        )
        centre, effort = np.array(moment) / mass, ROBOT.effort_limit[j]
        inertia = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
        inertia -= mass * (centre @ centre * np.eye(3) - np.outer(centre, centre))
        turn = Rotation.from_matrix(ROBOT.placement[j, :3, :3]).as_quat(scalar_first=True)
        shape = f'<geom name="link{j}" type="capsule" fromto="0 0 0 {_words(ENDS[j])}"/>'
        text = f"""<body name="link{j}" pos="{_words(ROBOT.placement[j, :3, 3])}"
                quat="{_words(turn)}">
            <joint frictionloss="{FRICTION * effort}" damping="{DAMPING * effort}"
                armature="{ROTOR * effort}"/>
            <inertial pos="{_words(centre)}" mass="{mass}"
                fullinertia="{_words(inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])}"/>
            {shape if j else ""}{text}</body>"""
    return text


def _world_xml(rng: np.random.Generator) -> str:
    """The finger slides along its holder's z under a force. The wall is a ball that is fixed."""
    ball = 'type="sphere" contype="0" conaffinity="1"'
    return f"""<mujoco><option timestep="{PERIOD_S / 2}" integrator="implicitfast"/>
        <default><geom size="{LINK_RADIUS_M}" conaffinity="0" friction="0.3" solref="0.004 1"/>
        </default>
        <worldbody>{_arm_xml(rng)}
        <body mocap="true" pos="{_words(FAR_AWAY)}"><body gravcomp="1">
            <joint type="slide" damping="100"/>
            <geom name="finger" {ball} size="{FINGER_RADIUS_M}" mass="0.3"/></body></body>
        <body mocap="true" pos="{_words(FAR_AWAY)}"><geom name="wall" {ball} size="0.05"/></body>
        </worldbody></mujoco>"""


class MujocoArm:
    """Its controller knows its true dynamics, as a maker's does. Set `finger_n` to press."""

    def __init__(self, q: Array, seed: int = 0) -> None:
        self.model = mujoco.MjModel.from_xml_string(_world_xml(np.random.default_rng(0)))
        self.data, self._rng = mujoco.MjData(self.model), np.random.default_rng(seed)
        self.data.qpos[: ROBOT.n], self.finger_n = q, 0.0
        mujoco.mj_forward(self.model, self.data)

    def advance(self, q: Array, dq: Array, ddq: Array) -> Sample:
        model, data, n = self.model, self.data, ROBOT.n
        wanted, inertial = np.zeros(n + 1), np.zeros(n + 1)
        wanted[:n] = (
            ddq + 2 * CONTROL_RATE * (dq - data.qvel[:n]) + CONTROL_RATE**2 * (q - data.qpos[:n])
        )
        mujoco.mj_mulM(model, data, inertial, wanted)
        tau = (inertial + data.qfrc_bias)[:n].clip(-ROBOT.effort_limit, ROBOT.effort_limit)
        data.qfrc_applied[:] = *tau, self.finger_n
        mujoco.mj_step(model, data, 2)
        speed_noise, torque_noise = self._rng.standard_normal((2, n))
        speed = data.qvel[:n] + VELOCITY_NOISE * speed_noise
        return Sample(
            data.time,
            data.qpos[:n].copy(),
            speed,
            tau + TORQUE_NOISE * ROBOT.effort_limit * torque_noise,
        )

    def point(self, link: int, share: float) -> tuple[Array, Array]:
        """Return a point on a link's line, and that line's direction."""
        body = self.data.body(f"link{link}")
        line = body.xmat.reshape(3, 3) @ ENDS[link]
        return body.xpos + share * line, line / np.linalg.norm(line)

    def aim_finger(self, point: Array, direction: Array) -> None:
        turn = Rotation.align_vectors([direction], [[0, 0, 1]])[0]
        self.data.mocap_pos[0] = point - (LINK_RADIUS_M + FINGER_RADIUS_M + 0.0005) * direction
        self.data.mocap_quat[0] = turn.as_quat(scalar_first=True)

    def place_wall(self, point: Array) -> None:
        self.data.mocap_pos[1] = point

    def contact(self) -> tuple[Array, set[int]]:
        """Return the force on the arm, and the links that are touched."""
        total, links, wrench = np.zeros(3), set(), np.zeros(6)
        for k, contact in enumerate(self.data.contact):
            mujoco.mj_contactForce(self.model, self.data, k, wrench)
            names = [self.model.geom(geom).name for geom in contact.geom]
            on_second = names[1].startswith("link")
            total += (1 if on_second else -1) * wrench[:3] @ contact.frame.reshape(3, 3)
            links.add(int(names[on_second].removeprefix("link")))
        return total, links
