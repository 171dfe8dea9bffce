"""From recordings of ordinary motion to a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import msgspec
import numpy as np

from torquewatch.config.calibration import BandTuning, Calibration, Thresholds, Tuning
from torquewatch.config.calibration_report import Report
from torquewatch.config.calibration_work import LearnedWork, Taught
from torquewatch.config.settings import Settings
from torquewatch.monitor.arm.model import Model, nominal_model
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.commission.assess import forces
from torquewatch.monitor.commission.calibrate import quality
from torquewatch.monitor.commission.calibrate.motion import describe_motion
from torquewatch.monitor.commission.calibrate.profiles import seen_in_profiles
from torquewatch.monitor.commission.calibrate.rehearsal import Rehearsal, Span
from torquewatch.monitor.commission.calibrate.sensor import fit_sensor
from torquewatch.monitor.commission.calibrate.stillness import stuck_after
from torquewatch.monitor.commission.calibrate.thresholds import Pair, coverage_of, learn_thresholds
from torquewatch.monitor.commission.calibrate.touches import labelled
from torquewatch.monitor.commission.calibrate.trial import tried
from torquewatch.monitor.commission.calibrate.verdict import sort_stops
from torquewatch.monitor.commission.calibrate.wander import wander_of
from torquewatch.monitor.commission.calibrate.work import Separated, separate_work
from torquewatch.monitor.commission.fitting.identify import identify
from torquewatch.monitor.commission.fitting.stretches import (
    Stretch,
    Survey,
    deal,
    survey,
)
from torquewatch.monitor.kernel.intake.constants import FROZEN_S
from torquewatch.monitor.setup.peak_limits import raised_limits
from torquewatch.records import Array, Recording

FROZEN_MARGIN = 2.0
# The starts and stops at the stations are left out of the fit with the work, and no two parts are
# the same. So the learned error grows by the share of the time that was left out, up to this.
WORK_MARGIN = 0.2
# The floors have room to spare, and get this share of that margin.
FLOOR_SHARE = 0.5
# The least contact threshold, as a share of a joint's stiction.
WORK_STICTION = 0.7
# Some controllers report a velocity that is noisier than their own positions imply.
CLEARLY_QUIETER = 0.85


@dataclass(frozen=True)
class _Fit:
    """`turns` are the thresholds, and then for each fold those that were learned without it."""

    surveys: list[Survey]
    period_s: float
    model: Model
    left_out: list[Pair]
    turns: list[Thresholds]

    @property
    def thresholds(self) -> Thresholds:
        return self.turns[0]

    @property
    def stretches(self) -> list[Stretch]:
        return [stretch for fold, _ in self.left_out for stretch in fold]

    @property
    def tunings(self) -> list[Tuning]:
        models = [self.model, *(model for _, model in self.left_out)]
        return [
            Tuning(dynamics=model.stored(), thresholds=thresholds)
            for model, thresholds in zip(models, self.turns, strict=True)
        ]

    @property
    def spans(self) -> list[list[Span]]:
        """Each fold's rows. What was left out of all of them goes with the rows before it."""
        spans: list[list[Span]] = [[] for _ in self.left_out]
        starts = sorted(
            (*one.start, k) for k, (fold, _) in enumerate(self.left_out) for one in fold
        )
        for index, one in enumerate(self.surveys):
            own = [(row, k) for recording, row, k in starts if recording == index] or [(0, 0)]
            edges = [0, *(row for row, _ in own[1:]), len(one.recording)]
            for (_, k), (first, end) in zip(own, pairwise(edges), strict=True):
                spans[k].append((index, slice(first, end)))
        return spans


def calibrate_recordings(
    recordings: Sequence[Recording],
    robot: Robot,
    settings: Settings,
    separated: Separated | None = None,
    taught: Sequence[Taught] = (),
) -> Calibration:
    """`separated` saves the search for the work, if the caller has made it.

    What an earlier calibration of this arm was `taught` is kept.
    """
    nominal = nominal_model(robot, settings)
    separated = separated or separate_work(recordings, nominal, settings)
    given = separated.given
    work = msgspec.structs.replace(separated.work, taught=list(taught))
    has_velocity = all(recording.dq is not None for recording in given)
    measured = _fit(separated, nominal, estimate_velocity=False) if has_velocity else None
    estimated = _fit(separated, nominal, estimate_velocity=True)
    if measured and _error_ratio(estimated, measured) < CLEARLY_QUIETER:
        measured = None
    if separated.has_work:
        measured = measured and _for_work(measured, separated, estimate_velocity=False)
        estimated = _for_work(estimated, separated, estimate_velocity=True)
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
        with_measured_velocity=measured.tunings[0] if measured else None,
        with_estimated_velocity=estimated.tunings[0],
        sensor=fit_sensor((measured or estimated).stretches, nominal, settings.sensor),
        peak_nm=raised_limits(robot, most_torque),
        work=msgspec.UNSET if work == LearnedWork() else work,
        report=_report(measured or estimated, nominal, settings, separated, most_torque),
    )
    return _rehearsed(calibration, measured or estimated, separated, settings)


def _rehearsed(
    bare: Calibration, fit: _Fit, separated: Separated, settings: Settings
) -> Calibration:
    """Give it its memory, and try each fold with what the other folds have taught."""
    robot, report, suspects = fit.model.robot, bare.report, separated.touches
    recordings, worked = separated.given, [one.contact for one in separated.recordings]
    rehearsal = Rehearsal(bare, labelled(recordings, suspects), robot, settings, worked)
    tuned = "with_measured_velocity" if bare.with_measured_velocity else "with_estimated_velocity"
    turns = (
        (rehearsal.without(msgspec.structs.replace(bare, **{tuned: tuning}), spans), spans)
        for tuning, spans in zip(fit.tunings[1:], fit.spans, strict=True)
    )
    trial = tried(turns, recordings, robot, settings)
    touches, false_stops = sort_stops(trial.stops, suspects, fit.model)
    profiles = list(seen_in_profiles(recordings, robot, bare, settings)) or msgspec.UNSET
    warnings = [*quality.warnings_on_touches(touches, report.usable_s), *report.warnings]
    report = msgspec.structs.replace(
        report,
        touches=touches,
        false_stops=false_stops,
        planted=trial.planted,
        profiles=profiles,
        warnings=warnings,
    )
    tuning = rehearsal.quieted(fit.tunings[0]) if separated.has_work else fit.tunings[0]
    return msgspec.structs.replace(rehearsal.calibration, report=report, **{tuned: tuning})


def _fit(separated: Separated, nominal: Model, *, estimate_velocity: bool) -> _Fit:
    recordings = [
        replace(one, dq=None) if estimate_velocity else one for one in separated.recordings
    ]
    surveys = survey(recordings, nominal, estimate_velocity)
    folds = deal(surveys, estimate_velocity, separated.apart)
    stretches = [stretch for fold in folds for stretch in fold]
    motion = describe_motion(stretches, nominal)
    prior = replace(nominal, velocity_noise=motion.velocity_noise)
    model, others = identify(folds, prior, motion.moved, separated.carried, separated.has_work)
    wander = wander_of(stretches, model)
    model, *others = (replace(one, wander=wander) for one in (model, *others))
    left_out = list(zip(folds, others, strict=True))
    unchanged_s = np.max([one.longest_unchanged_s for one in surveys], axis=0)
    frozen_s = np.maximum(FROZEN_S, FROZEN_MARGIN * unchanged_s)
    period_s = float(np.mean(np.concatenate([one.dt[one.usable] for one in surveys])))
    turns = learn_thresholds(model, left_out, motion, frozen_s, period_s)
    stuck_s = stuck_after(surveys).tolist()
    turns = [msgspec.structs.replace(thresholds, stuck_s=stuck_s) for thresholds in turns]
    return _Fit(surveys, period_s, model, left_out, turns)


def _for_work(fit: _Fit, separated: Separated, *, estimate_velocity: bool) -> _Fit:
    """The motion of the work has been seen too, and the memory holds the model's errors there."""
    seen = survey(separated.unmarked, fit.model, estimate_velocity)
    stretches = [stretch for fold in deal(seen, estimate_velocity) for stretch in fold]
    motion = describe_motion(stretches, fit.model)
    coverage, stiction = coverage_of(fit.model, stretches, motion, separated.carried)
    left_out = 1 - sum(one.usable_s for one in fit.surveys) / sum(one.usable_s for one in seen)
    turns, margin = [], float(np.clip(left_out, 0, WORK_MARGIN))
    for thresholds in fit.turns:
        bands = {name: _widened(band, margin, stiction) for name, band in thresholds.bands.items()}
        turns.append(msgspec.structs.replace(thresholds, bands=bands, coverage=coverage))
    return replace(fit, turns=turns, surveys=seen)


def _widened(band: BandTuning, margin: float, stiction: Array) -> BandTuning:
    """Work changes its pace and its loads, so no lighter touch can be told from friction."""
    lightest = np.maximum(band.contact_floor, WORK_STICTION * stiction)
    floors = np.array([lightest, band.collision_floor])
    contact, collision = ((1 + FLOOR_SHARE * margin) * floors).tolist()
    slopes = {name: np.multiply(own, 1 + margin).tolist() for name, own in band.slopes.items()}
    return msgspec.structs.replace(
        band, slopes=slopes, contact_floor=contact, collision_floor=collision
    )


def _most_torque(given: Sequence[Recording], fit: _Fit) -> Array:
    """The limits must allow for the loads that were taken off the torques."""
    torques = [
        fit.model.with_gravity(log[one.usable]) for log, one in zip(given, fit.surveys, strict=True)
    ]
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
