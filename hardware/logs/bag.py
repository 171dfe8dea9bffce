"""JointState messages in a ROS 1 bag, or in a ROS 2 bag's folder, database or MCAP file."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader
from rosbags.typesys import Stores, get_typestore

from torquewatch.config.checks import suggest
from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.bag_parts import Parts, count_parts, parts_in
from torquewatch.hardware.logs.chunks import check_chunks, limit_unpacking
from torquewatch.hardware.logs.log import SHUTDOWN_S, read_as, silence
from torquewatch.hardware.logs.messages import FILL_EFFORT, Message, MessageLog
from torquewatch.hardware.logs.names import mismatch
from torquewatch.hardware.logs.unpacking import ZSTD, pieces_of, unpacked
from torquewatch.hardware.readings import is_filled
from torquewatch.hardware.streams.joint_state import INCOMPLETE, JointStateDecoder
from torquewatch.records import Input, Notice, Recording

JOINT_STATE = "sensor_msgs/msg/JointState"
READERS: dict[str, Any] = {
    "ros1": rosbag1.Reader,
    "mcap": McapReader,
    "sqlite": Sqlite3Reader,
}
# After the arm's first message, enough to meet a second arm on its topic.
SURVEYED_MESSAGES = 200
MAX_METADATA_BYTES = 2 << 20
MAX_MESSAGE_BYTES = 16 << 20
IS_PACKED = re.compile(rb"compression_format: *['\"]?zstd")
LISTED_PART = re.compile(rb"^ *- (?:path: )?['\"]?(?:.*/)?(.+\.(?:db3|mcap))", re.MULTILINE)
TITLE = "a ROS bag"
REPAIR = "If it is one, mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"


class BagLog(MessageLog):
    def __init__(self, path: PathLike, kind: str, joints: Joints, topic: str | None) -> None:
        self._kind, self._topic = kind, topic
        self._taken = self._total = 0
        super().__init__(path, joints)

    @property
    def progress(self) -> float:
        return self._taken / max(self._total, 1)

    def _open(self, path: Path) -> None:
        limit_unpacking()
        with read_as(TITLE, self.name, REPAIR):
            self._reader = self._reader_of(path)
        is_ros1 = self._kind == "ros1"
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
        self._decode = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
        with read_as(TITLE, self.name, REPAIR):
            if isinstance(self._reader, Parts):
                self._opened.callback(self._reader.close)
                self._reader.open()
            else:
                self._opened.enter_context(self._reader)
            self._topic, names = self._choose_topic()
        self._decoder.meet(names)
        self._taken, self._total = 0, sum(one.msgcount for one in self._connections(self._topic))

    def _reader_of(self, path: Path) -> Any:
        files = [path]
        if self._kind != "folder":
            if (count := count_parts(path)) > 1:
                self._warn(f"it is one of a bag's {count} parts. Give their folder to read all.")
        elif (metadata := self._metadata(path)) and not IS_PACKED.search(metadata):
            for file in path.glob("*.mcap"):
                check_chunks(file)
            return rosbag2.Reader(path)
        else:
            # The recorder writes its metadata only when it is stopped in good order.
            self._kind, files = parts_in(path)
            self._check_listed(metadata, files)
            for unfinished in sorted(path.glob("*.bag.active")):
                self._warn(f"{unfinished.name} is not read. Reindex it, and take off its .active.")
        files = [self._unpacked(file) if file.suffix == ".zstd" else file for file in files]
        for file in files:
            check_chunks(file)
            if (journal := Path(f"{file}-wal")).is_file() and journal.stat().st_size:
                self._warn(f"what is still in {journal.name} is not read. Open it once in sqlite3.")
        return Parts(READERS[self._kind], files)

    def _metadata(self, folder: Path) -> bytes:
        if not (file := folder / "metadata.yaml").is_file():
            return b""
        if file.stat().st_size > MAX_METADATA_BYTES:
            cause = f"its metadata.yaml is over {MAX_METADATA_BYTES >> 20} MB"
            raise InputError(self.name, cause, "Move it away: the bag opens without it")
        return file.read_bytes()

    def _check_listed(self, metadata: bytes, files: list[Path]) -> None:
        listed = {name.decode(errors="replace") for name in LISTED_PART.findall(metadata)}
        if missing := listed - {file.name.removesuffix(".zstd") for file in files}:
            raise InputError(self.name, f"its part {min(missing)} is missing", "Copy it again")

    def _unpacked(self, file: Path) -> Path:
        """A database cannot be read as a stream, so it is unpacked into a temporary folder."""
        whole = Path(self._opened.enter_context(TemporaryDirectory()), file.stem)
        with file.open("rb") as packed, whole.open("wb") as target:
            target.writelines(pieces_of(packed, "zstd"))
        return whole

    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]:
        return self._in_blocks(self._inputs(), "Check that the topic has positions and efforts")

    def _inputs(self) -> Iterator[Input]:
        with read_as(TITLE, self.name, REPAIR):
            yield from self._decoded(self._messages(str(self._topic)))
            end_s = self._reader.end_time / 1e9
        if self._sampled_s is not None and end_s - self._sampled_s > SHUTDOWN_S:
            yield from silence(end_s - self._sampled_s, "last", "Other topics go on.")

    def _choose_topic(self) -> tuple[str, list[str]]:
        topics = sorted({c.topic for c in self._reader.connections if c.msgtype == JOINT_STATE})
        if not topics:
            raise InputError(self.name, "it has no JointState topic", "Record /joint_states")
        if self._topic and self._topic not in topics:
            cause = f"{self.name} has no JointState topic {self._topic!r}"
            raise InputError("log.topic", cause, suggest(self._topic, topics))
        heard = {topic: self._survey(topic) for topic in topics if self._topic in (None, topic)}
        fitting = [topic for topic, decoder in heard.items() if decoder.matched]
        if len(fitting) > 1:
            # A simulated or merged copy of the measured topic often has zeros for efforts.
            fitting = [t for t in fitting if self._has_effort(t, heard[t])] or fitting[:1]
        if len(fitting) > 1:
            cause = f"several topics have this arm's joints: {', '.join(fitting)}"
            raise InputError(self.name, cause, "Name the measured one as log.topic")
        if fitting:
            return fitting[0], list(heard[fitting[0]].seen)
        seen = max((decoder.seen for decoder in heard.values()), key=len)
        lacks_effort = any(decoder.left_out[INCOMPLETE] for decoder in heard.values())
        if not seen or (lacks_effort and len(seen) < len(self._arm) - 1):
            cause = f"the messages on {', '.join(heard)} hold no measured torque"
            raise InputError(self.name, cause, FILL_EFFORT)
        raise InputError(self.name, *mismatch(list(seen), self._arm))

    def _survey(self, topic: str) -> JointStateDecoder:
        """Read on until the arm has been heard, however long others speak before it."""
        decoder, left = JointStateDecoder(self._arm), SURVEYED_MESSAGES
        for message in self._messages(topic):
            decoder.feed(message.t, *message[2:])
            decoder.assembler.ready.clear()
            if not (left := left - (decoder.matched is not None or left < SURVEYED_MESSAGES)):
                break
        return decoder

    def _has_effort(self, topic: str, decoder: JointStateDecoder) -> bool:
        return any(
            is_filled(np.array([one.effort[at] for at, _ in decoder.places(one.names)])).any()
            for one in self._messages(topic)
            if one.is_usable
        )

    def _messages(self, topic: str) -> Iterator[Message]:
        """The time is the sender's stamp, since the recorder's own has the network's jitter."""
        for _, received_ns, data in self._reader.messages(self._connections(topic)):
            if data[: len(ZSTD)] == ZSTD:
                data = unpacked(data, "zstd", MAX_MESSAGE_BYTES)
            state: Any = self._decode(data, JOINT_STATE)
            self._taken += 1
            stamp, heard_s = state.header.stamp, received_ns / 1e9
            values = (part.tolist() for part in (state.position, state.velocity, state.effort))
            yield Message(stamp.sec + stamp.nanosec / 1e9 or heard_s, heard_s, state.name, *values)

    def _connections(self, topic: str) -> list[Any]:
        return [c for c in self._reader.connections if (c.topic, c.msgtype) == (topic, JOINT_STATE)]
