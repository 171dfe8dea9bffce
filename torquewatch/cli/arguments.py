"""Every command and flag."""

import argparse
import math
from importlib.metadata import version

DESCRIPTION = (
    "Collision detection for robot arms from joint torques. Not a certified safety function."
)
LOG_FORMAT = "CSV with t,q1..qn,dq1..dqn,tau1..taun in SI; dq is optional"


def parser() -> argparse.ArgumentParser:
    # Without abbreviations, a new flag cannot change what an old command line means.
    top = argparse.ArgumentParser("torquewatch", description=DESCRIPTION, allow_abbrev=False)
    top.add_argument("--version", action="version", version=version("torquewatch"))
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "Watch a simulated arm being touched, hit, loaded and unplugged.")
    demo.add_argument("--seconds", type=_positive, help="watch this long (default: one round)")
    demo.add_argument("--port", type=_port, help="reserved for the HTTP service; has no effect")

    calibrate = command("calibrate", "Learn an arm's dynamics and thresholds from its own motion.")
    calibrate.add_argument("logs", nargs="+", metavar="LOG", help=LOG_FORMAT)
    _add_arm(calibrate)
    calibrate.add_argument("--out", required=True, metavar="FILE", help="the calibration to write")

    replay = command("replay", "List the events that the monitor finds in a log.")
    replay.add_argument("log", metavar="LOG", help=LOG_FORMAT)
    _add_arm(replay)
    replay.add_argument("--calibration", metavar="FILE", help="written by calibrate")
    replay.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    replay.add_argument(
        "--plot",
        nargs="?",
        const="replay.png",
        metavar="IMAGE",
        help="draw residuals against thresholds as .png, .svg or .pdf (default: replay.png)",
    )
    return top


def _add_arm(command: argparse.ArgumentParser) -> None:
    command.add_argument("--robot", help="a URDF file, or the name of a built-in arm")
    command.add_argument("--config", metavar="FILE", help="settings, as TOML")


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
