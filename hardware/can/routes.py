"""Which signal of which frame goes where."""

import math
from dataclasses import dataclass, field
from typing import Literal

from cantools.database.can import Message, Signal

from torquewatch.config.checks import suggest
from torquewatch.config.wiring import Flag
from torquewatch.errors import InputError
from torquewatch.hardware.can.protocol import CanProtocol
from torquewatch.hardware.joints import DEGREES, QUANTITIES, VELOCITY, Joints
from torquewatch.signals import KG_PER_UNIT, SIGNAL_NAMES

ANGLES = {"rad": 1.0, "turn": math.tau, "rev": math.tau} | dict.fromkeys(DEGREES, math.pi / 180)
LENGTHS = {"m": 1.0, "mm": 1e-3}
# Units that need no gain, by quantity.
SI_PER_UNIT = (
    ANGLES | LENGTHS,
    {f"{unit}/s": si for unit, si in (ANGLES | LENGTHS).items()} | {"rpm": math.tau / 60},
    {"Nm": 1.0, "N.m": 1.0, "N m": 1.0, "mNm": 1e-3, "N": 1.0},
)
# The key of the settings that names a flag.
Role = Literal["enabled", "guiding", "faults"]


@dataclass(frozen=True)
class Watch:
    """A flag of one joint, or of the whole arm. `ends` is the fault that it only ends."""

    flag: Flag
    signal: Signal
    joint: int | None
    role: Role
    ends: "Watch | None" = None


@dataclass
class Route:
    """Each of `values` is a signal's name, its slot, and the factor and offset of its raw value."""

    message: Message
    values: list[tuple[str, int, float, float]] = field(default_factory=list)
    watches: list[Watch] = field(default_factory=list)
    program: dict[str, Signal] = field(default_factory=dict)


class Routes:
    """`by_id` is keyed by frame id and whether that is extended."""

    def __init__(self, protocol: CanProtocol, joints: Joints) -> None:
        self.by_id: dict[tuple[int, bool], Route] = {}
        self._protocol, self._joints = protocol, joints
        settings = protocol.settings
        self.has_velocity = all(own.velocity or settings.velocity for own in joints.settings)
        for j in range(len(joints)):
            for quantity in range(3):
                if quantity != VELOCITY or self.has_velocity:
                    self._route_value(quantity, j)
            if settings.enabled:
                self._route_flag(settings.enabled, j, "enabled")
            for flag in settings.guiding:
                self._route_flag(flag, j, "guiding")
            for fault in settings.faults:
                if watch := self._route_flag(fault, j, "faults"):
                    for flag in fault.until:
                        self._route_flag(flag, j, "faults", watch)
        for key in SIGNAL_NAMES:
            if name := getattr(settings, key):
                self._route_program(key, name)

    def _route_value(self, quantity: int, j: int) -> None:
        key, joints = QUANTITIES[quantity], self._joints
        place = f"joints.{joints.names[j]}.{key}"
        name = getattr(joints.settings[j], key) or getattr(self._protocol.settings, key)
        if name is None:
            raise InputError(place, "no signal is named", f"Set it, or can.{key} for all joints")
        route, signal = self._find(name, j, place)
        if any(signal.name == taken for taken, *_ in route.values):
            raise InputError(
                place,
                f"{name} is already read for something else",
                "Put {node} in its name, set can.id_step, or name each joint's own signal",
            )
        si = SI_PER_UNIT[quantity].get(signal.unit or "")
        default = self._protocol.gains[j].get(key)
        if si is None and default is None and joints.gain(quantity, j) is None:
            raise InputError(
                f"{place}_gain",
                f"it is needed, because {name} is in {signal.unit or 'no unit'}",
                "Give the SI value of one such unit, for a current in Nm/A",
            )
        factor, offset = joints.line(quantity, j, default or 1.0)
        factor *= si or (1e-3 if signal.unit == "mA" else 1.0)
        slot = quantity * len(joints) + j
        route.values.append(
            (signal.name, slot, factor * signal.scale, factor * signal.offset + offset)
        )

    def _route_flag(
        self, flag: Flag, j: int, role: Role, ends: Watch | None = None
    ) -> Watch | None:
        per_joint = self._protocol.settings.id_step or "{node}" in flag.signal
        if not (per_joint or j == 0 or ends):
            return None
        route, signal = self._find(flag.signal, j, f"can.{role}")
        if signal.is_float:
            raise InputError("can", f"the flag {flag.signal} is a float", "Name an integer")
        route.watches.append(watch := Watch(flag, signal, j if per_joint else None, role, ends))
        return watch

    def _route_program(self, key: str, name: str) -> None:
        route, signal = self._find(name, None, f"can.{key}")
        if key == "payload_kg" and (signal.unit or "").lower() not in KG_PER_UNIT:
            raise InputError(f"can.{key}", f"{name} is in {signal.unit}", "Give it in kg or g")
        route.program[key] = signal

    def _find(self, template: str, j: int | None, place: str) -> tuple[Route, Signal]:
        name = template if j is None else template.replace("{node}", str(self._protocol.nodes[j]))
        known = {f"{m.name}.{s.name}": (m, s) for m in self._protocol.messages for s in m.signals}
        matches = [pair for full, pair in known.items() if name in (full, pair[1].name)]
        if len(matches) != 1:
            cause = f"{len(matches) or 'no'} signals are named {name!r}"
            raise InputError(place, cause, suggest(name, known))
        message, signal = matches[0]
        frame_id = message.frame_id if j is None else self._protocol.frame_id(message.frame_id, j)
        key = frame_id, message.is_extended_frame
        route = self.by_id.setdefault(key, Route(message))
        if route.message is not message:
            cause = f"{message.name} and {route.message.name} would share the id {key[0]:#x}"
            raise InputError(place, cause, "Check the nodes and can.id_step")
        return route, signal
