"""`torquewatch demo`: a simulated arm, a virtual CAN bus, and the real watcher and service."""

import contextlib
import math
import secrets
import signal
import socket
import sys
import tempfile
import threading
from argparse import Namespace
from pathlib import Path

import can
from msgspec.structs import replace

from torquewatch.cli.common import given_settings, serving
from torquewatch.cli.demo.address import show_address
from torquewatch.cli.demo.stage import Stage, TakenOverError, TimeIsUpError
from torquewatch.cli.demo.story import tell_story
from torquewatch.config.robots import BUILT_IN, read_urdf
from torquewatch.config.settings import Settings, load_settings
from torquewatch.hardware.outputs.catalogue import parse_outputs
from torquewatch.hardware.sim.can_arm import CanArm
from torquewatch.hardware.sim.working_arm import WorkingArm
from torquewatch.link import DEMO_SOCKET, socket_path
from torquewatch.loading import load_robot
from torquewatch.monitor.commission.calibrate.recordings import calibrate_recordings
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.events.places import allowance, title
from torquewatch.terminal import show, tell
from torquewatch.watcher.latch import Latch
from torquewatch.watcher.plan import Plan
from torquewatch.watcher.session import Session

REHEARSAL_S = 75.0
# The rest of a user's settings describe another arm and its wiring.
TRIED_SECTIONS = ("service", "webhooks", "black_box", "profiles", "recovery")


def main(args: Namespace) -> int:
    settings = serving(args, _settings(args))
    show("torquewatch is not a certified safety function. This arm is simulated.")
    urdf = read_urdf(BUILT_IN["demo"])
    monitor = _calibrated_monitor(WorkingArm(urdf), settings)
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _interrupt))
        plan = _plan(settings, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        bus = can.Bus("demo", "virtual", ignore_config=True, preserve_timestamps=True)
        stack.enter_context(bus)
        buttons = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        with socket_path(plan.state_dir, DEMO_SOCKET) as path:
            stack.enter_context(buttons).bind(path)
        session = Session(plan, monitor, stack.enter_context(Latch(plan.state_dir)), stack)
        device = CanArm(WorkingArm(urdf, seed=1), bus)
        stage = Stage(device, session, plan.state_dir, buttons, args.seconds or math.inf)
        settled, ending = threading.Event(), threading.Event()
        for work in (lambda: session.run(tell), lambda: show_address(plan, settled, ending)):
            (thread := threading.Thread(target=work)).start()
            stack.callback(thread.join)
        stack.callback(session.watcher.end)
        stack.callback(ending.set)
        with contextlib.suppress(TimeIsUpError, KeyboardInterrupt):
            settled.wait()
            _play(stage, stays=args.seconds is not None or sys.stdout.isatty())
    show("Next: `torquewatch calibrate` and `torquewatch replay` on logs of your own arm.")
    return 0


def _play(stage: Stage, *, stays: bool) -> None:
    with contextlib.suppress(TakenOverError):
        tell_story(stage)
        if not stays:
            return
        stage.resume()
    stage.say("The arm is yours: use the dashboard's buttons. Ctrl-C ends the demo.")
    stage.play_freely()


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _settings(args: Namespace) -> Settings:
    own, given = load_settings(BUILT_IN["demo"].with_suffix(".toml")), given_settings(args)
    tried = {name: getattr(given, name) for name in TRIED_SECTIONS if getattr(given, name, None)}
    # The simulated arm shares this process, and falls behind when the machine is busy.
    source = replace(own.source, use_sim_time=True)
    return replace(own, **tried, source=source, watcher=replace(own.watcher, priority=0))


def _plan(settings: Settings, folder: Path) -> Plan:
    return Plan(
        robot=str(BUILT_IN["demo"]),
        settings=settings,
        source=str(settings.source.url),
        outputs=parse_outputs(settings.stop.urls),
        state_dir=folder,
        demo_token=secrets.token_urlsafe(12),
    )


def _calibrated_monitor(arm: WorkingArm, settings: Settings) -> Monitor:
    show(f"Calibrating on {REHEARSAL_S:.0f} s of its work, of which the monitor is told nothing...")
    robot = load_robot(BUILT_IN["demo"])
    calibration = calibrate_recordings([arm.rehearse(REHEARSAL_S)], robot, Settings())
    report = calibration.report
    show(
        f"The worst joint's torque error fell from {max(report.before.rms_nm):.2f} to "
        f"{max(report.after.rms_nm):.2f} Nm RMS. A push of about "
        f"{report.sensitivity.sudden_at_tool_n:.0f} N on the tool stops the arm."
    )
    monitor = Monitor(robot, calibration, settings)
    for place in monitor.in_force.places:
        show(f"It found a {title(place)}. {allowance(place)}")
    show()
    return monitor
