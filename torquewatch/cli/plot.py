"""Residuals against thresholds, in memory that does not grow with the log."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torquewatch.cli import images
from torquewatch.monitor.arm.robot import Robot
from torquewatch.monitor.build.engine import Signals
from torquewatch.records import Array, Event, EventKind
from torquewatch.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 3000
COLOURS = {
    EventKind.CONTACT: "#e69f00",
    EventKind.COLLISION: "#d7191c",
    EventKind.PAYLOAD_CHANGE: "#7b3294",
    EventKind.TORQUE_LIMIT: "#008b8b",
    EventKind.FAULT: "#000000",
}
# What a point holds for each joint. Three more columns hold each axis of the force and its sigma,
# and the last holds the stopping force.
TIME, RESIDUAL, THRESHOLD, SHARE = range(4)


class ResidualPlot:
    """Shows for each joint the band that is nearest its threshold.

    Neighbouring samples merge into the one that came nearest, so no crossing is thinned away.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._points = self._waiting = np.empty((0, 4, robot.n + 4))
        self._samples_a_point = 1

    def add(self, signals: Signals) -> None:
        watched, n = signals["settled"] > 0, self._robot.n
        residual = signals["residual"][watched, :, :n]
        threshold = signals["threshold"][watched, :, :n]
        share = np.abs(residual) / np.maximum(threshold, 1e-12)
        band = share.argmax(axis=1)[:, None]
        nearest = [np.take_along_axis(v, band, axis=1) for v in (residual, threshold, share)]
        t = np.broadcast_to(signals["t"][watched, None, None], band.shape)
        force, sigma = (signals[name][watched, :1] for name in ("wrench", "wrench_sigma"))
        axes = np.hstack([t[:, :, [0] * 3], force, sigma, np.abs(np.nan_to_num(force))])
        stopping_n = np.where(signals["muted"], np.nan, signals["stopping_force_n"])[watched]
        stopping = np.hstack([t[:, :, :1], *[stopping_n[:, None, None]] * 3])
        columns = np.dstack([np.hstack([t, *nearest]), axes, stopping])
        samples = np.concatenate([self._waiting, columns])
        whole = len(samples) - len(samples) % self._samples_a_point
        merged, self._waiting = _merge(samples[:whole], self._samples_a_point), samples[whole:]
        self._points = np.concatenate([self._points, merged])
        while len(self._points) > MAX_POINTS:
            even = len(self._points) // 2 * 2
            self._points = np.concatenate([_merge(self._points[:even], 2), self._points[even:]])
            self._samples_a_point *= 2

    def save(self, path: str, title: str, events: Sequence[Event], ceiling_n: float) -> None:
        points = np.concatenate([self._points, self._waiting])
        figure, panels = images.new_figure(self._robot.n + 2, 1, 1.35)
        for j, (panel,) in enumerate(panels[:-2]):
            self._draw_joint(panel, j, points[:, :, j], events)
        _draw_force(panels[-2, 0], points[:, :, -4:-1])
        _draw_stopping_force(panels[-1, 0], points[:, :, -1], ceiling_n)
        images.save(figure, path, Path(title).name)

    def _draw_joint(self, panel: "Axes", j: int, points: Array, events: Sequence[Event]) -> None:
        t, residual, threshold = points[:, TIME], points[:, RESIDUAL], points[:, THRESHOLD]
        panel.fill_between(t, -threshold, threshold, color="#dde5ec", lw=0, label="allowed")
        panel.plot(t, residual, color="#1f5f99", lw=0.6, label="residual nearest its threshold")
        for kind, colour in COLOURS.items():
            if starts := [event.start_s for event in events if event.kind == kind]:
                edge = panel.get_xaxis_transform()
                panel.vlines(
                    starts, 0, 1, transform=edge, color=colour, lw=0.8, label=kind, zorder=1
                )
        name = printable(self._robot.joints[j])
        panel.set_ylabel(f"{name}\n[{self._robot.unit(j)}]", parse_math=False, fontsize=9)


def _draw_force(panel: "Axes", points: Array) -> None:
    for axis, (t, force, sigma, _) in zip("xyz", points.T, strict=True):
        (line,) = panel.plot(t, force, lw=0.7, label=axis)
        band = force - 2 * sigma, force + 2 * sigma
        panel.fill_between(t, *band, color=line.get_color(), alpha=0.15, lw=0)
    panel.set_ylabel("force on the tool\n[N], two sigma", fontsize=9)
    panel.legend(loc="upper right", ncols=3, fontsize=8)


def _draw_stopping_force(panel: "Axes", points: Array, ceiling_n: float) -> None:
    panel.plot(points[:, TIME], points[:, SHARE], color="#1f5f99", lw=0.8)
    panel.axhline(ceiling_n, color="#556472", lw=0.8, ls="--", label="ceiling")
    # A moment with no lever on the joints must not flatten all the rest.
    panel.set_ylim(0, 1.1 * min(np.nanmax(points[:, SHARE], initial=ceiling_n), 3 * ceiling_n))
    panel.set_ylabel("stopping force\n[N]", fontsize=9)
    panel.legend(loc="center right", fontsize=8)


def _merge(points: Array, size: int) -> Array:
    groups = points.reshape(-1, size, *points.shape[1:])
    nearest = groups[:, :, SHARE].argmax(axis=1)[:, None, None]
    return np.take_along_axis(groups, nearest, axis=1)[:, 0]
