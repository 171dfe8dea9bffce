"""A calibration that has been asked for. It is judged and stored before anything changes."""

from pathlib import Path
from typing import NamedTuple

from torquewatch.config.adjustments import check_storable, store_calibration
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.errors import InputError
from torquewatch.monitor.setup.bounds import bounds_for
from torquewatch.monitor.setup.in_force import InForce
from torquewatch.records import Bounds


class Candidate(NamedTuple):
    checksum: str = ""
    bounds: Bounds | None = None
    refusal: str | None = None


def judge(calibration: Calibration, basis: InForce) -> Bounds | None:
    """Raise if it is not for this arm, or is too loose."""
    robot, settings = basis.model.robot, basis.settings
    return bounds_for(InForce.of(robot, calibration, settings, has_velocity=True), basis)


def prepare(text: str, present: Calibration | None, basis: InForce, folder: Path) -> Candidate:
    """This takes too long for the loop. The `present` one is stored too, as the way back."""
    calibration = unpack_calibration(text)
    bounds = judge(calibration, basis)
    try:
        check_storable(folder)
        for one in filter(None, (calibration, present)):
            store_calibration(one, folder)
    except InputError as error:
        return Candidate(
            refusal=f"It would not outlast a restart, so nothing has changed. {error.place}: "
            f"{error.cause}. Check the state folder's free space and permissions."
        )
    return Candidate(calibration.checksum, bounds)
