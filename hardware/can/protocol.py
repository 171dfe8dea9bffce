"""A CAN protocol: a built-in one with the user's changes, or all the user's own."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import cantools.database
from cantools.database.can import Message
from cantools.database.errors import UnsupportedDatabaseFormatError
from msgspec import field
from msgspec.structs import replace

from torquewatch.config.checks import checked, suggest
from torquewatch.config.section import Section
from torquewatch.config.wiring import CanSettings, StopFrame
from torquewatch.errors import InputError
from torquewatch.files import read_text
from torquewatch.hardware.can import canopen
from torquewatch.hardware.joints import QUANTITIES, Joints

BUILT_IN = Path(__file__).parent / "protocols"
# A whole car's is under 1 MB.
MAX_DBC_BYTES = 2 << 20


class Description(Section, frozen=True, kw_only=True):
    """A built-in file. A motor gives the gains that a joint has by default."""

    can: CanSettings = CanSettings()
    motors: dict[str, dict[str, float]] = field(default_factory=dict)
    default_motors: tuple[str, ...] = ()


@dataclass(frozen=True)
class CanProtocol:
    """`gains` holds, for each joint, the default gain of each quantity that has one."""

    settings: CanSettings
    messages: list[Message]
    nodes: list[int]
    gains: list[dict[str, float]]

    @property
    def default_gains(self) -> list[float]:
        """By slot."""
        return [gains.get(quantity, 1.0) for quantity in QUANTITIES for gains in self.gains]

    def frame_id(self, base: int, joint: int) -> int:
        return base + self.settings.id_step * self.nodes[joint]

    def stop_frame_ids(self, frame: StopFrame) -> list[int]:
        return sorted({self.frame_id(frame.id, joint) for joint in range(len(self.nodes))})


def load_protocol(given: CanSettings, joints: Joints, name: str | None = None) -> CanProtocol:
    """`name`, from a URL, beats the settings' own."""
    if name is not None:
        given = replace(given, protocol=checked({"protocol": name}, CanSettings, "URL").protocol)
    if given.protocol is None:
        raise InputError(
            "can.protocol",
            "it is not set",
            "Set it in a --config file to one of: piper, damiao, odrive, canopen, dbc",
        )
    described = Description()
    if given.protocol != "dbc":
        table = tomllib.loads((BUILT_IN / f"{given.protocol}.toml").read_text())
        described = checked(table, Description, given.protocol)
    settings = replace(described.can, dbc=described.can.dbc and str(BUILT_IN / described.can.dbc))
    changes = {key: getattr(given, key) for key in given.__struct_fields__ if getattr(given, key)}
    settings = replace(settings, **changes)
    if given.protocol == "canopen":
        messages = canopen.messages(settings.pdos)
        settings = canopen.without_unmapped(settings, messages)
    else:
        messages = _read_dbc(settings.dbc)
    nodes = nodes_of(joints)
    if len(set(nodes)) < len(nodes):
        twice = next(node for node in nodes if nodes.count(node) > 1)
        raise InputError(
            "joints", f"two joints have node {twice}", "Set each node; they count from 1 by default"
        )
    gains = [_gains(described, joints, j) for j in range(len(joints))]
    return CanProtocol(settings, messages, nodes, gains)


def nodes_of(joints: Joints) -> list[int]:
    return [j + 1 if own.node is None else own.node for j, own in enumerate(joints.settings)]


def _read_dbc(path: str | None) -> list[Message]:
    if path is None:
        raise InputError("can.dbc", "it is not set", "Give the path of the arm's DBC file")
    # DBC editors on Windows write its code page, which matters only in a unit.
    text = read_text(path, "DBC file", "replace", MAX_DBC_BYTES)
    try:
        database = cantools.database.load_string(text, "dbc")
    except UnsupportedDatabaseFormatError as error:
        raise InputError(path, f"not a valid DBC file: {str(error)[:300]}", "Correct it") from error
    return list(database.messages)  # type: ignore[union-attr]


def _gains(described: Description, joints: Joints, j: int) -> dict[str, float]:
    motor = joints.settings[j].motor or next(iter(described.default_motors[j:]), None)
    if motor is not None and motor not in described.motors:
        others = f"Set {', '.join(f'{quantity}_gain' for quantity in QUANTITIES)} instead"
        raise InputError(
            f"joints.{joints.names[j]}.motor",
            f"this protocol knows no motor {motor!r}",
            suggest(motor, described.motors) if described.motors else others,
        )
    return described.motors[motor] if motor else {}
