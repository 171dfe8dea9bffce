"""Tells a base that accelerates, as on a rail or a vehicle, from things that touch the arm.

Such a base adds to gravity, so it loads each joint by all the mass beyond it. It does so along one
line, and as often one way as the other, since it brakes as much as it speeds up.
"""

import numpy as np

from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.monitor.commission.doctor.findings import Code, Finding
from torquewatch.monitor.commission.doctor.trial import SIGMAS_PER_MEDIAN, Trial
from torquewatch.records import Array

TURNS = np.radians(np.arange(0, 180, 5))
# Along the base's axes: each way in its own plane, and straight up.
DIRECTIONS = np.column_stack([[np.cos(TURNS), np.sin(TURNS), 0 * TURNS], [0, 0, 1]])
# An error stands out at this many sigmas a joint, and a direction explains it at this share of it.
PLAIN_SIGMAS, EXPLAINED = 2.0, 0.85
LEAST_SIGMA_SHARE, REFITS = 0.002, 6
# It must explain this share of the log, and so many times what a force on the tool does.
LEAST_SHARE, CLEARLY_MORE = 0.04, 3.0
# Of its rows, so many go each way.
EACH_WAY = 0.3
PLAUSIBLE_M_S2 = (0.5, 6.0)


def find_moving_base(trial: Trial) -> list[Finding]:
    model, n = trial.model, trial.model.robot.n
    if not trial.has_motion:
        return []
    errors, sigmas = map(np.array, zip(*(_error(trial, j) for j in range(n)), strict=True))
    errors = errors.T / sigmas
    is_plain = np.linalg.norm(errors, axis=1) > PLAIN_SIGMAS * np.sqrt(n)
    if is_plain.mean() < LEAST_SHARE:
        return []
    errors, q = errors[is_plain], trial.states[0][is_plain]
    per_axis = [gravity_torques(model.robot, model.inertial, -axis, q) for axis in np.eye(3)]
    per_force = np.array([model.rigid.torque_per_force(pose) for pose in q])
    sizes, along = _best_line(errors, np.stack(per_axis, axis=-1) / sigmas[:, None])
    forces, _ = _best_line(errors, per_force / sigmas[:, None])
    # Where the arm has hardly a lever, only an absurd acceleration explains an error.
    sizes = sizes[(PLAUSIBLE_M_S2[0] < np.abs(sizes)) & (np.abs(sizes) < PLAUSIBLE_M_S2[1])]
    if len(sizes) < max(LEAST_SHARE * len(is_plain), CLEARLY_MORE * len(forces)):
        return []
    if not EACH_WAY < (sizes > 0).mean() < 1 - EACH_WAY:
        return []
    size = np.median(np.abs(sizes))
    text = (
        f"The base seems to speed up and brake at about {size:.1f} m/s2, along "
        f"{(along.round(1) + 0.0).tolist()} of its own axes, as on a rail or a vehicle. That looks "
        "like a collision. Move it more gently, or let the program name a profile meanwhile."
    )
    return [Finding(Code.MOVING_BASE, None, text)]


def _error(trial: Trial, j: int) -> tuple[Array, float]:
    """Return a joint's error and its usual size, by a fit that large errors do not pull."""
    loads = trial.load_torques[:, j]
    signalled = trial.signalled_kg * loads[:, :1]
    columns = np.column_stack([trial.rigid[:, j], trial.drive_columns(j), loads, signalled])
    tau, weights = trial.tau[:, j], np.ones(len(columns))
    least = LEAST_SIGMA_SHARE * float(trial.model.robot.torque_scale[j])
    for _ in range(REFITS):
        fitted = np.linalg.lstsq(columns * weights[:, None], tau * weights, rcond=1e-6)[0]
        error = tau - columns @ fitted
        sigma = max(SIGMAS_PER_MEDIAN * float(np.median(np.abs(error))), least)
        weights = 1 / np.hypot(1, error / sigma)
    return error, sigma


def _best_line(errors: Array, per_axis: Array) -> tuple[Array, Array]:
    """Return the size of each error that the best direction explains, and that direction.

    Args:
        errors, per_axis: (rows, n) and (rows, n, 3).
    """
    torques = per_axis @ DIRECTIONS
    along, squares = np.einsum("kj,kjd->kd", errors, torques), (torques**2).sum(axis=1)
    beyond = along**2 / (squares * (errors**2).sum(axis=1, keepdims=True) + 1e-30) - EXPLAINED
    best = beyond.clip(0).sum(axis=0).argmax()
    rows = beyond[:, best] > 0
    return along[rows, best] / squares[rows, best], DIRECTIONS[:, best]
