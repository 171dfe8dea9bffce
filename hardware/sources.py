"""Opens a source by its URL. Only the driver in use is imported, which keeps the watcher small."""

import math
from dataclasses import replace
from importlib import import_module
from operator import itemgetter

import msgspec

from torquewatch.config.settings import Settings, recorded_settings
from torquewatch.hardware.address import Address
from torquewatch.hardware.arrival import ArrivalClock
from torquewatch.hardware.joints import POSITION, Joints
from torquewatch.hardware.source import Source
from torquewatch.records import TIME_LAYOUT, Input, sample_layout

DRIVERS = {
    "udp": "streams.udp",
    "can": "can.source",
    "rtde": "streams.rtde",
    "rtsi": "streams.rtsi",
    "dobot": "streams.dobot",
    "xarm": "streams.xarm",
    "ros2": "streams.ros2",
    "file": "streams.playback",
}


class Reordered:
    """Hands each joint the channel that it reads."""

    def __init__(self, source: Source, joints: Joints) -> None:
        self.trouble, self.close, self._read = source.trouble, source.close, source.read
        self._layout, self._channels = sample_layout(len(joints)), joints.channels(POSITION)
        self._pick = itemgetter(0, *(1 + slot for slot in joints.order))

    def read(self, timeout_s: float) -> Input | None:
        item = self._read(timeout_s)
        if isinstance(item, bytes):
            return (
                self._layout.pack(*self._pick(self._layout.unpack_from(item)))
                + item[self._layout.size :]
            )
        if item and item.joint is not None:
            return replace(item, joint=self._channels.index(item.joint))
        return item


class Retimed:
    """Repairs the times of samples that were stamped on arrival.

    Most need no repair. The clock hears of those at the next read, after their permit is out.
    """

    def __init__(self, source: Source, joints: Joints) -> None:
        self.trouble, self.close, self._read = source.trouble, source.close, source.read
        self._clock, self._believed_until = ArrivalClock(len(joints)), -math.inf
        self._unheard: bytes | None = None

    def read(self, timeout_s: float) -> Input | None:
        if self._unheard:
            self._retime(self._unheard)
        item = self._read(timeout_s)
        if not isinstance(item, bytes):
            return item
        if TIME_LAYOUT.unpack_from(item)[0] < self._believed_until:
            self._unheard = item
            return item
        return self._retime(item)

    def _retime(self, sample: bytes) -> bytes:
        sample = self._clock.retime(sample)
        self._unheard, self._believed_until = None, self._clock.believed_until
        return sample


def open_source(url: str, joints: Joints, settings: Settings) -> Source:
    address = Address.parse(url, DRIVERS)
    driver = import_module(f"torquewatch.hardware.{DRIVERS[address.scheme]}")
    source: Source = driver.open_source(address, joints, settings)
    if address.scheme == "file":
        return source  # A log puts its joints and its times in order by itself.
    source = Retimed(source, joints)
    return source if joints.order == sorted(joints.order) else Reordered(source, joints)


def source_setup(url: str, joints: Joints, settings: Settings) -> dict[str, str]:
    """Return what a recording must store, so that it can be read with other gains later."""
    setup, address = {"settings": recorded_settings(settings)}, Address.parse(url, DRIVERS)
    if address.scheme == "can":
        from torquewatch.hardware.can.protocol import load_protocol

        protocol = load_protocol(settings.can, joints, address.options.get("protocol"))
        setup["default_gains"] = msgspec.json.encode(protocol.default_gains).decode()
    return setup
