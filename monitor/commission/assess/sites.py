"""The points of an arm that can clamp: where they are, and the mass and strength behind them."""

from dataclasses import dataclass

import numpy as np

from torquewatch.kinematics import joint_frames
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.kernel.estimate.drive import Term
from torquewatch.records import Array

# A link is met at its end, and at its middle too if it is longer than this share of the reach.
LONG_SHARE, SHORTEST_M = 0.2, 0.01
# A rotor's inertia behind its gear, per N m of its joint's scale. A UR10e shows 0.008 to 0.019.
USUAL_ROTOR_S2 = 0.02
# A torque sensor sits behind the gear, so a calibration on it finds less than this.
SEEN_ROTOR_S2 = 0.001
# A drive gives more than its rated torque for a while.
DRIVE_HEADROOM = 1.5


@dataclass(frozen=True)
class Site:
    """`offset_m` is in the frame of the joint that moves its link."""

    link: str
    place: str
    joint: int
    offset_m: Array


def sites_of(robot: Robot) -> list[Site]:
    """The tool comes last."""
    sites, tip = [], robot.tip_in_last[:3, 3]
    for j, end in enumerate([*robot.placement[1:, :3, 3], tip]):
        if np.linalg.norm(end) > LONG_SHARE * robot.lever_m[0]:
            sites.append(Site(robot.links[j], "middle", j, end / 2))
        is_tip = j == robot.n - 1 or (j == robot.n - 2 and np.linalg.norm(tip) < SHORTEST_M)
        if not is_tip and (np.linalg.norm(end) > SHORTEST_M or robot.slides[j]):
            sites.append(Site(robot.links[j], "end", j, end))
    return [*sites, Site(robot.tip, "tool", robot.n - 1, tip)]


def positions(robot: Robot, sites: list[Site], q: Array) -> Array:
    """Return (poses, sites, 3), along the base's axes."""
    return _placed(joint_frames(robot, q), sites)


def levers(robot: Robot, sites: list[Site], q: Array) -> Array:
    """Return each joint's torque for a newton on each site, (poses, sites, joints, 3)."""
    frames = joint_frames(robot, q)
    axes = np.einsum("kjab,jb->kja", frames[..., :3, :3], robot.axis)[:, None]
    arms = _placed(frames, sites)[:, :, None] - frames[:, None, :, :3, 3]
    is_moved = np.arange(robot.n) <= np.array([[site.joint] for site in sites])
    found: Array = np.where(robot.slides[:, None], axes, np.cross(axes, arms)) * is_moved[..., None]
    return found


def _placed(frames: Array, sites: list[Site]) -> Array:
    offsets = np.array([[*site.offset_m, 1.0] for site in sites])
    own = frames[:, [site.joint for site in sites], :3]
    return np.asarray(np.einsum("ksab,sb->ksa", own, offsets))


def knows_rotors(model: Model) -> bool:
    return bool(np.median(_rotor_shares(model)) >= SEEN_ROTOR_S2)


def rotors(model: Model) -> Array:
    """An arm's drives are alike, so one that calibration hardly saw gets the others' share."""
    shares = _rotor_shares(model)
    least = np.median(shares) if knows_rotors(model) else USUAL_ROTOR_S2
    return np.maximum(shares, least) * _rotor_scale(model.robot)


def rotor_sentence(model: Model) -> str:
    if knows_rotors(model):
        return "The rotors' inertia is that which calibration found."
    return (
        "No calibration on motor currents shows the rotors' inertia, so a heavy one is assumed: "
        f"{USUAL_ROTOR_S2:g} kg m² for each Nm of a joint's size."
    )


def _rotor_shares(model: Model) -> Array:
    return np.asarray(model.drive[Term.ROTOR] / _rotor_scale(model.robot))


def _rotor_scale(robot: Robot) -> Array:
    """Behind a slide, a rotor acts as a mass that moves at the arm's reach."""
    return robot.torque_scale / np.where(robot.slides, robot.lever_m[0], 1.0)


def effective_masses(model: Model, q: Array, per_newton: Array, held_kg: Array) -> Array:
    """Return 1 / (u^T J M^-1 J^T u), with the rotors and the load, (poses, sites).

    A fit can trade masses against each other in ways that its motion does not show, so the
    declared arm counts too, where it is the heavier.

    Args:
        per_newton: J^T u, (poses, sites, joints).
        held_kg: (poses,), what the tool holds beyond the model's own load.
    """
    robot = model.robot
    tip = levers(robot, sites_of(robot)[-1:], q)[:, 0]
    added = np.diag(rotors(model)) + held_kg.clip(0)[:, None, None] * tip @ tip.swapaxes(1, 2)
    masses = []
    for links in (model.inertial, robot.inertial + model.loads):
        inertia = added + [model.rigid.inertia(links, pose) for pose in q.copy()]
        gained = np.linalg.solve(inertia, per_newton.swapaxes(1, 2)).swapaxes(1, 2)
        per_kg = (per_newton * gained).sum(axis=2)
        masses.append(1 / np.where(per_kg == 0, np.nan, per_kg))
    return np.asarray(np.max(masses, axis=0))


def drive_forces(limits: Array, gravity: Array, per_newton: Array) -> Array:
    """Return the force at which the first joint gives way, (poses, sites). Weight presses too."""
    spare = DRIVE_HEADROOM * limits - np.sign(per_newton) * gravity[:, None]
    return np.asarray((spare / np.abs(per_newton).clip(1e-9)).min(axis=2))
