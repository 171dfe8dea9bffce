"""From a URDF's tree to the one serial chain that is watched."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pinocchio

from torquewatch.config.checks import suggest
from torquewatch.config.settings import RobotSettings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.mounting import check_upright, urdf_from_base
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.urdf_text import checked_urdf, joint_end
from torquewatch.monitor.build.memory import MAX_JOINTS

FINGER_NAME = re.compile("finger|grip|jaw|knuckle|thumb", re.IGNORECASE)
TIP_NAME = re.compile(r"tcp|tool|eef|(^|_)ee($|_)|end_effector", re.IGNORECASE)
# A branch this much lighter than the arm is a hand or a camera mount, not a second arm.
SIDE_BRANCH_MASS_SHARE = 0.1
# A last joint that turns through less than this may be a gripper, whatever its name.
FINGER_RANGE_RAD = 2.2
MIN_ARM_MASS_KG = 0.01

Model = Any


def mounted_arm(text: str, place: str, given: RobotSettings, joint_count: int | None) -> Robot:
    """Return the part of a URDF that the settings name, if they suit how it is mounted."""
    arm = parse_urdf(text, place, base=given.base, tip=given.tip, joint_count=joint_count)
    if given.base and not given.gravity_m_s2:
        check_upright(text, place, given.base)
    return arm


def parse_urdf(
    text: str,
    place: str = "URDF",
    *,
    base: str | None = None,
    tip: str | None = None,
    joint_count: int | None = None,
) -> Robot:
    """Return the arm that a URDF describes. Joints off its chain are held at zero.

    Args:
        base: the link where the chain begins, if not at the root.
        tip: the link where the chain ends, if the URDF leaves that open.
        joint_count: how many joints a log has. It settles whether the last ones are fingers,
            and is ignored where it cannot fit.
    """
    root = checked_urdf(urdf_from_base(text, place, base), place)
    leaders = _take_mimics(root)
    try:
        tree = pinocchio.buildModelFromXML(ElementTree.tostring(root, encoding="unicode"))
    except (ValueError, RuntimeError) as error:
        raise InputError(
            place, "the URDF parser refused it", "Correct what the parser reported above"
        ) from error
    if tree.njoints == 1:
        raise InputError(place, "it has no moving joint", "Give the URDF of the whole arm")
    if sum(inertia.mass for inertia in tree.inertias[1:]) < MIN_ARM_MASS_KG:
        raise InputError(
            place,
            "its moving links have no mass, so no torque can be predicted",
            "Add an <inertial> to each link; rough figures will do, since calibrate refines them",
        )
    chain = _chain_to(tree, tip, place) if tip else _trim(tree, _trunk(tree, place), joint_count)
    if len(chain) > MAX_JOINTS:
        raise InputError(
            place,
            f"its chain has {len(chain)} joints and at most {MAX_JOINTS} can be watched",
            "Shorten it with robot.base or robot.tip",
        )
    _refuse_linkages(tree, chain, leaders, place)
    held = [joint for joint in range(1, tree.njoints) if joint not in chain]
    model = pinocchio.buildReducedModel(tree, held, pinocchio.neutral(tree)) if held else tree
    links = {joint.attrib["name"]: joint_end(joint, "child") for joint in root.findall("joint")}
    return _robot(model, links, tip, {links[tree.names[joint]] for joint in held})


def _take_mimics(root: ElementTree.Element) -> dict[str, str]:
    """Return the joint that each <mimic> joint follows. Pinocchio is not shown these tags."""
    leaders = {}
    for joint in root.findall("joint"):
        for mimic in joint.findall("mimic"):
            leaders[joint.attrib["name"]] = mimic.get("joint", "")
            joint.remove(mimic)
    return leaders


def _refuse_linkages(tree: Model, chain: list[int], leaders: dict[str, str], place: str) -> None:
    """Taken for a motor or held at zero, a joint that follows another gives wrong torques.

    A hand's fingers and a balancer beside the chain follow others too, but carry no tool.
    """
    watched = {tree.names[joint] for joint in chain}
    along = [tree.names[joint] for joint in [*chain, *list(tree.subtrees[chain[-1]])[1:]]]
    followers = {
        name: leaders[name]
        for name in along
        if name in leaders and not FINGER_NAME.search(leaders[name])
    }
    if watched.intersection([*followers, *followers.values()]):
        coupled = [f"{name} follows {leader}" for name, leader in followers.items()]
        raise InputError(
            place,
            f"its chain has <mimic> joints ({', '.join(coupled)}), as a linkage has",
            "Only an arm with a motor of its own at each joint can be modelled. If they belong "
            "to the tool, make them fixed joints",
        )


def _chain_to(tree: Model, tip: str, place: str) -> list[int]:
    links = {
        f.name: f.parentJoint for f in tree.frames if f.type == pinocchio.BODY and f.parentJoint
    }
    if tip not in links:
        raise InputError("robot.tip", f"{place} has no moving link {tip!r}", suggest(tip, links))
    return list(tree.supports[links[tip]])[1:]


def _trunk(tree: Model, place: str) -> list[int]:
    """Follow the tree from the base for as long as the way on is plain."""

    def mass_kg(joint: int) -> float:
        return float(sum(tree.inertias[beyond].mass for beyond in tree.subtrees[joint] if beyond))

    chain = [0]
    while True:
        onward = [j for j in range(1, tree.njoints) if tree.parents[j] == chain[-1]]
        if len(onward) > 1:
            onward = [j for j in onward if mass_kg(j) > SIDE_BRANCH_MASS_SHARE * mass_kg(0)]
        if len(onward) > 1 and all(FINGER_NAME.search(tree.names[j]) for j in onward):
            onward = []
        if len(onward) == 1:
            chain += onward
        elif len(chain) > 1 and not onward:
            return chain[1:]
        else:
            raise InputError(
                place,
                f"it branches into several arms ({', '.join(tree.names[j] for j in onward)})",
                "Name the last link of the arm to watch as robot.tip in a --config file",
            )


def _trim(tree: Model, chain: list[int], joint_count: int | None) -> list[int]:
    def named_finger(joint: int) -> bool:
        return bool(FINGER_NAME.search(tree.names[joint]))

    def may_be_finger(joint: int) -> bool:
        at = tree.joints[joint].idx_q
        span = tree.upperPositionLimit[at] - tree.lowerPositionLimit[at]
        return named_finger(joint) or (tree.joints[joint].nq == 1 and 0 < span < FINGER_RANGE_RAD)

    if joint_count and joint_count <= len(chain) and all(map(may_be_finger, chain[joint_count:])):
        return chain[:joint_count]
    while len(chain) > 1 and named_finger(chain[-1]):
        chain = chain[:-1]
    return chain


def _robot(model: Model, links: dict[str, str], tip: str | None, held_links: set[str]) -> Robot:
    data = model.createData()
    rest = pinocchio.neutral(model)
    ids = range(1, model.njoints)
    motion = np.array(
        [pinocchio.computeJointJacobian(model, data, rest, j).reshape(6, -1)[:, j - 1] for j in ids]
    )
    wraps = np.array([model.joints[j].nq == 2 for j in ids])
    at = [model.joints[j].idx_q for j in ids]
    limits = np.column_stack([model.lowerPositionLimit[at], model.upperPositionLimit[at]])
    limits[wraps] = -np.pi, np.pi
    frames = [f for f in model.frames if f.type == pinocchio.BODY and f.parentJoint == ids[-1]]
    end = max(
        frames,
        key=lambda frame: (
            frame.name == tip,
            bool(TIP_NAME.search(frame.name)),
            frame.name not in held_links,
            np.linalg.norm(frame.placement.translation),
        ),
    )
    return Robot(
        name=model.name,
        joints=tuple(model.names[j] for j in ids),
        links=tuple(links[model.names[j]] for j in ids),
        tip=end.name,
        placement=np.array([model.jointPlacements[j].homogeneous for j in ids]),
        axis=motion[:, :3] + motion[:, 3:],
        slides=np.linalg.norm(motion[:, 3:], axis=1) < 0.5,
        wraps=wraps,
        inertial=np.array([model.inertias[j].toDynamicParameters() for j in ids]),
        effort_limit=np.where(model.effortLimit > 0, model.effortLimit, np.inf),
        speed_limit=np.where(model.velocityLimit > 0, model.velocityLimit, np.inf),
        position_limits=limits,
        tip_in_last=np.array(end.placement.homogeneous),
    )
