"""A table's times as seconds: from numbers in any unit, or from dates."""

import re
from datetime import UTC, datetime

import numpy as np

from torquewatch.errors import InputError
from torquewatch.records import Array

UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
TIME_OF_DAY = re.compile(r"(.*?)(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)\s*([ap]m)?.*", re.IGNORECASE)
DAY_S = 86400
# Unix times from 2001 to 2286.
EPOCH_S = (1e9, 1e10)
# Narrower than the factor between two units, so that at most one fits.
USUAL_PERIOD_S = (1.99e-4, 0.15)
# Such steps could be a slow log's seconds, a fast one's milliseconds, or row numbers.
DOUBTFUL_STEPS = (0.15, 2.5)
MOVING_SPEED = 0.05


class Dates:
    """Only differences matter. So where a date is not ISO's, just its changes are read, and
    01/02 needs no guess at which is the month."""

    def __init__(self) -> None:
        self._date: str | None = None
        self._days, self._last_s = 0, 0.0

    def seconds(self, cell: str) -> float:
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?!.*[AaPp][Mm])", cell):
            moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if (match := TIME_OF_DAY.fullmatch(cell)) is None:
            raise ValueError(cell)
        date, hours, minutes, seconds, half = match.groups()
        hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
        of_day_s = 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", "."))
        if self._date not in (None, date) or of_day_s < self._last_s - DAY_S / 2:
            self._days += 1
        self._date, self._last_s = date, of_day_s
        return self._days * DAY_S + of_day_s


def find_unit(t: Array, q: Array, dq: Array | None, place: str) -> str:
    """Judge by the size of Unix times, then by the joints' speeds, then by the sample rate."""
    sound = (np.abs(t) < 1e30) & (np.abs(q) < 1e7).all(axis=1)
    t, q, steps = t[sound], q[sound], np.diff(t[sound])
    if np.count_nonzero(steps > 0) < 3:
        return "s"
    step = float(np.median(steps[steps > 0]))
    for unit, per_second in UNITS.items():
        if EPOCH_S[0] <= np.median(t) / per_second < EPOCH_S[1] and step / per_second < 0.5:
            return unit
    if step < USUAL_PERIOD_S[1]:
        return "s"
    if dq is not None:
        speed = np.abs(dq[sound][1:])
        moving = (speed > MOVING_SPEED) & (speed < 1e7)
        if moving.sum() >= 10:
            period_s = np.abs(np.diff(q, axis=0))[moving].sum() / speed[moving].sum()
            for unit, per_second in UNITS.items():
                if period_s / 3 < step / per_second < 3 * period_s:
                    return unit
    fitting = [u for u, k in UNITS.items() if USUAL_PERIOD_S[0] <= step / k < USUAL_PERIOD_S[1]]
    if not fitting or step < DOUBTFUL_STEPS[1]:
        raise InputError(
            place,
            f"samples are {step:g} apart, which does not tell the unit of time",
            "Set log.time_unit to s, ms, us or ns in a --config file",
        )
    return fitting[0]
