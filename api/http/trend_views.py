"""What the routes of the trend give."""

from datetime import date, datetime
from typing import Self

import msgspec

from torquewatch.api.http.schemas import EarlyWarning, View, moment
from torquewatch.api.store.warnings import StoredWarning


class WarningView(EarlyWarning):
    @classmethod
    def of(cls, stored: StoredWarning) -> Self:
        return cls(time=moment(stored.began_s), **msgspec.to_builtins(stored.change))


class DayView(View):
    day: date
    """By the gateway's local time."""
    fit: str
    """Names the calibration, apart from what was taught or zeroed. A day may have several."""
    friction: dict[str, float | None]
    """By what share each joint's exceeds the calibrated one, at the same warmth."""
    nearness: float | None
    """Of the median visit, at the place where that is highest."""
    tool_m: list[float] | None
    """That place."""
    new_motion: float
    """The share of the work that calibration did not see."""


class HaltView(View):
    time: datetime
    speed_rad_s: float
    """Of the fastest joint, at the stop."""
    halt_s: float


class TrendView(View):
    days: list[DayView]
    """The oldest comes first."""
    halts: list[HaltView]
    warnings: list[EarlyWarning]


class JointZero(View):
    joint: str
    zeroed_nm: float
    """All that has been taken off its torque since the calibration."""
    most_nm: float
    """The bound on that."""
    offset_nm: float
    """What zeroing would take off now, besides."""


class Zeros(View):
    joints: list[JointZero]
    refusal: str | None
    """Why there is nothing to zero, if there is not."""
    calibration_checksum: str | None
