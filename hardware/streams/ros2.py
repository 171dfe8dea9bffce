"""A ROS 2 JointState topic, read over DDS with no ROS installed."""

import time
from dataclasses import dataclass

from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.hardware.address import Address
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.source import LONGEST_READ_S
from torquewatch.hardware.streams.joint_state import JointStateDecoder
from torquewatch.records import Input, Notice, NoticeKind

try:
    from cyclonedds import core, domain, idl, qos, sub, topic
    from cyclonedds.idl.types import float64, int32, sequence, uint32
except ImportError as error:
    raise InputError(
        "ros2://", "it needs Cyclone DDS", "Install torquewatch with its ros2 extra"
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
        address.allow("domain")
        name = f"{address.authority}/{address.path}".strip("/") or "joint_states"
        self._name, self._decoder = f"/{name}", JointStateDecoder(joints)
        # Best effort matches every publisher, and never makes one wait for us.
        policy = qos.Qos(qos.Policy.Reliability.BestEffort, qos.Policy.History.KeepLast(HISTORY))
        try:
            participant = domain.DomainParticipant(address.integer("domain", 0, 0, 232))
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
        deadline = time.monotonic() + max(timeout_s, LONGEST_READ_S)
        while not (self._decoder.assembler and self._decoder.assembler.ready):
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
        return self._decoder.assembler.ready.popleft()

    def trouble(self) -> str:
        silent = self._decoder.assembler.silent_joints() if self._decoder.assembler else ""
        quiet = f"Nothing arrives on {self._name}. Check the publisher and the domain."
        return silent or self._decoder.ignored or quiet

    def close(self) -> None:
        self._waiter.detach(self._condition)


def open_source(address: Address, joints: Joints, _: Settings) -> Ros2Source:
    return Ros2Source(address, joints)
