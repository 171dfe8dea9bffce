"""A calibration's taught places. Removing one needs no kernel, so the service can do it."""

from collections.abc import Collection, Sequence

import msgspec

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_work import LearnedWork, Taught
from torquewatch.errors import InputError


def taught_of(calibration: Calibration) -> list[Taught]:
    return calibration.work.taught if calibration.work else []


def with_taught(calibration: Calibration, taught: Sequence[Taught]) -> Calibration:
    """With nothing taught, it is again the file that `calibrate` wrote."""
    work = msgspec.structs.replace(calibration.work or LearnedWork(), taught=list(taught))
    return msgspec.structs.replace(
        calibration, work=msgspec.UNSET if work == LearnedWork() else work
    )


def forget(calibration: Calibration, numbers: Collection[int]) -> Calibration:
    known = taught_of(calibration)
    for number in set(numbers) - {place.number for place in known}:
        choice = ", ".join(str(place.number) for place in known) or "none"
        cause = f"the calibration has no taught place {number}"
        raise InputError("--remove", cause, f"Choose among those that it has: {choice}")
    return with_taught(calibration, [place for place in known if place.number not in numbers])
