"""One instance of the kernel: its memory, and the calls into it.

Samples run compiled. Commands are rare, so they run the same functions from Python.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from torquewatch.config.calibration import SensorFit, Thresholds
from torquewatch.config.settings import Settings
from torquewatch.monitor.setup import packing
from torquewatch.monitor.setup.adjustable import configured_thresholds
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.kernel.estimate.adaptation import FRICTION_BOUND
from torquewatch.monitor.kernel.estimate.handover import begin_handover
from torquewatch.monitor.kernel.estimate.observer import forget_residuals
from torquewatch.monitor.kernel.estimate.payload import clear_window
from torquewatch.monitor.kernel.estimate.wrench import PRIOR_SHARE, forget_wrench
from torquewatch.monitor.kernel.state import SIGNALS, KernelState, Setup
from torquewatch.monitor.kernel.step import conclude, run
from torquewatch.monitor.kernel.work import hold
from torquewatch.monitor.build.memory import NO_JOINT
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import Entry, close, report
from torquewatch.monitor.permit.freshness import break_off
from torquewatch.monitor.permit.latch import RESET, STOPPED
from torquewatch.monitor.permit.recovery import begin_recovery
from torquewatch.records import Array, Recording

# A record array of `SIGNALS`, one element per sample.
Signals = Any

NO_ROWS = np.zeros((0, 0))
TRACE_ROWS = 2048


class FrictionAdaptation(NamedTuple):
    """By what share each joint's sliding friction is now taken to exceed the calibrated one.

    A warm joint's is negative. None ever passes `bound`, either way.
    """

    shares: tuple[float, ...]
    bound: float


class Engine:
    def __init__(
        self,
        model: Model,
        thresholds: Thresholds,
        settings: Settings,
        *,
        estimate_velocity: bool,
        sensor: SensorFit | None = None,
    ) -> None:
        self._sensor, self._reads_sensor = sensor, settings.sensor.enabled
        self.setup, self.now = setup, now = Setup(), KernelState()
        now.actuators.weak_joint = now.touch.link = now.touch.on_tool = -1
        forget_wrench(now.wrench)
        now.display.values[1 + 5 * model.robot.n :] = np.nan
        setup.fitting.vague_share = PRIOR_SHARE
        packing.pack_geometry(setup, model)
        packing.pack_wrench(setup, model, settings, sensor)
        packing.pack_settings(setup, settings)
        packing.pack_limits(setup, model, configured_thresholds(model.robot, settings))
        self.tune(model, thresholds, estimate_velocity=estimate_velocity)

    def tune(self, model: Model, thresholds: Thresholds, *, estimate_velocity: bool) -> None:
        self.setup.source.estimates_velocity = estimate_velocity
        packing.pack_drives(self.setup, model)
        packing.pack_thresholds(self.setup, thresholds)
        self.set_masses(model)

    def set_masses(self, model: Model) -> None:
        packing.pack_masses(self.setup, model, self._sensor)

    @property
    def friction_adaptation(self) -> FrictionAdaptation:
        shares = self.now.adaptation.friction_share[: self.setup.arm.n]
        return FrictionAdaptation(tuple(shares.tolist()), FRICTION_BOUND)

    def feed(self, recording: Recording, *, traced: bool) -> Iterator[Signals]:
        """Step through a recording, yielding each time that the entries must be taken.

        The signals are empty unless `traced`, and are overwritten after each yield.
        """
        rows = (recording if self._reads_sensor else replace(recording, wrench=None)).rows()
        trace = np.empty((TRACE_ROWS if traced else 0, SIGNALS.itemsize // 8))
        while len(rows):
            block = rows[:TRACE_ROWS] if traced else rows
            taken = run(self.setup.memory, self.now.memory, block, trace)
            yield trace[:taken].view(SIGNALS).view(np.recarray)[:, 0]
            rows = rows[taken:]

    def take_entries(self) -> list[Entry]:
        """Return views, which the next sample or command overwrites."""
        events = self.now.events
        entries, events.count, events.completed = events.entries[: events.count], 0, 0
        return entries

    def report(self, cause: Cause, joint: int = NO_JOINT) -> None:
        report(self.now.events, cause, joint, math.nan, math.nan)
        if cause is Cause.GAP:
            break_off(self.now.clock)
        conclude(self.setup, self.now, 0)

    def hold(self, cause: Cause, holds: bool, joint: int = NO_JOINT) -> None:
        """Raise a cause that lasts until this is called again."""
        events = self.now.events
        events.held = events.held & ~(1 << cause) | holds << cause
        if holds:
            self.report(cause, joint)

    def reset(self) -> None:
        was_stopped = self.now.latch.state == STOPPED
        conclude(self.setup, self.now, RESET)
        if was_stopped and self.now.latch.state != STOPPED:
            # Someone may have taken a part out of the gripper, or put one in.
            self.now.stations.load_known = False

    def recover(self, seconds: float) -> None:
        now = self.now
        begin_recovery(now.recovery, seconds, now.display.external)
        conclude(self.setup, now, 0)

    def adopt_load(self) -> None:
        """Call this once the model carries the load that was named."""
        self._forget_load()
        forget_residuals(self.setup.arm, self.now.observer)
        break_off(self.now.clock)
        conclude(self.setup, self.now, 0)

    def hand_over(self, old_load: Array, seconds: float | None) -> None:
        """Call this once the model carries a new load. For a while `old_load` more will do.

        Without `seconds`, that is until the arm has moved on.
        """
        setup, now = self.setup, self.now
        self._forget_load()
        now.handover.load[:] = old_load
        if seconds != 0:
            self.leave_loads_to_program()
        hold(setup.arm, now.links, now.drives, now.links.held_kg)
        if seconds is None:
            begin_handover(now.handover, setup.work.handover_s, True, not now.clock.settled)
        else:
            begin_handover(now.handover, seconds if now.clock.settled else 0.0, False, False)
        conclude(setup, now, 0)

    def leave_loads_to_program(self) -> None:
        """Whoever announces loads announces all, so a station's own would count twice."""
        now = self.now
        if not now.stations.loads_told:
            now.handover.load[:] += now.links.held_kg * self.setup.work.per_kg
            now.stations.loads_told, now.stations.visited, now.links.held_kg = True, 0, 0.0

    def forget_work(self) -> None:
        """Call this once the places have changed."""
        now = self.now
        now.expected.memory[:] = now.links.held_kg = now.handover.left_s = 0.0
        now.stations.visited = now.stations.current = now.stations.load_known = False

    def _forget_load(self) -> None:
        close(self.now.events, Cause.PAYLOAD)
        clear_window(self.now.payload)
