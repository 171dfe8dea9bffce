"""Plots as files. Matplotlib is slow to import, so that waits until one is drawn."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torquewatch.errors import InputError
from torquewatch.files import write_whole
from torquewatch.records import Array
from torquewatch.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from torquewatch.monitor.commission.trajectory.feasibility import Feasibility
    from torquewatch.simulation.reactions import Outcome
    from torquewatch.simulation.two_link import Case

FORMATS = ("png", "svg", "pdf")
LIMIT: dict[str, Any] = {"color": "#b3140e", "lw": 1.0, "ls": "--"}


def check_image_path(path: str) -> None:
    if Path(path).suffix[1:].lower() not in FORMATS:
        raise InputError(path, "this is not the name of an image", "End it in .png, .svg or .pdf")


def new_figure(rows: int, columns: int, row_height: float) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 1.4 + row_height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, sharex=True, squeeze=False)


def save(figure: "Figure", path: str, title: str) -> None:
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        if panel.get_legend() is None:
            entries |= dict(zip(*panel.get_legend_handles_labels()[::-1], strict=True))
    figure.legend(
        list(entries.values()), list(entries), loc="outside lower center", ncols=8, frameon=False
    )
    figure.suptitle(printable(title), parse_math=False)
    for panel in figure.axes:
        panel.margins(x=0)
        if (place := panel.get_subplotspec()) and place.is_last_row():
            panel.set_xlabel("time [s]")
    image = io.BytesIO()
    figure.savefig(image, format=Path(path).suffix[1:].lower(), dpi=110)
    write_whole(path, image.getvalue())


def draw_check(path: str, trial: "Feasibility", tool_speeds: Array | None) -> None:
    robot, motion, terms = trial.model.robot, trial.motion, trial.terms
    figure, panels = new_figure(robot.n + (tool_speeds is not None), 2, 1.35)
    uses = trial.breaches()
    for j, name in enumerate(robot.joints):
        torque, speed = panels[j]
        torque.plot(motion.t, terms.total[:, j], "k", lw=1.5, label="total")
        for term in ("inertia", "velocity", "gravity", "friction"):
            torque.plot(motion.t, getattr(terms, term)[:, j], lw=0.8, label=term)
        speed.plot(motion.t, motion.dq[:, j], "k", lw=1)
        torque.set_ylabel(f"{printable(name)}\n[{robot.unit(j)}]", parse_math=False, fontsize=9)
        speed.set_ylabel("m/s" if robot.slides[j] else "rad/s", fontsize=9)
        for use in (one for one in uses if one.joint == name and one.share > 0.4):
            if panel := {"peak_torque": torque, "speed": speed}.get(use.limit):
                panel.axhline(use.allowed, label="limit", **LIMIT)
            if use.is_over:
                (panel or torque).axvline(
                    use.t_s, color="#b3140e", lw=2, alpha=0.4, label="worst breach"
                )
    if tool_speeds is not None:
        (speed, allowed), (panel, unused) = tool_speeds, panels[-1]
        panel.plot(motion.t, speed, "k", lw=1)
        panel.plot(motion.t, allowed, **LIMIT)
        panel.fill_between(motion.t, speed, allowed, speed > allowed, color="#b3140e", alpha=0.3)
        panel.set_ylabel("tool [m/s]", fontsize=9)
        unused.set_visible(False)
        panels[-2, 1].tick_params(labelbottom=True)
    save(figure, path, "Feedforward torque and speed")


def draw_reactions(
    path: str, outcomes: Sequence["Outcome"], title: str, limits_n: tuple[float, float]
) -> None:
    figure, panels = new_figure(2, 2, 2.6)
    for panel in panels[:, 1]:
        panel.remove()
    zoom = figure.add_subplot(
        panels[0, 0].get_gridspec()[:, 1], title="The first 0.3 s", ylabel="force [N]"
    )
    for outcome, style in zip(outcomes, ("-", "--", "-.", ":", "-"), strict=False):
        panels[0, 0].plot(outcome.t, outcome.force_n, style, label=outcome.reaction)
        panels[1, 0].plot(outcome.t, 1000 * outcome.travel_m, style)
        zoom.plot(outcome.t[outcome.t < 0.3], outcome.force_n[outcome.t < 0.3], style)
    peak_n, held_n = limits_n
    for panel in (panels[0, 0], zoom):
        panel.axhline(peak_n, label="limit of the peak", **LIMIT)
        panel.axhline(held_n, label="limit of the held force", **LIMIT).set_linestyle(":")
    panels[0, 0].set_ylabel("force [N]")
    panels[1, 0].set_ylabel("tool past first touch [mm]")
    save(figure, path, title)


def draw_two_link(path: str, cases: Sequence["Case"]) -> None:
    figure, panels = new_figure(len(cases), 2, 1.7)
    for case, row in zip(cases, panels, strict=True):
        for panel, axis in zip(row, (0, 2), strict=True):
            force, sigma = case.force_n[:, axis], case.sigma_n[:, axis]
            if case.is_calibrated:
                band = force - 2 * sigma, force + 2 * sigma
                panel.fill_between(case.t, *band, color="#9fc1de", lw=0, label="two sigma")
            panel.plot(case.t, force, color="#1f5f99", lw=0.7, label="estimate")
            panel.axhline(case.true_n[axis], color="k", ls="--", lw=1, label="truth")
            edge = panel.get_xaxis_transform()
            panel.fill_between(
                case.t, 0, 1, np.isnan(force), color="#ddd", transform=edge, label="unknown"
            )
            panel.set(ylabel=f"F{'xyz'[axis]} [N]", ylim=case.true_n[axis] + np.array([-8, 8]))
        row[0].set_title(case.name, loc="left", fontsize=10)
    save(figure, path, "A simulated two-link arm passes a singularity under 10 N along x")
