"""The geometry, masses and limits of a fixed-base serial arm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torquewatch.config.robots import first_hash
from torquewatch.config.settings import Load
from torquewatch.digests import sha256_of
from torquewatch.records import Array, Mask, Payload

STANDARD_GRAVITY_M_S2 = 9.81


@dataclass(frozen=True, eq=False)
class Robot:
    """An arm as its URDF describes it. Arrays hold one row per joint.

    Attributes:
        placement: (n, 4, 4), each joint's frame in the one before it, at zero position.
        axis: (n, 3), unit vectors in the joint's own frame.
        inertial: (n, 10), Pinocchio's dynamic parameters of all that is fixed to each link.
        effort_limit: (n,) [N m or N], infinite where the URDF gives none.
        speed_limit: (n,), likewise.
        tip_in_last: (4, 4), the tip link's frame in the last joint's frame.
    """

    name: str
    joints: tuple[str, ...]
    links: tuple[str, ...]
    tip: str
    placement: Array
    axis: Array
    slides: Mask
    wraps: Mask
    inertial: Array
    effort_limit: Array
    speed_limit: Array
    position_limits: Array
    tip_in_last: Array

    @property
    def n(self) -> int:
        return len(self.joints)

    @cached_property
    def model_hash(self) -> str:
        """Changes with geometry and masses, but not with names, limits, comments or meshes."""
        parts = (self.placement, self.axis, self.slides, self.inertial)
        micro = np.concatenate([np.ravel(part) for part in parts]) * 1e6
        # The odd shift keeps round figures of a URDF away from the rounding edge.
        digest = sha256_of(np.floor(micro + 0.3712).astype("<i8").tobytes())
        return first_hash(digest[:16])

    @cached_property
    def lever_m(self) -> Array:
        """How far from each joint the tip can be."""
        spans = np.linalg.norm([*self.placement[1:, :3, 3], self.tip_in_last[:3, 3]], axis=1)
        spans += np.where(self.slides, np.abs(self.position_limits).max(axis=1).clip(0, 1), 0)
        # A URDF may end at its last joint, yet that link reaches at least to its centre of mass.
        mass, moment = self.inertial[-1, 0], np.linalg.norm(self.inertial[-1, 1:4])
        spans[-1] = max(spans[-1], moment / mass if mass > 0 else 0.0)
        return np.cumsum(spans[::-1])[::-1].clip(0.05)

    @cached_property
    def torque_scale(self) -> Array:
        """What a large torque is for each joint; floors and defaults are shares of it.

        Many URDFs give no effort limit or a token one, so the arm's own weight caps it.
        """
        weight_n = self.mass_kg * STANDARD_GRAVITY_M_S2
        lever_m = np.maximum(self.lever_m, self.lever_m[0] / 4)
        scale: Array = weight_n * np.where(self.slides, 1.0, lever_m)
        return np.minimum(self.effort_limit, scale)

    def unit(self, joint: int) -> str:
        return "N" if self.slides[joint] else "Nm"

    def load_parameters(self, load: Load) -> Array:
        """Return what a load adds to the last link's dynamic parameters, (10,)."""
        return point_mass(load.mass_kg, (self.tip_in_last @ [*load.centre_m, 1.0])[:3])

    @cached_property
    def mass_kg(self) -> float:
        """Of all that moves."""
        return float(self.inertial[:, 0].sum())

    @cached_property
    def load_basis(self) -> Array:
        """(10, 4): the last link's dynamic parameters per unit of `about_tip`, to first order."""
        tip = self.tip_in_last[:3, 3]
        turns = [(point_mass(1, tip + step) - point_mass(1, tip - step)) / 2 for step in np.eye(3)]
        return np.column_stack([point_mass(1, tip), *turns])

    def about_tip(self, payload: Payload) -> Array:
        """Return the mass, and the first moment about the tip along the last link's axes."""
        unit: Array = np.append(1.0, self.tip_in_last[:3, :3] @ payload.centre_m)
        return payload.mass_kg * unit

    def payload_of(self, about_tip: Array) -> Payload:
        """The reverse. Where the mass is all but gone, what is left of the moment is noise."""
        mass_kg, moment = float(about_tip[0]), self.tip_in_last[:3, :3].T @ about_tip[1:]
        has_centre = np.linalg.norm(moment) < abs(mass_kg) * self.lever_m[0] / 2
        x, y, z = (moment / mass_kg).tolist() if has_centre else (0.0, 0.0, 0.0)
        return Payload(mass_kg, (x, y, z))


def point_mass(mass_kg: float, centre_m: Array) -> Array:
    """Return the dynamic parameters of a point mass, (10,)."""
    x, y, z = centre_m
    second = [y * y + z * z, -x * y, x * x + z * z, -x * z, -y * z, x * x + y * y]
    return np.array([1.0, x, y, z, *second], dtype=np.float64) * mass_kg
