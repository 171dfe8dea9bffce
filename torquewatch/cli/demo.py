"""`torquewatch demo`: a simulated arm, a virtual CAN bus, and the real watcher."""

import contextlib
import math
import threading
from argparse import Namespace
from collections import deque
from collections.abc import Callable

import can
import numpy as np

from torquewatch.cli.compiling import compile_notice
from torquewatch.config.robots import BUILT_IN, read_urdf
from torquewatch.config.settings import Settings, load_settings
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.catalogue import open_output, parse_outputs
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.hardware.sim.can_arm import CanArm
from torquewatch.hardware.sources import open_source
from torquewatch.loading import load_robot
from torquewatch.monitor.commission.calibrate import calibrate_recordings
from torquewatch.monitor.core import Monitor
from torquewatch.records import Event, EventKind, Notice, NoticeKind
from torquewatch.terminal import show, tell
from torquewatch.watcher.loop import Watcher

REHEARSAL_S = 24.0
HALTED_SPEED = 0.03
PATIENCE_S = 6.0
TAP_N = (0.0, 0.0, -1.4)
HIT_N = (0.0, 45.0, 0.0)
PAYLOAD_KG = 1.5


class TimeIsUpError(Exception):
    """Ends the story wherever it is."""


class Mailbox:
    """The watcher's chore here. Neither thread takes a lock."""

    def __init__(self) -> None:
        self.requests: deque[Notice] = deque()
        self.events: deque[Event] = deque()

    def __call__(self, watcher: Watcher) -> None:
        while self.requests:
            watcher.tell(self.requests.popleft())
        self.events.extend(watcher.take_news()[1])


class Stage:
    """Runs the arm in real time, and prints what the watcher makes of it."""

    def __init__(self, device: CanArm, mailbox: Mailbox, seconds: float) -> None:
        self.device, self.arm, self.mailbox = device, device.arm, mailbox
        self._start_s, self._seconds = self.arm.t, seconds
        self._opened: list[Event] = []
        self._newest = 0

    def say(self, line: str, label: str = "") -> None:
        show(f"{self.arm.t - self._start_s:6.2f} s  {label:<15}{line}")

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        end_s = self.arm.t + seconds
        while self.arm.t < end_s and not until():
            if self.arm.t - self._start_s >= self._seconds:
                raise TimeIsUpError
            self.device.cycle()
            while self.mailbox.events:
                if (event := self.mailbox.events.popleft()).number > self._newest:
                    self._newest = event.number
                    self._opened.append(event)
                    self.say(event.message, event.kind)
        return until()

    def run_until(self, kind: EventKind) -> None:
        self.run(PATIENCE_S, lambda: any(event.kind == kind for event in self._opened))

    def push(self, force_n: tuple[float, float, float], rise_s: float) -> None:
        steps = round(rise_s / self.arm.period_s)
        for step in range(1, steps + 1):
            self.arm.force_n = np.multiply(force_n, step / steps)
            self.run(self.arm.period_s / 2)

    def await_halt(self) -> None:
        since_s = self.arm.t
        if self.run(PATIENCE_S, lambda: not self.arm.permit and self.speed < HALTED_SPEED):
            self.say(f"The arm has halted, {(self.arm.t - since_s) * 1000:.0f} ms later.")

    def resume(self) -> None:
        self.say("The operator resets.")
        # A reset is refused for as long as the cause lasts.
        while not self.run(0.1, lambda: self.arm.permit):
            self.mailbox.requests.append(Notice(NoticeKind.RESET))
        self._opened.clear()
        self.run(0.9)

    @property
    def speed(self) -> float:
        return float(np.abs(self.arm.dq).max())


def main(args: Namespace) -> int:
    if args.port is not None:
        tell("There is no HTTP service yet, so --port has no effect.")
    show("torquewatch is not a certified safety function. This arm is simulated.")
    arm = SimulatedArm(read_urdf(BUILT_IN["demo"]))
    monitor = _calibrated_monitor(arm)
    with contextlib.ExitStack() as stack:
        bus = can.Bus("demo", "virtual", ignore_config=True, preserve_timestamps=True)
        device, mailbox = CanArm(arm, stack.enter_context(bus)), Mailbox()
        watcher = _wired_watcher(monitor, mailbox, stack)
        thread = threading.Thread(target=watcher.run, name="watcher")
        thread.start()
        stack.callback(thread.join)
        stack.callback(watcher.end)
        stage = Stage(device, mailbox, args.seconds or math.inf)
        stage.say("The arm sends CAN frames at 250 Hz, and moves while the watcher permits it.")
        with contextlib.suppress(TimeIsUpError):
            _play_round(stage)
            while args.seconds:
                stage.resume()
                _play_round(stage)
    show("Next: `torquewatch calibrate` and `torquewatch replay` on logs of your own arm.")
    return 0


def _wired_watcher(monitor: Monitor, mailbox: Mailbox, stack: contextlib.ExitStack) -> Watcher:
    settings = load_settings(BUILT_IN["demo"].with_suffix(".toml"))
    joints = Joints.of(monitor.model.robot.joints, settings.joints)
    source = open_source(str(settings.source.url), joints, settings)
    (address,) = parse_outputs(settings.stop.urls)
    output, _ = open_output(address, joints, settings)
    stack.callback(source.close)
    stack.callback(output.close)
    return Watcher(monitor, source, {address.url: output}, [mailbox])


def _calibrated_monitor(arm: SimulatedArm) -> Monitor:
    show(f"Calibrating on {REHEARSAL_S:.0f} s of its ordinary motion...")
    robot = load_robot(BUILT_IN["demo"])
    with compile_notice():
        calibration = calibrate_recordings([arm.rehearse(REHEARSAL_S)], robot, Settings())
    report = calibration.report
    show(
        f"The worst joint's torque error fell from {max(report.before.rms_nm):.2f} to "
        f"{max(report.after.rms_nm):.2f} Nm RMS. A push of about "
        f"{report.sensitivity.sudden_at_tool_n:.0f} N on the tool stops the arm."
    )
    show()
    return Monitor(robot, calibration)


def _play_round(stage: Stage) -> None:
    arm = stage.arm
    stage.run(1.2)
    stage.say(f"A finger taps the tool with {math.hypot(*TAP_N):g} N. The arm need not stop.")
    stage.push(TAP_N, rise_s=0.06)
    stage.run(0.15)
    arm.force_n = None
    stage.run(0.9)

    stage.say(f"The tool runs into a hand, with {math.hypot(*HIT_N):g} N.")
    stage.push(HIT_N, rise_s=0.03)
    stage.await_halt()
    arm.force_n = None
    stage.run(0.5)
    stage.resume()

    stage.say(f"The arm picks up {PAYLOAD_KG:g} kg that nobody declared.")
    arm.carry(PAYLOAD_KG)
    stage.run_until(EventKind.PAYLOAD_CHANGE)
    stage.say("The operator takes the load off.")
    arm.carry(0.0)
    stage.resume()

    stage.say("The elbow's connector comes loose.")
    stage.device.silent_joint = 3
    stage.run_until(EventKind.FAULT)
    stage.await_halt()
    stage.device.silent_joint = None
