"""ROS JointState messages. Their order is not the URDF's, so joints are matched by name."""

from collections.abc import Sequence

from torquewatch.hardware.joints import POSITION, TORQUE, VELOCITY, Joints
from torquewatch.hardware.source import Assembler


class JointStateDecoder:
    """Joints may come in separate messages, and other joints may share the topic."""

    def __init__(self, joints: Joints) -> None:
        self._names = [
            own.name or name for name, own in zip(joints.names, joints.settings, strict=True)
        ]
        self._joint = {name: j for j, name in enumerate(self._names)}
        self._lines = joints.lines()
        self.assembler: Assembler | None = None
        self.ignored = ""

    def feed(self, t: float, names: Sequence[str], *quantities: Sequence[float]) -> None:
        """`quantities` are the message's position, velocity and effort."""
        found = [(at, self._joint[name]) for at, name in enumerate(names) if name in self._joint]
        whole = [len(values) == len(names) for values in quantities]
        if not found:
            self.ignored = (
                f"Messages name {', '.join(names[:12])[:300]}, not {', '.join(self._names)}. "
                "Set joints.NAME.name to match."
            )
            return
        if not (whole[POSITION] and whole[TORQUE]):
            self.ignored = "Messages lack positions or efforts."
            return
        self.ignored = ""
        if self.assembler is None:
            self.assembler = Assembler(self._names, has_velocity=whole[VELOCITY])
        slots = 0
        for quantity, values in enumerate(quantities):
            for at, j in found if whole[quantity] else ():
                slot = quantity * len(self._names) + j
                factor, offset = self._lines[slot]
                self.assembler.values[slot] = factor * values[at] + offset
                slots |= 1 << slot
        self.assembler.mark(slots, t)
