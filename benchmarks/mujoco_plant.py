"""A UR5e in MuJoCo: another physics, masses 5 % off, friction, noise and real contact, at 1 kHz."""

import copy
from typing import NamedTuple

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


class Servo(NamedTuple):
    """`headroom` is the drives' strength in effort limits. With `by_joint`, each joint's feedback
    knows only its own inertia."""

    rate: float = CONTROL_RATE
    headroom: float = 1.0
    by_joint: bool = False


class MujocoArm:
    """Its controller knows its true dynamics, as a maker's does. Set `finger_n` to press."""

    def __init__(self, q: Array, seed: int = 0, servo: Servo | None = None) -> None:
        self.model = mujoco.MjModel.from_xml_string(_world_xml(np.random.default_rng(0)))
        self.data, self._rng = mujoco.MjData(self.model), np.random.default_rng(seed)
        self.data.qpos[: ROBOT.n], self.finger_n = q, 0.0
        self.servo, self._clamp, self.clamped_n = servo or Servo(), None, 0.0
        mujoco.mj_forward(self.model, self.data)
        columns = np.zeros((ROBOT.n + 1, ROBOT.n + 1))
        for column, unit in zip(columns, np.eye(ROBOT.n + 1), strict=True):
            mujoco.mj_mulM(self.model, self.data, column, unit)
        self._own_inertia = columns.diagonal()[: ROBOT.n]

    def copy(self) -> "MujocoArm":
        twin = copy.copy(self)
        twin.data, twin._rng = copy.copy(self.data), copy.deepcopy(self._rng)
        return twin

    def advance(self, q: Array, dq: Array, ddq: Array) -> Sample:
        model, data, n = self.model, self.data, ROBOT.n
        wanted, inertial = np.zeros(n + 1), np.zeros(n + 1)
        rate, limit = self.servo.rate, self.servo.headroom * ROBOT.effort_limit
        feedback = 2 * rate * (dq - data.qvel[:n]) + rate**2 * (q - data.qpos[:n])
        wanted[:n] = ddq + feedback * (not self.servo.by_joint)
        mujoco.mj_mulM(model, data, inertial, wanted)
        if self.servo.by_joint:
            inertial[:n] += self._own_inertia * feedback
        tau = (inertial + data.qfrc_bias)[:n].clip(-limit, limit)
        for _ in range(2):
            data.qfrc_applied[:] = *tau, self.finger_n
            if self._clamp:
                self._press(*self._clamp)
            mujoco.mj_step(model, data)
        speed_noise, torque_noise = self._rng.standard_normal((2, n))
        speed = data.qvel[:n] + VELOCITY_NOISE * speed_noise
        return Sample(
            data.time,
            data.qpos[:n].copy(),
            speed,
            tau + TORQUE_NOISE * ROBOT.effort_limit * torque_noise,
        )

    def _moving_point(self, link: int, offset_m: Array) -> tuple[Array, Array]:
        """Return where a point of a link is, and its Jacobian."""
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        body, jacobian = self.data.body(f"link{link}"), np.zeros((3, self.model.nv))
        point = body.xpos + body.xmat.reshape(3, 3) @ offset_m
        mujoco.mj_jac(self.model, self.data, jacobian, None, point, body.id)
        return point, jacobian

    def speed_of(self, link: int, offset_m: Array) -> float:
        return float(np.linalg.norm(self._moving_point(link, offset_m)[1] @ self.data.qvel))

    def clamp(self, link: int, offset_m: Array, stiffness_n_m: float) -> float:
        """Put a spring that cannot give way square in a point's path, and return its speed."""
        point, jacobian = self._moving_point(link, offset_m)
        speed = float(np.linalg.norm(velocity := jacobian @ self.data.qvel))
        self._clamp = link, offset_m, stiffness_n_m, point, velocity / speed
        return speed

    def _press(self, link: int, offset_m: Array, stiffness_n_m: float, face: Array, way: Array):
        point, jacobian = self._moving_point(link, offset_m)
        self.clamped_n = stiffness_n_m * max(float((point - face) @ way), 0.0)
        self.data.qfrc_applied[:] -= self.clamped_n * way @ jacobian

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
