"""Writes a recording as MCAP, with JSON messages that Foxglove and PlotJuggler can show."""

import os
import time
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from mcap.writer import Writer

from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.logs.mcap_schema import viewer_schema
from torquewatch.records import Event, Input, Notice, Trace

RECORDING_FORMAT = "torquewatch-recording"
RECORDING_VERSION = 1
SAMPLES, NOTICES, EVENTS, RESIDUALS = "/joints", "/notices", "/events", "/residuals"
# What a power cut can cost.
SYNC_S = 0.5
MAX_STEP_S = 3600.0


class StoredSample(msgspec.Struct, omit_defaults=True):
    """A number that is not finite is stored as null."""

    t: float | None
    q: list[float | None]
    dq: list[float | None]
    tau: list[float | None]
    wrench: list[float | None] = []


class StoredTrace(msgspec.Struct):
    """What the watcher made of the sample before it."""

    nearness: float
    share: list[float]
    residual: list[float]
    threshold: list[float]
    predicted: list[float]
    wrench: list[float | None]
    stopping_force_n: float | None = None


class McapWriter:
    """Raises `OSError` where the disk fails. It never replaces a file."""

    def __init__(self, path: PathLike, joints: Sequence[str], setup: Mapping[str, str]) -> None:
        try:
            self._file = Path(path).open("xb")  # noqa: SIM115 (closed by close)
        except OSError as error:
            raise InputError(
                path,
                f"cannot create it ({error.strerror})",
                "Choose a new name in a writable folder",
            ) from error
        self._n = len(joints)
        self._writer = Writer(self._file)
        self._writer.start(library="torquewatch")
        names = msgspec.json.encode(joints).decode()
        head = {"version": str(RECORDING_VERSION), "joints": names, **setup}
        self._writer.add_metadata(RECORDING_FORMAT, head)
        kinds = {SAMPLES: StoredSample, NOTICES: Notice, EVENTS: Event, RESIDUALS: StoredTrace}
        self._channels = {topic: self._register(topic, kind) for topic, kind in kinds.items()}
        self._log_time_ns, self._last_t = time.time_ns(), float("nan")
        self._synced_at = -SYNC_S

    def add(
        self, inputs: Iterable[Input], events: Iterable[Event] = (), traces: bytes = b""
    ) -> None:
        """`traces` holds one for each sample, or none at all."""
        n, shown = self._n, _stored_traces(traces, self._n)
        for item in inputs:
            if isinstance(item, Notice):
                self._add(NOTICES, item)
                continue
            t, *values = array("d", item)
            # Viewers need a time that only rises, whatever the samples' own does.
            step_s, self._last_t = t - self._last_t, t
            self._log_time_ns += round(step_s * 1e9) if 0 < step_s < MAX_STEP_S else 1
            parts = values[:n], values[n : 2 * n], values[2 * n : 3 * n], values[3 * n :]
            self._add(SAMPLES, StoredSample(t, *parts))  # type: ignore[arg-type]
            if traces:
                self._add(RESIDUALS, next(shown))
        for event in events:
            self._add(EVENTS, event)
        if time.monotonic() - self._synced_at >= SYNC_S:
            self._writer.flush()
            os.fsync(self._file.fileno())
            self._synced_at = time.monotonic()

    def close(self) -> None:
        with self._file:
            self._writer.finish()
            self._file.flush()
            os.fsync(self._file.fileno())

    def _register(self, topic: str, kind: type) -> int:
        schema = msgspec.json.encode(viewer_schema(kind))
        schema_id = self._writer.register_schema(kind.__name__, "jsonschema", schema)
        return self._writer.register_channel(topic, "json", schema_id)

    def _add(self, topic: str, message: object) -> None:
        at = self._log_time_ns
        self._writer.add_message(self._channels[topic], at, msgspec.json.encode(message), at)


def _stored_traces(packed: bytes, joints: int) -> Iterator[StoredTrace]:
    if packed:
        trace = Trace.unpack(packed, joints)
        columns = [getattr(trace, name) for name in StoredTrace.__struct_fields__]
        yield from map(StoredTrace, *(column.round(3).tolist() for column in columns))
