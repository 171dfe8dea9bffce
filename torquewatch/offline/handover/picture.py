"""The tool's path, coloured by the force of a clamp."""

import io
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, TwoSlopeNorm
from matplotlib.figure import Figure

from torquewatch.monitor.commission.assess.survey import EVERY_S
from torquewatch.monitor.commission.assess.verdict import Judge, Verdict
from torquewatch.offline.assessing import Study
from torquewatch.terminal import printable

SHOWN_S = 30.0
BLUE, RED = "#1f5f99", "#b3140e"
# Pale below the limit and dark above it, so that the step shows on a printer without colour too.
COLOURS = ListedColormap(
    [*colormaps["Blues"](np.linspace(0.25, 0.5, 64)), *colormaps["hot"](np.linspace(0.5, 0.1, 64))]
)


def path_picture(study: Study, image_format: str) -> bytes:
    """It is of the region that has the worst clamp."""
    k = [judge.name for judge in study.judges].index(study.result.worst.region)
    judge, verdict = study.judges[k], study.result.regions[k]
    figure = Figure(figsize=(10, 6.6), layout="constrained")
    panels = figure.subplot_mosaic([["top", "side"], ["time", "time"]], height_ratios=(2, 1))
    limit_n = verdict.allowed_held_n
    norm = TwoSlopeNorm(limit_n, 0, max(float(judge.held_n.max()), 1.5 * limit_n))
    across = int(np.ptp(judge.cycle.at_m[:, -1, :2], axis=0).argmax())
    for name, title, axes in (
        ("top", "From above", [0, 1]),
        ("side", "From the side", [across, 2]),
    ):
        lines = _draw_path(panels[name], judge, verdict, axes, norm)
        panels[name].set_title(title, fontsize=10)
    bar = figure.colorbar(lines, ax=[panels["top"], panels["side"]], label="held force [N]")
    bar.set_ticks(
        np.round([0, limit_n / 2, limit_n, norm.inverse(0.75), norm.inverse(1) - 0.5]).tolist()
    )
    _draw_forces(panels["time"], judge, verdict)
    title = f"The tool's path, by the worst clamp of a {printable(judge.name)} anywhere on the arm"
    figure.suptitle(title, parse_math=False)
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=130)
    return image.getvalue()


def _draw_path(
    panel: Axes, judge: Judge, verdict: Verdict, axes: list[int], norm: TwoSlopeNorm
) -> LineCollection:
    cycle = judge.cycle
    path, force_n = cycle.at_m[:, -1][:, axes], np.maximum(judge.held_n[:-1], judge.held_n[1:])
    # Where the path crosses itself, the higher force is drawn on top.
    starts = np.flatnonzero(np.diff(cycle.piece) == 0)
    starts = starts[force_n[starts].argsort()]
    segments = list(np.stack([path[starts], path[starts + 1]], axis=1))
    lines = LineCollection(segments, array=force_n[starts], cmap=COLOURS, norm=norm, lw=2.5)
    lines.set_capstyle("round")
    panel.add_collection(lines)
    panel.plot(0, 0, "s", color="#555")
    panel.annotate("base", (0, 0), (-6, -3), textcoords="offset points", ha="right", fontsize=8)
    ring = {"boxstyle": "circle,pad=0.2", "fc": "white"}
    for number, point in reversed(list(enumerate(verdict.gauge_points, 1))):
        x, y = np.take(point.at_m, axes)
        panel.plot(x, y, alpha=0)
        panel.text(x, y, str(number), ha="center", va="center", fontsize=8, bbox=ring)
    panel.set(xlabel=f"{'xyz'[axes[0]]} [m]", ylabel=f"{'xyz'[axes[1]]} [m]")
    panel.set_aspect("equal", "datalim")
    panel.margins(0.08)
    return lines


def _draw_forces(panel: Axes, judge: Judge, verdict: Verdict) -> None:
    cycle, count = judge.cycle, round(SHOWN_S / EVERY_S)
    longest = int(np.bincount(cycle.piece).argmax())
    own = np.flatnonzero(cycle.piece == longest)
    shown = own[max(min(judge.peak_n[own].argmax() - count // 2, len(own) - count), 0) :][:count]
    for name, force_n, limit_n, colour in (
        ("peak", judge.peak_n, verdict.allowed_peak_n, RED),
        ("held", judge.held_n, verdict.allowed_held_n, BLUE),
    ):
        panel.plot(cycle.t[shown], force_n[shown], color=colour, lw=1.2, label=name)
        panel.axhline(limit_n, color=colour, lw=0.8, ls="--", label="its limit")
    panel.set_xlabel(f"time in {printable(Path(cycle.logs[longest]).name)} [s]", parse_math=False)
    panel.set(ylabel="force [N]", xmargin=0, ylim=(0, None))
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize=9)
