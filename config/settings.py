"""The settings of one arm, and their TOML file."""

import math
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import DecodeError, Meta, field, json
from msgspec.structs import replace

from torquewatch.config.checks import checked
from torquewatch.config.robots import BUILT_IN
from torquewatch.config.section import Number, Positive, Section
from torquewatch.config.serving import (
    BlackBoxSettings,
    PlcSettings,
    ServiceSettings,
    WebhookSettings,
)
from torquewatch.config.tables import LogSettings
from torquewatch.config.typed import read_toml
from torquewatch.config.wiring import CanSettings, JointSettings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.terminal import warn

SETTINGS_VERSION = 1
WEIGHT_N_KG = 9.81

Coordinate = Annotated[float, Meta(ge=-100, le=100)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Mass = Annotated[float, Meta(ge=0, le=1e4)]
Scale = Annotated[float, Meta(ge=0.5, le=10)]
# Whether a controller takes the links' weight off its torques, or that of its set payload too.
LacksGravity = bool | Literal["with_payload"]


class Load(Section, frozen=True, kw_only=True):
    """A point mass on the last link. Its centre is given in the tip link's frame."""

    mass_kg: Mass = 0.0
    centre_m: Vector = (0.0, 0.0, 0.0)


class PayloadSettings(Load, frozen=True, kw_only=True):
    """`range_kg` is the least and the most that the tool may hold, where nobody announces which."""

    range_kg: tuple[Mass, Mass] | None = None

    def __post_init__(self) -> None:
        if self.range_kg and self.range_kg[0] > self.range_kg[1]:
            raise ValueError("range_kg is [low, high], with the lower number first")

    @property
    def load(self) -> Load:
        return Load(mass_kg=self.mass_kg, centre_m=self.centre_m)


class RobotSettings(Section, frozen=True, kw_only=True):
    """Which arm this is and how it is mounted. Paths are relative to the settings file."""

    name: Annotated[str, Meta(min_length=1, max_length=100)] | None = None
    urdf: str | None = None
    calibration: str | None = None
    base: str | None = None
    tip: str | None = None
    gravity_m_s2: Vector | None = None
    torque_lacks_gravity: LacksGravity | None = None
    torque_lag_s: Annotated[float, Meta(ge=-0.25, le=0.25)] | None = None


class DetectionSettings(Section, frozen=True, kw_only=True):
    threshold_scale: Scale = 1.0
    max_threshold_scale: Scale | None = None
    ceiling_n: Annotated[float, Meta(ge=10, le=10_000)] = 140.0
    stop_on_contact: bool = False
    force_only: bool = False
    timeout_s: Annotated[float, Meta(ge=0.001, le=10)] | None = None


class LimitSettings(Section, frozen=True, kw_only=True):
    """Torque limits by joint name, in N m, or in N for a sliding joint."""

    peak_nm: dict[str, Positive] = field(default_factory=dict)
    continuous_nm: dict[str, Positive] = field(default_factory=dict)
    continuous_window_s: Positive = 10.0
    payload_kg: Positive | None = None
    force_n: Positive | None = None


class SensorSettings(Section, frozen=True, kw_only=True):
    """Where a wrist force/torque sensor sits, in the tip link's frame."""

    enabled: bool = True
    origin_m: Vector = (0.0, 0.0, 0.0)
    rpy_deg: tuple[Number, Number, Number] = (0.0, 0.0, 0.0)
    sign: Literal[1, -1] = 1


class ZeroSettings(Section, frozen=True, kw_only=True):
    """What torque sensors read too much, by joint name. It holds for the named fit alone."""

    fit: str = ""
    torque_nm: dict[str, Number] = field(default_factory=dict)


class BodyRegion(Section, frozen=True, kw_only=True):
    """`transient_factor` multiplies the force for a free impact; None forbids one."""

    clamping_n: Positive
    transient_factor: Positive | None = None
    stiffness_n_m: Positive
    mass_kg: Positive


Force = Annotated[float, Meta(ge=-1e4, le=1e4)]


class ForceBounds(Section, frozen=True, kw_only=True):
    """The least and the most along each axis."""

    x: tuple[Force, Force] = (0.0, 0.0)
    y: tuple[Force, Force] = (0.0, 0.0)
    z: tuple[Force, Force] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if any(low > high for low, high in (self.x, self.y, self.z)):
            raise ValueError("each axis is [low, high], with the lower number first")


class Profile(Section, frozen=True, kw_only=True):
    """What holds for a part of the work.

    Attributes:
        number: by which the robot's program names it.
        scale, joints: threshold scales, one for all joints and others by joint name.
        expect_n: the force that the surroundings may exert at `at_m`, in the tip link's frame.
        expect_nm: likewise the moment, about that frame's axes.
        guiding: a person guides the arm by hand, so contact does not stop it.
    """

    number: Annotated[int, Meta(ge=1, le=65535)] | None = None
    at_m: Vector = (0.0, 0.0, 0.0)
    expect_n: ForceBounds | None = None
    expect_nm: ForceBounds | None = None
    guiding: bool = False
    scale: Scale | None = None
    joints: dict[str, Scale] = field(default_factory=dict)
    force_n: Positive | None = None
    max_s: Annotated[float, Meta(gt=0, le=86400)] = 600.0

    @property
    def expects(self) -> bool:
        return bool(self.expect_n or self.expect_nm)


class SourceSettings(Section, frozen=True, kw_only=True):
    """`use_sim_time` lets the samples' clock run slow, as a simulator's may."""

    url: str | None = None
    use_sim_time: bool = False


class StopSettings(Section, frozen=True, kw_only=True):
    urls: tuple[str, ...] = ()
    shadow: bool = False
    allow_drop: bool = False
    halt_timeout_s: Annotated[float, Meta(ge=0.05, le=10)] = 1.0
    reset_button: str | None = None


class RecoverySettings(Section, frozen=True, kw_only=True):
    max_s: Annotated[float, Meta(ge=1, le=120)] = 30.0
    joint_speed_rad_s: Annotated[float, Meta(ge=0.02, le=1)] = 0.25
    tool_speed_m_s: Annotated[float, Meta(ge=0.01, le=0.5)] = 0.25


class GuidingSettings(Section, frozen=True, kw_only=True):
    joint_speed_rad_s: Annotated[float, Meta(ge=0.05, le=3)] = 1.5
    tool_speed_m_s: Annotated[float, Meta(ge=0.02, le=2)] = 1.0


class WorkSettings(Section, frozen=True, kw_only=True):
    """`handover_s` is how long the arm may move before a load that it expects must be there."""

    stations: bool = True
    handover_s: Annotated[float, Meta(ge=0.1, le=10)] = 1.0


class WatcherSettings(Section, frozen=True, kw_only=True):
    state_dir: str | None = None
    priority: Annotated[int, Meta(ge=0, le=98)] = 40


class Settings(Section, frozen=True, kw_only=True):
    """Everything that can be set. Gravity, tool and payload default to the calibration's."""

    version: int = SETTINGS_VERSION
    robot: RobotSettings = RobotSettings()
    tool: Load | None = None
    payload: PayloadSettings | None = None
    detection: DetectionSettings = DetectionSettings()
    limits: LimitSettings = field(default_factory=LimitSettings)
    sensor: SensorSettings = SensorSettings()
    zeros: ZeroSettings = field(default_factory=ZeroSettings)
    body_regions: dict[str, BodyRegion] = field(default_factory=dict)
    source: SourceSettings = SourceSettings()
    log: LogSettings = LogSettings()
    can: CanSettings = CanSettings()
    joints: dict[str, JointSettings] = field(default_factory=dict)
    stop: StopSettings = StopSettings()
    recovery: RecoverySettings = RecoverySettings()
    guiding: GuidingSettings = GuidingSettings()
    work: WorkSettings = WorkSettings()
    watcher: WatcherSettings = WatcherSettings()
    profiles: dict[str, Profile] = field(default_factory=dict)
    service: ServiceSettings = ServiceSettings()
    plc: PlcSettings | None = None
    black_box: BlackBoxSettings = BlackBoxSettings()
    webhooks: dict[str, WebhookSettings] = field(default_factory=dict)


def load_settings(path: PathLike) -> Settings:
    """Read a TOML settings file."""
    if not (table := read_toml(path, "settings file")):
        # An editor that has not saved, or a copy that failed, leaves one.
        warn([f"{path}: this settings file is empty, so every setting has its default."])
    settings = settings_from(table, place=path)

    def beside_file(name: str | None) -> str | None:
        if name is None or (name.lower() in BUILT_IN and not (Path(path).parent / name).is_file()):
            return name
        return str(Path(path).parent / name)

    robot, can, watcher, service = settings.robot, settings.can, settings.watcher, settings.service
    return replace(
        settings,
        robot=replace(
            robot,
            name=robot.name and unicodedata.normalize("NFC", robot.name),
            urdf=beside_file(robot.urdf),
            calibration=beside_file(robot.calibration),
        ),
        can=replace(can, dbc=beside_file(can.dbc)),
        watcher=replace(watcher, state_dir=beside_file(watcher.state_dir)),
        service=replace(
            service,
            tls_certificate=beside_file(service.tls_certificate),
            tls_key=beside_file(service.tls_key),
        ),
    )


def recorded_settings(settings: Settings) -> str:
    """Return them as a recording stores them, which is without secrets."""
    return json.encode(replace(settings, service=ServiceSettings(), webhooks={})).decode()


def parse_settings(text: str, place: object) -> Settings:
    """Return the settings that a recording stores as JSON."""
    try:
        table = json.decode(text, type=dict[str, Any])
    except (DecodeError, RecursionError) as error:
        raise InputError(place, "its settings are damaged", "Give a --config file") from error
    return settings_from(table, place)


def settings_from(table: Mapping[str, Any], place: object = "settings") -> Settings:
    """Return checked settings from nested dictionaries shaped like the TOML file."""
    if table.get("version", SETTINGS_VERSION) != SETTINGS_VERSION:
        raise InputError(
            f"{place}, version",
            f"this release reads version {SETTINGS_VERSION}, not {table['version']!r}",
            "Upgrade torquewatch, or correct the number",
        )
    settings = checked(table, Settings, place)
    numbers = [profile.number for profile in settings.profiles.values() if profile.number]
    for number in {number for number in numbers if numbers.count(number) > 1}:
        raise InputError(
            f"{place}, profiles", f"two have the number {number}", "Give each its own number"
        )
    if settings.payload and (range_kg := settings.payload.range_kg):
        most_kg = max(abs(kg - settings.payload.mass_kg) for kg in range_kg)
        if most_kg * WEIGHT_N_KG > settings.detection.ceiling_n:
            raise InputError(
                f"{place}, payload.range_kg",
                f"a load that is {most_kg:g} kg off payload.mass_kg weighs more than the ceiling "
                f"of {settings.detection.ceiling_n:g} N, and would stop the arm",
                "Set payload.mass_kg to the middle of the range, or let the program announce loads",
            )
    gravity = settings.robot.gravity_m_s2
    if gravity and not 9.7 <= math.hypot(*gravity) <= 9.9:
        raise InputError(
            f"{place}, robot.gravity_m_s2",
            f"its length is {math.hypot(*gravity):.3g} m/s2",
            "Give the acceleration of gravity along the base's axes, such as [0, 0, -9.81]",
        )
    return settings
