"""`torquewatch weigh`."""

import json
from argparse import Namespace
from dataclasses import asdict

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.errors import InputError
from torquewatch.loading import make_monitor
from torquewatch.monitor.commission.weigh.payload import Weighing, weigh
from torquewatch.offline.opening import read_whole, recorded_calibration
from torquewatch.terminal import show, warn

WEIGH_VERSION = 1


def main(args: Namespace) -> int:
    settings = given_settings(args)
    loaded = read_whole(args.logs, named_robot(args, settings), settings)
    calibration = args.calibration or loaded.settings.robot.calibration
    if not (calibration := calibration or recorded_calibration(loaded.logs[0])):
        raise InputError(
            "--calibration", "it is missing", "Calibrate the arm without the load first"
        )
    has_velocity = all(one.dq is not None for one in loaded.recordings)
    monitor = make_monitor(loaded.robot, calibration, loaded.settings, has_velocity=has_velocity)
    result = weigh(
        loaded.recordings, monitor.model, estimate_velocity=monitor.in_force.estimates_velocity
    )
    warn(loaded.warnings)
    if args.json:
        print(json.dumps({"version": WEIGH_VERSION, **asdict(result), "warnings": loaded.warnings}))
    else:
        _show(result, loaded.robot.tip)
    return 0


def _show(result: Weighing, tip: str) -> None:
    if result.mass_kg is None:
        show(f"This motion cannot tell the mass: it is uncertain by {2 * result.sigma_kg:.2f} kg.")
        show("Record the arm reaching out, with its shoulder and elbow moving both ways.")
        return
    show(f"The payload is {result.mass_kg:.2f} ± {2 * result.sigma_kg:.2f} kg (two sigma).")
    if result.centre_m is None or result.centre_sigma_m is None:
        return
    pairs = zip("xyz", result.centre_m, result.centre_sigma_m, strict=True)
    show(f"Its centre in {tip}: {', '.join(f'{a} {m:.3f} ± {2 * s:.3f}' for a, m, s in pairs)} m.")
    centre = ", ".join(f"{value:.3f}" for value in result.centre_m)
    for line in ("", "[payload]", f"mass_kg = {result.mass_kg:.2f}", f"centre_m = [{centre}]"):
        show(line)
