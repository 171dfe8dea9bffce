"""Checks on a URDF's text.

The parser behind Pinocchio reports to standard error and drops a link's inertia, with no
exception, if one number in it is mistyped. So the common faults are named here first.
"""

import math
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from torquewatch.errors import InputError

JOINT_TYPES = ("revolute", "continuous", "prismatic", "fixed")
INERTIA_KEYS = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
# A humanoid with two hands has about 150 links, in 10,000 elements that nest 7 deep.
MAX_LINKS, MAX_ELEMENTS, MAX_DEPTH = 1000, 200_000, 64
PARSED_CHARACTERS = 1 << 16
ARM_ALONE = "Give a URDF of the arm alone"


def checked_urdf(text: str, place: str) -> Element:
    """Return the `robot` element, cut down to what dynamics needs."""
    try:
        root = _parsed(text.lstrip(), place)
    except ElementTree.ParseError as error:
        _refuse_xacro(text, place)
        raise InputError(
            place, f"not well-formed XML: {error}", "Correct that line, or export the URDF again"
        ) from error
    if root.tag != "robot":
        raise InputError(place, f"its root is <{root.tag}>, not <robot>", "Give a URDF file")
    if any("xacro}" in element.tag for element in root.iter()):
        _refuse_xacro(text, place)

    if max(len(root.findall(tag)) for tag in ("link", "joint")) > MAX_LINKS:
        raise InputError(place, f"it has over {MAX_LINKS:,} links or joints", ARM_ALONE)

    robot = Element("robot", name=root.get("name") or "robot")
    for link in root.findall("link"):
        _check_link(link, f"{place}, link {link.get('name')!r}")
        robot.append(_keeping(link, "inertial"))
    for joint in root.findall("joint"):
        _check_joint(joint, f"{place}, joint {joint.get('name')!r}")
        robot.append(_keeping(joint, "parent", "child", "origin", "axis", "limit", "mimic"))
    _check_tree(robot, place)
    return robot


def joint_end(joint: Element, end: str) -> str:
    """Return the name of a joint's `parent` or `child` link."""
    element = joint.find(end)
    return "" if element is None else element.get("link", "")


def _parsed(text: str, place: str) -> Element:
    """It is parsed in pieces, so that one past the limits is refused before it fills the memory."""
    parser: Any = ElementTree.XMLPullParser(("start", "end"))
    depth = count = 0
    for start in range(0, len(text) + PARSED_CHARACTERS, PARSED_CHARACTERS):
        if start < len(text):
            parser.feed(text[start : start + PARSED_CHARACTERS])
        else:
            parser.close()
        for event, element in parser.read_events():
            depth, count = (depth + 1, count + 1) if event == "start" else (depth - 1, count)
            if depth > MAX_DEPTH:
                raise InputError(place, f"its elements nest over {MAX_DEPTH} deep", ARM_ALONE)
            if count > MAX_ELEMENTS:
                raise InputError(place, f"it has over {MAX_ELEMENTS:,} elements", ARM_ALONE)
            last: Element = element
    return last


def _keeping(element: Element, *tags: str) -> Element:
    kept = Element(element.tag, element.attrib)
    kept.extend(child for child in element if child.tag in tags)
    return kept


def _refuse_xacro(text: str, place: str) -> None:
    if "<xacro:" in text:
        raise InputError(
            place, "this is a xacro template", "Expand it first: xacro FILE > robot.urdf"
        )


def _numbers(parent: Element, tag: str, key: str, count: int, place: str) -> list[float] | None:
    element = parent.find(tag)
    if element is None or (text := element.get(key)) is None:
        return None
    try:
        numbers = [float(word) for word in text.replace("_", "?").split()]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        wanted = "a finite number" if count == 1 else f"{count} finite numbers"
        raise InputError(
            place, f"<{tag}> has {key}={text!r}", f"Write {wanted}, with decimal points"
        )
    element.set(key, " ".join(map(repr, numbers)))
    return numbers


def _check_origin(parent: Element, place: str) -> None:
    for key in ("xyz", "rpy"):
        _numbers(parent, "origin", key, 3, place)


def _check_link(link: Element, place: str) -> None:
    if (inertial := link.find("inertial")) is None:
        return
    _check_origin(inertial, place)
    mass = _numbers(inertial, "mass", "value", 1, place)
    if mass is None or mass[0] < 0:
        raise InputError(place, "its mass is missing or negative", 'Add <mass value="..."/> in kg')
    for key in INERTIA_KEYS:
        if _numbers(inertial, "inertia", key, 1, place) is None:
            raise InputError(place, f"its <inertia> has no {key}", "Add it; 0 will do if unknown")


def _check_joint(joint: Element, place: str) -> None:
    kind = joint.get("type")
    if kind not in JOINT_TYPES:
        raise InputError(
            place,
            f"type {kind!r} is not part of a fixed-base serial arm",
            f"Use one of: {', '.join(JOINT_TYPES)}",
        )
    _check_origin(joint, place)
    if kind == "fixed":
        for unused in [one for tag in ("axis", "limit", "mimic") for one in joint.findall(tag)]:
            joint.remove(unused)
        return
    if _numbers(joint, "axis", "xyz", 3, place) == [0, 0, 0]:
        raise InputError(place, "its axis is 0 0 0", 'Give a direction, such as xyz="0 0 1"')
    # The parser insists on limits; zero is the URDF habit for "not known".
    if (limit := joint.find("limit")) is None:
        limit = ElementTree.SubElement(joint, "limit")
    for key in ("lower", "upper", "effort", "velocity"):
        if _numbers(joint, "limit", key, 1, place) is None:
            limit.set(key, "0")


def _check_tree(robot: Element, place: str) -> None:
    for tag in ("link", "joint"):
        names = [element.get("name") for element in robot.findall(tag)]
        if not all(names):
            raise InputError(place, f"a <{tag}> has no name", "Name it")
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(place, f"two {tag}s are named {twice!r}", "Rename one")
    links = [link.attrib["name"] for link in robot.findall("link")]
    parents: dict[str, str] = {}
    for joint in robot.findall("joint"):
        where = f"{place}, joint {joint.get('name')!r}"
        for end in ("parent", "child"):
            if joint_end(joint, end) not in links:
                raise InputError(
                    where,
                    f"its {end} link {joint_end(joint, end)!r} does not exist",
                    "Add that link, or correct the name",
                )
        ancestor: str | None = joint_end(joint, "parent")
        child = joint_end(joint, "child")
        while ancestor not in (None, child):
            ancestor = parents.get(str(ancestor))
        if child in parents or ancestor == child:
            raise InputError(where, "it closes a loop", "Describe the arm as a serial chain")
        parents[child] = joint_end(joint, "parent")
    roots = [link for link in links if link not in parents]
    if len(roots) != 1:
        raise InputError(
            place,
            f"it needs one base link and has {len(roots)} ({', '.join(roots) or 'no links'})",
            "Connect every link to the base with a joint",
        )
