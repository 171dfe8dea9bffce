"""The signals of the robot's program, from the RTDE outputs that the source's URL names."""

import re
import struct

from torquewatch.errors import InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.streams.payload import OwnPayload
from torquewatch.records import Notice
from torquewatch.signals import Levels

NUMBER = "([0-9]|[1-3][0-9]|4[0-7])"
# By option: the outputs that it may name, as a pattern and in words.
OUTPUTS = {
    "payload_kg": (
        f"payload|output_double_register_{NUMBER}",
        "payload, or output_double_register_N with N from 0 to 47",
    ),
    "centre_m": ("payload_cog", "payload_cog"),
    "profile": (
        f"output_(int|double)_register_{NUMBER}",
        "output_int_register_N or output_double_register_N, with N from 0 to 47",
    ),
}
STATE, STOPPED = "runtime_state", 1
TYPES = {"payload_cog": "VECTOR3D", STATE: "UINT32"}
LAYOUTS = {"DOUBLE": "d", "VECTOR3D": "3d", "INT32": "i", "UINT32": "I"}


def allow_outputs(address: Address) -> None:
    address.allow(*OUTPUTS)
    for option, name in address.options.items():
        pattern, words = OUTPUTS[option]
        if not re.fullmatch(pattern, name):
            raise InputError(address.url, f"its {option} is {name!r}", f"Give {words}")


class ProgramOutputs:
    """`outputs` names one for each option. `own` is given where the payload is the controller's.

    Attributes:
        names, types: what these add to the recipe, and to the controller's reply.
    """

    def __init__(self, outputs: dict[str, str], own: OwnPayload | None = None) -> None:
        self._outputs, self._own, self._levels = outputs, own, Levels()
        self._last: bytes | None = None
        self._left_over: float | None = None
        self._had_ended = False
        self.follow_state("profile" in outputs)

    def follow_state(self, follows: bool) -> None:
        """Whether to read if the program has ended, which ends its profile."""
        self.follows_state = follows
        self.names = [self._outputs[option] for option in OUTPUTS if option in self._outputs]
        self.names += [STATE] if follows else []
        self.types = [TYPES.get(n, "INT32" if "_int_" in n else "DOUBLE") for n in self.names]
        self.layout = struct.Struct(">" + "".join(LAYOUTS[kind] for kind in self.types))

    def changes(self, data: bytes) -> list[Notice]:
        """Return the notices that go before the sample that ends with these bytes."""
        if data == self._last:
            return []
        self._last, values, notices = data, list(self.layout.unpack(data)), []
        has_ended = self.follows_state and values.pop() == STOPPED
        if self._own:
            centre = (values[1], values[2], values[3]) if self._own.is_placed else None
            notices.append(self._own.take(values[0], centre))
        elif "payload_kg" in self._outputs:
            notices.append(self._levels.take_payload(values[0]))
        if "profile" in self._outputs:
            notices.append(self._take_profile(values[-1], has_ended))
        return [notice for notice in notices if notice]

    def _take_profile(self, number: float, has_ended: bool) -> Notice | None:
        # A register outlives its program. Started from the top, that would else have its press
        # excused wherever the arm is.
        if has_ended and not self._had_ended:
            self._left_over = number
        elif number != self._left_over:
            self._left_over = None
        self._had_ended = has_ended
        return self._levels.take_profile(number if self._left_over is None else 0)
