"""Weighs a payload from what it adds to the torque of a calibrated arm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.fitting.identify import SMOOTHING_POLE
from torquewatch.monitor.commission.fitting.stretches import Stretch, all_stretches
from torquewatch.monitor.kernel.estimate.drive import Term
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import Array, Recording

# A load changes friction too, so the fit is repeated with the load in the model.
ROUNDS = 4
MAX_ROWS = 6000
# Model error changes with the pose, so travel brings new readings and waiting does not.
TRAVEL_PER_READING = 0.3
# In shares of the torque scale, of the friction, of the stiction, and of the reach.
LEAST_ERROR, OFFSET_DRIFT = 0.001, 0.003
FRICTION_DRIFT = 0.15
STICTION_SIGMA = 0.6
CENTRE_SIGMA = 0.15
# A result is given if its sigma is within this share of the arm's mass, or of its own.
KNOWN_OF_ARM, KNOWN_OF_LOAD = 0.008, 0.08
SIGNIFICANT_SIGMAS = 3.0


@dataclass(frozen=True)
class Weighing:
    """All that the tool holds. What the motion cannot tell is None; sigmas are one deviation."""

    mass_kg: float | None
    sigma_kg: float
    centre_m: list[float] | None
    centre_sigma_m: list[float] | None


def weigh(recordings: Sequence[Recording], model: Model, *, estimate_velocity: bool) -> Weighing:
    robot, stretches = model.robot, all_stretches(recordings, model, estimate_velocity)
    load = robot.about_tip(model.held)
    for _ in range(ROUNDS):
        step, covariance = _fit(stretches, model, load)
        load = load + step
        model = model.carrying(robot.payload_of(load))
    mass_kg, sigma_kg = float(load[0]), float(np.sqrt(covariance[0, 0]))
    if sigma_kg > max(KNOWN_OF_ARM * robot.mass_kg, KNOWN_OF_LOAD * abs(mass_kg)):
        return Weighing(None, sigma_kg, None, None)
    if mass_kg < SIGNIFICANT_SIGMAS * sigma_kg:
        return Weighing(mass_kg, sigma_kg, None, None)
    centre, to_tip = load[1:] / mass_kg, robot.tip_in_last[:3, :3].T
    spread = to_tip @ np.column_stack([-centre, np.eye(3)]) / mass_kg
    sigmas = np.sqrt(np.diag(spread @ covariance @ spread.T))
    return Weighing(mass_kg, sigma_kg, (to_tip @ centre).tolist(), sigmas.tolist())


def _observe(stretches: Sequence[Stretch], model: Model) -> dict[str, Array]:
    """Return smoothed rows, each (rows, n), and for each the seconds that it stands for."""
    names = ("q", "dq", "centred", "friction", "sticking", "slack", "gravity")
    parts: dict[str, list[Array]] = {name: [] for name in (*names, "ddq", "seconds")}
    stride = 1 + sum(int(one.usable_bins.sum()) for one in stretches) // MAX_ROWS
    for stretch in stretches:
        seen = stretch.trace(model, default_thresholds(model.robot), "dt", "terms", *names)
        seen["ddq"], dt = seen["terms"][:, Term.ROTOR], stretch.all_bins(seen["dt"])
        share, kept = dt / max(dt.sum(axis=1).mean(), 1e-12), stretch.usable_bins
        for name in (*names, "ddq"):
            values = stretch.all_bins(seen[name])
            # What holds a derivative is weighed by its step, so that jitter cancels.
            noisy = name in ("ddq", "centred")
            binned = np.einsum("bs,bsj->bj", share, values) if noisy else values[:, -1]
            if name == "q":
                binned = np.where(model.robot.wraps, np.unwrap(binned, axis=0), binned)
            smooth = lfilter([1 - SMOOTHING_POLE], [1, -SMOOTHING_POLE], binned - binned[0], axis=0)
            parts[name].append((smooth + binned[0])[kept][::stride])
        parts["seconds"].append(stride * dt.sum(axis=1)[kept][::stride])
    return {name: np.concatenate(values) for name, values in parts.items()}


def _fit(stretches: Sequence[Stretch], model: Model, load: Array) -> tuple[Array, Array]:
    """Return what to add to the load, and its covariance, the calibration's own included."""
    robot, n, seen = model.robot, model.robot.n, _observe(stretches, model)
    rigid = model.rigid.regressors(seen["q"], seen["dq"], seen["ddq"])
    per_load = rigid[:, :, -10:] @ robot.load_basis * (1 + model.drive[Term.GRAVITY_GAIN, :, None])
    own, sliding = np.eye(n) * np.ones((len(rigid), 1, 1)), 1 - seen["sticking"]
    columns = np.dstack([per_load, own, own * (sliding * seen["friction"])[:, :, None]])
    moment = CENTRE_SIGMA * robot.lever_m[0] * (abs(load[0]) + 0.01 * robot.mass_kg)
    drifts = OFFSET_DRIFT * robot.torque_scale, np.full(n, FRICTION_DRIFT)
    prior = np.hstack([robot.mass_kg, [moment] * 3, *drifts]) ** -2
    # The prior is on the load as a whole, not on this step.
    pull = -prior * np.append(load, np.zeros(2 * n))
    error = -seen["centred"]
    for _ in range(2):
        weighted = columns * _weights(seen, error, model)[:, :, None]
        covariance = np.linalg.inv(np.einsum("rja,rjb->ab", weighted, columns) + np.diag(prior))
        fitted = covariance @ (np.einsum("rja,rj->a", weighted, -seen["centred"]) + pull)
        error = -seen["centred"] - columns @ fitted
    static = rigid.reshape(len(rigid), n, n, 10)[..., :4].reshape(len(rigid), n, -1)
    static = np.dstack([static, own, own * seen["gravity"][:, :, None]])
    carried = covariance[:4] @ np.einsum("rja,rjb->ab", weighted, static)
    return fitted[:4], covariance[:4, :4] + carried @ model.gravity_covariance @ carried.T


def _weights(seen: dict[str, Array], error: Array, model: Model) -> Array:
    """All the rows in which a joint sticks count as one reading, blurred by its stiction."""
    seconds, least = seen["seconds"][:, None], LEAST_ERROR * model.robot.torque_scale
    resting = seconds * (seen["sticking"] > 0.2)
    moving = seconds - resting
    weights = np.zeros_like(error)
    travel = (moving * np.abs(seen["dq"])).sum(axis=0)
    for part, readings in ((moving, travel / TRAVEL_PER_READING), (resting, 1.0)):
        share = part / (part.sum(axis=0) + 1e-12)
        variance = (share * (error**2 + (STICTION_SIGMA * seen["slack"]) ** 2)).sum(axis=0)
        weights += share * readings / (variance + least**2)
    return weights
