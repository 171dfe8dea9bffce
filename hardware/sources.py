"""Opens a source by its URL. Only the driver in use is imported, which keeps the watcher small."""

from importlib import import_module

from torquewatch.config.settings import Settings
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import Source

DRIVERS = {
    "udp": "streams.udp",
    "can": "can.source",
    "rtde": "streams.rtde",
    "ros2": "streams.ros2",
    "file": "streams.playback",
}


def open_source(url: str, joints: Joints, settings: Settings) -> Source:
    address = Address.parse(url, DRIVERS)
    driver = import_module(f"torquewatch.hardware.{DRIVERS[address.scheme]}")
    source: Source = driver.open_source(address, joints, settings)
    return source
