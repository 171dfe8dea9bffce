"""From a source's own numbers to joint values in SI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torquewatch.config.checks import suggest
from torquewatch.config.wiring import JointSettings
from torquewatch.errors import InputError
from torquewatch.records import Array

QUANTITIES = ("position", "velocity", "torque")
POSITION, VELOCITY, TORQUE = range(3)
# The last is what is read for a ° that was saved in a code page of Windows.
DEGREES = ("deg", "°", "\ufffd")


class Wiring(NamedTuple):
    """value[i] = factor[i] * reading[order[i]] + offset[i], over q, then dq, then tau."""

    order: NDArray[np.intp]
    factor: Array
    offset: Array

    def instead_of(self, applied: "Wiring") -> "Wiring":
        """Return what turns values that were made by `applied` into those of this wiring."""
        order = np.argsort(applied.order)[self.order]
        factor = self.factor / applied.factor[order]
        return Wiring(order, factor, self.offset - factor * applied.offset[order])

    @property
    def changes_nothing(self) -> bool:
        in_order = (self.order == np.arange(len(self.order))).all()
        return bool(in_order and (self.factor == 1).all() and not self.offset.any())


@dataclass(frozen=True)
class Joints:
    """The arm's joints in the chain's order.

    A source delivers one channel per joint, which is that joint's own unless `reads` says
    otherwise. A slot counts through the channels' q, then dq, then tau.

    Attributes:
        usual: (n, 2), the range in which each angle is expected, for a source that wraps them.
    """

    names: tuple[str, ...]
    settings: tuple[JointSettings, ...]
    usual: Array | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls, names: Sequence[str], settings: Mapping[str, JointSettings], usual: Array | None = None
    ) -> "Joints":
        for name, joint in settings.items():
            for other in filter(None, (name, joint.reads, joint.torque_reads)):
                if other not in names:
                    cause = f"the arm has no joint {other!r}"
                    raise InputError("joints", cause, suggest(other, names))
            for kind in QUANTITIES:
                if getattr(joint, f"{kind}_gain") == 0:
                    raise InputError(f"joints.{name}.{kind}_gain", "it is 0", "Correct it")
        joints = cls(
            tuple(names), tuple(settings.get(name, JointSettings()) for name in names), usual
        )
        for quantity in (POSITION, TORQUE):
            if unread := set(range(len(names))) - set(joints.channels(quantity)):
                cause = f"no joint reads the {QUANTITIES[quantity]} of {names[min(unread)]}"
                raise InputError("joints", cause, "Give `reads` to each joint of a swap")
        return joints

    def __len__(self) -> int:
        return len(self.names)

    def channels(self, quantity: int) -> list[int]:
        """Return the channel that each joint reads."""
        return [
            self.names.index((quantity == TORQUE and own.torque_reads) or own.reads or name)
            for name, own in zip(self.names, self.settings, strict=True)
        ]

    @property
    def order(self) -> list[int]:
        """The slot of each joint value."""
        return [k * len(self) + channel for k in range(3) for channel in self.channels(k)]

    def gain(self, quantity: int, channel: int) -> float | None:
        gain: float | None = getattr(
            self._reader(quantity, channel), f"{QUANTITIES[quantity]}_gain"
        )
        return gain

    def line(self, quantity: int, channel: int, default_gain: float = 1.0) -> tuple[float, float]:
        """Return the factor and the offset that turn a reading into its joint's value."""
        own = self._reader(quantity, channel)
        gearing = own.gear_ratio * own.torque_sign if quantity == TORQUE else 1 / own.gear_ratio
        factor = own.sign * gearing * (self.gain(quantity, channel) or default_gain)
        return factor, -own.zero_rad if quantity == POSITION else 0.0

    def lines(self, default_gains: Sequence[float] = ()) -> list[tuple[float, float]]:
        """The same, for every slot."""
        gains = default_gains or [1.0] * (3 * len(self))
        return [self.line(*divmod(slot, len(self)), gain) for slot, gain in enumerate(gains)]

    def wiring(self, default_gains: Sequence[float] = (), *, reordered: bool = True) -> Wiring:
        order = np.array(self.order) if reordered else np.arange(3 * len(self))
        factor, offset = np.array(self.lines(default_gains))[order].T
        return Wiring(order, factor, offset)

    def _reader(self, quantity: int, channel: int) -> JointSettings:
        return self.settings[self.channels(quantity).index(channel)]
