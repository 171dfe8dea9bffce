"""A ROS 2 JointState topic, read over DDS with no ROS installed."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.readings import ESTIMATED, NO_TORQUE, Unwrapper, VelocityCheck, is_filled
from torquewatch.hardware.source import LONGEST_READ_S
from torquewatch.hardware.streams.joint_state import JointStateDecoder
from torquewatch.records import Array, Input, Notice, NoticeKind
from torquewatch.terminal import warn

try:
    from cyclonedds import core, idl, qos, sub, topic
    from cyclonedds.idl.types import float64, int32, sequence, uint32

    from torquewatch.hardware.streams.discovery import Discovery
except ImportError as error:
    raise InputError(
        "ros2://",
        "it needs Cyclone DDS",
        "Install torquewatch with its ros2 extra; for an ARM gateway, see deploy/README.md",
    ) from error

HISTORY = 200


@dataclass
class Time(idl.IdlStruct, typename="builtin_interfaces::msg::dds_::Time_"):  # type: ignore[call-arg, misc]
    sec: int32
    nanosec: uint32


@dataclass
class Header(idl.IdlStruct, typename="std_msgs::msg::dds_::Header_"):  # type: ignore[call-arg, misc]
    stamp: Time
    frame_id: str


@dataclass
class JointState(idl.IdlStruct, typename="sensor_msgs::msg::dds_::JointState_"):  # type: ignore[call-arg, misc]
    header: Header
    name: sequence[str]
    position: sequence[float64]
    velocity: sequence[float64]
    effort: sequence[float64]


class Ros2Source:
    """DDS finds publishers, and finds them again, by itself."""

    def __init__(self, address: Address, joints: Joints) -> None:
        name = f"{address.authority}/{address.path}".strip("/") or "joint_states"
        self._name, self._decoder = f"/{name}", JointStateDecoder(joints, is_live=True)
        self._ready = deque[Input]()
        self._angles, self._velocity = (
            Unwrapper(joints, by_channel=True),
            VelocityCheck(len(joints)),
        )
        self._has_torque: bool | None = None
        self._estimates = False
        self._unchecked: tuple[Array, Array] | None = None
        # Best effort matches every publisher, and never makes one wait for us.
        policy = qos.Qos(qos.Policy.Reliability.BestEffort, qos.Policy.History.KeepLast(HISTORY))
        try:
            self._discovery = Discovery(address)
            participant = self._discovery.participant
            subject = topic.Topic(participant, f"rt/{name}", JointState)
        except core.DDSException as error:
            raise InputError(
                address.url, f"DDS refused it ({error})", "Check the topic and CYCLONEDDS_URI"
            ) from error
        self._reader = sub.DataReader(participant, subject, policy)
        anything = core.SampleState.Any | core.ViewState.Any | core.InstanceState.Any
        self._condition = core.ReadCondition(self._reader, anything)
        self._waiter = core.WaitSet(participant)
        self._waiter.attach(self._condition)

    def read(self, timeout_s: float) -> Input | None:
        self._check_velocity()
        deadline = time.monotonic() + max(timeout_s, LONGEST_READ_S)
        while not self._ready:
            if time.monotonic() > deadline or not self._waiter.wait(int(timeout_s * 1e9)):
                return None
            timeout_s = 0.0
            try:
                messages = self._reader.take(1)
            except Exception as error:  # The binding passes on whatever its decoder raises.
                return Notice(NoticeKind.SOURCE_FAULT, f"A message cannot be read: {error}.")
            for message in messages:
                if isinstance(message, JointState):
                    stamp = message.header.stamp
                    t = stamp.sec + stamp.nanosec * 1e-9 or time.monotonic()
                    self._decoder.feed(
                        t, message.name, message.position, message.velocity, message.effort
                    )
            while self._decoder.assembler.ready:
                self._screen(self._decoder.assembler.ready.popleft())
        return self._ready.popleft()

    def trouble(self) -> str:
        if self._has_torque is False:
            return f"{self._name} has {NO_TORQUE}."
        if known := self._decoder.silent_joints() or self._decoder.ignored:
            return known
        # Once there has been a permit, nothing slow may come before its withdrawal.
        advice = "Check the publisher." if self._has_torque else self._discovery.advice(self._name)
        return f"Nothing arrives on {self._name} in domain {self._discovery.domain}. {advice}"

    def close(self) -> None:
        self._waiter.detach(self._condition)

    def _screen(self, item: Input) -> None:
        if isinstance(item, Notice):
            self._estimate_velocity()
            return
        row = np.frombuffer(item).copy()
        q, dq, tau = row[1:].reshape(3, 1, -1)
        if not self._has_torque:
            # A driver that has yet to hear from its arm sends zeros, or nan.
            self._has_torque = bool(is_filled(tau).any())
            if not self._has_torque:
                return
            self._discovery.end_search()
            self._warn(self._decoder.renamed())
        q[:] = self._angles.unwrapped(q)
        self._check_velocity()
        self._unchecked = None if self._estimates else (q, dq)
        # A nan would be a fault at once. A look at zeros can wait until the permit has gone out.
        if math.isnan(sum(dq[0].tolist())):
            self._check_velocity()
        if self._estimates:
            dq[:] = 0.0
        self._ready.append(row.tobytes())

    def _check_velocity(self) -> None:
        if self._unchecked and self._velocity.unfilled_from(*self._unchecked) is not None:
            self._estimate_velocity()
        self._unchecked = None

    def _estimate_velocity(self) -> None:
        if not self._estimates:
            self._estimates = True
            self._ready.append(Notice(NoticeKind.NO_VELOCITY))
            self._warn(ESTIMATED)

    def _warn(self, text: str) -> None:
        """From a thread, since a terminal or a journal may block."""
        if text:
            threading.Thread(target=warn, args=([f"{self._name}: {text}."],), daemon=True).start()


def open_source(address: Address, joints: Joints, _: Settings) -> Ros2Source:
    return Ros2Source(address, joints)
