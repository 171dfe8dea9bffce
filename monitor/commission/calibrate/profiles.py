"""The forces and moments that recordings show in each profile that their program signals."""

from collections.abc import Iterator, Sequence

import numpy as np

from torquewatch.config.calibration import Calibration
from torquewatch.config.calibration_report import SeenInProfile
from torquewatch.config.settings import ForceBounds, Settings
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.arm.statics import torque_per_tool_wrench
from torquewatch.monitor.build.engine import Signals
from torquewatch.monitor.commission.calibrate.cycle import STEP_S
from torquewatch.monitor.commission.calibrate.rehearsal import lenient
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.kernel.estimate.constants import STICTION_SIGMA
from torquewatch.records import Array, Recording

# The prior's deviations. A moment counts as a force on this lever, so a force explains what it can.
FORCE_SIGMA_N, MOMENT_LEVER_M = 50.0, 0.02
QUANTILES = (0.02, 0.98)


def seen_in_profiles(
    recordings: Sequence[Recording], robot: Robot, calibration: Calibration, settings: Settings
) -> Iterator[SeenInProfile]:
    parts = [
        _traced(
            log, Monitor(robot, calibration, lenient(settings), has_velocity=log.dq is not None)
        )
        for log in recordings
        if log.profile is not None
    ]
    if not parts:
        return
    numbers, q, torque, sigma = map(np.concatenate, zip(*parts, strict=True))
    prior = np.diag(np.repeat([FORCE_SIGMA_N, FORCE_SIGMA_N * MOMENT_LEVER_M], 3) ** -2.0)
    for name, profile in settings.profiles.items():
        if profile.guiding or not (rows := numbers == profile.number).any():
            continue
        levers = torque_per_tool_wrench(robot, q[rows], profile.at_m) / sigma[rows, :, None]
        turned = levers.swapaxes(1, 2)
        wrench = np.linalg.solve(turned @ levers + prior, turned @ (torque / sigma)[rows, :, None])
        low, high = np.quantile(wrench[..., 0], QUANTILES, axis=0).round(1)
        axes = list(zip((low.clip(max=0) + 0.0).tolist(), high.clip(0).tolist(), strict=True))
        force, moment = (ForceBounds(x=x, y=y, z=z) for x, y, z in (axes[:3], axes[3:]))
        seconds = round(float(rows.sum() * STEP_S), 1)
        yield SeenInProfile(name=name, seconds=seconds, force_n=force, moment_nm=moment)


def _traced(log: Recording, monitor: Monitor) -> list[Array]:
    """Return the profile, the pose, the external torque and its standard error, step by step."""
    assert log.profile is not None
    n, blocks = monitor.model.robot.n, []
    noise = np.sqrt(np.diag(monitor.in_force.learned_thresholds.residual_covariance))

    def keep(seen: Signals) -> None:
        sigma = np.hypot(noise, STICTION_SIGMA * seen.slack[:, :n])
        usable, torque = (seen.settled > 0) & (seen.muted == 0), (seen.felt + seen.explained)[:, :n]
        blocks.append([usable, seen.dt.copy(), seen.q[:, :n].copy(), torque, sigma])

    monitor.run(log, keep)
    usable, dt, *signals = map(np.concatenate, zip(*blocks, strict=True))
    steps = usable & (np.diff(np.cumsum(dt) // STEP_S, prepend=-1) != 0)
    return [values[steps] for values in (log.profile.round(), *signals)]
