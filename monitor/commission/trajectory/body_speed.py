"""How fast a planned motion's tool may go near a body region, by the model of `assess`."""

from dataclasses import dataclass

import numpy as np

from torquewatch.config.body import permissible_speed_m_s
from torquewatch.config.calibration import Calibration
from torquewatch.config.settings import BodyRegion, Settings
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.assess import sites
from torquewatch.monitor.commission.assess.clamp import Clamp, assumed_contacts
from torquewatch.monitor.commission.assess.halts import as_turning
from torquewatch.monitor.commission.trajectory.feasibility import Motion
from torquewatch.records import Array

RESTING_M_S = 1e-3
# The speed from which a permissible one is sought downwards.
FASTEST_M_S = 1.0
# A plan has no samples to ask the monitor with, and its typical force hides moments that are worse.
TYPICAL_FACTOR = 2.0
# What that comes to on the real arms that read motor currents.
UNCALIBRATED_N = 100.0


@dataclass(frozen=True)
class ToolMotion:
    """Each is (samples,). The effective mass is along the motion, and nan at rest."""

    speed_m_s: Array
    joint_rad_s: Array
    mass_kg: Array

    @classmethod
    def of(cls, motion: Motion, model: Model) -> "ToolMotion":
        robot = model.robot
        levers = sites.levers(robot, sites.sites_of(robot)[-1:], motion.q)[:, 0]
        velocity = np.einsum("kja,kj->ka", levers, motion.dq)
        speed = np.linalg.norm(velocity, axis=1)
        per_newton = np.einsum("kja,ka->kj", levers, velocity / speed.clip(RESTING_M_S)[:, None])
        mass_kg = sites.effective_masses(model, motion.q, per_newton[:, None], 0 * speed)[:, 0]
        joint_rad_s = np.abs(as_turning(robot, motion.dq)).max(axis=1)
        return cls(speed, joint_rad_s, np.where(speed > RESTING_M_S, mass_kg, np.nan))

    def permissible_if_free(self, region: BodyRegion) -> Array:
        return np.array([permissible_speed_m_s(region, kg) for kg in self.mass_kg])

    def permissible_if_clamped(self, clamp: Clamp, stopping_n: float) -> Array:
        fastest = np.full_like(self.speed_m_s, FASTEST_M_S)
        joint_rad_s = self.joint_rad_s * fastest / self.speed_m_s.clip(RESTING_M_S)
        pace = clamp.permitted_pace(
            assumed_contacts(fastest, joint_rad_s, self.mass_kg, stopping_n)
        )
        return np.where(np.isnan(self.mass_kg), np.nan, pace * fastest)


def assumed_stopping_n(calibration: Calibration | None, settings: Settings) -> float:
    """Return the slowly rising force at which the monitor is taken to ask for a stop."""
    if calibration is None:
        return UNCALIBRATED_N
    typical_n = calibration.report.sensitivity.steady_at_tool_n
    detection = settings.detection
    return min(TYPICAL_FACTOR * detection.threshold_scale * typical_n, detection.ceiling_n)
