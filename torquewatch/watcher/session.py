"""Puts a watcher together, runs it, and takes it apart."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from msgspec.structs import replace

from torquewatch.config.adjustments import load_adjustments
from torquewatch.errors import InputError
from torquewatch.files import wait_for_lock
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.catalogue import FAIL_SAFE, open_output
from torquewatch.hardware.outputs.output import StopOutput
from torquewatch.hardware.sources import open_source
from torquewatch.link import SERVICE_LOCK, Request
from torquewatch.loading import usual_angles
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.setup.defaults import calibration_warnings
from torquewatch.records import Notice, NoticeKind, State
from torquewatch.watcher.calibrations import Calibrations
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.control import ControlSocket
from torquewatch.watcher.latch import Latch
from torquewatch.watcher.loop import Chore, Watcher
from torquewatch.watcher.plan import Plan
from torquewatch.watcher.realtime import SystemdWatchdog, freeze_collector, raise_priority
from torquewatch.watcher.run_info import describe_run
from torquewatch.watcher.supervisor import Supervisor
from torquewatch.watcher.uplink import Uplink

NOT_FAIL_SAFE = (
    "No stop output fails safe: if this process dies or hangs, nothing stops the arm. "
    "Add a udp://, can:// or gpio:// permit."
)
STILL_LATCHED = "The last live run left its latch set, so the next live run will start stopped."


class Session:
    """All that can be refused as bad input is refused while this is made."""

    def __init__(self, plan: Plan, monitor: Monitor, latch: Latch, stack: ExitStack) -> None:
        settings, robot = plan.settings, monitor.model.robot
        calibrations = Calibrations(monitor, plan.state_dir)
        # The service of a watcher that was killed may still be storing its last changes.
        with wait_for_lock(plan.state_dir / SERVICE_LOCK):
            adjustments = load_adjustments(plan.state_dir, robot.model_hash)
            restored = calibrations.restore(adjustments)
        joints = Joints.of(robot.joints, settings.joints, usual_angles(robot, monitor.calibration))
        self.warnings = calibration_warnings(monitor.calibration) + restored + latch.warnings
        systemd = stack.enter_context(closing(SystemdWatchdog()))
        info = describe_run(plan, monitor, calibrations)
        supervisor = stack.enter_context(closing(Supervisor(info)))
        calibrations.on_change = lambda: supervisor.describe(
            replace(info, calibration=calibrations.facts, calibrations=calibrations.texts)
        )
        freeze_collector()

        refused = raise_priority(settings.watcher.priority)
        source = stack.enter_context(closing(open_source(plan.source, joints, settings)))
        outputs = self._open_outputs(plan, joints, stack)
        self.chores: list[Chore] = []
        self.watcher, self._latch = Watcher(monitor, source, outputs, self.chores), latch
        commands = CommandHandler(self.watcher, adjustments, info.run, calibrations)
        self.warnings += [*commands.warnings, *filter(None, [refused])]
        self.uplink = Uplink(self.watcher, commands, supervisor, realtime=not refused)
        if settings.stop.reset_button:
            self.chores.append(self._button(settings.stop.reset_button, stack))
        try:
            self.chores.append(
                stack.enter_context(closing(ControlSocket(plan.state_dir, self.uplink)))
            )
        except OSError as error:
            self.warnings.append(f"Commands such as reset cannot be taken: {error}.")
        self.chores += [self.uplink, systemd]

        # The first checkpoint comes before any event, so that each can have its black box.
        self.uplink.gather()
        # The stored latch is the live runs' alone. A shadow run neither sets nor clears it.
        self._restart_cause = latch.take() if outputs else None
        if not outputs and latch.is_set:
            self.warnings.append(STILL_LATCHED)
        if self._restart_cause is not None:
            self.watcher.tell(Notice(NoticeKind.RESTART, self._restart_cause))

    def run(self, warn: Callable[[str], None]) -> None:
        """Watch until the watcher is told to end."""
        self.watcher.run()
        try:
            if self.watcher.outputs:
                self._latch.store(self._latch_cause())
        except (InputError, OSError) as error:
            warn(f"{error} The next start will be stopped.")
        if unstored := self.uplink.part():
            warn(f"The service did not store the last events and commands, {unstored} in all.")

    def _open_outputs(self, plan: Plan, joints: Joints, stack: ExitStack) -> dict[str, StopOutput]:
        outputs: dict[str, StopOutput] = {}
        for address in plan.outputs:
            outputs[address.url], warning = open_output(address, joints, plan.settings)
            stack.callback(outputs[address.url].close)
            self.warnings += [warning] if warning else []
        if outputs and not any(address.scheme in FAIL_SAFE for address in plan.outputs):
            self.warnings.append(NOT_FAIL_SAFE)
        return outputs

    def _latch_cause(self) -> str | None:
        cause = self.watcher.cause
        if self.watcher.monitor.state is not State.STOPPED:
            return None
        if cause is None or cause.cause == NoticeKind.RESTART:
            return self._restart_cause or ""
        return f"It was set by this: {cause.message}"

    def _button(self, url: str, stack: ExitStack) -> Chore:
        from torquewatch.hardware.outputs.gpio import GpioButton

        button = stack.enter_context(closing(GpioButton(url)))

        def look(_: Watcher) -> None:
            try:
                pressed = button.was_pressed(time.monotonic())
            except OSError:
                return  # A button that is gone resets nothing, which is safe.
            if pressed:
                self.uplink.obey(Request("", Notice(NoticeKind.RESET), "the button"))

        return look
