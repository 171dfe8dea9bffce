"""The monitor: one deterministic, causal core for live samples and for recordings."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.monitor.arm.model import Model, TorqueTerms
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Engine, Signals
from torquewatch.monitor.commands import Commands
from torquewatch.monitor.events.ledger import Ledger
from torquewatch.monitor.events.stopping_force import stopping_force_of, stopping_forces_of
from torquewatch.monitor.kernel.allow.constants import FRICTION_BOUND
from torquewatch.monitor.kernel.allow.expected import FIRST_OF_LOAD
from torquewatch.monitor.kernel.allow.places import OFF_THE_PATH
from torquewatch.monitor.kernel.allow.step import stated_force
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.freshness import LONGEST_LIVE_TIMEOUT_S, MIN_TIMEOUT_S, timeout_s
from torquewatch.monitor.permit.latch import STATES
from torquewatch.monitor.permit.recovery import Ending
from torquewatch.monitor.setup.adjustable import changed_thresholds
from torquewatch.monitor.setup.in_force import InForce
from torquewatch.monitor.stored import STORED_WORDS, Layout, load_memory
from torquewatch.records import (
    Array,
    Checkpoint,
    Event,
    Notice,
    NoticeKind,
    Payload,
    Recording,
    State,
    StoppingForce,
    StoppingForces,
    ThresholdSet,
    Trace,
    Wrench,
)
from torquewatch.signals import Levels, signal_changes

TOO_SLOW = (
    f"Check that t is in seconds. A stream with pauses of over {LONGEST_LIVE_TIMEOUT_S} s "
    "needs detection.timeout_s."
)


class FrictionAdaptation(NamedTuple):
    """By what share each joint's sliding friction is now taken to exceed the calibrated one.

    A warm joint's is negative. None ever passes `bound`, either way.
    """

    shares: tuple[float, ...]
    bound: float


class ProfileClock(NamedTuple):
    """The first two are of the profile in force, and `ran_out` is of the last one that ended."""

    left_s: float
    by_signal: bool
    ran_out: bool


class Monitor:
    """Decides, sample by sample, whether an arm may move. It has no clock of its own.

    Args:
        has_velocity: whether samples carry `dq`. Without it, or where the calibration found it
            better, velocity is estimated from positions.
    """

    def __init__(
        self,
        robot: Robot,
        calibration: Calibration | None = None,
        settings: Settings | None = None,
        *,
        has_velocity: bool = True,
    ) -> None:
        self.settings = settings or Settings()
        in_force = InForce.of(robot, calibration, self.settings, has_velocity)
        self._engine, self._ledger = Engine(in_force.setup()), Ledger(robot)
        self._commands = Commands(in_force, self._engine, self._ledger)
        self._state = self._engine.state

        self._levels = Levels()
        self._signals: tuple[float | None, int | None] = None, None
        self._n = n = robot.n
        self._row = np.zeros(1 + 3 * n + 6)
        self._q, self._dq, self._tau = self._row[1:-6].reshape(3, n)
        self._latch = self._state.latch
        self.external_view = cast("memoryview[float]", self._state.display.external[:n].data)
        self._trace = self._state.display.values[: Trace.width(n)].data
        _, self._take_packed, self._take_arrays, self._show = self._engine.calls

    def step(
        self,
        t: float,
        q: ArrayLike,
        dq: ArrayLike | None,
        tau: ArrayLike,
        wrench: ArrayLike | None = None,
        *,
        payload_kg: float | None = None,
        profile: int | None = None,
    ) -> bool:
        """Take one sample, and return whether the arm may move.

        Args:
            t: the sample's own time [s].
            q, dq, tau: (n,), SI, with gravity included in `tau`.
            wrench: (6,), the force and moment that a wrist sensor reads.
            payload_kg, profile: the signals of the robot's program. Give them with every sample.
        """
        if (payload_kg, profile) != self._signals:
            self._signals = payload_kg, profile
            for notice in (
                self._levels.take_payload(payload_kg),
                self._levels.take_profile(profile),
            ):
                if notice:
                    self.apply(notice)
        if not self._commands.in_force.has_velocity:
            dq = self._dq
        if wrench is None and (permit := self._take_arrays(t, q, dq, tau)) is not None:
            return permit
        row = self._row.data
        try:
            # Without this test NumPy would spread a single value over all joints.
            fits = len(q) == len(dq) == len(tau) == self._n  # type: ignore[arg-type]
            row[0], self._q[...], self._dq[...], self._tau[...] = t, q, dq, tau  # type: ignore[call-overload]
            if wrench is not None:
                self._row[-6:] = np.reshape(wrench, 6)
        except (TypeError, ValueError):
            fits = False
        if not fits:
            self._refuse_sample()
        return self.step_packed(row[:-6] if wrench is None else row)

    def step_packed(self, sample: bytes | memoryview) -> bool:
        """The same, for a sample in `sample_layout`. Events wait in the kernel until they are
        taken, so that no sentence is composed before the permit goes out."""
        while (permit := self._take_packed(sample)) is None:
            self._collect()
        return permit

    def run(
        self,
        recording: Recording,
        on_signals: Callable[[Signals], None] | None = None,
        *,
        skips_contacts: bool = False,
    ) -> None:
        """Take many samples, with the same result as `step` on each, unless it `skips_contacts`."""
        shape = (len(recording), self._n)
        needed = [
            recording.q,
            recording.tau,
            *([recording.dq] if self.in_force.has_velocity else []),
        ]
        misfit = recording.wrench is not None and recording.wrench.shape != (len(recording), 6)
        if misfit or any(values is None or values.shape != shape for values in needed):
            self._refuse_sample()
        start = 0
        for end, notice in (*signal_changes(recording, self._levels), (len(recording), None)):
            part, traced = recording[start:end], on_signals is not None
            for signals in self._engine.feed(part, traced=traced, skips_contacts=skips_contacts):
                self._collect()
                if on_signals:
                    on_signals(signals)
            if notice:
                self.apply(notice)
            start = end

    def apply(self, notice: Notice) -> str | None:
        """Take an input other than a sample. Return why it was refused, if it was."""
        # The last sample's wrench is settled first, so that it is the same whoever has read it.
        self._show()
        self._collect()
        refusal = self._commands.obey(notice)
        self._collect()
        return refusal

    def take_events(self) -> list[Event]:
        """Return what has happened since the last call.

        An event comes when it opens, with no `end_s`, and again each time that it changes.
        """
        self._collect()
        changes, self._ledger.changes = self._ledger.changes, []
        return changes

    def reset(self) -> bool:
        """Clear the latch, unless a cause of the stop lasts. Return whether it is clear."""
        return self.apply(Notice(NoticeKind.RESET)) is None

    def adopt_payload(self) -> float | None:
        """Add the load of the open `payload_change` to the model. The latch stays as it is.

        Return the mass added since calibration [kg], or None if there is nothing to adopt.
        """
        return None if self.apply(Notice(NoticeKind.ADOPT_PAYLOAD)) else self.in_force.added_kg

    def set_payload(
        self, mass_kg: float, centre_m: ArrayLike | None = None, handover_s: float = 0.0
    ) -> None:
        """Declare what the tool holds. For `handover_s`, the previous load is accepted too."""
        try:
            x, y, z = map(
                float, self.in_force.declared_centre_m if centre_m is None else np.ravel(centre_m)
            )
        except (TypeError, ValueError) as error:
            raise InputError("centre_m", "it is not three numbers", "Give x, y and z") from error
        payload = Payload(float(mass_kg), (x, y, z))
        self._insist("payload", Notice(NoticeKind.PAYLOAD, seconds=handover_s, payload=payload))

    def set_profile(self, name: str | None) -> None:
        """Start one of the settings' profiles, or end it. A stop or its `max_s` ends it too."""
        self._insist("profile", Notice(NoticeKind.PROFILE, name or ""))

    def set_thresholds(
        self,
        scale: float | Mapping[str, float] | None = None,
        *,
        peak_nm: Mapping[str, float] | None = None,
        force_n: float | None = None,
    ) -> None:
        """Set thresholds, within their ceilings. What is not given returns to the settings."""
        wanted = changed_thresholds(self.in_force.configured, scale, peak_nm or {}, force_n)
        self._insist("thresholds", Notice(NoticeKind.THRESHOLDS, thresholds=wanted))

    def report_silence(self) -> None:
        """Say that no new sample has come for `timeout_s`. This is a fault."""
        self.apply(Notice(NoticeKind.SILENCE))

    def predict(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike) -> TorqueTerms:
        """Return the torque that the model expects in one state, term by term."""
        return self.model.torque(q, dq, ddq)

    def checkpoint(self) -> Checkpoint:
        self._collect()
        return Checkpoint(
            memory=self._state.memory[:STORED_WORDS].tobytes(),
            events=self._ledger.latest,
            has_velocity=self.in_force.has_velocity,
            thresholds=self.in_force.own_thresholds,
            profile=self.in_force.profile,
            payload=self.in_force.own_payload,
            calibration_checksum=self.in_force.checksum,
            bounds=self.in_force.bounds,
        )

    def restore(self, checkpoint: Checkpoint, layout: Layout | None) -> None:
        """Go on from a checkpoint. Without a layout, take only what operators had changed."""
        self._commands.restore(checkpoint)
        if layout is not None:
            load_memory(self._state, checkpoint.memory, layout, self._n)
            self._ledger.restore(checkpoint.events)

    @property
    def in_force(self) -> InForce:
        return self._commands.in_force

    @property
    def calibration(self) -> Calibration | None:
        return self.in_force.calibration

    @property
    def model(self) -> Model:
        return self.in_force.model

    @property
    def thresholds(self) -> ThresholdSet:
        return self.in_force.thresholds

    @property
    def payload(self) -> Payload:
        return self.model.held

    @property
    def handover_s(self) -> float:
        """How much longer the previous payload is accepted too."""
        return max(self._state.handover.left_s, 0.0)

    @property
    def held_kg(self) -> float:
        """The load that the stations have handed to the tool, or that it was weighed to hold."""
        state = self._state
        is_weighed = state.expected.active and state.handover.left_s <= 0
        return float(state.links.held_kg + is_weighed * state.expected.amount[FIRST_OF_LOAD])

    @property
    def place(self) -> int | None:
        """Which of `in_force.places` the arm is at."""
        current = self._state.stations.current
        return current - 1 if 0 < current <= len(self.in_force.places) else None

    @property
    def is_off_the_path(self) -> bool:
        """Whether the arm has left the cycle that calibration remembers, if there is one."""
        return self._state.stations.current == OFF_THE_PATH

    @property
    def off_the_path_s(self) -> float:
        """How long it has been so, in all."""
        return self._state.recall.astray_in_all_s

    @property
    def friction_adaptation(self) -> FrictionAdaptation:
        shares = self._state.adaptation.friction_share[: self._n]
        return FrictionAdaptation(tuple(shares.tolist()), FRICTION_BOUND)

    @property
    def profile_clock(self) -> ProfileClock:
        program = self._state.program
        left_s = max(program.ends_s - self.watched_s, 0.0) if program.timed else 0.0
        return ProfileClock(left_s, program.by_signal, program.ran_out)

    @property
    def recovery(self) -> tuple[float, Ending]:
        """How much longer a recovery lasts [s], and why the last one ended."""
        return self._state.recovery.left_s, Ending(self._state.recovery.ending)

    @property
    def lasting(self) -> list[Event]:
        """The events that are open, with the newest last."""
        self._collect()
        return list(self._ledger.open.values())

    @property
    def state(self) -> State:
        return STATES[self._latch.state]

    @property
    def permit(self) -> bool:
        """Whether the arm may move: while watching, and during a recovery."""
        return self._latch.permit

    @property
    def nearness(self) -> float:
        """How near a stop the last sample was, from 0 to 1."""
        return min(self._state.display.nearness, 1.0)

    @property
    def stopping_force_n(self) -> float:
        """The slowly rising force against the tip's motion that would stop the arm now.

        It counts every allowance and errs high. It is infinite while the torques say nothing.
        """
        return stated_force(self._state)

    @property
    def stopping_force(self) -> StoppingForce:
        """The same, with what makes it up."""
        ceiling_n = self.settings.detection.ceiling_n
        return stopping_force_of(self._state, ceiling_n, self.calibration is not None)

    @property
    def stopping_forces(self) -> StoppingForces | None:
        """Its median and worst since the start or `forget_stopping_forces`, if any was known."""
        ceiling_n, is_calibrated = self.settings.detection.ceiling_n, self.calibration is not None
        return stopping_forces_of(self._state.tally, self._n, ceiling_n, is_calibrated)

    def forget_stopping_forces(self) -> None:
        self._state.tally.memory[:] = 0.0

    @property
    def external_torque(self) -> Array:
        """The observer's estimate of what the surroundings exert on each joint, (n,) [N m or N]."""
        return np.array(self.external_view)

    @property
    def trace_view(self) -> memoryview:
        """What is shown of the last sample, as a row of `Trace`. The next call overwrites it."""
        self._show()
        return self._trace

    @property
    def wrench(self) -> Wrench:
        return Wrench(*np.array(self.trace_view[-12:]).reshape(4, 3))

    @property
    def body_torque(self) -> Array | None:
        """What a wrist sensor leaves of `external_torque`: contact on the arm itself."""
        sensor = self._state.sensor
        return sensor.body_torque[: self._n].copy() if sensor.in_use else None

    @property
    def drives_off(self) -> bool:
        return self._state.power.muted

    @property
    def sees(self) -> bool:
        """Whether a contact would have shown at the last sample."""
        is_guided = self._engine.setup.work.guiding
        return self._state.clock.settled and not (self._state.power.muted or is_guided)

    @property
    def failed_to_halt(self) -> bool:
        """Whether the arm took too long to halt after the last stop."""
        halt = self._state.halt
        return halt.since_s - halt.still_s > self.settings.stop.halt_timeout_s

    @property
    def watched_s(self) -> float:
        """The time that the samples so far have spanned, without gaps."""
        return self._state.clock.watched_s

    @property
    def timeout_s(self) -> float:
        """How long a silence is a fault. Whoever asks is watching a live arm."""
        fixed_s = self._engine.setup.source.timeout_s
        return fixed_s or min(timeout_s(self._state.clock, 0.0), LONGEST_LIVE_TIMEOUT_S)

    def _collect(self) -> None:
        """Do what the kernel has left to Python."""
        ledger = self._ledger
        if self._state.program.due:
            self._commands.end_profile()
        if self._state.tracked.due:
            self._commands.settle_load()
        if self._state.events.count:
            is_slow = self.timeout_s > MIN_TIMEOUT_S and not self.settings.detection.timeout_s
            if is_slow and (self._state.clock.live or Cause.GAP in ledger.details):
                ledger.details[Cause.GAP] = (
                    f"{ledger.details.get(Cause.GAP, '')} {TOO_SLOW}".lstrip()
                )
            ledger.enter(self._engine.take_entries(), self.in_force.added_kg, self.in_force.places)
        ledger.details.clear()

    def _insist(self, place: str, notice: Notice) -> None:
        if refusal := self.apply(notice):
            raise InputError(place, refusal.rstrip("."), "Give a value that the settings allow")

    def _refuse_sample(self) -> None:
        # Latch first, so that a caller who swallows the error is not left with a permit.
        self._row[0] = np.nan
        self.step_packed(self._row[:-6].data)
        names = "q, dq and tau" if self.in_force.has_velocity else "q and tau"
        raise InputError(
            "sample",
            f"{names} must each hold {self._n} numbers, a wrench 6, and t must be a number",
            "Give one value per joint; if there is no dq, make the Monitor with has_velocity=False",
        )
