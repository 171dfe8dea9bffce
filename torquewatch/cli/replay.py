"""`torquewatch replay`."""

import json
from argparse import Namespace
from collections import Counter
from contextlib import closing
from dataclasses import asdict

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.cli.images import check_image_path
from torquewatch.cli.plot import ResidualPlot
from torquewatch.files import check_output
from torquewatch.offline.opening import open_for
from torquewatch.offline.replaying import Replay, monitor_for, play
from torquewatch.terminal import Progress, show, show_table, tell, warn
from torquewatch.wording import median_and_worst

REPLAY_VERSION = 1


def main(args: Namespace) -> int:
    settings = given_settings(args)
    robot = named_robot(args, settings)
    if args.plot is not None:
        check_image_path(args.plot)
        check_output(args.plot, [args.log, robot, args.calibration, args.config])
    with open_for(args.log, robot, settings) as log:
        monitor = monitor_for(log, robot, args.calibration, settings)
        plot = ResidualPlot(monitor.model.robot) if args.plot else None
        with closing(Progress("Replaying")) as progress:
            result = play(
                log, monitor, lambda: progress.update(log.progress), plot.add if plot else None
            )
    warn(result.warnings)
    if plot:
        plot.save(args.plot, args.log, result.events, monitor.settings.detection.ceiling_n)
        tell(f"Wrote {args.plot}.")
    if args.json:
        print(json.dumps({"version": REPLAY_VERSION, **asdict(result)}, indent=1, allow_nan=False))
    else:
        _show_result(result)
    return 0


def _show_result(result: Replay) -> None:
    if result.events:
        show_table(
            ("start [s]", "end [s]", "kind", "what happened"),
            ((f"{e.start_s:.3f}", f"{e.end_s:.3f}", e.kind, e.message) for e in result.events),
            align=">><<",
        )
        show()
    counts = Counter(event.kind for event in result.events)
    found = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    span = f"{result.samples} samples, {result.duration_s:.1f} s"
    if forces := result.stopping_force_n:
        show(median_and_worst(forces, f"at {forces.t_s:.3f} s"))
    if result.is_watched:
        show(f"{span}: {found or 'no events'}.")
    else:
        watched = f"only {result.watched_s:.1f} s" if result.watched_s else "nothing"
        show(f"{span}, of which {watched} was watched: {found or 'too little to judge'}.")
