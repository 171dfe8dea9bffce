"""`torquewatch simulate`."""

import json
from argparse import Namespace

import numpy as np

from torquewatch.cli import images
from torquewatch.cli.common import given_settings
from torquewatch.config.body import allowed_peak_n, body_region
from torquewatch.config.robots import read_urdf
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output
from torquewatch.loading import load_robot
from torquewatch.monitor.arm.mounting import urdf_from_base
from torquewatch.simulation.reactions import (
    AFTER_S,
    BRAKING_S,
    REACTIONS,
    Bench,
    Collision,
    Outcome,
)
from torquewatch.simulation.two_link import five_cases
from torquewatch.terminal import show, show_table, tell

SIMULATE_VERSION = 1
FORCES = ("peak_n", "held_n")
FIGURES = ("reaction", "detected_s", "peak_n", "remaining_n", "released_s", "over_limit")


def main(args: Namespace) -> int:
    if args.plot:
        images.check_image_path(args.plot)
        check_output(args.plot, [args.robot, args.config])
    result = _two_link(args) if args.study == "two-link" else _reactions(args)
    if args.json:
        print(json.dumps({"version": SIMULATE_VERSION, **result}, indent=1))
    if args.plot:
        tell(f"Wrote {args.plot}.")
    return 0


def _reactions(args: Namespace) -> dict[str, object]:
    settings = given_settings(args) or Settings()
    name, region = args.robot or settings.robot.urdf or "demo", body_region(args.body, settings)
    robot = load_robot(name, settings)
    if args.start is not None and len(args.start) != robot.n:
        raise InputError("--start", f"it has {len(args.start)} values", f"Give {robot.n}")
    tell("Calibrating the simulated arm, then running it into the obstacle five times.")
    urdf = urdf_from_base(read_urdf(name), name, settings.robot.base)
    bench = Bench(urdf, robot, settings, args.start and np.array(args.start))
    collision = Collision(region, not args.free, args.speed, args.delay)
    outcomes = [bench.collide(collision, reaction) for reaction in REACTIONS]
    title = (
        f"Simulated: {robot.name} hits a {'free' if args.free else 'clamped'} {args.body} at "
        f"{args.speed:g} m/s, and reacts {args.delay * 1000:g} ms after the monitor."
    )
    limits_n, stated = (allowed_peak_n(region), region.clamping_n), bench.stated(collision)
    if args.plot:
        images.draw_reactions(args.plot, outcomes, title, limits_n)
    if not args.json:
        show(title)
        _show_outcomes(outcomes)
        _show_verdict(outcomes, limits_n, stated)
    return {
        "reactions": [{key: getattr(one, key) for key in FIGURES} for one in outcomes],
        "reaction_s": args.delay,
        "allowed": dict(zip(FORCES, limits_n, strict=True)),
        "stated": stated and dict(zip(FORCES, stated, strict=True)),
    }


def _show_verdict(
    outcomes: list[Outcome], limits_n: tuple[float, float], stated: tuple[float, float] | None
) -> None:
    over = sum(one.over_limit for one in outcomes)
    show(
        f"The limits are {limits_n[0]:g} N at the peak and {limits_n[1]:g} N after. A limit is "
        f"exceeded in {over} of these {len(outcomes)} cases."
    )
    show(f"This arm brakes in {1000 * BRAKING_S:g} ms. A slower or a stiffer one presses harder.")
    if stated:
        show(
            f"For this stop, `torquewatch assess` states {stated[0]:.0f} N at the "
            f"peak and {stated[1]:.0f} N after."
        )


def _show_outcomes(outcomes: list[Outcome]) -> None:
    def ms(seconds: float | None) -> str:
        return "never" if seconds is None else f"{seconds * 1000:.0f} ms"

    show()
    show_table(
        ("reaction", "detected", "peak force", f"force after {AFTER_S:g} s", "released", "limits"),
        (
            (
                o.reaction,
                ms(o.detected_s),
                f"{o.peak_n:.0f} N",
                f"{o.remaining_n:.0f} N",
                ms(o.released_s),
                "OVER" if o.over_limit else "within",
            )
            for o in outcomes
        ),
        align="<>>>><",
    )
    show()


def _two_link(args: Namespace) -> dict[str, object]:
    cases = five_cases()
    if args.plot:
        images.draw_two_link(args.plot, cases)
    rows: list[tuple[str, float, float, float]] = []
    for case in cases:
        error = np.abs(case.force_n - case.true_n)[:, [0, 2]]
        hidden = float(np.isnan(error).any(axis=1).mean())
        rows.append((case.name, float(np.nanmedian(error[:, 0])), float(np.nanmax(error)), hidden))
    if not args.json:
        lines = (
            (name, f"{usual:.2f} N", f"{worst:.2f} N", f"{hidden:.0%}")
            for name, usual, worst, hidden in rows
        )
        show_table(("simulated case", "median error in x", "worst error", "unknown"), lines, "<>>>")
    keys = ("case", "median_error_n", "worst_error_n", "unknown_share")
    return {"cases": [dict(zip(keys, row, strict=True)) for row in rows]}
