"""What an operator may change while the arm is watched, its ceilings, and its versioned file."""

import contextlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from torquewatch.config.calibration import Calibration
from torquewatch.config.checks import suggest
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output, read_text, write_whole
from torquewatch.records import JointThresholds, NoticeKind, Payload, ThresholdSet

ADJUSTMENTS_FILE = "adjustments.json"
ADJUSTMENTS_VERSION = 1
CALIBRATIONS_FOLDER = "calibrations"
MIN_SCALE = 0.5
START_AFRESH = "Delete it to start from the settings, or give another --state-dir"
NOT_STORED = "The change is in force, but is not stored and may not survive a restart."
# How long a command waits for the store, which may just be starting.
STORING_S = 5.0
# The commands that are meant to outlast a restart.
ADJUSTING = (
    NoticeKind.THRESHOLDS,
    NoticeKind.PAYLOAD,
    NoticeKind.ADOPT_PAYLOAD,
    NoticeKind.CALIBRATION,
)

Checksum = Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]


class Ceilings(Struct, frozen=True):
    """They come from the settings, the arm and the calibration that the run started with.

    Attributes:
        widening: by joint name, how many times wider than that one the calibration in force is.
    """

    joints: dict[str, JointThresholds]
    force_n: float | None
    payload_kg: float
    reach_m: float
    least_payload_kg: float
    widening: dict[str, float] = {}

    def narrowed(self, joint: str, scale: float) -> float:
        """Return what a wider calibration leaves of a scale that the settings give."""
        left = narrower(scale, self.widening.get(joint, 1.0))
        return min(scale, max(left, self.joints[joint].scale))

    def cut(self, thresholds: ThresholdSet) -> ThresholdSet:
        """Return a set with all that is over a ceiling brought down to it."""
        joints = {}
        for name, own in thresholds.joints.items():
            most = self.joints.get(name, own)
            joints[name] = replace(
                own,
                scale=min(own.scale, most.scale),
                peak_nm=_lower(own.peak_nm, most.peak_nm),
                continuous_nm=_lower(own.continuous_nm, most.continuous_nm),
            )
        return ThresholdSet(joints, _lower(thresholds.force_n, self.force_n))

    def refuse_thresholds(self, thresholds: ThresholdSet) -> str | None:
        """Return what is wrong with a set, if anything is."""
        given = thresholds.joints
        if not _is_within(thresholds.force_n, self.force_n):
            within = f" and at most {self.force_n:g} (limits.force_n)" if self.force_n else ""
            return f"The force_n must be above 0{within}."
        for name in given.keys() - self.joints.keys():
            return f"The arm has no joint {name!r}. {suggest(name, self.joints)}."
        for name, most in self.joints.items():
            if name not in given:
                return f"{name} is missing. Thresholds change as a whole set."
            if not MIN_SCALE <= given[name].scale <= most.scale:
                wider = self.widening.get(name, 1.0)
                used = f", of which the calibration uses {wider:.3g}" if wider > 1 else ""
                return (
                    f"The scale of {name} must be from {MIN_SCALE} to {most.scale:g} "
                    f"(detection.max_threshold_scale{used})."
                )
            for key in ("peak_nm", "continuous_nm"):
                value, ceiling = getattr(given[name], key), getattr(most, key)
                if not _is_within(value, ceiling):
                    within = f" and at most {ceiling:g} (limits.{key})" if ceiling else ""
                    return f"The {key} of {name} must be above 0{within}."
        return None

    def refuse_payload(self, payload: Payload) -> str | None:
        if not abs(payload.mass_kg) <= self.payload_kg:
            return f"A payload is at most {self.payload_kg:.3g} kg (limits.payload_kg)."
        if payload.mass_kg < self.least_payload_kg:
            return (
                "That would leave the tool a negative mass. "
                f"A payload is at least {self.least_payload_kg:.3g} kg."
            )
        if not math.hypot(*payload.centre_m) <= self.reach_m:
            return f"A payload's centre is at most {self.reach_m:.3g} m from the tip. Give metres."
        return None


def narrower(scale: float, widening: float) -> float:
    """It goes no lower than 1 for this, since below that the margins are not validated."""
    if widening <= 1:
        return scale
    return min(scale, max(math.floor(100 * scale / widening) / 100, 1.0))


def under_profile(
    thresholds: ThresholdSet, ceilings: Ceilings, settings: Settings, name: str | None
) -> ThresholdSet:
    """A profile replaces scales and the force limit. It leaves torque limits alone."""
    if name is None:
        return thresholds
    profile = settings.profiles[name]
    joints = dict(thresholds.joints)
    for joint, own in thresholds.joints.items():
        if scale := profile.joints.get(joint, profile.scale):
            joints[joint] = replace(own, scale=ceilings.narrowed(joint, scale))
    return ThresholdSet(joints, profile.force_n or thresholds.force_n)


def carried_over(
    own: ThresholdSet | None, then: ThresholdSet | None, now: ThresholdSet
) -> ThresholdSet | None:
    """Return `now` with the values in which `own` differs from `then`, or None if there are none.

    Without `then`, each of its values counts as changed.
    """
    if own is None or then is None:
        return own
    joints = dict(now.joints)
    for name in joints.keys() & own.joints.keys() & then.joints.keys():
        values, usual = vars(own.joints[name]), vars(then.joints[name])
        changed = {key: value for key, value in values.items() if value != usual[key]}
        joints[name] = replace(joints[name], **changed)
    kept = ThresholdSet(joints, now.force_n if own.force_n == then.force_n else own.force_n)
    return None if own == then else kept


def _lower(a: float | None, b: float | None) -> float | None:
    return min(a, b) if a and b else a or b


def _is_within(limit: float | None, ceiling: float | None) -> bool:
    return 0 < (math.inf if limit is None else limit) <= (ceiling or math.inf)


class Adjustments(Struct, frozen=True, kw_only=True):
    """None stands for what the settings say.

    Attributes:
        revision: counts the changes of thresholds.
        thresholds_basis: the settings' own set at the time. Only what differs from it is kept.
        payload_basis: a digest of the calibration and declared loads that the payload goes with.
        calibration, previous_calibration: the last two that a change has left in force.
        calibration_basis: the one that the run was started with, which they stand in for.
    """

    version: int = ADJUSTMENTS_VERSION
    model_hash: str
    revision: int = 0
    thresholds: ThresholdSet | None = None
    thresholds_basis: ThresholdSet | None = None
    payload: Payload | None = None
    payload_basis: str = ""
    calibration: Checksum | None = None
    previous_calibration: Checksum | None = None
    calibration_basis: Checksum | None = None

    def save(self, folder: Path) -> None:
        write_whole(folder / ADJUSTMENTS_FILE, msgspec.json.format(msgspec.json.encode(self)))


def calibration_path(folder: Path, checksum: str) -> Path:
    return folder / CALIBRATIONS_FOLDER / f"{checksum}.json"


def store_calibration(calibration: Calibration, folder: Path) -> None:
    path = calibration_path(folder, calibration.checksum)
    with contextlib.suppress(OSError):  # Saving names the trouble.
        path.parent.mkdir(exist_ok=True)
    calibration.save(path)


def check_storable(folder: Path) -> None:
    """Raise unless adjustments could be written now. Those that are stored stay as they are."""
    check_output(folder / ADJUSTMENTS_FILE)
    write_whole(probe := folder / f".{ADJUSTMENTS_FILE}", b"{}")
    with contextlib.suppress(OSError):
        probe.unlink()


def load_adjustments(folder: Path, model_hash: str) -> Adjustments:
    """A file that cannot be used is refused: it may hold stricter limits than the settings."""
    path = folder / ADJUSTMENTS_FILE
    if not path.exists():
        return Adjustments(model_hash=model_hash)
    try:
        found = msgspec.json.decode(read_text(path, "file of adjustments"), type=Adjustments)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(path, f"it is damaged ({error})", START_AFRESH) from error
    if found.version != ADJUSTMENTS_VERSION:
        cause = f"this release reads version {ADJUSTMENTS_VERSION}, not {found.version}"
        raise InputError(path, cause, "Upgrade torquewatch")
    if found.model_hash != model_hash and found.thresholds:
        raise InputError(path, "its thresholds are for another arm", START_AFRESH)
    return msgspec.structs.replace(found, model_hash=model_hash)
