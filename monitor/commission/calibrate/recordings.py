"""From recordings of ordinary motion to a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import msgspec
import numpy as np

from torquewatch.config.calibration import Calibration, Thresholds, Tuning
from torquewatch.config.calibration_report import Report
from torquewatch.config.calibration_work import LearnedWork
from torquewatch.config.settings import Settings
from torquewatch.monitor.arm.model import Model, nominal_model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.assess import forces
from torquewatch.monitor.commission.calibrate import quality
from torquewatch.monitor.commission.calibrate.motion import describe_motion
from torquewatch.monitor.commission.calibrate.rehearsal import Rehearsal
from torquewatch.monitor.commission.calibrate.sensor import fit_sensor
from torquewatch.monitor.commission.calibrate.stillness import stuck_after
from torquewatch.monitor.commission.calibrate.thresholds import Pair, coverage_of, learn_thresholds
from torquewatch.monitor.commission.calibrate.verdict import sort_stops
from torquewatch.monitor.commission.calibrate.work import Separated, separate_work
from torquewatch.monitor.commission.fitting.identify import identify
from torquewatch.monitor.commission.fitting.stretches import (
    Stretch,
    Survey,
    all_stretches,
    deal,
    survey,
)
from torquewatch.monitor.kernel.intake.constants import FROZEN_S
from torquewatch.monitor.setup.peak_limits import raised_limits
from torquewatch.records import Array, Recording

FROZEN_MARGIN = 2.0
# The starts and stops at the stations are left out of the fit with the work, and no two parts are
# the same, so the errors of production go beyond those that were learned.
WORK_MARGIN = 1.2
# Some controllers report a velocity that is noisier than their own positions imply.
CLEARLY_QUIETER = 0.8


@dataclass(frozen=True)
class _Fit:
    surveys: list[Survey]
    period_s: float
    model: Model
    left_out: list[Pair]
    thresholds: Thresholds

    @property
    def stretches(self) -> list[Stretch]:
        return [stretch for fold, _ in self.left_out for stretch in fold]

    @property
    def tuning(self) -> Tuning:
        return Tuning(dynamics=self.model.stored(), thresholds=self.thresholds)


def calibrate_recordings(
    recordings: Sequence[Recording],
    robot: Robot,
    settings: Settings,
    separated: Separated | None = None,
) -> Calibration:
    """`separated` saves the search for the work, if the caller has made it."""
    nominal = nominal_model(robot, settings)
    given, separated = recordings, separated or separate_work(recordings, nominal, settings)
    recordings, work = separated.recordings, separated.work
    has_velocity = all(recording.dq is not None for recording in recordings)
    measured = _fit(recordings, nominal, estimate_velocity=False) if has_velocity else None
    estimated = _fit([replace(one, dq=None) for one in recordings], nominal, estimate_velocity=True)
    if measured and _error_ratio(estimated, measured) < CLEARLY_QUIETER:
        measured = None
    if separated.has_work:
        measured = measured and _for_work(measured, separated.unmarked, estimate_velocity=False)
        estimated = _for_work(estimated, separated.unmarked, estimate_velocity=True)
    most_torque = _most_torque(given, measured or estimated)
    x, y, z = nominal.gravity_m_s2.tolist()
    calibration = Calibration(
        robot=robot.name,
        model_hash=robot.model_hash,
        joints=list(robot.joints),
        sliding_joints=list(compress(robot.joints, robot.slides)),
        gravity_m_s2=(x, y, z),
        tool=nominal.tool,
        payload=nominal.payload,
        torque_lag_s=nominal.torque_lag_s,
        torque_lacks_gravity=nominal.torque_lacks_gravity,
        sample_period_s=estimated.period_s,
        with_measured_velocity=measured.tuning if measured else None,
        with_estimated_velocity=estimated.tuning,
        sensor=fit_sensor((measured or estimated).stretches, nominal, settings.sensor),
        peak_nm=raised_limits(robot, most_torque),
        work=msgspec.UNSET if work == LearnedWork() else work,
        report=_report(measured or estimated, nominal, settings, separated, most_torque),
    )
    rehearsal = Rehearsal(calibration, given, robot, settings)
    calibration, report = rehearsal.calibration, calibration.report
    touches, false_stops = sort_stops(
        rehearsal.stops(), separated.touches, given, calibration.work or LearnedWork(), nominal
    )
    warnings = [*quality.warnings_on_touches(touches, report.usable_s), *report.warnings]
    report = msgspec.structs.replace(
        report, touches=touches, false_stops=false_stops, warnings=warnings
    )
    return msgspec.structs.replace(calibration, report=report)


def _fit(recordings: Sequence[Recording], nominal: Model, *, estimate_velocity: bool) -> _Fit:
    surveys = survey(recordings, nominal, estimate_velocity)
    folds = deal(surveys, estimate_velocity)
    motion = describe_motion([stretch for fold in folds for stretch in fold], nominal)
    prior = replace(nominal, velocity_noise=motion.velocity_noise)
    model, others = identify(folds, prior, motion.moved)
    left_out = list(zip(folds, others, strict=True))
    unchanged_s = np.max([one.longest_unchanged_s for one in surveys], axis=0)
    frozen_s = np.maximum(FROZEN_S, FROZEN_MARGIN * unchanged_s)
    period_s = float(np.mean(np.concatenate([one.dt[one.usable] for one in surveys])))
    thresholds = learn_thresholds(model, left_out, motion, frozen_s, period_s)
    thresholds = msgspec.structs.replace(thresholds, stuck_s=stuck_after(surveys).tolist())
    return _Fit(surveys, period_s, model, left_out, thresholds)


def _for_work(fit: _Fit, whole: Sequence[Recording], *, estimate_velocity: bool) -> _Fit:
    """The motion of the work has been seen too, and the memory holds the model's errors there."""
    stretches = all_stretches(whole, fit.model, estimate_velocity)
    coverage, _ = coverage_of(fit.model, stretches, describe_motion(stretches, fit.model))
    bands = {
        name: msgspec.structs.replace(tuning, lone_factor=WORK_MARGIN * (tuning.lone_factor or 1))
        for name, tuning in fit.thresholds.bands.items()
    }
    return replace(
        fit, thresholds=msgspec.structs.replace(fit.thresholds, bands=bands, coverage=coverage)
    )


def _most_torque(given: Sequence[Recording], fit: _Fit) -> Array:
    """The limits must allow for the loads that were taken off the torques."""
    torques = [log.tau[one.usable] for log, one in zip(given, fit.surveys, strict=True)]
    return np.asarray(np.abs(np.concatenate(torques)).max(axis=0))


def _error_ratio(one: _Fit, other: _Fit) -> float:
    first, second = (
        quality.allowed_error(fit.stretches, fit.model, fit.thresholds) for fit in (one, other)
    )
    return float(np.exp(np.mean(np.log(first / second))))


def _report(
    fit: _Fit, nominal: Model, settings: Settings, separated: Separated, most_torque: Array
) -> Report:
    robot, after = nominal.robot, quality.accuracy(fit.left_out)
    raised = raised_limits(robot, most_torque)
    usable_s = sum(one.usable_s for one in fit.surveys)
    return Report(
        recordings=[one.recording.name for one in fit.surveys],
        usable_s=usable_s,
        folds=len(fit.left_out),
        before=quality.accuracy([(fold, nominal) for fold, _ in fit.left_out]),
        after=after,
        sensitivity=forces.sensitivity(
            fit.stretches, fit.model, fit.thresholds, settings.detection.ceiling_n
        ),
        warnings=[
            *separated.warnings,
            *quality.warnings_on_data(fit.surveys, nominal.robot),
            *quality.warnings_on_limits(most_torque, raised, settings.limits.peak_nm, robot),
            *quality.warnings_on_fit(fit.thresholds, after, nominal.robot),
        ],
    )
