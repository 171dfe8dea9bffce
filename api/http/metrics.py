"""Prometheus metrics. Each has the label `robot`, so that one server can hold a fleet."""

import itertools
import time
from collections.abc import Iterator, Mapping
from importlib.metadata import version

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from torquewatch.api.parts import Parts
from torquewatch.link import LATENCY_BOUNDS_S, Counters, Status
from torquewatch.monitor.drift.changes import Kind
from torquewatch.records import State

VERSION = version("torquewatch")
PEAK = "of the last minute, or since the last scrape if that is longer ago"


def exposition(parts: Parts, backlog: Mapping[str, int] | None) -> bytes:
    """`backlog` is None if the store cannot be read."""
    return generate_latest(_Scrape(parts, backlog))


class _Scrape(Collector):
    def __init__(self, parts: Parts, backlog: Mapping[str, int] | None) -> None:
        self._parts, self._backlog = parts, backlog
        self._robot = {"robot": parts.info.arm.name}

    def collect(self) -> Iterator[Metric]:
        parts, status = self._parts, self._parts.downlink.status
        info = Metric("torquewatch", "The release and the configuration's checksum.", "info")
        labels = {**self._robot, "version": VERSION, "checksum": parts.checksum}
        info.add_sample("torquewatch_info", labels, 1)
        yield info
        state = status.state if status else "unknown"
        states = {str(name): name == state for name in (*State, "unknown")}
        yield self._metric("state", "1 for the state that the watcher is in.", states, "state")
        yield self._metric("shadow", "1 if nothing stops the arm.", parts.info.shadow)
        ceiling_n = parts.info.settings.detection.ceiling_n
        yield self._metric("ceiling_newtons", "No allowance lifts the force over it.", ceiling_n)
        failing = parts.event_writer.problem is not None or self._backlog is None
        yield self._metric("store_failing", "1 if events cannot be stored.", failing)
        if self._backlog is not None:
            owed = {name: self._backlog.get(name, 0) for name in parts.info.settings.webhooks}
            yield self._metric("webhook_backlog", "Events not yet delivered.", owed, "receiver")
        yield from self._peaks()
        yield from self._trend()
        if status:
            yield from self._current(status)
        if last := parts.downlink.last_status:
            yield from self._counts(last.counters)

    def _peaks(self) -> Iterator[Metric]:
        joints = self._parts.info.arm.joints
        nearness, force_n, stopping_n, *rest = self._parts.live.peaks.read(
            time.monotonic()
        ).tolist()
        shares = dict(zip(joints, rest[: len(joints)], strict=True))
        sizes = dict(zip(joints, rest[len(joints) :], strict=True))
        yield self._metric("nearness_peak_ratio", f"Nearness to a stop: the peak {PEAK}.", nearness)
        yield self._metric("force_peak_newtons", f"The largest force on the tool {PEAK}.", force_n)
        if stopping_n:
            meaning = f"The highest stopping force {PEAK}."
            yield self._metric("stopping_force_peak_newtons", meaning, stopping_n)
        yield self._metric("joint_nearness_peak_ratio", "The same by joint.", shares, "joint")
        yield self._metric(
            "residual_peak_newton_meters", f"The largest residual {PEAK}.", sizes, "joint"
        )

    def _trend(self) -> Iterator[Metric]:
        outlook = self._parts.live.outlook
        codes = [one.change.code for one in outlook.warnings]
        counts = {str(code): codes.count(code) for code in Kind}
        yield self._metric("warnings", "Changes that may lead to a stop.", counts, "code")
        meaning = "By what share friction exceeds the calibrated one, at the same warmth."
        yield self._metric("friction_drift_ratio", meaning, outlook.friction, "joint")
        if outlook.nearness is not None:
            meaning = "The usual nearness to a stop, at the place where that is highest."
            yield self._metric("place_nearness_ratio", meaning, outlook.nearness)
        if outlook.halt_s is not None:
            yield self._metric("halt_seconds", "How long the last halt took.", outlook.halt_s)

    def _current(self, status: Status) -> Iterator[Metric]:
        for point in self._parts.live.latest()[-1:]:
            for name, at in (("force_newtons", 0), ("force_sigma_newtons", 6)):
                axes = zip("xyz", point["wrench"][at:], strict=False)
                known = {axis: value for axis, value in axes if value is not None}
                yield self._metric(name, "On the tool. A hidden axis is left out.", known, "axis")
        if (stopping_n := status.stopping_force.force_n) is not None:
            meaning = "The slow squeeze that would stop the arm. It is left out if none is known."
            yield self._metric("stopping_force_newtons", meaning, stopping_n)
        yield self._metric("permit", "1 if the arm may move.", status.permit)
        yield self._metric("failed_to_halt", "1 if a stop was not obeyed.", status.failed_to_halt)
        yield self._metric("sample_rate_hertz", "Samples in the last second.", status.rate_hz)
        if status.data_age_s is not None:
            yield self._metric("data_age_seconds", "Since the last sample.", status.data_age_s)
        # Prometheus' unit of mass is the gram.
        yield self._metric("payload_grams", "What the model carries.", 1e3 * status.payload.mass_kg)
        active = {name: name == status.profile for name in self._parts.info.settings.profiles}
        yield self._metric("profile", "1 for the profile in force.", active, "profile")

    def _counts(self, counters: Counters) -> Iterator[Metric]:
        yield self._metric("events_total", "Events that have opened.", counters.events, "kind")
        yield self._metric("watched_seconds_total", "Time with detection.", counters.watched_s)
        yield self._metric("blind_seconds_total", "Time without it.", counters.blind_s)
        meaning = "Time with motion that calibration did not see."
        yield self._metric("unseen_motion_seconds_total", meaning, counters.unseen_s)
        name = "torquewatch_step_latency_seconds"
        steps = Metric(name, "From taking a sample in to writing the last output.", "histogram")
        bounds = map(floatToGoString, (*LATENCY_BOUNDS_S, float("inf")))
        for bound, count in zip(bounds, itertools.accumulate(counters.latencies), strict=True):
            steps.add_sample(f"{name}_bucket", {**self._robot, "le": bound}, count)
        steps.add_sample(f"{name}_count", self._robot, sum(counters.latencies))
        steps.add_sample(f"{name}_sum", self._robot, counters.latency_sum_s)
        yield steps

    def _metric(
        self, short: str, meaning: str, values: float | Mapping[str, float], label: str = ""
    ) -> Metric:
        name = f"torquewatch_{short}"
        family = name.removesuffix("_total")
        metric = Metric(family, meaning, "gauge" if family == name else "counter")
        if isinstance(values, Mapping):
            for key, value in values.items():
                metric.add_sample(name, {**self._robot, label: key}, float(value))
        else:
            metric.add_sample(name, self._robot, float(values))
        return metric
