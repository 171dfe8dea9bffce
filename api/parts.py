"""The parts of a running service, as its routes see them."""

from dataclasses import dataclass

import msgspec

from torquewatch.api.learning.learner import Learner
from torquewatch.api.link.downlink import Downlink
from torquewatch.api.link.event_writer import EventWriter
from torquewatch.api.link.live import Live
from torquewatch.api.preview.worker import Worker
from torquewatch.api.recording.black_box import BlackBox
from torquewatch.api.recording.calibrations import Calibrations
from torquewatch.api.store.database import Database
from torquewatch.digests import sha256_of
from torquewatch.link import CalibrationFacts, RunInfo


@dataclass(frozen=True)
class Parts:
    info: RunInfo
    downlink: Downlink
    database: Database
    event_writer: EventWriter
    live: Live
    worker: Worker
    black_box: BlackBox
    calibrations: Calibrations
    learner: Learner

    @property
    def calibration(self) -> CalibrationFacts:
        return (self.downlink.last_status or self.info).calibration

    @property
    def checksum(self) -> str:
        """Changes with the model, calibration, settings, thresholds or profile."""
        status = self.downlink.last_status
        changeable = (status.thresholds, status.profile) if status else None
        text = msgspec.json.encode(
            [self.info.arm.checksum, self.calibration.checksum, changeable], order="sorted"
        )
        return sha256_of(text)[:8]
