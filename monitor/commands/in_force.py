"""The model, thresholds and payload that are in force, kept in step with the kernel."""

from torquewatch.config.adjustments import under_profile
from torquewatch.config.calibration import Calibration, Thresholds
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.config.settings import Settings, Vector
from torquewatch.errors import InputError
from torquewatch.monitor.setup.adjustable import ceilings_of, configured_thresholds
from torquewatch.monitor.arm.model import Model, nominal_model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.monitor.commands.engine import Engine
from torquewatch.monitor.kernel.estimate.wrench import GUESSED_PRIOR_SHARE
from torquewatch.monitor.setup.packing import pack_limits
from torquewatch.monitor.setup.peak_limits import peak_limits
from torquewatch.monitor.permit.causes import Cause
from torquewatch.monitor.permit.events import is_open
from torquewatch.monitor.setup.places import Known, pack_profile, pack_work, places_of
from torquewatch.records import MAX_HANDOVER_S, Payload, ThresholdSet


class InForce:
    """Each method that takes an operator's change returns why it was refused, if it was.

    Attributes:
        own_thresholds, profile, own_payload: what an operator has put in place of the settings.
    """

    def __init__(
        self, robot: Robot, calibration: Calibration | None, settings: Settings, has_velocity: bool
    ) -> None:
        self.calibration, self.settings, self.has_velocity = calibration, settings, has_velocity
        self.checksum = calibration.checksum if calibration else None
        self.own_thresholds: ThresholdSet | None = None
        self.profile: str | None = None
        self.own_payload: Payload | None = None
        self._nominal = nominal_model(robot, settings, calibration)
        self.model, self.learned_thresholds, self.estimates_velocity = self._tuning()
        peak_nm = peak_limits(self.model, calibration, self.learned_thresholds.coverage)
        self.configured = configured_thresholds(robot, settings, peak_nm)
        self.ceilings = ceilings_of(self.model, settings, self.configured)
        self.engine = Engine(
            self.model,
            self.learned_thresholds,
            settings,
            estimate_velocity=self.estimates_velocity,
            sensor=calibration.sensor if calibration else None,
        )
        if calibration is None:
            self.engine.setup.fitting.vague_share = GUESSED_PRIOR_SHARE
        pack_limits(self.engine.setup, self.model, self.configured)
        work = (calibration.work if calibration else None) or LearnedWork()
        self.places = places_of(work, settings)
        pack_work(self.engine.setup, robot, work, settings)

    @property
    def thresholds(self) -> ThresholdSet:
        """The set in force, apart from any profile."""
        return self.own_thresholds or self.configured

    @property
    def added_kg(self) -> float:
        """What the model carries beyond what it did at calibration."""
        then = self.calibration or self._nominal
        now_kg = self.model.tool.mass_kg + self.model.payload.mass_kg
        return now_kg - then.tool.mass_kg - then.payload.mass_kg

    @property
    def declared_centre_m(self) -> Vector:
        return self._nominal.payload.centre_m

    @property
    def station(self) -> Known | None:
        """The station or taught place that the arm is at."""
        current = self.engine.now.stations.current
        return self.places[current - 1] if 0 < current <= len(self.places) else None

    def adjust(self, thresholds: ThresholdSet | None) -> str | None:
        if thresholds is not None and (refusal := self.ceilings.refuse_thresholds(thresholds)):
            return refusal
        self.own_thresholds = thresholds
        scaled = under_profile(self.thresholds, self.settings, self.profile)
        pack_limits(self.engine.setup, self.model, scaled)
        return None

    def start_profile(self, name: str | None, *, by_signal: bool) -> str | None:
        """It ends after its `max_s` at the latest. Without a name, the one in force ends."""
        profile = None if name is None else self.settings.profiles.get(name)
        if name is not None and profile is None:
            return f"The settings have no profile {name!r}."
        setup, now = self.engine.setup, self.engine.now
        if setup.work.guiding and not (profile and profile.guiding):
            # The filters have stood still meanwhile.
            now.clock.unbroken = False
        self.profile, program = name, now.program
        program.timed, program.by_signal, program.due = (
            bool(profile),
            by_signal and bool(profile),
            False,
        )
        program.ends_s = now.clock.watched_s + (profile.max_s if profile else 0.0)
        pack_profile(setup, self.model.robot, profile)
        return self.adjust(self.own_thresholds)

    def adopt_payload(self) -> str | None:
        now, robot = self.engine.now, self.model.robot
        if not is_open(now.events, Cause.PAYLOAD):
            return "No payload change is open."
        payload = robot.payload_of(robot.about_tip(self.model.held) + now.payload.named)
        if refusal := self.ceilings.refuse_payload(payload):
            return refusal
        self.carry(payload)
        self.engine.adopt_load()
        return None

    def declare_payload(self, payload: Payload | None, handover_s: float | None) -> str | None:
        """Without `handover_s`, the old load will do until the arm has moved on."""
        if payload is None or not 0 <= (handover_s or 0) <= MAX_HANDOVER_S:
            return f"Give a payload, and at most {MAX_HANDOVER_S:g} s for its handover."
        if refusal := self.ceilings.refuse_payload(payload):
            return refusal
        if payload == self.model.held and not (self.engine.now.links.held_kg and handover_s != 0):
            # A command that is sent twice must not end the handover that it began.
            self.own_payload = payload
            if handover_s is None:
                self.engine.leave_loads_to_program()
            return None
        robot = self.model.robot
        old_load = robot.about_tip(self.model.held) - robot.about_tip(payload)
        self.carry(payload)
        self.engine.hand_over(old_load, handover_s)
        return None

    def take_up(self, calibration: Calibration) -> str | None:
        """Go on with another calibration, and with all that operators have changed."""
        try:
            fresh = InForce(self.model.robot, calibration, self.settings, self.has_velocity)
        except InputError as error:
            return f"The calibration cannot be used: {error.cause}."
        if self.own_payload:
            fresh.carry(self.own_payload)
        fresh.start_profile(self.profile, by_signal=False)
        if refusal := fresh.adjust(self.own_thresholds):
            return f"The thresholds in force do not suit it. {refusal}"
        engine, self.engine.setup.memory[:] = self.engine, fresh.engine.setup.memory
        vars(self).update(vars(fresh), engine=engine)
        engine.forget_work()
        engine.adopt_load()
        return None

    def carry(self, payload: Payload) -> None:
        self.own_payload, self.model = payload, self.model.carrying(payload)
        self.engine.set_masses(self.model)

    def do_without_velocity(self) -> None:
        self.has_velocity = False
        self.model, self.learned_thresholds, self.estimates_velocity = self._tuning()
        self.engine.tune(self.model, self.learned_thresholds, estimate_velocity=True)

    def _tuning(self) -> tuple[Model, Thresholds, bool]:
        """Return the model, its thresholds, and whether they are for an estimated velocity."""
        model = self._nominal.carrying(self.own_payload) if self.own_payload else self._nominal
        if self.calibration is None:
            return model, default_thresholds(model.robot), not self.has_velocity
        measured = self.calibration.with_measured_velocity if self.has_velocity else None
        tuning = measured or self.calibration.with_estimated_velocity
        return model.with_dynamics(tuning.dynamics), tuning.thresholds, measured is None
