"""The rigid body of a simulated arm. It is Pinocchio's, and shares no code with the monitor's."""

from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np
import pinocchio
from numpy.typing import ArrayLike

from torquewatch.records import Array


class ArmModel:
    """What a plant is, or what a controller believes. Cartesian values are along the base's axes.

    Args:
        joints: the chain. Other joints are held at zero.
        tip: the tool's link; by default the URDF's last.
        rotor: the inertia that each drive adds, (n,).
    """

    def __init__(
        self,
        urdf: str,
        *,
        joints: Sequence[str] | None = None,
        tip: str | None = None,
        gravity_m_s2: ArrayLike = (0.0, 0.0, -9.81),
        rotor: ArrayLike = 0.0,
    ) -> None:
        model = pinocchio.buildModelFromXML(_with_plain_joints(urdf, joints))
        model.gravity.linear = np.array(gravity_m_s2, dtype=float)
        model.armature = np.zeros(model.nv) + rotor
        self._model, self._data, self.n = model, model.createData(), model.nv
        tool = model.getFrameId(tip, pinocchio.BODY) if tip else model.nframes - 1
        self._ends = [
            *(model.getFrameId(name, pinocchio.JOINT) for name in list(model.names)[2:]),
            tool,
        ]
        self._bare_hand, self._still = model.inertias[-1].copy(), np.zeros(self.n)
        self.effort = np.where(model.effortLimit > 0, model.effortLimit, np.inf)

    def carry(self, mass_kg: float) -> None:
        """Hold this mass at the tool, in place of any other."""
        at = self._model.frames[self._ends[-1]].placement.translation
        self._model.inertias[-1] = self._bare_hand + pinocchio.Inertia(
            mass_kg, at, np.zeros((3, 3))
        )

    def torque(self, q: Array, dq: Array, ddq: Array) -> Array:
        return np.array(pinocchio.rnea(self._model, self._data, q, dq, ddq), ndmin=1)

    def gravity(self, q: Array) -> Array:
        return self.torque(q, self._still, self._still)

    def acceleration(self, q: Array, dq: Array, tau: Array) -> Array:
        return np.array(pinocchio.aba(self._model, self._data, q, dq, tau), ndmin=1)

    def inertia(self, q: Array) -> Array:
        return np.array(pinocchio.crba(self._model, self._data, q), ndmin=2)

    def position(self, q: Array, link: int = -1) -> Array:
        """Of a link's far end. The last link ends in the tool."""
        pinocchio.framesForwardKinematics(self._model, self._data, q)
        return np.array(self._data.oMf[self._ends[link]].translation)

    def jacobian(self, q: Array, link: int = -1) -> Array:
        """Of that point's velocity, (3, n)."""
        jacobian = pinocchio.computeFrameJacobian(
            self._model, self._data, q, self._ends[link], pinocchio.LOCAL_WORLD_ALIGNED
        )
        return np.array(jacobian).reshape(6, -1)[:3]


def _with_plain_joints(urdf: str, chain: Sequence[str] | None) -> str:
    """Pinocchio would give a continuous joint two coordinates."""
    root = ElementTree.fromstring(urdf.lstrip())
    for joint in root.findall("joint"):
        if chain is not None and joint.get("name") not in chain:
            joint.set("type", "fixed")
        elif joint.get("type") == "continuous":
            joint.set("type", "revolute")
            if joint.find("limit") is None:
                ElementTree.SubElement(joint, "limit", effort="0", velocity="0")
    return ElementTree.tostring(root, encoding="unicode")
