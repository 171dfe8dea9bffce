"""What a calibration says of its own quality."""

import msgspec
from msgspec import UNSET, UnsetType

from torquewatch.config.calibration_parts import Part, Sizes
from torquewatch.config.settings import ForceBounds, Vector


class Accuracy(Part, frozen=True, kw_only=True):
    """The error of the predicted torque, on data that the fit did not see."""

    rms_nm: Sizes
    nmae: Sizes


class Sensitivity(Part, frozen=True, kw_only=True):
    """What stops the arm at a typical moment of the calibration's own motion, at a scale of 1."""

    sudden_nm: Sizes
    steady_nm: Sizes
    sudden_at_tool_n: float
    steady_at_tool_n: float


class Touch(Part, frozen=True, kw_only=True):
    """A stretch of a recording that looked like contact, and was left out."""

    recording: str
    start_s: float
    end_s: float
    stops: bool | UnsetType = UNSET  # It stopped the arm in the calibration's own trial.


class FalseStop(Part, frozen=True, kw_only=True):
    """A stop in the calibration's own recordings, under one that had not seen that part."""

    recording: str
    t_s: float
    cause: str
    tip_m: Vector


class PlantedPushes(Part, frozen=True, kw_only=True):
    """Pushes on the tool, in the same trial. The forces are those at the stop."""

    count: int
    missed: int
    median_n: float
    nine_in_ten_n: float


class SeenInProfile(Part, frozen=True, kw_only=True):
    """What the surroundings exerted while the program signalled a profile, as that gives it."""

    name: str
    seconds: float
    force_n: ForceBounds
    moment_nm: ForceBounds


class Report(Part, frozen=True, kw_only=True):
    """How good the calibration is. Detection does not read it."""

    recordings: list[str]
    usable_s: float
    folds: int
    before: Accuracy
    after: Accuracy
    sensitivity: Sensitivity
    warnings: list[str]
    # What `doctor` found wrong with the recordings, and the fit was made in spite of.
    mistakes: list[str] = msgspec.field(default_factory=list)
    touches: list[Touch] | UnsetType = UNSET
    false_stops: list[FalseStop] | UnsetType = UNSET
    planted: PlantedPushes | UnsetType = UNSET
    profiles: list[SeenInProfile] | UnsetType = UNSET
    # Why it is not ready for shadow mode. The list is empty if it is.
    not_ready: list[str] | UnsetType = UNSET
