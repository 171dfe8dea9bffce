"""`torquewatch teach`."""

from argparse import Namespace
from collections.abc import Sequence

import msgspec

from torquewatch.cli.common import given_settings, named_robot, required
from torquewatch.config.calibration import Calibration, load_calibration
from torquewatch.config.calibration_work import Taught
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output
from torquewatch.monitor.events.places import where
from torquewatch.offline.teaching import MAX_FORCE_N, Teaching, TeachingRefused, forget, teach
from torquewatch.terminal import show, show_table, tell, warn

TEACH_VERSION = 1
REFUSED = 1


def main(args: Namespace) -> int:
    settings = given_settings(args)
    named = args.calibration or (settings or Settings()).robot.calibration
    old = load_calibration(required(named, "--calibration", "robot.calibration"))
    if args.logs or args.remove:
        if not args.out:
            raise InputError("--out", "it is missing", "Name the new calibration")
        check_output(args.out, [*args.logs, args.robot, args.config, named])
    elif args.out:
        raise InputError("teach", "there is nothing to write", "Name a log, or give --remove")
    result = Teaching(forget(old, args.remove or ()), [], [])
    if args.logs:
        try:
            result = teach(
                args.logs,
                named_robot(args, settings),
                result.calibration,
                settings,
                max_force_n=args.max_force or MAX_FORCE_N,
                only_at_s=args.at,
            )
        except TeachingRefused as refusal:
            tell(f"torquewatch: {refusal} Nothing was written.")
            return REFUSED
    if args.out:
        result.calibration.save(args.out)
    warn(result.warnings)
    (_print_json if args.json else _show)(result, args)
    return 0


def _places(calibration: Calibration) -> Sequence[Taught]:
    return calibration.work.taught if calibration.work else ()


def _print_json(result: Teaching, args: Namespace) -> None:
    answer = {
        "version": TEACH_VERSION,
        "checksum": result.calibration.checksum,
        "places": [
            {
                "number": place.number,
                "new": place in result.taught,
                "force_n": place.force_n,
                "tip_m": place.region.tip_m,
                "recording": place.recording,
                "t_s": place.t_s,
            }
            for place in _places(result.calibration)
        ],
        "warnings": result.warnings,
    }
    print(msgspec.json.format(msgspec.json.encode(answer), indent=1).decode())


def _show(result: Teaching, args: Namespace) -> None:
    if args.logs and not result.taught:
        show("No collision stopped the arm there, so there was nothing to teach.")
    for place in result.taught:
        show(
            f"Taught place {place.number}, with the tip near {where(place.region)}. While the arm "
            f"passes there that way, a push like this one takes up to {place.force_n:.0f} N more "
            "to stop it."
        )
    if places := _places(result.calibration):
        show_table(
            ("number", "tip near", "allows", "taught from"),
            (
                (
                    str(place.number),
                    where(place.region),
                    f"{place.force_n:.0f} N",
                    f"{place.recording} at {place.t_s:.2f} s",
                )
                for place in places
            ),
            align="><><",
        )
    else:
        show("The calibration has no taught places.")
    if args.out:
        show(f"Wrote {args.out}. Its checksum is {result.calibration.checksum}.")
        show("A running monitor takes it up with `torquewatch use`.")
