"""The model, thresholds and payload that are in force. A command replaces the whole value."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import UNSET

from torquewatch.config.adjustments import Ceilings, under_profile
from torquewatch.config.calibration import Calibration, SensorFit, Thresholds
from torquewatch.config.calibration_work import Known, LearnedWork
from torquewatch.config.settings import Settings, Vector
from torquewatch.monitor.arm.model import Model, nominal_model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.kernel.allow.constants import MOMENT_LEVER_SHARE
from torquewatch.monitor.kernel.allow.places import TOLD
from torquewatch.monitor.kernel.estimate.constants import GUESSED_PRIOR_SHARE
from torquewatch.monitor.kernel.state import Setup
from torquewatch.monitor.setup.adjustable import ceilings_of, configured_thresholds
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.monitor.setup.packing import pack_limits, packed_setup
from torquewatch.monitor.setup.peak_limits import peak_limits
from torquewatch.monitor.setup.places import pack_profile, pack_work, packed_bounds, places_of
from torquewatch.records import Array, Bounds, Payload, ThresholdSet


@dataclass(frozen=True, eq=False)
class InForce:
    """Attributes:
    nominal: the URDF with the settings' loads.
    bounds: those of a calibration that was taken up in place of the one at the start.
    configured: the thresholds and limits of the settings, within the ceilings.
    own_thresholds, profile, own_payload: what has been put in place of the settings.
    """

    calibration: Calibration | None
    checksum: str | None
    settings: Settings
    has_velocity: bool
    nominal: Model
    model: Model
    learned_thresholds: Thresholds
    estimates_velocity: bool
    configured: ThresholdSet
    ceilings: Ceilings
    places: list[Known]
    bounds: Bounds | None
    own_thresholds: ThresholdSet | None = None
    profile: str | None = None
    own_payload: Payload | None = None

    @classmethod
    def of(
        cls,
        robot: Robot,
        calibration: Calibration | None,
        settings: Settings,
        has_velocity: bool,
        bounds: Bounds | None = None,
    ) -> "InForce":
        nominal = nominal_model(robot, settings, calibration)
        model, learned, estimates_velocity = _tuning(nominal, calibration, has_velocity)
        peak_nm = peak_limits(model, calibration, learned.coverage)
        configured = configured_thresholds(robot, settings, peak_nm)
        ceilings = ceilings_of(model, settings, configured, bounds)
        return cls(
            calibration=calibration,
            checksum=calibration.checksum if calibration else None,
            settings=settings,
            has_velocity=has_velocity,
            nominal=nominal,
            model=model,
            learned_thresholds=learned,
            estimates_velocity=estimates_velocity,
            configured=ceilings.cut(configured),
            ceilings=ceilings,
            bounds=bounds,
            places=places_of(_work_of(calibration), settings),
        )

    @property
    def thresholds(self) -> ThresholdSet:
        """The set in force, apart from any profile."""
        return self.own_thresholds or self.configured

    @property
    def limits(self) -> ThresholdSet:
        """The same, with the profile."""
        return under_profile(self.thresholds, self.ceilings, self.settings, self.profile)

    @property
    def added_kg(self) -> float:
        """What the model carries beyond what it did at calibration."""
        then = self.calibration or self.nominal
        now_kg = self.model.tool.mass_kg + self.model.payload.mass_kg
        return now_kg - then.tool.mass_kg - then.payload.mass_kg

    @property
    def declared_centre_m(self) -> Vector:
        return self.nominal.payload.centre_m

    @property
    def sensor(self) -> SensorFit | None:
        return self.calibration.sensor if self.calibration else None

    @property
    def load_bounds(self) -> Array:
        """How far the true load may be from the one that is declared or signalled, (2, 4)."""
        held_kg, signalled = self.model.payload.mass_kg, _work_of(self.calibration).signalled
        bounds = packed_bounds(signalled if held_kg > self.nominal.payload.mass_kg else UNSET)
        if range_kg := self.settings.payload and self.settings.payload.range_kg:
            moment = MOMENT_LEVER_SHARE * self.model.robot.lever_m[0] * range_kg[1]
            bounds[0] = np.minimum(bounds[0], [range_kg[0] - held_kg, *[-moment] * 3])
            bounds[1] = np.maximum(bounds[1], [range_kg[1] - held_kg, *[moment] * 3])
        return bounds

    def carrying(self, payload: Payload) -> "InForce":
        return replace(self, own_payload=payload, model=self.model.carrying(payload))

    def without_velocity(self) -> "InForce":
        nominal = self.nominal.carrying(self.own_payload) if self.own_payload else self.nominal
        model, learned, _ = _tuning(nominal, self.calibration, has_velocity=False)
        return replace(
            self,
            has_velocity=False,
            model=model,
            learned_thresholds=learned,
            estimates_velocity=True,
        )

    def setup(self) -> Setup:
        """Return all this as the kernel reads it."""
        model, settings = self.model, self.settings
        setup = packed_setup(
            model,
            self.learned_thresholds,
            settings,
            estimate_velocity=self.estimates_velocity,
            sensor=self.sensor,
        )
        if self.calibration is None:
            setup.fitting.vague_share = GUESSED_PRIOR_SHARE
        else:
            setup.tuning.period_s = self.calibration.sample_period_s
        pack_limits(setup, model, self.limits)
        pack_work(setup, model, _work_of(self.calibration), settings)
        setup.work.load_bounds[TOLD] = self.load_bounds
        pack_profile(setup, model.robot, settings.profiles.get(self.profile or ""))
        return setup


def _work_of(calibration: Calibration | None) -> LearnedWork:
    return (calibration.work if calibration else None) or LearnedWork()


def _tuning(
    nominal: Model, calibration: Calibration | None, has_velocity: bool
) -> tuple[Model, Thresholds, bool]:
    """Return the model, its thresholds, and whether they are for an estimated velocity."""
    if calibration is None:
        return nominal, default_thresholds(nominal.robot), not has_velocity
    measured = calibration.with_measured_velocity if has_velocity else None
    tuning = measured or calibration.with_estimated_velocity
    return nominal.with_dynamics(tuning.dynamics), tuning.thresholds, measured is None
