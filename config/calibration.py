"""What `calibrate` learned about one arm, and its versioned JSON file.

Tables are keyed by name, so a later release can add a term without breaking older files.
A field that a later release adds defaults to UNSET, so that older files keep their checksum.
Every list of floats holds one value per joint unless it says otherwise.
"""

from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, UnsetType

from torquewatch.config.calibration_parts import Floors, Part, Sizes, Values
from torquewatch.config.calibration_report import Report
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.config.settings import LacksGravity, Load, Vector
from torquewatch.digests import sha256_of
from torquewatch.errors import InputError
from torquewatch.files import PathLike, read_text, write_whole

CALIBRATION_FORMAT = "torquewatch-calibration"
CALIBRATION_VERSION = 1
DIGEST = "digest"
RECALIBRATE = "Make a new one with `torquewatch calibrate`"


class Dynamics(Part, frozen=True, kw_only=True):
    """The identified model."""

    # Per link, without the declared tool and payload, in Pinocchio's order: mass, first moment,
    # and xx, xy, yy, xz, yz, zz about the joint frame's origin.
    inertial: list[Values]
    drive: dict[str, Values]
    ripple_per_rad: Sizes
    velocity_noise: Sizes
    wander: Annotated[float, msgspec.Meta(ge=0, le=1)] | msgspec.UnsetType = msgspec.UNSET
    # Of mass and first moment per link, then of the offsets, then of the gravity gains.
    gravity_covariance: list[Values]


class Coverage(Part, frozen=True, kw_only=True):
    """The motion that the thresholds were learned on. Beyond it they widen."""

    moved: list[bool]
    position_min: Values
    position_max: Values
    speed_backward: Sizes
    speed_forward: Sizes
    inertial_torque: Sizes
    gravity_sigma: Sizes


class BandTuning(Part, frozen=True, kw_only=True):
    """One filtered view of the residual, and its threshold as a sum of features."""

    slopes: dict[str, Sizes]
    contact_floor: Floors
    collision_floor: Floors
    margin: float
    taps: list[Values] = msgspec.field(default_factory=list)
    # On the collision threshold. A second joint's residual takes it off again.
    lone_factor: Annotated[float, Meta(ge=1, le=10)] | UnsetType = UNSET


class Thresholds(Part, frozen=True, kw_only=True):
    bands: dict[str, BandTuning] = msgspec.field(name="channels")
    coverage: Coverage
    frozen_s: Floors
    # Of the observer's residual, on data that the fit did not see.
    residual_covariance: list[Values]
    # How long a joint's torque may read the same, or 0 where it may for ever.
    stuck_s: Sizes | UnsetType = UNSET
    # How much a second joint's residual counts towards a stop.
    second_joint_weight: Annotated[float, Meta(ge=0, le=2)] | UnsetType = UNSET


Number = Annotated[float, Meta(ge=-1e9, le=1e9)]


class SensorFit(Part, frozen=True, kw_only=True):
    """A wrist sensor. `undeclared` is a mass and its first moment, in the last joint's frame."""

    undeclared: tuple[Number, Number, Number, Number]
    bias: tuple[Number, Number, Number, Number, Number, Number]
    sigma_n: Annotated[float, Meta(gt=0)]
    sigma_nm: Annotated[float, Meta(gt=0)]


class Tuning(Part, frozen=True, kw_only=True):
    dynamics: Dynamics
    thresholds: Thresholds


class Calibration(Part, frozen=True, kw_only=True):
    """A model and thresholds for one arm."""

    format: str = CALIBRATION_FORMAT
    version: int = CALIBRATION_VERSION
    robot: str
    model_hash: str
    joints: list[str]
    sliding_joints: list[str]
    gravity_m_s2: Vector
    tool: Load
    payload: Load
    torque_lag_s: Annotated[float, Meta(ge=-0.25, le=0.25)] = 0.0
    torque_lacks_gravity: LacksGravity = False
    sample_period_s: Annotated[float, Meta(gt=0)]
    # Velocity estimated from positions has other noise and comes later, so it is tuned on its
    # own. The measured one has no tuning where it was absent or clearly the worse of the two.
    with_measured_velocity: Tuning | None
    with_estimated_velocity: Tuning
    sensor: SensorFit | None = None
    # Peak torque limits by joint name, where healthy motion neared or passed those of the URDF.
    peak_nm: dict[str, Annotated[float, Meta(gt=0, le=1e6)]] | UnsetType = UNSET
    work: LearnedWork | UnsetType = UNSET
    report: Report

    def save(self, path: PathLike) -> None:
        """Write the file whole, or leave the old one."""
        write_whole(path, msgspec.json.format(self.signed(), indent=1) + b"\n")

    def signed(self) -> bytes:
        """Return a file's content, with the digest by which a later change shows."""
        content = msgspec.json.decode(self._content())
        return msgspec.json.encode(content | {DIGEST: _digest(content)})

    @property
    def checksum(self) -> str:
        return sha256_of(self._content())[:12]

    def _content(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def _digest(content: object) -> str:
    """It is of the values, so that an editor's line ends and indents do not matter."""
    return sha256_of(msgspec.json.encode(content, order="sorted"))


def load_calibration(path: PathLike) -> Calibration:
    """Read a file written by `calibrate`."""
    return parse_calibration(read_text(path, "calibration"), path)


def parse_calibration(text: str, path: PathLike) -> Calibration:
    try:
        content = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(path, f"not a whole JSON file: {error}", RECALIBRATE) from error
    if not isinstance(content, dict) or content.get("format") != CALIBRATION_FORMAT:
        raise InputError(path, "this is not a torquewatch calibration", RECALIBRATE)
    if content.get("version") != CALIBRATION_VERSION:
        raise InputError(
            path,
            f"this release reads version {CALIBRATION_VERSION}, not {content.get('version')!r}",
            "Upgrade torquewatch, or calibrate again",
        )
    # Files of release 0.1, and the copies inside recordings, have no digest.
    if DIGEST in content and content.pop(DIGEST) != _digest(content):
        cause = "the calibration is damaged: it has changed since it was written"
        raise InputError(path, cause, "Restore it from a copy, or calibrate again")
    try:
        return msgspec.convert(content, Calibration)
    except msgspec.ValidationError as error:
        raise InputError(path, f"the calibration is damaged: {error}", RECALIBRATE) from error
