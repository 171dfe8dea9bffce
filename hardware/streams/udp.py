"""One JSON object a datagram: t, q, dq and tau, and optionally a wrench, states and the signals."""

import json
import math
import select
import time
from collections import deque
from typing import Any

import msgspec

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import LONGEST_READ_S, DriveStates, enlarge_buffer
from torquewatch.hardware.streams.senders import OneSender
from torquewatch.records import SENSOR_LAYOUT, Input, Notice, NoticeKind, sample_layout
from torquewatch.signals import Levels

MAX_DATAGRAM_BYTES = 4096


class Datagram(msgspec.Struct, gc=False):
    t: float
    q: list[float]
    tau: list[float]
    dq: list[float] | None = None
    enabled: bool = True
    guiding: bool = False
    wrench: tuple[float, float, float, float, float, float] | None = None
    # Of any type, so that a bad signal is named as such and does not cost its sample.
    payload_kg: Any = None
    profile: Any = None


class DatagramDecoder:
    """Bytes that are not a sample at all are ignored, so that only their flood is silence."""

    def __init__(self, joints: Joints, timeout_s: float | None = None) -> None:
        self.ready: deque[Input] = deque()
        self.senders = OneSender(self.ready, timeout_s)
        self.ignored = ""
        self._n, self._pack = len(joints), sample_layout(len(joints)).pack
        self._decode = msgspec.json.Decoder(Datagram).decode
        lines = joints.lines()
        self._lines = None if set(lines) == {(1.0, 0.0)} else lines
        self._drives, self._enabled, self._guiding = DriveStates(self.ready), True, False
        self._absent_dq: list[float] | None = None
        self._has_sensor = self._has_signals = False
        self._levels = Levels()

    def feed(self, data: bytes, sender: Any = None, now: float = 0.0) -> None:
        if len(data) > MAX_DATAGRAM_BYTES:
            self.ignored = f"they are over {MAX_DATAGRAM_BYTES} bytes long"
            return
        sample: Datagram | str | None
        try:
            sample = self._decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            sample = self._decode_leniently(data)
        senders, n = self.senders, self._n
        if sample is None or not (sender == senders.current or senders.admits(sender, now)):
            return
        if isinstance(sample, str):
            self._refuse(sample)
        elif len(sample.q) != n or len(sample.tau) != n or (sample.dq and len(sample.dq) != n):
            self._refuse(f"q, dq and tau must each hold {n} numbers")
        else:
            senders.heard(sender, sample.t, now)
            self._take(sample)

    def _refuse(self, flaw: str) -> None:
        self.ignored = flaw
        self.ready.append(Notice(NoticeKind.SOURCE_FAULT, f"A datagram is malformed: {flaw}."))

    def _take(self, sample: Datagram) -> None:
        if self._absent_dq is None:
            # The first sample settles it. A velocity or a sensor that vanishes later is a fault.
            self._absent_dq = [math.nan if sample.dq else 0.0] * self._n
            self._has_sensor = sample.wrench is not None
            if not sample.dq:
                self.ready.append(Notice(NoticeKind.NO_VELOCITY))
        if sample.enabled is not self._enabled or sample.guiding is not self._guiding:
            self._enabled, self._guiding = sample.enabled, sample.guiding
            self._drives.set_enabled("arm", sample.enabled)
            self._drives.set_guided(sample.guiding)
        if self._has_signals or sample.payload_kg is not None or sample.profile is not None:
            self._take_signals(sample)
        values = (sample.t, *sample.q, *(sample.dq or self._absent_dq), *sample.tau)
        if self._lines:
            lines = zip(values[1:], self._lines, strict=True)
            values = (sample.t, *[k * value + c for value, (k, c) in lines])
        self.ignored = ""
        packed = self._pack(*values)
        if self._has_sensor:
            packed += SENSOR_LAYOUT.pack(*sample.wrench or [math.nan] * 6)
        self.ready.append(packed)

    def _take_signals(self, sample: Datagram) -> None:
        self._has_signals = True
        if notice := self._levels.take_payload(_signal(sample.payload_kg)):
            self.ready.append(notice)
        if notice := self._levels.take_profile(_signal(sample.profile)):
            self.ready.append(notice)

    def _decode_leniently(self, data: bytes) -> Datagram | str | None:
        """NaN and null are not JSON numbers, yet they must reach the monitor as faults.

        Return the sample, or what is wrong with it, or None if it is no sample at all.
        """
        try:
            table = json.loads(data)
        except (ValueError, RecursionError):
            table = None
        if not isinstance(table, dict) or not table.keys() & {"q", "tau"}:
            self.ignored = "they are not JSON objects with t, q, dq and tau"
            return None
        for name, values in table.items():
            if isinstance(values, list):
                table[name] = [math.nan if value is None else value for value in values]
        try:
            return msgspec.convert(table, Datagram)
        except (msgspec.ValidationError, OverflowError, UnicodeError) as error:
            return str(error)


def _signal(value: Any) -> float | None:
    return value if value is None or type(value) in (float, int) else math.nan


class UdpSource:
    def __init__(self, address: Address, joints: Joints, timeout_s: float | None) -> None:
        address.allow()
        self._url, self._decoder = address.url, DatagramDecoder(joints, timeout_s)
        self._socket, local = address.udp_socket()
        enlarge_buffer(self._socket)
        try:
            self._socket.bind(local)
        except OSError as error:
            self._socket.close()
            raise InputError(
                address.url,
                f"cannot listen there ({error.strerror})",
                "Give an address of this machine, and a port that is free",
            ) from error
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def read(self, timeout_s: float) -> Input | None:
        ready, asked_at = self._decoder.ready, time.monotonic()
        while not ready:
            if not self._poll.poll(timeout_s * 1000):
                self._decoder.senders.empty_at = asked_at
                return None
            try:
                data, sender = self._socket.recvfrom(MAX_DATAGRAM_BYTES + 1)
            except BlockingIOError:
                return None
            self._decoder.feed(data, sender, now := time.monotonic())
            if not ready and now - asked_at > LONGEST_READ_S:
                return None
            timeout_s = 0.0
        return ready.popleft()

    def trouble(self) -> str:
        if conflict := self._decoder.senders.conflict(time.monotonic()):
            return conflict
        if self._decoder.ignored:
            return f"Datagrams arrive at {self._url}, but {self._decoder.ignored}."
        return f"Nothing arrives at {self._url}. Check the sender and the cable."

    def close(self) -> None:
        self._socket.close()


def open_source(address: Address, joints: Joints, settings: Settings) -> UdpSource:
    return UdpSource(address, joints, settings.detection.timeout_s)
