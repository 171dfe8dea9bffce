"""Collision detection for robot arms from joint torques. Not a certified safety function.

The names in `__all__` are the whole public interface; docs/reference.md describes them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torquewatch.config.calibration import Calibration, load_calibration
    from torquewatch.config.settings import Settings, load_settings, settings_from
    from torquewatch.errors import InputError
    from torquewatch.loading import load_robot
    from torquewatch.monitor.arm.model import TorqueTerms
    from torquewatch.monitor.arm.robot import Robot
    from torquewatch.monitor.core import Monitor
    from torquewatch.offline.assessing import Assessment, assess
    from torquewatch.offline.commissioning import calibrate
    from torquewatch.offline.replaying import Replay, replay
    from torquewatch.records import Event, EventKind, State, Wrench
else:
    # Names load on first use, because NumPy, SciPy and Pinocchio are slow to import.
    _HOMES = {
        "config.calibration": ("Calibration", "load_calibration"),
        "config.settings": ("Settings", "load_settings", "settings_from"),
        "errors": ("InputError",),
        "loading": ("load_robot",),
        "monitor.core": ("Monitor",),
        "monitor.arm.model": ("TorqueTerms",),
        "monitor.arm.robot": ("Robot",),
        "offline.assessing": ("Assessment", "assess"),
        "offline.commissioning": ("calibrate",),
        "offline.replaying": ("Replay", "replay"),
        "records": ("Event", "EventKind", "State", "Wrench"),
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"torquewatch.{home}"), name)
        raise AttributeError(f"module 'torquewatch' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Assessment",
    "Calibration",
    "Event",
    "EventKind",
    "InputError",
    "Monitor",
    "Replay",
    "Robot",
    "Settings",
    "State",
    "TorqueTerms",
    "Wrench",
    "assess",
    "calibrate",
    "load_calibration",
    "load_robot",
    "load_settings",
    "replay",
    "settings_from",
]
