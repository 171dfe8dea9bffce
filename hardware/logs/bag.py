"""JointState messages in a ROS 1 bag, or in a ROS 2 bag's folder, database or MCAP file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader
from rosbags.typesys import Stores, get_typestore

from torquewatch.config.checks import suggest
from torquewatch.config.wiring import JointSettings
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.log import Log
from torquewatch.hardware.logs.names import match_names, mismatch
from torquewatch.hardware.streams.joint_state import JointStateDecoder
from torquewatch.records import Input, Notice, Recording

JOINT_STATE = "sensor_msgs/msg/JointState"
READERS: dict[str, Any] = {
    "ros1": rosbag1.Reader,
    "folder": rosbag2.Reader,
    "mcap": McapReader,
    "sqlite": Sqlite3Reader,
}
# Enough to meet every publisher that shares a topic.
SURVEYED_MESSAGES = 200
REPAIR = "If it is one, mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"


class BagLog(Log):
    def __init__(self, path: PathLike, kind: str, joints: Joints, topic: str | None) -> None:
        self._kind, self._wanted, self._topic = kind, joints, topic
        self._taken = self._total = 0
        super().__init__(path)

    @property
    def progress(self) -> float:
        return self._taken / max(self._total, 1)

    def _open(self, path: Path) -> None:
        is_ros1 = self._kind == "ros1"
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
        self._decode = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
        with self._as_input_error():
            self._reader = READERS[self._kind](path)
            self._reader.open()
            self._opened.callback(self._reader.close)
            self._topic, self.joint_names = self._choose_topic()
        self.joint_count = len(self._wanted)
        self._taken, self._total = 0, sum(one.msgcount for one in self._connections(self._topic))

    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]:
        return self._in_blocks(self._inputs(), "Check that the topic has positions and efforts")

    def _inputs(self) -> Iterator[Input]:
        raw = tuple(JointSettings(name=name) for name in self.joint_names or ())
        decoder = JointStateDecoder(Joints(self._wanted.names, raw))
        with self._as_input_error():
            for t, state in self._states(str(self._topic)):
                decoder.feed(t, state.name, state.position, state.velocity, state.effort)
                while decoder.assembler and decoder.assembler.ready:
                    yield decoder.assembler.ready.popleft()

    def _choose_topic(self) -> tuple[str, list[str]]:
        topics = sorted({c.topic for c in self._reader.connections if c.msgtype == JOINT_STATE})
        if not topics:
            raise InputError(self.name, "it has no JointState topic", "Record /joint_states")
        if self._topic and self._topic not in topics:
            cause = f"{self.name} has no JointState topic {self._topic!r}"
            raise InputError("log.topic", cause, suggest(self._topic, topics))
        named = {topic: self._names_on(topic) for topic in topics if self._topic in (None, topic)}
        fitting = {t: found for t in named if (found := match_names(named[t], self._wanted))}
        if len(fitting) > 1:
            cause = f"several topics have this arm's joints: {', '.join(fitting)}"
            raise InputError(self.name, cause, "Name the measured one as log.topic")
        if not any(named.values()):
            cause = f"the messages on {', '.join(named)} hold no measured torque"
            raise InputError(self.name, cause, "Record a topic whose effort is filled in")
        if not fitting:
            raise InputError(self.name, *mismatch(max(named.values(), key=len), self._wanted))
        return fitting.popitem()

    def _names_on(self, topic: str) -> list[str]:
        names: dict[str, None] = {}
        for _, (_, state) in zip(range(SURVEYED_MESSAGES), self._states(topic), strict=False):
            if len(state.effort) == len(state.position) == len(state.name):
                names |= dict.fromkeys(state.name)
        return list(names)

    def _states(self, topic: str) -> Iterator[tuple[float, Any]]:
        """The time is the sender's stamp, since the recorder's own has the network's jitter."""
        for _, received_ns, data in self._reader.messages(self._connections(topic)):
            state: Any = self._decode(data, JOINT_STATE)
            self._taken += 1
            stamp = state.header.stamp
            yield stamp.sec + stamp.nanosec / 1e9 or received_ns / 1e9, state

    def _connections(self, topic: str) -> list[Any]:
        return [c for c in self._reader.connections if (c.topic, c.msgtype) == (topic, JOINT_STATE)]

    @contextlib.contextmanager
    def _as_input_error(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # The readers let the errors of their parsers through.
            cause = f"it cannot be read as a ROS bag ({str(error).rstrip('.')[:200]})"
            raise InputError(self.name, cause, REPAIR) from error
