"""`torquewatch assess`."""

import json
from argparse import Namespace
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from torquewatch.cli.common import given_settings, named_robot
from torquewatch.cli.images import check_image_path
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_output, write_whole
from torquewatch.offline.assessing import Assessment, study
from torquewatch.offline.handover import findings
from torquewatch.terminal import Progress, show, show_table, tell, warn

ASSESS_VERSION = 1
OVER_A_LIMIT = 1


def main(args: Namespace) -> int:
    settings = given_settings(args)
    robot = named_robot(args, settings)
    calibration = args.calibration or (settings or Settings()).robot.calibration
    for path in filter(None, (args.report, args.plot)):
        check_output(path, [*args.logs, robot, calibration, args.config])
    if args.plot:
        check_image_path(args.plot)
        if args.report and Path(args.report).resolve() == Path(args.plot).resolve():
            raise InputError(args.plot, "it is named for both results", "Give each its own file")
    asked = args.body, args.reaction_s, args.resonance_hz
    with closing(Progress("Assessing")) as progress:
        found = study(args.logs, robot, args.calibration, settings, *asked, progress.update)
    result = found.result
    warn(result.warnings)
    if args.plot:
        from torquewatch.offline.handover.picture import path_picture

        write_whole(args.plot, path_picture(found, Path(args.plot).suffix[1:].lower()))
        tell(f"Wrote {args.plot}.")
    if args.report:
        from torquewatch.offline.handover.record import handover_record

        record = handover_record(found, [*args.logs, *filter(None, [args.config])])
        write_whole(args.report, record.encode(errors="replace"))
        tell(f"Wrote {args.report}.")
    if args.json:
        print(json.dumps({"version": ASSESS_VERSION, **asdict(result)}, indent=1, allow_nan=False))
    else:
        _show(result)
    return 0 if result.within_limits else OVER_A_LIMIT


def _show(result: Assessment) -> None:
    for verdict in result.regions:
        show(findings.limits_sentence(verdict))
        show()
        show_table(findings.LINK_HEADER, findings.link_rows(verdict), "<>>>><")
        show()
        if verdict.stretches:
            show_table(findings.STRETCH_HEADER, findings.stretch_rows(verdict), "<><>>>>>")
            show()
            for line in (*findings.cost_sentences(verdict, result.duration_s), ""):
                show(line)
    show("Assumptions:")
    for line in result.assumptions:
        show(f"- {line}")
    show()
    show(f"{findings.headline(result)} {findings.worst_sentence(result.worst)}")
    show(findings.ADVICE)
