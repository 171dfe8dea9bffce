"""How learning again stands in a running gateway, and its versioned file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from torquewatch.config.settings import Settings

LEARNING_VERSION = 1
LEARNING_FOLDER = "learning"
CANDIDATE_FILE = "candidate.json"
LEARNING_SOCKET = "learning.sock"
USUAL_MINUTES, USUAL_TRIAL_MINUTES = 5.0, 2.0
LEAST_MINUTES, MOST_MINUTES = 0.05, 20.0
# A calibration is checked before it is taken up. A small or a busy gateway needs seconds for that.
CHECKING_S = 30.0
# No calibration depends on these, and nor does what one makes of a recording.
UNRELATED_SECTIONS = (
    "source",
    "stop",
    "recovery",
    "watcher",
    "service",
    "plc",
    "black_box",
    "webhooks",
    "body_regions",
)

Phase = Literal[
    "idle", "recording", "calibrating", "trying", "comparing", "tried", "applied", "failed"
]
UNDER_WAY: tuple[Phase, ...] = ("recording", "calibrating", "trying", "comparing")


@dataclass(frozen=True)
class Side:
    """What one calibration made of the trial. A force that is not known is None.

    `median_n` and `worst_n` are of the stopping force. `push_n` is the sudden push on the tool that
    stopped the arm at a typical moment of the calibration's own recordings.
    """

    checksum: str | None
    stops: int
    median_n: float | None
    worst_n: float | None
    push_n: float | None
    not_ready: list[str]


@dataclass(frozen=True)
class TrialStop:
    """`at_s` counts the trial's seconds of work."""

    at_s: float
    by: Literal["both", "in_force", "candidate"]
    message: str


@dataclass(frozen=True)
class Comparison:
    """Both calibrations on the same work, which neither was fitted to.

    `stops` are the first few. `unusable` says why this run cannot take the candidate up.
    `places` has what the candidate allows at each of its stations and taught places, in words.
    """

    seconds: float
    in_force: Side
    candidate: Side
    stops: list[TrialStop]
    warnings: list[str]
    unusable: str | None
    places: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Learning:
    """`done_s` of `wanted_s` of work are recorded in this phase, and `sentence` puts that in words.

    `objection` says why the candidate cannot be applied.
    """

    phase: Phase = "idle"
    sentence: str = ""
    done_s: float = 0.0
    wanted_s: float = 0.0
    comparison: Comparison | None = None
    objection: str | None = None


@dataclass(frozen=True)
class StoredLearning:
    """`conditions` is a digest of the calibration, thresholds and `deciding` settings."""

    version: int = LEARNING_VERSION
    learning: Learning = field(default_factory=Learning)
    conditions: str = ""


@dataclass(frozen=True)
class Order:
    """What the learning socket takes. `candidate` is the checksum of the one to apply."""

    action: Literal["show", "start", "discard", "apply"]
    minutes: float = USUAL_MINUTES
    trial_minutes: float = USUAL_TRIAL_MINUTES
    candidate: str = ""


@dataclass(frozen=True)
class Receipt:
    refusal: str | None
    learning: Learning


def deciding(settings: Settings) -> Settings:
    """Return them without what may change between a candidate's trial and its taking up."""
    usual, dbc = Settings(), settings.can.dbc
    return replace(
        settings,
        **{name: getattr(usual, name) for name in UNRELATED_SECTIONS},
        # A URDF and a calibration are known by their checksums, wherever they lie.
        robot=replace(settings.robot, name=None, urdf=None, calibration=None),
        can=replace(settings.can, dbc=dbc and Path(dbc).name),
        detection=replace(settings.detection, timeout_s=None),
    )
