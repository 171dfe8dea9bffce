"""Tells a torque that a model gave from one that was measured.

A model that is fed the measured motion passes on that motion's noise, and has none of its own.
One that is fed the planned motion has no noise at all, but neither has a well filtered sensor.
So it must also fit a model of its kind almost exactly, or jump where the friction turns round.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.doctor.channels import resolution
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.commission.doctor.smoothing import STEP_S
from torquewatch.monitor.commission.doctor.trial import TURNING_RAD_S, Trial, rms
from torquewatch.records import Array, Mask, Recording

# Both are shares of the torque's RMS, as a median over the joints. Real motor currents have a noise
# of over 0.002, and real torques that were filtered at 5 Hz still an error of over 0.0045.
MOST_NOISE, MOST_ERROR = 0.001, 0.0035
# Of its noise, what the motion's noise leaves unexplained. An M0609's current, which its
# controller drives from the measured speed, leaves as little as 0.04.
OWN_NOISE_SHARE = 0.005
# A filtered torque's usual ripple is over 0.1 of its largest.
SHARP = 0.02
# A heavily loaded joint fits well in any case, so with fewer than these the error must be less.
ENOUGH_JOINTS, MOST_ERROR_OF_FEW = 3, 0.0012
# It passes white noise unchanged, and spreads the steps of a planned motion over few samples.
FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
SLIDING_SPEEDS = (1e-9, 0.002, 0.01, 0.05)
MAX_PLACES, LEAST_ROWS = 500, 50
REWEIGHTINGS = 8
# A noise is not told from rounding unless it is this many times as large.
PLAIN_NOISE = 30.0


@dataclass(frozen=True)
class _Noise:
    """Per joint, in shares of the torque's RMS.

    Attributes:
        whole: the usual size of its ripple, of which the motion's noise does not explain `own`.
        rounding: the ripple that its resolution alone gives.
        jump: the size of its rare, largest ripples.
        moves: whether these are of the joint's motion, not its rest.
    """

    whole: Array
    own: Array
    rounding: Array
    jump: Array
    moves: Mask


def find_computed(runs: Sequence[Recording], trial: Trial, period_s: float) -> Finding | None:
    """The runs are in SI, with the torques of the trial."""
    noise = _noise(runs, trial.model, period_s)
    plain, moves = noise.whole > PLAIN_NOISE * noise.rounding, noise.moves
    own = (noise.own - noise.rounding).clip(0)
    is_quiet = _median(own[moves]) <= MOST_NOISE
    if 2 * plain.sum() >= len(plain) and _median(own[plain] / noise.whole[plain]) < OWN_NOISE_SHARE:
        seen = "their noise is just that of the measured motion"
    elif is_quiet and _fits_exactly(trial, moves):
        seen = "they have no noise, and follow exactly from the motion"
    elif is_quiet and _median((noise.whole + noise.rounding)[moves] / noise.jump[moves]) < SHARP:
        seen = "they have no noise, and yet jump as no filtered signal does (or are interpolated)"
    else:
        return None
    return Finding(
        Code.COMPUTED,
        None,
        f"The torques come from a model, not from a measurement: {seen}. A contact would not show "
        "in them. Record the torque sensors or the motor currents instead. A simulator without "
        "torque noise looks the same: add some to have its log checked.",
    )


def _median(values: Array) -> float:
    return float(np.median(values)) if len(values) else np.inf


def _noise(runs: Sequence[Recording], model: Model, period_s: float) -> _Noise:
    spacing, n = max(1, round(STEP_S / period_s)), model.robot.n
    places = [
        np.arange(1, len(run) - 4 * spacing - 1, spacing)[:, None] + spacing * np.arange(5)
        for run in runs
    ]
    active = [rows[_moving(run, rows).any(axis=1)] for run, rows in zip(runs, places, strict=True)]
    places = active if sum(map(len, active)) >= LEAST_ROWS else places
    stride = 1 + sum(map(len, places)) // MAX_PLACES
    parts = [_ripples(run, rows[::stride], model) for run, rows in zip(runs, places, strict=True)]
    ripples, moving = (np.concatenate(part) for part in zip(*parts, strict=True))
    sizes, moves = np.full((4, n), 1e-30), moving.sum(axis=0) >= LEAST_ROWS
    jumps = (
        np.vstack([np.diff(run.tau[::spacing], 4, axis=0) for run in runs]) * FOURTH_DIFFERENCE[0]
    )
    for j, tau in enumerate(np.vstack([run.tau for run in runs]).T):
        ripple = ripples[moving[:, j] if moves[j] else slice(None), j]
        if len(ripple) < LEAST_ROWS or np.ptp(tau) < 1e-9 * model.robot.torque_scale[j]:
            moves[j] = False
            continue
        whole, own = (
            np.quantile(np.abs(ripple[:, -1]), 0.7),
            _median_error(ripple[:, :-1], ripple[:, -1]),
        )
        jump = np.quantile(np.abs(jumps[:, j]), 0.995)
        sizes[:, j] += np.array([whole, own, resolution(tau) / 4, jump]) / rms(tau)
    whole, own, rounding, jump = sizes
    return _Noise(whole, own, rounding, jump, moves)


def _moving(run: Recording, rows: np.ndarray) -> np.ndarray:
    travel = np.abs(run.q[rows[:, -1]] - run.q[rows[:, 0]])
    return np.asarray(travel > TURNING_RAD_S * (run.t[rows[:, -1:]] - run.t[rows[:, :1]]))


def _ripples(run: Recording, rows: np.ndarray, model: Model) -> tuple[Array, np.ndarray]:
    """Return the ripple of all that a model might use and last of the torque, (places, n, terms),
    and which joints move there."""
    dq = np.gradient(run.q, run.t, axis=0) if run.dq is None else run.dq
    steps, at = np.diff(dq, axis=0) / np.diff(run.t)[:, None], rows.ravel()
    q, speed = run.q[at], dq[at]
    accelerations = 0 * q, steps[at - 1], steps[at], np.gradient(dq, run.t, axis=0)[at]
    terms = [model.rigid.torques(model.inertial, q, speed, ddq) for ddq in accelerations]
    terms.append(model.rigid.torques(model.inertial, q, 0 * q, 0 * q))
    terms += [*accelerations[1:], speed, *(np.tanh(speed / v) for v in SLIDING_SPEEDS), run.tau[at]]
    values = np.stack(terms, axis=-1).reshape(*rows.shape, model.robot.n, len(terms))
    return np.einsum("k,pkjt->pjt", FOURTH_DIFFERENCE, values), _moving(run, rows)


def _fits_exactly(trial: Trial, joints: Mask) -> bool:
    """Whether some masses and friction explain these joints' torques."""
    regressors, errors = trial.model.rigid.regressors(*trial.states), []
    for j in map(int, np.flatnonzero(joints)):
        rows = np.abs(trial.states[1][:, j]) > TURNING_RAD_S
        rows &= np.abs(trial.smoothed.sliding[:, j]) > 0.9
        if rows.sum() >= LEAST_ROWS:
            columns = np.hstack([regressors[:, j], trial.drive_columns(j)])[rows]
            basis, sizes, _ = np.linalg.svd(columns, full_matrices=False)
            error = _median_error(basis[:, sizes > 1e-5 * sizes[0]], trial.tau[rows, j])
            errors.append(error / float(rms(trial.tau[:, j]) + 1e-30))
    return _median(np.array(errors)) < (
        MOST_ERROR if len(errors) >= ENOUGH_JOINTS else MOST_ERROR_OF_FEW
    )


def _median_error(columns: Array, target: Array) -> float:
    """Of a fit by least absolute errors, which a planned motion's few steps do not pull."""
    errors = np.abs(target)
    for _ in range(REWEIGHTINGS):
        weights = 1 / np.sqrt(errors + 0.1 * np.median(errors) + 1e-30)
        fitted = np.linalg.lstsq(columns * weights[:, None], target * weights, rcond=1e-9)[0]
        errors = np.abs(target - columns @ fitted)
    return float(np.median(errors))
