"""The three rigid-body terms that a momentum observer needs, in one O(n) recursion.

With p = M(q) dq, the arm obeys dp/dt = tau + C^T dq - g + tau_ext. In spatial vectors along the
base's axes, let S be a joint's motion and H the momentum of all links beyond it. Then p = S . H,
and C^T dq = dS/dt . H, because S . dH/dt is the joint's torque.
"""

import math

from torquewatch.monitor.kernel.jit import compiled
from torquewatch.monitor.kernel.layout import Record
from torquewatch.monitor.kernel.maths import Vector, add, combine, cross, dot, row, set_row, times


@compiled
def _turned(setup: Record, index: int, sin: float, cos: float) -> Vector:
    varying = add(times(sin, row(setup.turn_sin, index)), times(cos, row(setup.turn_cos, index)))
    return add(row(setup.turn, index), varying)


@compiled
def place_links(setup: Record, now: Record) -> None:
    """Find each link's frame, its spin, and its drift: the velocity it has at the base's origin."""
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    origin = spin = drift = (0.0, 0.0, 0.0)
    for j in range(setup.n):
        q, dq = now.q[j], now.dq[j]
        sin, cos = math.sin(q), math.cos(q)
        origin = add(origin, combine(x, y, z, row(setup.offset, j)))
        x, y, z = (
            combine(x, y, z, _turned(setup, 3 * j, sin, cos)),
            combine(x, y, z, _turned(setup, 3 * j + 1, sin, cos)),
            combine(x, y, z, _turned(setup, 3 * j + 2, sin, cos)),
        )
        axis = combine(x, y, z, row(setup.axis, j))
        if setup.slides[j]:
            origin = add(origin, times(q, axis))
            drift = add(drift, times(dq, axis))
        else:
            spin = add(spin, times(dq, axis))
            drift = add(drift, times(dq, cross(origin, axis)))
        set_row(now.link_x, j, x)
        set_row(now.link_y, j, y)
        set_row(now.link_z, j, z)
        set_row(now.origin, j, origin)
        set_row(now.axis, j, axis)
        set_row(now.spin, j, spin)
        set_row(now.drift, j, drift)


@compiled
def momentum_terms(setup: Record, now: Record) -> None:
    """Set `momentum` (M dq), `velocity_torque` (C^T dq) and `gravity` (g) from placed links."""
    lift = (-setup.gravity[0], -setup.gravity[1], -setup.gravity[2])
    linear = angular = total_moment = (0.0, 0.0, 0.0)
    total_mass = 0.0
    body = setup.inertial
    for j in range(setup.n - 1, -1, -1):
        x, y, z = row(now.link_x, j), row(now.link_y, j), row(now.link_z, j)
        origin, axis = row(now.origin, j), row(now.axis, j)
        spin, drift = row(now.spin, j), row(now.drift, j)

        mass = body[j, 0]
        moment = combine(x, y, z, (body[j, 1], body[j, 2], body[j, 3]))
        velocity = add(drift, cross(spin, origin))
        turning_in_link = combine(
            (body[j, 4], body[j, 5], body[j, 7]),
            (body[j, 5], body[j, 6], body[j, 8]),
            (body[j, 7], body[j, 8], body[j, 9]),
            (dot(x, spin), dot(y, spin), dot(z, spin)),
        )
        own_linear = add(times(mass, velocity), cross(spin, moment))
        own_angular = add(combine(x, y, z, turning_in_link), cross(moment, velocity))
        linear = add(linear, own_linear)
        angular = add(angular, add(own_angular, cross(origin, own_linear)))
        total_mass += mass
        total_moment = add(total_moment, add(moment, times(mass, origin)))

        axis_rate = cross(spin, axis)
        if setup.slides[j]:
            now.momentum[j] = dot(axis, linear)
            now.velocity_torque[j] = dot(axis_rate, linear)
            now.gravity[j] = total_mass * dot(axis, lift)
        else:
            about_joint = add(angular, cross(linear, origin))
            now.momentum[j] = dot(axis, about_joint)
            now.velocity_torque[j] = dot(axis_rate, about_joint) + dot(
                cross(velocity, axis), linear
            )
            lever = add(total_moment, times(-total_mass, origin))
            now.gravity[j] = dot(axis, cross(lever, lift))


@compiled
def on_last_link(setup: Record, now: Record, point: Vector) -> tuple[Vector, Vector]:
    """Return the position and velocity of a point of the last link, along the base's axes."""
    last = setup.n - 1
    x, y, z = row(now.link_x, last), row(now.link_y, last), row(now.link_z, last)
    placed = add(row(now.origin, last), combine(x, y, z, point))
    return placed, add(row(now.drift, last), cross(row(now.spin, last), placed))


@compiled
def tip_motion(setup: Record, now: Record) -> tuple[Vector, Vector]:
    return on_last_link(setup, now, (setup.tip[0], setup.tip[1], setup.tip[2]))


@compiled
def torque_per_force(setup: Record, now: Record, joint: int, point: Vector) -> Vector:
    axis = row(now.axis, joint)
    if setup.slides[joint]:
        return axis
    return cross(axis, add(point, times(-1.0, row(now.origin, joint))))


@compiled
def holding_row(
    setup: Record, now: Record, joint: int, link: int, point: Vector, lift: Vector
) -> tuple[float, float, float, float]:
    """Return the torque of `joint` per unit mass and first moment at `point` of `link`.

    Args:
        point: along the base's axes. The first moment is about it, along the link's axes.
        lift: the acceleration to supply [m/s^2], which at rest is minus gravity.
    """
    axis = row(now.axis, joint)
    if setup.slides[joint]:
        return dot(axis, lift), 0.0, 0.0, 0.0
    side = cross(lift, axis)
    return (
        dot(point, side) - dot(row(now.origin, joint), side),
        dot(row(now.link_x, link), side),
        dot(row(now.link_y, link), side),
        dot(row(now.link_z, link), side),
    )
