"""From a table's numbers to samples in SI, whether the table is text or a file of arrays."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from torquewatch.errors import InputError
from torquewatch.files import PathLike
from torquewatch.hardware.joints import POSITION, VELOCITY
from torquewatch.hardware.logs.log import NEW_EPISODE, Log
from torquewatch.hardware.logs.table.clock import UNITS, find_unit
from torquewatch.hardware.logs.table.columns import (
    Columns,
    Header,
    Wanted,
    holds_currents,
    kg_per_unit,
    si_factors,
)
from torquewatch.records import Array, Notice, Recording

# To every command, this is a break in the data.
EPISODE_PAUSE_S = 1.0


class ColumnLog(Log):
    def __init__(self, path: PathLike, wanted: Wanted) -> None:
        self._wanted, self._is_verbatim = wanted, not wanted.needs_torque
        self._is_first = True
        self._episode, self._last_s, self._shift_s = math.nan, -math.inf, 0.0
        super().__init__(path)

    def _take_columns(self, header: Header, columns: Columns) -> None:
        given = self._wanted.given
        self._columns, self._factors = columns, si_factors(columns, header, given, self.name)
        self._kg_per_unit = kg_per_unit(columns, header, self.name)
        self._unit = given.time_unit or header.unit(columns.time)
        if columns.nanoseconds is not None:
            self._unit = "s"
        self._rate_hz = None if columns.has_clock else given.rate_hz
        if self._rate_hz:
            self._unit = "s"
        elif given.rate_hz:
            self._warn("it has a clock, so log.rate_hz is not used.")
        self.joint_count, self.joint_names = len(columns.groups[POSITION]), columns.joint_names
        self.has_velocity = bool(columns.groups[VELOCITY])
        if holds_currents(columns, header):
            self.currents = [None] * self.joint_count

    def _needed(self, *, with_contact: bool) -> list[int]:
        """The contact column is not even parsed unless it is asked for."""
        columns = self._columns
        contact = columns.contact if with_contact else None
        extras = [columns.nanoseconds, *columns.signals.values(), contact, columns.episode]
        needed = [columns.time, *itertools.chain(*columns.groups), *columns.wrench]
        return needed + [column for column in extras if column is not None]

    def _number_rows(self, values: Array, first: int) -> None:
        if not self._columns.has_clock:
            values[:, 0] = first + np.arange(len(values))

    def _episodes(self, values: Array, *, with_contact: bool) -> Iterator[Recording | Notice]:
        """`values` has the columns of `_needed`. Each episode is put after the one before."""
        if self._columns.episode is None:
            yield self._recording(values, with_contact=with_contact)
            return
        block, numbers = self._recording(values[:, :-1], with_contact=with_contact), values[:, -1]
        known = np.flatnonzero(np.isfinite(numbers) & np.isfinite(block.t))
        before = np.append(self._episode, numbers[known])
        starts = known[(before[1:] != before[:-1]) & ~np.isnan(before[:-1])].tolist()
        self._episode = before[-1]
        for k, (start, end) in enumerate(itertools.pairwise([0, *starts, len(block)])):
            if k:
                if self._shift_s == 0 and self._last_s + EPISODE_PAUSE_S > block.t[start]:
                    self._warn("its episodes are put one after the other, a second apart.")
                self._shift_s = max(self._shift_s, self._last_s + EPISODE_PAUSE_S - block.t[start])
                yield NEW_EPISODE
            if end > start:
                t = block.t[start:end] + self._shift_s
                self._last_s = float(np.append(self._last_s, t[np.isfinite(t)])[-1])
                yield replace(block[start:end], t=t)

    def _recording(self, values: Array, *, with_contact: bool) -> Recording:
        n, factors, sensed = self.joint_count, self._factors, len(self._columns.wrench)
        wrench = values[:, 1 + len(factors) :][:, :sensed] if sensed else None
        t, joints = values[:, 0], values[:, 1 : 1 + len(factors)]
        if set(factors) != {1.0}:
            joints = joints * factors
        q, dq, tau = (
            joints[:, :n],
            joints[:, n : 2 * n] if self.has_velocity else None,
            joints[:, -n:] if self._wanted.needs_torque else np.zeros((len(t), n)),
        )
        if self._columns.nanoseconds is not None:
            t = t + values[:, 1 + len(factors) + sensed] / 1e9
        if self._rate_hz:
            t = t / self._rate_hz
        if self._is_first:
            self._is_first = False
            self._settle_time(t, q, dq)
        t = t if self._unit == "s" else t / UNITS[self._unit]
        labelled = with_contact and self._columns.contact is not None
        contact = values[:, -1] != 0 if labelled else None
        first = values.shape[1] - labelled - len(self._columns.signals)
        signals = {name: values[:, k] for k, name in enumerate(self._columns.signals, first)}
        if "payload_kg" in signals:
            signals["payload_kg"] = signals["payload_kg"] * self._kg_per_unit
        return Recording(self.name, t, q, dq, tau, contact, wrench, **signals)

    def _leave_out_signal(self, name: str, why: str) -> None:
        """A logger's own column of that name, such as a motion's profile, means something else."""
        self._columns.signals.pop(name, None)
        self._warn(f"its {name} {why}, and is left out. If that is meant, set log.{name} = false.")

    def _settle_time(self, t: Array, q: Array, dq: Array | None) -> None:
        if self._unit == "date":
            self._unit = "s"
            if len(t) > 10 and len(np.unique(t)) < len(t) / 3:
                cause = "its times are too coarse to tell the samples apart"
                raise InputError(self.name, cause, "Save them with fractions of a second")
        elif self._unit not in UNITS:
            self._unit = find_unit(t, q, dq, self.name)
            if self._unit != "s" and not self._columns.labels:
                self.warnings.append(f"{self.name}: its times are taken as {self._unit}.")
