"""The monitor: one deterministic, causal core for live samples and for recordings."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.monitor.defaults import default_thresholds
from torquewatch.monitor.describe import describe
from torquewatch.monitor.engine import NO_ROWS, Engine, Signals
from torquewatch.monitor.kernel.inputs import MIN_TIMEOUT_S, TIMEOUT_PERIODS
from torquewatch.monitor.kernel.layout import Cause, Command, word_of
from torquewatch.monitor.kernel.step import run
from torquewatch.monitor.model import TorqueTerms, nominal_model
from torquewatch.monitor.robot import Robot, point_mass
from torquewatch.monitor.state import STATES
from torquewatch.records import Array, Event, Recording, State

WATCHING = STATES.index(State.WATCHING)
# Reading a record's field by name takes longer than the whole compiled step.
STATE_AT, EVENT_COUNT_AT = word_of("state"), word_of("event_count")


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
        settings = settings or Settings()
        model, thresholds = nominal_model(robot, settings, calibration), default_thresholds(robot)
        self._added_kg, estimate = 0.0, not has_velocity
        if calibration:
            tuning = calibration.with_measured_velocity if has_velocity else None
            estimate = tuning is None
            tuning = tuning or calibration.with_estimated_velocity
            model, thresholds = model.with_dynamics(tuning.dynamics), tuning.thresholds
            self._added_kg = model.tool.mass_kg + model.payload.mass_kg
            self._added_kg -= calibration.tool.mass_kg + calibration.payload.mass_kg
        self.model = model
        self.calibration = calibration
        self._has_velocity = has_velocity
        self._engine = Engine(model, thresholds, settings, estimate_velocity=estimate)
        self._open: dict[int, Event] = {}
        self._changes: list[Event] = []
        self._count = 0

        self._n = n = robot.n
        self._row = np.zeros((1, 1 + 3 * n))
        self._t = memoryview(self._row[0])
        self._q, self._dq, self._tau = self._row[0, 1:].reshape(3, n)
        self._memory = self._engine.setup_memory, self._engine.state_memory
        self._words = memoryview(self._engine.state_memory.view(np.int64))
        # Compile now, so that the first sample is as fast as the rest.
        self._engine.command(Command.NONE)

    def step(self, t: float, q: ArrayLike, dq: ArrayLike | None, tau: ArrayLike) -> bool:
        """Take one sample, and return whether the arm may move.

        Args:
            t: the sample's own time [s].
            q, dq, tau: (n,), SI, with gravity included in `tau`.
        """
        try:
            # Without this test NumPy would spread a single value over all joints.
            fits = len(q) == self._n == len(tau)  # type: ignore[arg-type]
            self._t[0], self._q[:], self._tau[:] = t, q, tau  # type: ignore[call-overload]
            if self._has_velocity:
                fits = fits and len(dq) == self._n  # type: ignore[arg-type]
                self._dq[:] = dq
        except (TypeError, ValueError):
            fits = False
        if not fits:
            self._refuse_sample()
        setup, state = self._memory
        run(setup, state, self._row, NO_ROWS, 0)
        if self._words[EVENT_COUNT_AT]:
            self._collect()
        return self._words[STATE_AT] == WATCHING

    def run(
        self, recording: Recording, on_signals: Callable[[Signals], None] | None = None
    ) -> None:
        """Take many samples, with the same result as `step` on each."""
        shape = (len(recording), self._n)
        needed = [recording.q, recording.tau, *([recording.dq] if self._has_velocity else [])]
        if any(values is None or values.shape != shape for values in needed):
            self._refuse_sample()
        for signals in self._engine.feed(recording, traced=on_signals is not None):
            self._collect()
            if on_signals:
                on_signals(signals)

    def take_events(self) -> list[Event]:
        """Return what has happened since the last call.

        An event comes once when it opens, with no `end_s`, and again when its cause has cleared.
        """
        changes, self._changes = self._changes, []
        return changes

    def reset(self) -> bool:
        """Clear the latch, unless a cause of the stop lasts. Return whether it is clear."""
        self._command(Command.RESET)
        return self.state is not State.STOPPED

    def adopt_payload(self) -> float | None:
        """Add the load of the open `payload_change` to the model. The latch stays as it is.

        Return the mass added since calibration [kg], or None if there is nothing to adopt.
        """
        if Cause.PAYLOAD not in self._open:
            return None
        mass_kg, *moment = self._engine.now.named
        inertial = self.model.inertial.copy()
        tip = self.model.robot.tip_in_last[:3, 3]
        inertial[-1] += point_mass(mass_kg, tip + np.divide(moment, mass_kg))
        self.model = replace(self.model, inertial=inertial)
        self._engine.set_dynamics(self.model)
        self._command(Command.PAYLOAD_ADOPTED)
        self._added_kg += float(mass_kg)
        return self._added_kg

    def predict(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike) -> TorqueTerms:
        """Return the torque that the model expects in one state, term by term."""
        return self.model.torque(q, dq, ddq)

    def report_silence(self) -> None:
        """Say that no new sample has come for `timeout_s`. This is a fault."""
        self._command(Command.SOURCE_SILENT)

    def report_output_failure(self) -> None:
        """Say that a stop output could not be written. This is a fault."""
        self._command(Command.OUTPUT_FAILED)

    @property
    def state(self) -> State:
        return STATES[self._words[STATE_AT]]

    @property
    def nearness(self) -> float:
        """How near a stop the last sample was, from 0 to 1."""
        return min(float(self._engine.now.nearness), 1.0)

    @property
    def external_torque(self) -> Array:
        """The observer's estimate of what the surroundings exert on each joint, (n,) [N m or N]."""
        return np.array(self._engine.now.external[: self._n])

    @property
    def watched_s(self) -> float:
        """The time that the samples so far have spanned, without gaps."""
        return float(self._engine.now.clock)

    @property
    def timeout_s(self) -> float:
        """How long a silence is a fault."""
        usual = max(MIN_TIMEOUT_S, TIMEOUT_PERIODS * float(self._engine.now.period))
        return float(self._engine.setup.timeout_s) or usual

    def _command(self, command: Command) -> None:
        self._engine.command(command)
        self._collect()

    def _collect(self) -> None:
        for figures in self._engine.take_events():
            if figures["opens"]:
                self._count += 1
                event = describe(self._count, figures, self.model.robot, self._added_kg)
                self._open[int(figures["cause"])] = event
            else:
                event = self._open.pop(int(figures["cause"]))
                event = replace(event, end_s=max(float(figures["t"]), event.start_s))
            self._changes.append(event)

    def _refuse_sample(self) -> None:
        # Latch first, so that a caller who swallows the error is not left with a permit.
        self._row[0, 0] = np.nan
        run(*self._memory, self._row, NO_ROWS, 0)
        self._collect()
        names = "q, dq and tau" if self._has_velocity else "q and tau"
        raise InputError(
            "sample",
            f"{names} must each hold {self._n} numbers, and t must be a number",
            "Give one value per joint; if there is no dq, make the Monitor with has_velocity=False",
        )
