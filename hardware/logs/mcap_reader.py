"""Reads a recording from its start, with no use of the index that a cut file lacks."""

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from mcap.records import Channel, Chunk, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk

from torquewatch.config.section import Positive
from torquewatch.config.settings import parse_settings
from torquewatch.config.wiring import JointSettings
from torquewatch.errors import InputError
from torquewatch.hardware.joints import Joints, Wiring
from torquewatch.hardware.logs.log import Log
from torquewatch.hardware.logs.mcap_writer import (
    NOTICES,
    RECORDING_FORMAT,
    RECORDING_VERSION,
    RESIDUALS,
    SAMPLES,
    StoredSample,
    StoredTrace,
)
from torquewatch.hardware.logs.unpacking import unpacked
from torquewatch.records import Array, Checkpoint, Input, Notice, NoticeKind, Recording, Trace

MAX_RECORD_BYTES = 64 << 20
RECORD_AGAIN = "Record it with `torquewatch record`"

Count = Annotated[int, msgspec.Meta(ge=0)]
StoredLayout = dict[str, tuple[Count, Count]]


class McapLog(Log):
    """Its values were converted when it was recorded. Other settings undo that first."""

    def _open(self, path: Path) -> None:
        self._open_file(path)
        self._records = self._read_records()
        self._read_head()
        self._is_verbatim, self._is_damaged = "urdf" in self.setup, False
        self._note_program()

    def _note_program(self) -> None:
        """A black box begins in mid-run, after the notices of the signals that then hold."""
        try:
            settings = parse_settings(self.setup.get("settings", "{}"), self.name)
        except InputError:
            return  # Whoever needs them reports it.
        self.profiles, checkpoint, opening = settings.profiles, self.checkpoint, []
        # Without a payload in its settings, a watcher goes by its calibration's.
        if settings.payload or "calibration" not in self.setup:
            self._declared_kg = settings.payload.mass_kg if settings.payload else 0.0
        if checkpoint and (held := checkpoint.payload) and held.mass_kg >= 0:
            opening.append(Notice(NoticeKind.PAYLOAD_SIGNAL, payload=held, value=held.mass_kg))
        profile = checkpoint and settings.profiles.get(checkpoint.profile or "")
        if profile and profile.number:
            opening.append(Notice(NoticeKind.PROFILE_SIGNAL, value=float(profile.number)))
        self.opening_signals = opening

    def _with_own(
        self, names: Sequence[str], given: Mapping[str, JointSettings]
    ) -> Mapping[str, JointSettings]:
        return {**self._recorded(names), **given}

    def _applied(self, joints: Joints) -> Wiring:
        return Joints.of(joints.names, self._recorded(joints.names)).wiring(self.default_gains)

    def _recorded(self, names: Sequence[str]) -> dict[str, JointSettings]:
        """The joints may have been renamed since."""
        now = dict(zip(self.joint_names or (), names, strict=True))
        return {
            now[name]: msgspec.structs.replace(
                own, reads=now.get(own.reads or ""), torque_reads=now.get(own.torque_reads or "")
            )
            for name, own in parse_settings(
                self.setup.get("settings", "{}"), self.name
            ).joints.items()
            if name in now
        }

    def _read(self, *, with_contact: bool) -> Iterator[Recording | Notice]:
        return self._in_blocks(self._inputs(), "Check that the source was sending")

    def trace(self) -> tuple[Array, Trace]:
        """Return the samples' times and what the watcher made of them, in place of `blocks`."""
        rows, sample = [], StoredSample(None, [], [], [])
        for topic, data in self._messages():
            if topic == SAMPLES:
                sample = msgspec.json.decode(data, type=StoredSample)
            elif topic == RESIDUALS and sample.t is not None:
                one = msgspec.json.decode(data, type=StoredTrace)
                shown = [*one.share, *one.residual, *one.threshold, *one.predicted, *sample.tau]
                rows.append([sample.t, one.nearness, *shown, one.stopping_force_n, *one.wrench])
        table = np.array(rows, dtype=float).reshape(-1, 1 + Trace.width(self.joint_count))
        return table[:, 0], Trace.unpack(table[:, 1:].tobytes(), self.joint_count)

    def _read_head(self) -> None:
        next(self._records, None)
        head = next(self._records, None)
        if not isinstance(head, Metadata) or head.name != RECORDING_FORMAT:
            raise InputError(
                self.name, "this MCAP file is not a torquewatch recording", RECORD_AGAIN
            )
        self.setup = dict(head.metadata)
        if (version := self.setup.get("version")) != str(RECORDING_VERSION):
            cause = f"this release reads version {RECORDING_VERSION}, not {version}"
            raise InputError(self.name, cause, "Upgrade torquewatch")
        try:
            self.joint_names = msgspec.json.decode(self.setup.get("joints", ""), type=list[str])
            gains = self.setup.get("default_gains", "[]")
            self.default_gains = msgspec.json.decode(gains, type=list[Positive])
            if len(self.default_gains) not in (0, 3 * len(self.joint_names)):
                raise msgspec.DecodeError
        except msgspec.DecodeError as error:
            raise InputError(self.name, "its list of joints is damaged", RECORD_AGAIN) from error
        self.joint_count = len(self.joint_names)
        if "checkpoint" in self.setup:
            try:
                self.checkpoint = msgspec.json.decode(self.setup["checkpoint"], type=Checkpoint)
                self.layout = msgspec.json.decode(self.setup["layout"], type=StoredLayout)
            except (msgspec.DecodeError, KeyError) as error:
                raise InputError(self.name, "its checkpoint is damaged", RECORD_AGAIN) from error
            self.has_velocity = self.checkpoint.has_velocity

    def _read_records(self) -> Iterator[McapRecord]:
        reader = StreamReader(
            self._file, emit_chunks=True, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES
        )
        try:
            for record in reader.records:
                if not isinstance(record, Chunk):
                    yield record
                    continue
                if record.compression:
                    record.data = unpacked(record.data, record.compression, MAX_RECORD_BYTES)
                    record.compression = ""
                yield from breakup_chunk(record, validate_crc=True)
        except Exception:  # A cut surfaces in the parser, the checksum or the decompressor.
            unread = self._size - self._file.tell()
            what = f"damaged, {unread} bytes before its end" if unread else "cut off"
            self.warnings.append(f"{self.name} is {what}. It was read up to there.")
            self._is_damaged = unread > 0

    def _messages(self) -> Iterator[tuple[str | None, bytes]]:
        topics: dict[int, str] = {}
        for record in self._records:
            if isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Message):
                yield topics.get(record.channel_id), record.data

    def _inputs(self) -> Iterator[Input]:
        n = self.joint_count
        samples, notices = msgspec.json.Decoder(StoredSample), msgspec.json.Decoder(Notice)
        for topic, data in self._messages():
            try:
                if topic == NOTICES:
                    yield notices.decode(data)
                elif topic == SAMPLES:
                    one = samples.decode(data)
                    if not len(one.q) == len(one.dq) == len(one.tau) == n or len(
                        one.wrench
                    ) not in (0, 6):
                        raise msgspec.DecodeError(f"a sample is not of {n} joints")
                    values = [one.t, *one.q, *one.dq, *one.tau, *one.wrench]
                    yield array("d", [math.nan if v is None else v for v in values]).tobytes()
            except msgspec.DecodeError as error:
                raise InputError(
                    self.name, f"a message is damaged: {error}", RECORD_AGAIN
                ) from error
        if self._is_damaged:
            yield Notice(NoticeKind.SILENCE, "The rest of the recording is damaged.")
