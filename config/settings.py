"""The settings of one arm, and their TOML file."""

import difflib
import math
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct, field

from torquewatch.config.robots import BUILT_IN
from torquewatch.errors import InputError
from torquewatch.files import PathLike, read_text

SETTINGS_VERSION = 1

# The bounds also keep out nan and inf, which TOML can spell.
Coordinate = Annotated[float, Meta(ge=-100, le=100)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Mass = Annotated[float, Meta(ge=0, le=1e4)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the file."""


class Load(Section, frozen=True, kw_only=True):
    """A point mass on the last link. Its centre is given in the tip link's frame."""

    mass_kg: Mass = 0.0
    centre_m: Vector = (0.0, 0.0, 0.0)


class RobotSettings(Section, frozen=True, kw_only=True):
    """Which arm this is and how it is mounted. Paths are relative to the settings file."""

    urdf: str | None = None
    calibration: str | None = None
    tip: str | None = None
    gravity_m_s2: Vector | None = None


class DetectionSettings(Section, frozen=True, kw_only=True):
    threshold_scale: Annotated[float, Meta(ge=0.5, le=10)] = 1.0
    stop_on_contact: bool = False
    timeout_s: Annotated[float, Meta(ge=0.001, le=10)] | None = None


class LimitSettings(Section, frozen=True, kw_only=True):
    """Torque limits by joint name, in N m, or in N for a sliding joint."""

    peak_nm: dict[str, Positive] = field(default_factory=dict)
    continuous_nm: dict[str, Positive] = field(default_factory=dict)
    continuous_window_s: Positive = 10.0


class Settings(Section, frozen=True, kw_only=True):
    """Everything that can be set. Gravity, tool and payload default to the calibration's."""

    version: int = SETTINGS_VERSION
    robot: RobotSettings = RobotSettings()
    tool: Load | None = None
    payload: Load | None = None
    detection: DetectionSettings = DetectionSettings()
    limits: LimitSettings = field(default_factory=LimitSettings)


def load_settings(path: PathLike) -> Settings:
    """Read a TOML settings file."""
    try:
        table = tomllib.loads(read_text(path, "settings file"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"not valid TOML: {error}", "Correct that line") from error
    settings = settings_from(table, place=path)

    def beside_file(name: str | None) -> str | None:
        if name is None or (name in BUILT_IN and not (Path(path).parent / name).is_file()):
            return name
        return str(Path(path).parent / name)

    robot = msgspec.structs.replace(
        settings.robot,
        urdf=beside_file(settings.robot.urdf),
        calibration=beside_file(settings.robot.calibration),
    )
    return msgspec.structs.replace(settings, robot=robot)


def settings_from(table: Mapping[str, Any], place: object = "settings") -> Settings:
    """Return checked settings from nested dictionaries shaped like the TOML file."""
    if table.get("version", SETTINGS_VERSION) != SETTINGS_VERSION:
        raise InputError(
            f"{place}, version",
            f"this release reads version {SETTINGS_VERSION}, not {table['version']!r}",
            "Upgrade torquewatch, or correct the number",
        )
    _refuse_unknown_keys(table, Settings, f"{place}, ")
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        raise InputError(
            f"{place}, {key.rstrip('`')}",
            cause.replace("Expected", "expected"),
            "Correct the value; docs/reference.md lists each setting with its range",
        ) from error
    gravity = settings.robot.gravity_m_s2
    if gravity and not 9.7 <= math.hypot(*gravity) <= 9.9:
        raise InputError(
            f"{place}, robot.gravity_m_s2",
            f"its length is {math.hypot(*gravity):.3g} m/s2",
            "Give the acceleration of gravity along the base's axes, such as [0, 0, -9.81]",
        )
    return settings


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a remedy that names the nearest valid choice, or all of them."""
    valid = list(choices)
    nearest = difflib.get_close_matches(name, valid, n=1)
    listed = f"one of: {', '.join(valid)}"
    return f"Use {nearest[0]!r}, or another {listed}" if nearest else f"Use {listed}"


def _refuse_unknown_keys(table: Mapping[str, Any], section: type[Section], prefix: str) -> None:
    types = {entry.name: entry.type for entry in msgspec.structs.fields(section)}
    for key, value in table.items():
        if key not in types:
            raise InputError(prefix + key, "there is no such setting", suggest(key, types))
        for option in (types[key], *get_args(types[key])):
            if isinstance(value, Mapping) and option in Section.__subclasses__():
                _refuse_unknown_keys(value, option, f"{prefix}{key}.")
