"""The three rigid-body terms that a momentum observer needs, in one O(n) recursion.

With p = M(q) dq, the arm obeys dp/dt = tau + C^T dq - g + tau_ext. In spatial vectors along the
base's axes, let S be a joint's motion and H the momentum of all links beyond it. Then p = S . H,
and C^T dq = dS/dt . H, because S . dH/dt is the joint's torque.
"""

import math
from typing import Annotated

from torquewatch.monitor.build.marks import compiled
from torquewatch.monitor.build.memory import (
    MAX_JOINTS,
    FlagPerJoint,
    PerJoint,
    Record,
    Triple,
    VectorPerJoint,
)
from torquewatch.monitor.kernel.maths import Vector, add, combine, cross, dot, row, set_row, times
from torquewatch.records import Array

# A mass [kg] and its first moment about the tip, along the last link's axes [kg m].
MassAndMoment = Annotated[Array, 4]
# Row 3 j + c is column c of joint j's rotation.
Rotations = Annotated[Array, 3 * MAX_JOINTS, 3]


class Arm(Record):
    """The chain. A joint's rotation in its parent is turn + turn_sin sin q + turn_cos cos q."""

    n: int
    slides: FlagPerJoint
    wraps: FlagPerJoint  # Its position may come round by a whole turn.
    turn: Rotations
    turn_sin: Rotations
    turn_cos: Rotations
    offset: VectorPerJoint  # In the parent's frame [m].
    axis: VectorPerJoint  # In the joint's own frame.
    tip: Triple  # In the last joint's frame [m].
    tip_axes: Annotated[Array, 3, 3]  # The tip link's, in the same frame.
    gravity: Triple  # Along the base's axes [m/s^2].
    inertial: Annotated[Array, MAX_JOINTS, 10]  # In Pinocchio's order, with tool and payload.
    held_per_kg: Annotated[Array, 10]  # What a load from a station adds to the last link's.
    scale: PerJoint  # A torque that is large for this joint [N m].
    velocity_noise: PerJoint  # [rad/s]
    reach_m: float
    droppable_kg: float  # The most that the model's tip could lose.


class Links(Record):
    """Each link at this sample. Vectors are along the base's axes."""

    x: VectorPerJoint  # The link's own axes.
    y: VectorPerJoint
    z: VectorPerJoint
    origin: VectorPerJoint  # [m]
    axis: VectorPerJoint  # Of its joint.
    spin: VectorPerJoint  # [rad/s]
    drift: VectorPerJoint  # The velocity that it has at the base's origin [m/s].
    held_kg: float  # The load that the last link has from a station.
    momentum: PerJoint  # M dq [N m s]
    velocity_torque: PerJoint  # C^T dq [N m]
    gravity: PerJoint  # g [N m]


@compiled
def _turned(arm: Arm, index: int, sin: float, cos: float) -> Vector:
    varying = add(times(sin, row(arm.turn_sin, index)), times(cos, row(arm.turn_cos, index)))
    return add(row(arm.turn, index), varying)


@compiled
def place_links(arm: Arm, links: Links, positions: Array, speeds: Array) -> None:
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    origin = spin = drift = (0.0, 0.0, 0.0)
    for j in range(arm.n):
        q, dq = positions[j], speeds[j]
        sin, cos = math.sin(q), math.cos(q)
        origin = add(origin, combine(x, y, z, row(arm.offset, j)))
        x, y, z = (
            combine(x, y, z, _turned(arm, 3 * j, sin, cos)),
            combine(x, y, z, _turned(arm, 3 * j + 1, sin, cos)),
            combine(x, y, z, _turned(arm, 3 * j + 2, sin, cos)),
        )
        axis = combine(x, y, z, row(arm.axis, j))
        if arm.slides[j]:
            origin = add(origin, times(q, axis))
            drift = add(drift, times(dq, axis))
        else:
            spin = add(spin, times(dq, axis))
            drift = add(drift, times(dq, cross(origin, axis)))
        set_row(links.x, j, x)
        set_row(links.y, j, y)
        set_row(links.z, j, z)
        set_row(links.origin, j, origin)
        set_row(links.axis, j, axis)
        set_row(links.spin, j, spin)
        set_row(links.drift, j, drift)


@compiled
def momentum_terms(arm: Arm, links: Links) -> None:
    """Set `momentum` (M dq), `velocity_torque` (C^T dq) and `gravity` (g) from placed links."""
    lift = (-arm.gravity[0], -arm.gravity[1], -arm.gravity[2])
    linear = angular = total_moment = (0.0, 0.0, 0.0)
    total_mass = 0.0
    body, held = arm.inertial, arm.held_per_kg
    for j in range(arm.n - 1, -1, -1):
        x, y, z = row(links.x, j), row(links.y, j), row(links.z, j)
        origin, axis = row(links.origin, j), row(links.axis, j)
        spin, drift = row(links.spin, j), row(links.drift, j)

        kg = links.held_kg if j == arm.n - 1 else 0.0
        mass = body[j, 0] + kg
        in_link = body[j, 1] + kg * held[1], body[j, 2] + kg * held[2], body[j, 3] + kg * held[3]
        moment = combine(x, y, z, in_link)
        xx, xy, yy = body[j, 4] + kg * held[4], body[j, 5] + kg * held[5], body[j, 6] + kg * held[6]
        xz, yz, zz = body[j, 7] + kg * held[7], body[j, 8] + kg * held[8], body[j, 9] + kg * held[9]
        velocity = add(drift, cross(spin, origin))
        turning_in_link = combine(
            (xx, xy, xz), (xy, yy, yz), (xz, yz, zz), (dot(x, spin), dot(y, spin), dot(z, spin))
        )
        own_linear = add(times(mass, velocity), cross(spin, moment))
        own_angular = add(combine(x, y, z, turning_in_link), cross(moment, velocity))
        linear = add(linear, own_linear)
        angular = add(angular, add(own_angular, cross(origin, own_linear)))
        total_mass += mass
        total_moment = add(total_moment, add(moment, times(mass, origin)))

        axis_rate = cross(spin, axis)
        if arm.slides[j]:
            links.momentum[j] = dot(axis, linear)
            links.velocity_torque[j] = dot(axis_rate, linear)
            links.gravity[j] = total_mass * dot(axis, lift)
        else:
            about_joint = add(angular, cross(linear, origin))
            links.momentum[j] = dot(axis, about_joint)
            links.velocity_torque[j] = dot(axis_rate, about_joint) + dot(
                cross(velocity, axis), linear
            )
            lever = add(total_moment, times(-total_mass, origin))
            links.gravity[j] = dot(axis, cross(lever, lift))


@compiled
def on_last_link(arm: Arm, links: Links, point: Vector) -> tuple[Vector, Vector]:
    """Return the position and velocity of a point of the last link, along the base's axes."""
    last = arm.n - 1
    x, y, z = row(links.x, last), row(links.y, last), row(links.z, last)
    placed = add(row(links.origin, last), combine(x, y, z, point))
    return placed, add(row(links.drift, last), cross(row(links.spin, last), placed))


@compiled
def tip_motion(arm: Arm, links: Links) -> tuple[Vector, Vector]:
    return on_last_link(arm, links, (arm.tip[0], arm.tip[1], arm.tip[2]))


@compiled
def torque_per_force(arm: Arm, links: Links, joint: int, point: Vector) -> Vector:
    axis = row(links.axis, joint)
    if arm.slides[joint]:
        return axis
    return cross(axis, add(point, times(-1.0, row(links.origin, joint))))


@compiled
def holding_row(
    arm: Arm, links: Links, joint: int, link: int, point: Vector, lift: Vector
) -> tuple[float, float, float, float]:
    """Return the torque of `joint` per unit mass and first moment at `point` of `link`.

    Args:
        point: along the base's axes. The first moment is about it, along the link's axes.
        lift: the acceleration to supply [m/s^2], which at rest is minus gravity.
    """
    axis = row(links.axis, joint)
    if arm.slides[joint]:
        return dot(axis, lift), 0.0, 0.0, 0.0
    side = cross(lift, axis)
    return (
        dot(point, side) - dot(row(links.origin, joint), side),
        dot(row(links.x, link), side),
        dot(row(links.y, link), side),
        dot(row(links.z, link), side),
    )
