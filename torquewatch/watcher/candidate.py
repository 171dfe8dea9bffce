"""A calibration that has been asked for. It is judged and stored before anything changes."""

import threading
from pathlib import Path

from torquewatch.config.adjustments import check_storable, store_calibration
from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_packing import unpack_calibration
from torquewatch.errors import InputError
from torquewatch.monitor.setup.bounds import bounds_for
from torquewatch.monitor.setup.in_force import InForce
from torquewatch.records import Bounds


def judge(calibration: Calibration, basis: InForce) -> Bounds | None:
    """Raise if it is not for this arm, or is too loose."""
    robot, settings = basis.model.robot, basis.settings
    return bounds_for(InForce.of(robot, calibration, settings, has_velocity=True), basis)


class Candidate:
    """Both take too long for the loop, so a thread does them. Read the rest once it `is_ready`."""

    def __init__(self, text: str, present: InForce, basis: InForce, folder: Path) -> None:
        self.text, self.checksum = text, ""
        self.bounds: Bounds | None = None
        self.refusal: str | None = "The calibration could not be checked."
        given = present.calibration, basis, folder
        self._thread = threading.Thread(target=self._prepare, args=given, daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        return not self._thread.is_alive()

    def _prepare(self, present: Calibration | None, basis: InForce, folder: Path) -> None:
        try:
            calibration = unpack_calibration(self.text)
            self.checksum, self.bounds = calibration.checksum, judge(calibration, basis)
        except InputError as error:
            self.refusal = f"The calibration cannot be used: {error.cause}. {error.remedy}."
            return
        try:
            check_storable(folder)
            for one in filter(None, (calibration, present)):
                store_calibration(one, folder)
        except InputError as error:
            self.refusal = f"It would not outlast a restart, so nothing has changed. {error}"
            return
        self.refusal = None
