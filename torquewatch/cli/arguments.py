"""Every command and flag."""

import argparse
import math

from torquewatch.config.learning import USUAL_MINUTES, USUAL_TRIAL_MINUTES
from torquewatch.config.stopping import LONGEST_REACTION_S, USUAL_REACTION_S, USUAL_RESONANCE_HZ

DESCRIPTION = (
    "Collision detection for robot arms from joint torques. Not a certified safety function."
)
LOG_FORMAT = "a recording, a ROS bag, a CAN log, or a table such as t,q1..qn,dq1..dqn,tau1..taun"
SOURCES = (
    "udp://HOST:PORT, can://socketcan/can0, rtde://HOST, xarm://HOST, ros2:///TOPIC or file://PATH"
)
OUTPUTS = (
    "udp://, can://, gpio://, modbus://, ur-dashboard://, polyscope-x://, xarm:// or can-stop://; "
    "may be repeated"
)
REACTION = "the seconds from the stop request until the arm begins to brake"
PORT = "of the dashboard and the HTTP service (default: 7410; 0 takes a free one)"


class _Version(argparse.Action):
    """Looking the version up is slow, and would leave its imports in every watcher."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("torquewatch"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    # Without abbreviations, a new flag cannot change what an old command line means.
    top = argparse.ArgumentParser("torquewatch", description=DESCRIPTION, allow_abbrev=False)
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, module: str | None = None) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(module=module or name)
        return added

    def control(name: str, summary: str, module: str = "control") -> argparse.ArgumentParser:
        added = command(name, summary, module)
        added.add_argument("--state-dir", metavar="DIR", help="that of the running watcher")
        added.add_argument("--config", metavar="FILE", help="its settings, if they name the folder")
        return added

    demo = command("demo", "Watch a simulated arm being touched, hit, loaded and unplugged.")
    demo.add_argument("--seconds", type=_positive, help="default: at a terminal, until Ctrl-C")
    demo.add_argument("--port", type=_sixteen_bits, help=PORT)
    demo.add_argument("--config", metavar="FILE", help="settings to try, such as webhooks")

    doctor = command("doctor", "Name what is wrong with a log's signs, units, order or mounting.")
    _add_logs_and_arm(doctor)
    doctor.add_argument("--calibration", metavar="FILE", help="also say what has changed since it")
    doctor.add_argument("--json", action="store_true", help="print one JSON object")
    doctor.add_argument("--out", metavar="FILE", help="write the mended settings to this new file")

    calibrate = command("calibrate", "Learn an arm's dynamics and thresholds from its own motion.")
    _add_logs_and_arm(calibrate)
    calibrate.add_argument("--out", required=True, metavar="FILE", help="the calibration to write")
    calibrate.add_argument("--report", metavar="FILE", help="write a commissioning report as HTML")
    calibrate.add_argument("--previous", metavar="FILE", help="a calibration to show drift from")
    calibrate.add_argument("--urdf", metavar="FILE", help="write a URDF with the inertias found")

    _add_teach(command("teach", "Allow for a false stop, at its place and in its direction alone."))

    weigh = command("weigh", "Find the mass and the centre of a payload.")
    _add_logs_and_arm(weigh)
    weigh.add_argument("--calibration", metavar="FILE", help="written by calibrate")
    weigh.add_argument("--json", action="store_true", help="print one JSON object")

    _add_excite(command("excite", "Design a trajectory to calibrate on. It moves nothing."))

    replay = command("replay", "List the events that the monitor finds in a log.")
    replay.add_argument("log", metavar="LOG", help=LOG_FORMAT)
    _add_arm(replay)
    replay.add_argument("--calibration", metavar="FILE", help="written by calibrate")
    _add_results(replay, "replay.png")

    _add_assess(command("assess", "State the force of a clamp at the halt, along a real cycle."))
    _add_check(command("check", "Test a trajectory against torque, speed and position limits."))
    _add_simulate(command("simulate", "Compare reactions to a collision, on a simulated arm."))

    record = command("record", "Save what a source sends, as MCAP.")
    _add_arm(record)
    record.add_argument("--source", metavar="URL", help=SOURCES)
    record.add_argument("--out", required=True, metavar="FILE", help="a new .mcap file")
    record.add_argument("--seconds", type=_positive, help="record this long (default: to Ctrl-C)")

    run = command("run", "Watch a live arm, and stop it.")
    _add_arm(run)
    run.add_argument("--calibration", metavar="FILE", help="written by calibrate")
    run.add_argument("--source", metavar="URL", help=SOURCES)
    run.add_argument("--stop", metavar="URL", action="append", help=OUTPUTS)
    run.add_argument("--shadow", action="store_true", help="detect and record, but send nothing")
    run.add_argument("--record", metavar="FILE", help="save the run as a new .mcap file")
    run.add_argument("--state-dir", metavar="DIR", help="default: ~/.local/state/torquewatch")
    run.add_argument("--port", type=_sixteen_bits, help=PORT)

    status = control("status", "Say how a running watcher stands, and sum up its run.")
    status.add_argument("--json", action="store_true", help="print one JSON object")
    control("stop", "Withdraw the permit and set the latch. This is no emergency stop.")
    reset = control("reset", "Clear the latch, unless its cause lasts.")
    reset.add_argument("--adopt-payload", action="store_true", help="accept the named load first")
    reset.add_argument("--accept-clock", action="store_true", help="its sender paused its clock")
    recover = control("recover", "Let a stopped arm move slowly for a while, to free someone.")
    recover.add_argument("--seconds", type=_positive, default=10.0, help="default: 10")
    for one in (reset, recover):
        one.add_argument(
            "--stop", metavar="TOKEN", help="only this stop, as status --json names it"
        )
    use = control("use", "Take up another calibration, while stopped or in shadow mode.")
    which = use.add_mutually_exclusive_group(required=True)
    which.add_argument("file", nargs="?", metavar="FILE", help="or a checksum from --list")
    which.add_argument("--list", action="store_true", help="list those that have been in force")
    which.add_argument("--previous", action="store_true", help="go back to the one before")
    _add_learn(control("learn", "Learn the work again while the arm is watched.", "learn"))
    control("test-stop", "Stop the moving arm on purpose, and time its halt.")
    return top


def _add_arm(command: argparse.ArgumentParser) -> None:
    command.add_argument("--robot", help="a URDF file, or the name of a built-in arm")
    command.add_argument("--config", metavar="FILE", help="settings, as TOML")


def _add_logs_and_arm(command: argparse.ArgumentParser) -> None:
    command.add_argument("logs", nargs="+", metavar="LOG", help=LOG_FORMAT)
    _add_arm(command)


def _add_teach(teach: argparse.ArgumentParser) -> None:
    meaning = "a log or black box in which nothing should have stopped the arm"
    teach.add_argument("logs", nargs="*", metavar="LOG", help=meaning)
    _add_arm(teach)
    teach.add_argument("--calibration", metavar="FILE", help="with nothing else, list its places")
    teach.add_argument("--out", metavar="FILE", help="the new calibration to write")
    teach.add_argument(
        "--max-force", type=_positive, metavar="N", help="refuse more than this (default: 60 N)"
    )
    teach.add_argument("--at", type=_number, metavar="T", help="only the stop at this log time")
    teach.add_argument("--remove", type=int, nargs="+", metavar="NUMBER", help="forget these")
    teach.add_argument("--json", action="store_true", help="print one JSON object")


def _add_learn(learn: argparse.ArgumentParser) -> None:
    for flag, default, meaning in (
        ("--minutes", USUAL_MINUTES, "of work to calibrate on"),
        ("--trial-minutes", USUAL_TRIAL_MINUTES, "of further work to try the candidate on"),
    ):
        meaning = f"{meaning} (default: {default:g})"
        learn.add_argument(flag, type=_positive, default=default, metavar="M", help=meaning)
    instead = learn.add_mutually_exclusive_group()
    instead.add_argument("--show", action="store_true", help="follow what has been started")
    instead.add_argument("--apply", action="store_true", help="put the candidate in force")
    instead.add_argument("--discard", action="store_true", help="end it, and drop the candidate")


def _add_excite(excite: argparse.ArgumentParser) -> None:
    _add_arm(excite)
    excite.add_argument("--out", required=True, metavar="FILE", help="the CSV to write")
    excite.add_argument("--start", type=_number, nargs="+", metavar="Q", help="default: mid-range")
    corners = ("XMIN", "YMIN", "ZMIN", "XMAX", "YMAX", "ZMAX")
    excite.add_argument("--box", type=_number, nargs=6, metavar=corners, help="in the base's frame")
    for flag, kind, default, meaning in (
        ("--seconds", _positive, 20, "the period"),
        ("--rate", _positive, 250, "rows a second"),
        ("--swing", _positive, 1.2, "how far a joint may go from its start, in rad"),
        ("--speed", _share, 0.5, "the share of each speed limit to use"),
        ("--acceleration", _positive, 4, "in rad/s2"),
        ("--torque", _share, 0.7, "the share of each torque limit to use; friction needs the rest"),
        ("--seed", _sixteen_bits, 0, "another gives another trajectory"),
    ):
        excite.add_argument(
            flag, type=kind, default=default, help=f"{meaning} (default: {default})"
        )


def _add_assess(assess: argparse.ArgumentParser) -> None:
    meaning = "some cycles of the work, and the recordings of its test stops"
    assess.add_argument("logs", nargs="+", metavar="LOG", help=meaning)
    _add_arm(assess)
    assess.add_argument("--calibration", metavar="FILE", help="written by calibrate")
    meaning = "the body region that is clamped, such as hand; may be repeated"
    assess.add_argument("--body", metavar="REGION", action="append", required=True, help=meaning)
    meaning = f"{REACTION} (default: that of the test stops, or else {USUAL_REACTION_S})"
    assess.add_argument("--reaction-s", type=_reaction, metavar="S", help=meaning)
    meaning = f"the arm's stiffness, as its natural frequency (default: {USUAL_RESONANCE_HZ:g})"
    assess.add_argument("--resonance-hz", type=_positive, metavar="HZ", help=meaning)
    assess.add_argument("--report", metavar="FILE", help="write a hand-over record as HTML")
    _add_results(assess, "assess.png")


def _add_check(check: argparse.ArgumentParser) -> None:
    check.add_argument(
        "trajectory", metavar="TRAJECTORY", help="a table with t,q1..qn, and dq if known"
    )
    _add_arm(check)
    check.add_argument("--calibration", metavar="FILE", help="adds friction and identified masses")
    check.add_argument("--payload", type=_number, nargs="+", metavar="N", help="KG, or KG X Y Z")
    check.add_argument("--body", metavar="REGION", help="show where the tool is too fast for it")
    check.add_argument("--clamped", action="store_true", help="that body cannot give way")
    meaning = f"with --clamped, {REACTION} (default: {USUAL_REACTION_S})"
    check.add_argument("--reaction-s", type=_reaction, metavar="S", help=meaning)
    check.add_argument("--out", metavar="FILE", help="write the torques, term by term, as CSV")
    _add_results(check, "check.png")


def _add_simulate(simulate: argparse.ArgumentParser) -> None:
    simulate.add_argument(
        "study",
        nargs="?",
        choices=("reactions", "two-link"),
        default="reactions",
        help="two-link shows what spoils a force estimate, and takes only --plot and --json",
    )
    _add_arm(simulate)
    simulate.add_argument("--body", metavar="REGION", default="hand", help="default: hand")
    simulate.add_argument("--free", action="store_true", help="it can give way, and is not clamped")
    simulate.add_argument("--speed", type=_positive, default=0.25, help="in m/s (default: 0.25)")
    meaning = f"{REACTION} (default: {USUAL_REACTION_S})"
    simulate.add_argument(
        "--delay",
        "--reaction-s",
        type=_reaction,
        default=USUAL_REACTION_S,
        metavar="S",
        help=meaning,
    )
    simulate.add_argument(
        "--start", type=_number, nargs="+", metavar="Q", help="the pose to work around"
    )
    _add_results(simulate, "simulate.png")


def _add_results(command: argparse.ArgumentParser, image: str) -> None:
    command.add_argument("--json", action="store_true", help="print one JSON object, not a table")
    meaning = f"draw it as .png, .svg or .pdf (default: {image})"
    command.add_argument("--plot", nargs="?", const=image, metavar="IMAGE", help=meaning)


def _number(text: str) -> float:
    try:
        if math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number")


def _share(text: str) -> float:
    if _positive(text) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share up to 1")
    return float(text)


def _reaction(text: str) -> float:
    if not 0 <= _number(text) <= LONGEST_REACTION_S:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not from 0 to {LONGEST_REACTION_S:g} seconds"
        )
    return float(text)


def _positive(text: str) -> float:
    if _number(text) <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _sixteen_bits(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 65535")
    return int(text)
