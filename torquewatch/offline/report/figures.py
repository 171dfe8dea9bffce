"""The report's plots, as PNG."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.ndimage import uniform_filter1d

from torquewatch.config.calibration_work import LearnedWork, LoadStation
from torquewatch.monitor.arm.model import Model
from torquewatch.monitor.commission.calibrate.places import inside
from torquewatch.monitor.commission.fitting.stretches import BIN_S, Stretch
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.places import kind_of
from torquewatch.records import Array, Recording
from torquewatch.terminal import printable

# Signals by name, a row for every `BIN_S` of usable data.
Seen = dict[str, Array]

SHOWN_S = 20.0
MAX_DOTS, MAX_PATH_DOTS = 3000, 20000
BLUE, GREY, ORANGE = "#1f5f99", "#9aa7b3", "#c45c00"


def observe(stretches: Sequence[Stretch], monitor: Monitor) -> Seen:
    names = ("q", "dq", "tau", "predicted", "friction", "gravity")
    rows: dict[str, list[Array]] = {name: [] for name in names}
    for stretch in stretches:
        traced = stretch.trace(monitor.model, monitor.in_force.learned_thresholds, "dt", *names)
        dt = traced["dt"][:, None]
        for name in ("tau", "predicted"):
            # A mean over time, in which the noise of short steps cancels.
            sums = (uniform_filter1d(v, 5 * stretch.stride, 0) for v in (dt * traced[name], dt))
            traced[name] = next(sums) / np.maximum(next(sums), 1e-9)
        for name in names:
            rows[name].append(stretch.bins(traced[name])[:, -1])
    return {name: np.concatenate(parts) for name, parts in rows.items()}


def usual_load(seen: Seen) -> Array:
    size = np.median(np.abs(seen["gravity"]), axis=0)
    return np.asarray(np.copysign(size, seen["gravity"].mean(axis=0)))


def torques(seen: Seen, model: Model) -> bytes:
    size = min(round(SHOWN_S / BIN_S), len(seen["dq"]))
    liveliness = np.cumsum(np.append(0, np.abs(seen["dq"]).sum(axis=1)))
    start = int((liveliness[size:] - liveliness[:-size]).argmax())
    figure, panels = _panels(model, columns=1, height=1.15)
    for j, panel in enumerate(panels):
        t = np.arange(size) * BIN_S
        panel.plot(t, seen["tau"][start : start + size, j], color=GREY, lw=2, label="measured")
        panel.plot(t, seen["predicted"][start : start + size, j], ORANGE, lw=0.8, label="predicted")
        panel.set(ylabel=model.robot.unit(j), xmargin=0)
    return _png(figure, "usable time [s]")


def friction(seen: Seen, model: Model, earlier: Model | None) -> bytes:
    figure, panels = _panels(model, columns=3, height=2.3)
    rows, load = (
        slice(None, None, 1 + len(seen["dq"]) // MAX_DOTS),
        usual_load(seen),
    )
    left = (seen["tau"] - seen["predicted"] + seen["friction"])[rows]
    speeds = np.outer(np.linspace(-1, 1, 400), np.abs(seen["dq"]).max(axis=0))
    for j, panel in enumerate(panels):
        panel.plot(seen["dq"][rows, j], left[:, j], ".", color=GREY, ms=1.5, label="measured")
        panel.set_ylabel(model.robot.unit(j))
    for of, style, label in ((model, "-", "model, at the median load"), (earlier, "--", "earlier")):
        if of is not None:
            curves = np.array([of.sliding_friction(dq, load) for dq in speeds])
            for j, panel in enumerate(panels):
                panel.plot(
                    speeds[:, j],
                    curves[:, j],
                    style,
                    color=BLUE if of is model else ORANGE,
                    label=label,
                )
    return _png(figure, "speed [rad/s or m/s]")


def coverage(seen: Seen, monitor: Monitor) -> bytes:
    covered = monitor.in_force.learned_thresholds.coverage
    figure, panels = _panels(monitor.model, columns=3, height=2.3)
    for j, panel in enumerate(panels):
        panel.plot(seen["q"][:, j], seen["dq"][:, j], ".", color=BLUE, ms=1.5, alpha=0.25)
        corner = covered.position_min[j], -covered.speed_backward[j]
        size = covered.position_max[j] - corner[0], covered.speed_forward[j] - corner[1]
        panel.add_patch(Rectangle(corner, *size, fill=False, color=ORANGE, label="covered"))
        panel.set_ylabel("m/s" if monitor.model.robot.slides[j] else "rad/s")
    return _png(figure, "position [rad or m]")


def stations(work: LearnedWork, recordings: Sequence[Recording], model: Model) -> bytes:
    """The path from above and from the side, in colour wherever a station is in force."""
    q = np.vstack([recording.q for recording in recordings])
    q = q[np.isfinite(q).all(axis=1)][:: 1 + len(q) // MAX_PATH_DOTS]
    tips = np.array([model.rigid.link_ends(pose)[-1] for pose in q])
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    views = {"From above": (0, 1), "From the side": (int(np.ptp(tips[:, :2], axis=0).argmax()), 2)}
    for panel, (view, axes) in zip(figure.subplots(1, 2), views.items(), strict=True):
        shown = list(axes)
        panel.plot(*tips[:, shown].T, ".", color=GREY, ms=1.5, label="path of the tip")
        panel.plot(0, 0, "k^", label="base")
        for number, station in enumerate(work.stations, 1):
            colour = BLUE if isinstance(station, LoadStation) else ORANGE
            panel.plot(*tips[inside(model, station.region, q)][:, shown].T, ".", color=colour, ms=5)
            x, y = np.array(station.region.tip_m)[shown]
            name = f"{number}. {kind_of(station)}"
            panel.annotate(name, (x, y), (8, 6), textcoords="offset points", color=colour)
        panel.set(xlabel=f"{'xyz'[axes[0]]} [m]", ylabel=f"{'xyz'[axes[1]]} [m]")
        panel.set_title(view, loc="left", fontsize=10)
        panel.set_aspect("equal", "datalim")
        panel.margins(0.12)
    return _png(figure, "")


def _panels(model: Model, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(model.robot.n / columns)
    figure = Figure(figsize=(11, 0.8 + height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, j + 1) for j in range(model.robot.n)]
    for panel, name in zip(panels, model.robot.joints, strict=True):
        panel.set_title(printable(name), loc="left", fontsize=10, parse_math=False)
    return figure, panels


def _png(figure: Figure, x_label: str) -> bytes:
    figure.supxlabel(x_label, fontsize=10)
    labelled = figure.axes[0].get_legend_handles_labels()
    figure.legend(*labelled, loc="outside upper right", ncols=3, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
