"""What a run is to do, checked before anything slow happens."""

from dataclasses import dataclass
from pathlib import Path

from torquewatch.config.settings import Settings
from torquewatch.hardware.address import Address


@dataclass(frozen=True)
class Plan:
    """With no `outputs` it is a run in shadow mode."""

    robot: str
    settings: Settings
    source: str
    outputs: list[Address]
    state_dir: Path
    record: str | None = None
    demo_token: str | None = None
