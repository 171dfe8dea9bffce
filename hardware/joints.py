"""From a source's own numbers to joint values in SI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torquewatch.config.checks import suggest
from torquewatch.config.wiring import JointSettings
from torquewatch.errors import InputError

QUANTITIES = ("position", "velocity", "torque")
POSITION, VELOCITY, TORQUE = range(3)


@dataclass(frozen=True)
class Joints:
    """The arm's joints in the chain's order. A slot counts through q, then dq, then tau."""

    names: tuple[str, ...]
    settings: tuple[JointSettings, ...]

    @classmethod
    def of(cls, names: Sequence[str], settings: Mapping[str, JointSettings]) -> "Joints":
        for name, joint in settings.items():
            if name not in names:
                raise InputError("joints", f"the arm has no joint {name!r}", suggest(name, names))
            for quantity in QUANTITIES:
                if getattr(joint, f"{quantity}_gain") == 0:
                    raise InputError(f"joints.{name}.{quantity}_gain", "it is 0", "Correct it")
        return cls(tuple(names), tuple(settings.get(name, JointSettings()) for name in names))

    def __len__(self) -> int:
        return len(self.names)

    def gain(self, quantity: int, joint: int) -> float | None:
        gain: float | None = getattr(self.settings[joint], f"{QUANTITIES[quantity]}_gain")
        return gain

    def line(self, quantity: int, joint: int, default_gain: float = 1.0) -> tuple[float, float]:
        """Return the factor and the offset that turn a reading into the joint's value."""
        own = self.settings[joint]
        gearing = own.gear_ratio if quantity == TORQUE else 1 / own.gear_ratio
        factor = own.sign * gearing * (self.gain(quantity, joint) or default_gain)
        return factor, -own.zero_rad if quantity == POSITION else 0.0

    def lines(self) -> list[tuple[float, float]]:
        """The same, for every slot."""
        return [self.line(quantity, j) for quantity in range(3) for j in range(len(self))]
