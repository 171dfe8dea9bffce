"""Fills the kernel's `Setup` from a model, thresholds and settings."""

import numpy as np

from torquewatch.config.calibration import RECALIBRATE, SensorFit, Thresholds
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.kinematics import turn_terms
from torquewatch.monitor.arm import wrist
from torquewatch.monitor.arm.model import Model, shaped
from torquewatch.monitor.arm.robot import STANDARD_GRAVITY_M_S2
from torquewatch.monitor.kernel.allow.constants import BODY_LEVER_SHARE
from torquewatch.monitor.kernel.detect.features import Feature
from torquewatch.monitor.kernel.estimate.constants import BANK_STAGES, PRIOR_SHARE
from torquewatch.monitor.kernel.estimate.observer import FIRST_TAPPED_BAND, Band
from torquewatch.monitor.kernel.intake.constants import FROZEN_S
from torquewatch.monitor.kernel.state import Setup
from torquewatch.monitor.permit.causes import STOPPING, Cause, mask
from torquewatch.monitor.setup.adjustable import configured_thresholds, droppable_kg
from torquewatch.records import ThresholdSet

# A force of this many times the arm's weight is no likelier than none.
VAGUE_WEIGHTS = 30.0
# A load of this share of the arm's mass is about the most that arms are rated for.
HEAVY_LOAD_SHARE = 0.25
# Where calibration did not carry it, such a load changes how the arm bends in a start or a stop.
HEAVY_JOLT, HEAVY_BREAKAWAY = 2.0, 0.3
# A gear loses this share of a load to friction, for each share of its scale that it loses unloaded.
LOAD_FRICTION = 1.2
# How much of a filter's gain on a step the floor of a joint at rest follows.
RESTING_SHARE = 0.3


def packed_setup(
    model: Model,
    thresholds: Thresholds,
    settings: Settings,
    *,
    estimate_velocity: bool,
    sensor: SensorFit | None = None,
) -> Setup:
    """Return the setup of a bare arm, which has no places and no profile."""
    setup = Setup()
    setup.source.estimates_velocity = estimate_velocity
    _pack_geometry(setup, model)
    _pack_wrench(setup, model, settings, sensor)
    _pack_settings(setup, settings)
    _pack_drives(setup, model)
    _pack_thresholds(setup, thresholds)
    pack_limits(setup, model, configured_thresholds(model.robot, settings))
    pack_masses(setup, model, sensor)
    return setup


def _pack_geometry(setup: Setup, model: Model) -> None:
    arm, source, robot = setup.arm, setup.source, model.robot
    arm.n = n = robot.n
    for columns, term in zip(
        (arm.turn, arm.turn_sin, arm.turn_cos), turn_terms(robot), strict=True
    ):
        columns[: 3 * n] = term.swapaxes(1, 2).reshape(-1, 3)
    arm.offset[:n], arm.axis[:n] = robot.placement[:, :3, 3], robot.axis
    arm.slides[:n], arm.wraps[:n] = robot.slides, robot.wraps
    arm.gravity[:], arm.tip[:] = model.gravity_m_s2, robot.tip_in_last[:3, 3]
    arm.tip_axes[:] = robot.tip_in_last[:3, :3].T
    arm.scale[:n], arm.reach_m = robot.torque_scale, robot.lever_m[0]
    source.torque_lag_s, source.lacks_gravity = model.torque_lag_s, bool(model.torque_lacks_gravity)


def _pack_drives(setup: Setup, model: Model) -> None:
    drives, n = setup.drives, model.robot.n
    drives.coefficients[:, :n] = model.drive
    drives.ripple_per_rad[:n] = model.ripple_per_rad
    unloaded, up, down = (model.stiction(np.full(n, load)) for load in (0.0, 1.0, -1.0))
    drives.stiction[:n], drives.wander[:n] = unloaded, model.wander
    drives.unseen_stiction[:n] = model.unseen_stiction
    drives.stiction_added_load[:n] = LOAD_FRICTION * unloaded.clip(0) / model.robot.torque_scale
    drives.stiction_load[:n] = (up + down) / 2 - unloaded
    drives.stiction_signed_load[:n] = (up - down) / 2
    setup.arm.velocity_noise[:n] = model.velocity_noise
    setup.coverage.gravity_covariance[: 6 * n, : 6 * n] = model.gravity_covariance


def pack_masses(setup: Setup, model: Model, sensor: SensorFit | None) -> None:
    setup.arm.inertial[: model.robot.n] = model.inertial
    setup.source.omitted[: model.robot.n] = model.omitted[:, :4]
    setup.coverage.added_load[:] = added = model.added_load[:4]
    heavy = min(1.0, abs(added[0]) / (HEAVY_LOAD_SHARE * model.robot.mass_kg))
    setup.coverage.added_jolt = HEAVY_JOLT * heavy
    setup.coverage.added_breakaway = HEAVY_BREAKAWAY * heavy
    setup.arm.droppable_kg = droppable_kg(model)
    setup.mounting.load_kg, setup.mounting.points[1] = wrist.carried(model, sensor)


def _pack_thresholds(setup: Setup, thresholds: Thresholds) -> None:
    tuning, n = setup.tuning, setup.arm.n
    if "steady" not in thresholds.bands:
        raise InputError("calibration", "it is damaged: it has no steady threshold", RECALIBRATE)
    tuning.is_learned = any(thresholds.coverage.speed_forward + thresholds.coverage.gravity_sigma)
    tuning.band_on[:] = tuning.resting_floor[:] = 0
    tuning.lone_factor[:] = 1.0
    tuning.second_joint_weight = thresholds.second_joint_weight or 0.0
    tuning.contact_floor[:] = tuning.collision_floor[:] = np.inf
    for band in Band:
        if (learned := thresholds.bands.get(band.name.lower())) is None:
            continue
        tuning.band_on[band], tuning.lone_factor[band] = 1, learned.lone_factor or 1.0
        tuning.contact_floor[band, :n] = shaped(learned.contact_floor, "contact_floor", n)
        tuning.collision_floor[band, :n] = shaped(learned.collision_floor, "collision_floor", n)
        if band >= FIRST_TAPPED_BAND:
            setup.filters.taps[band, :, :n] = shaped(learned.taps, "taps", BANK_STAGES, n)
            # A filter that is quick to see a rise also magnifies a step, as when stiction shifts.
            magnified = (setup.filters.taps[band, :, :n].sum(axis=0) - 1).clip(0)
            tuning.resting_floor[band, :n] = (
                RESTING_SHARE * magnified * tuning.collision_floor[band, :n]
            )
        for feature in Feature:
            slopes = learned.slopes.get(feature.name.lower(), [0.0] * n)
            tuning.slopes[band, feature, :n] = shaped(slopes, "slopes", n)
    for name in thresholds.coverage.__struct_fields__:
        getattr(setup.coverage, name)[:n] = shaped(getattr(thresholds.coverage, name), name, n)
    setup.source.frozen_s[:n] = shaped(thresholds.frozen_s, "frozen_s", n)
    stuck_s = shaped(thresholds.stuck_s or [0.0] * n, "stuck_s", n)
    # Where a torque may repeat for ever, so may a joint that stands while the others move.
    torque_repeats = bool(thresholds.stuck_s) and not stuck_s.any()
    setup.source.repeats_when_still = max(thresholds.frozen_s) > FROZEN_S or torque_repeats
    setup.source.stuck_s[:n] = np.where(stuck_s > 0, stuck_s, np.inf)
    covariance = shaped(thresholds.residual_covariance, "residual_covariance", n, n)
    if np.linalg.eigvalsh(covariance).min() <= 0:
        raise InputError("calibration", "it is damaged: a covariance is not one", RECALIBRATE)
    setup.fitting.covariance[:n, :n] = covariance


def pack_limits(setup: Setup, model: Model, thresholds: ThresholdSet) -> None:
    joints, n = [thresholds.joints[name] for name in model.robot.joints], model.robot.n
    setup.tuning.scale[:n] = [joint.scale for joint in joints]
    lever_m = np.where(model.robot.slides, 1.0, BODY_LEVER_SHARE * setup.arm.reach_m)
    most = setup.limits.ceiling_n * lever_m / setup.tuning.scale[:n].clip(1)
    setup.coverage.most_widening[:n] = most if setup.tuning.is_learned else np.inf
    setup.limits.force_n = thresholds.force_n or np.inf
    setup.limits.peak[:n] = [joint.peak_nm or np.inf for joint in joints]
    setup.limits.continuous[:n] = [joint.continuous_nm or np.inf for joint in joints]


def _pack_wrench(setup: Setup, model: Model, settings: Settings, sensor: SensorFit | None) -> None:
    """Under six joints cannot tell a moment from a force, so there is taken to be none."""
    robot, mounting = model.robot, setup.mounting
    setup.fitting.force_only = settings.detection.force_only or robot.n < 6
    setup.fitting.vague_share, mounting.enabled = PRIOR_SHARE, settings.sensor.enabled
    vague_n = VAGUE_WEIGHTS * robot.mass_kg * STANDARD_GRAVITY_M_S2
    setup.fitting.prior[:] = np.repeat([vague_n, vague_n * robot.lever_m[0]], 3) ** -2
    axes, mounting.points[0] = wrist.sensor_in_last(model, settings.sensor)
    mounting.axes[:], mounting.sigma[:] = axes.T, wrist.sigmas(model, sensor)
    mounting.bias[:] = sensor.bias if sensor else 0.0


def _pack_settings(setup: Setup, settings: Settings) -> None:
    setup.limits.ceiling_n = settings.detection.ceiling_n
    setup.limits.window_s = settings.limits.continuous_window_s
    setup.stopping = mask(Cause) if settings.detection.stop_on_contact else STOPPING
    setup.source.timeout_s = settings.detection.timeout_s or 0.0
    setup.halt_timeout_s = settings.stop.halt_timeout_s
    setup.recovery.joint_speed_rad_s = settings.recovery.joint_speed_rad_s
    setup.recovery.tool_speed_m_s = settings.recovery.tool_speed_m_s
