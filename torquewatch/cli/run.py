"""`torquewatch run`. This process is the watcher."""

import signal
import sys
from argparse import Namespace
from contextlib import ExitStack

from torquewatch.cli.common import given_settings, named_robot, required, serving, state_dir
from torquewatch.config.settings import Settings
from torquewatch.errors import InputError
from torquewatch.files import check_new
from torquewatch.hardware.outputs.catalogue import FAIL_SAFE, parse_outputs
from torquewatch.loading import make_monitor
from torquewatch.terminal import show, tell, warn
from torquewatch.watcher.forked import read_in_child
from torquewatch.watcher.latch import Latch
from torquewatch.watcher.plan import Plan
from torquewatch.watcher.session import Session

# How long another thread may keep the interpreter from the loop.
SWITCH_INTERVAL_S = 0.0005


def main(args: Namespace) -> int:
    plan = _plan(args)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    with ExitStack() as stack:
        latch = stack.enter_context(Latch(plan.state_dir))
        monitor = make_monitor(plan.robot, args.calibration, plan.settings, read=read_in_child)
        session = Session(plan, monitor, latch, stack)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: session.watcher.end())
        _introduce(plan, session.warnings)
        session.run(lambda text: tell(f"Warning: {text}"))
    return 0


def _plan(args: Namespace) -> Plan:
    settings = serving(args, given_settings(args) or Settings())
    outputs = parse_outputs(args.stop or settings.stop.urls)
    shadow = args.shadow or settings.stop.shadow
    if not outputs and not shadow:
        raise InputError(
            "--stop",
            "no stop output is named",
            "Give it, or stop.urls in a --config file; or give --shadow to watch without stopping",
        )
    if args.record is not None:
        check_new(args.record)
    return Plan(
        robot=named_robot(args, settings),
        settings=settings,
        source=required(args.source or settings.source.url, "--source", "source.url"),
        outputs=[] if shadow else outputs,
        state_dir=state_dir(args, settings),
        record=args.record,
    )


def _introduce(plan: Plan, warnings: list[str]) -> None:
    show("torquewatch is not a certified safety function.")
    if not plan.outputs:
        show("SHADOW MODE: events are detected and recorded, but nothing stops the arm.")
    show(f"Source: {plan.source}")
    for address in plan.outputs:
        kind = "fails safe" if address.scheme in FAIL_SAFE else "does not fail safe"
        show(f"Stop:   {address.url} ({kind})")
    show(f"State:  {plan.state_dir}")
    warn(warnings)
