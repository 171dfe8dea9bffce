"""The parts of a running service, as its routes see them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from torquewatch.api.downlink import Downlink
from torquewatch.api.keeper import Keeper
from torquewatch.api.live import Live
from torquewatch.api.preview import Previewer
from torquewatch.api.store.database import Database
from torquewatch.link import Brief


@dataclass(frozen=True)
class Parts:
    brief: Brief
    downlink: Downlink
    database: Database
    keeper: Keeper
    live: Live
    previewer: Previewer
    recordings: Path

    @property
    def checksum(self) -> str:
        """Changes with the model, calibration, settings, thresholds or profile."""
        status = self.downlink.last_status
        changeable = (status.thresholds, status.profile) if status else None
        text = msgspec.json.encode([self.brief.arm.checksum, changeable], order="sorted")
        return hashlib.sha256(text).hexdigest()[:8]
