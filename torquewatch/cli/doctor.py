"""`torquewatch doctor`."""

import json
from argparse import Namespace
from dataclasses import asdict, replace

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.config.calibration import load_calibration
from torquewatch.files import check_new, write_whole
from torquewatch.monitor.commission.doctor.rate import check_clock
from torquewatch.offline.changes import as_calibrated, compare
from torquewatch.offline.commissioning import Checkup, examine_the_arm
from torquewatch.offline.measured_columns import pointing_to_measured
from torquewatch.offline.mending import as_toml
from torquewatch.offline.opening import read_whole
from torquewatch.terminal import show, tell, warn

DOCTOR_VERSION = 1
FOUND = 1


def main(args: Namespace) -> int:
    settings = given_settings(args)
    if args.out is not None:
        check_new(args.out)
    calibration = None if args.calibration is None else load_calibration(args.calibration)
    loaded = read_whole(args.logs, named_robot(args, settings), settings, allow_currents=True)
    warn(loaded.warnings)
    examined = as_calibrated(loaded, calibration) if calibration else loaded
    checkup = pointing_to_measured(examine_the_arm(examined), examined)
    of_clock = check_clock(sum(log.stalls for log in loaded.logs))
    checkup = replace(checkup, findings=[*checkup.findings, *of_clock])
    margins: list[str] = []
    if calibration:
        checkup, margins = compare(loaded, calibration, checkup)
    if args.json:
        result = {
            "version": DOCTOR_VERSION,
            "findings": list(map(asdict, checkup.findings)),
            "settings": checkup.lines,
            "unknown": checkup.unknown,
            "margins": margins,
            "warnings": loaded.warnings,
        }
        print(json.dumps(result, indent=1))
    else:
        show_findings(checkup)
        for line in (*margins, "") if margins else ():
            show(line)
        show("What this recording cannot show:")
        for line in checkup.unknown:
            show(f"- {line}")
    if args.out is not None:
        private = 0o600 if checkup.mended.webhooks else 0o666
        write_whole(args.out, as_toml(checkup.mended).encode(), private)
        how = "mended" if checkup.lines else "unchanged"
        tell(f"Wrote the whole settings, {how}, to {args.out}.")
    return FOUND if checkup.findings else 0


def show_findings(checkup: Checkup) -> None:
    for finding in checkup.findings:
        show(f"{finding.code:<16}{f'{finding.joint}: ' if finding.joint else ''}{finding.message}")
    if not checkup.findings:
        show("Nothing is found wrong.")
    show()
    if checkup.lines:
        show("To mend this, put these lines in the --config file, in place of the same keys:")
        for line in ("", *checkup.lines.split("\n"), ""):
            show(line)
