"""Reads a recording from its start, with no use of the index that a cut file lacks."""

import math
from collections.abc import Iterator

import msgspec
from mcap.records import Channel, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader

from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.logs.log import Log
from torquewatch.hardware.logs.mcap_writer import (
    NOTICES,
    RECORDING_FORMAT,
    RECORDING_VERSION,
    SAMPLES,
    StoredSample,
)
from torquewatch.records import Input, Notice, Recording, sample_layout

MAX_RECORD_BYTES = 64 << 20
RECORD_AGAIN = "Record it with `torquewatch record`"


class McapLog(Log):
    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._records = self._read_records()
        try:
            self._read_head()
        except BaseException:
            self._file.close()
            raise

    def blocks(self, *, with_contact: bool = False) -> Iterator[Recording | Notice]:
        return self._in_blocks(self._inputs(), "Check that the source was sending")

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
        except msgspec.DecodeError as error:
            raise InputError(self.name, "its list of joints is damaged", RECORD_AGAIN) from error
        self.joint_count = len(self.joint_names)

    def _read_records(self) -> Iterator[McapRecord]:
        reader = StreamReader(self._file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
        try:
            yield from reader.records
        except Exception:  # A cut surfaces in the parser, the checksum or the decompressor.
            unread = self._size - self._file.tell()
            what = f"damaged, {unread} bytes before its end" if unread else "cut off"
            self.warnings.append(f"{self.name} is {what}. It was read up to there.")

    def _inputs(self) -> Iterator[Input]:
        topics: dict[int, str] = {}
        pack, n = sample_layout(self.joint_count).pack, self.joint_count
        samples, notices = msgspec.json.Decoder(StoredSample), msgspec.json.Decoder(Notice)
        for record in self._records:
            if isinstance(record, Channel):
                topics[record.id] = record.topic
            if not isinstance(record, Message):
                continue
            try:
                if topics.get(record.channel_id) == NOTICES:
                    yield notices.decode(record.data)
                elif topics.get(record.channel_id) == SAMPLES:
                    one = samples.decode(record.data)
                    if not len(one.q) == len(one.dq) == len(one.tau) == n:
                        raise msgspec.DecodeError(f"a sample is not of {n} joints")
                    values = [one.t, *one.q, *one.dq, *one.tau]
                    yield pack(*[math.nan if value is None else value for value in values])
            except msgspec.DecodeError as error:
                raise InputError(
                    self.name, f"a message is damaged: {error}", RECORD_AGAIN
                ) from error
