"""Learns a wrist sensor's bias and noise, and the load beyond it that nobody declared."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from torquewatch.config.calibration import SensorFit
from torquewatch.config.settings import SensorSettings
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.arm.wrist import USUAL_LEVER_M, sensor_in_last
from torquewatch.monitor.commission.calibrate.quality import SMOOTHING_POLE
from torquewatch.monitor.commission.fitting.stretches import BIN_S, Stretch
from torquewatch.monitor.setup.defaults import default_thresholds
from torquewatch.records import MAX_READING, Array

# Keeps one still pose from calling the bias a load. In rows' worth of evidence, per kg squared.
LOAD_RIDGE = 1e-3
LEAST_SIGMA_N = 0.05


def fit_sensor(
    stretches: Sequence[Stretch], model: Model, given: SensorSettings
) -> SensorFit | None:
    if any(stretch.recording.wrench is None for stretch in stretches):
        return None
    rows = np.concatenate([_rows(stretch, model, given) for stretch in stretches])
    rows = rows[(np.abs(rows) < MAX_READING).all(axis=(1, 2))]
    if len(rows) < 20:
        return None
    per_load, reading = rows[..., :4], rows[..., 4] - rows[..., :4] @ model.loads[-1, :4]
    columns = np.dstack([per_load, np.broadcast_to(np.eye(6), (len(rows), 6, 6))])
    weight = np.repeat([1.0, USUAL_LEVER_M**-2], 3)
    normal = np.einsum("ria,i,rib->ab", columns, weight, columns) / len(rows)
    pull = np.einsum("ria,i,ri->a", columns, weight, reading) / len(rows)
    fitted = np.linalg.solve(normal + np.diag([LOAD_RIDGE] * 4 + [0.0] * 6), pull)
    error = reading - columns @ fitted
    return SensorFit(
        undeclared=tuple(fitted[:4].tolist()),
        bias=tuple(fitted[4:].tolist()),
        sigma_n=max(float(error[:, :3].std(axis=0).max()), LEAST_SIGMA_N),
        sigma_nm=max(float(error[:, 3:].std(axis=0).max()), LEAST_SIGMA_N * USUAL_LEVER_M),
    )


def _rows(stretch: Stretch, model: Model, given: SensorSettings) -> Array:
    """(bins, 6, 5): what it would read per unit of mass and first moment, and what it does."""
    assert stretch.recording.wrench is not None
    axes, origin = sensor_in_last(model, given)
    seen = stretch.trace(model, default_thresholds(model.robot), "dt", "q", "dq")
    q, dq = (
        stretch.all_bins(seen["q"])[:, stretch.stride // 2],
        stretch.all_bins(seen["dq"]).mean(1),
    )
    step_s = np.maximum(stretch.all_bins(seen["dt"]).sum(axis=1), BIN_S / 10)[:, None]
    needed = model.rigid.last_link_regressors(q, dq, np.gradient(dq, axis=0) / step_s)[..., :4]
    force, moment = (
        -needed[:, :3],
        -needed[:, 3:] + np.cross(origin, needed[:, :3], axisb=1, axisc=1),
    )
    reading = stretch.all_bins(stretch.recording.wrench).mean(axis=1)[..., None]
    rows = np.dstack([np.hstack([axes.T @ force, axes.T @ moment]), reading])
    usable = stretch.usable_bins & np.isfinite(rows).all(axis=(1, 2))
    rows = rows[usable]
    smooth = lfilter([1 - SMOOTHING_POLE], [1, -SMOOTHING_POLE], rows - rows[:1], axis=0)
    return np.asarray(smooth + rows[:1])
