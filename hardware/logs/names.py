"""Matches the joint names in a log to the arm's."""

import re
from collections.abc import Sequence

from torquewatch.hardware.joints import Joints

NUMBERED = re.compile(r"(.*?)(\d{1,3})")


def match_names(found: Sequence[str], joints: Joints) -> list[str] | None:
    """Return the log's name for each joint: the same, with a prefix, or else by its number."""
    wanted = [own.name or name for name, own in zip(joints.names, joints.settings, strict=True)]
    for prefix in ("", ".*[_/]"):
        patterns = [re.compile(prefix + re.escape(name), re.IGNORECASE) for name in wanted]
        matches = [list(filter(pattern.fullmatch, found)) for pattern in patterns]
        if all(len(one) == 1 for one in matches):
            return [one[0] for one in matches]
    if any(own.name for own in joints.settings):
        return None
    families: dict[str, list[tuple[int, str]]] = {}
    for match in filter(None, map(NUMBERED.fullmatch, dict.fromkeys(found))):
        families.setdefault(match[1], []).append((int(match[2]), match[0]))
    fitting = [family for family in families.values() if len(family) == len(joints)]
    return [name for _, name in sorted(fitting[0])] if len(fitting) == 1 else None


def mismatch(found: Sequence[str], joints: Joints) -> tuple[str, str]:
    """Return the cause and the remedy, for names that do not match."""
    return (
        f"its joints are {', '.join(found[:20])[:400]}; the arm's are {', '.join(joints.names)}",
        "Use this arm's own log, or give each joint its name there as joints.NAME.name",
    )
