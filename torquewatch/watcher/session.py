"""Puts a watcher together, runs it, and takes it apart."""

import secrets
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

import msgspec

from torquewatch.errors import InputError
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.catalogue import FAIL_SAFE, open_output
from torquewatch.hardware.outputs.output import StopOutput
from torquewatch.hardware.sources import open_source
from torquewatch.link import Brief, Request
from torquewatch.loading import make_monitor
from torquewatch.monitor.core import Monitor
from torquewatch.monitor.defaults import UNCALIBRATED
from torquewatch.records import Notice, NoticeKind, State
from torquewatch.watcher.latch import Latch
from torquewatch.watcher.loop import Chore, Watcher
from torquewatch.watcher.plan import Plan
from torquewatch.watcher.realtime import SystemdWatchdog, freeze_collector, raise_priority
from torquewatch.watcher.supervisor import Supervisor
from torquewatch.watcher.uplink import Uplink

NOT_FAIL_SAFE = (
    "No stop output fails safe: if this process dies or hangs, nothing stops the arm. "
    "Add a udp://, can:// or gpio:// permit."
)


class Session:
    """All that can be refused as bad input is refused while this is made."""

    def __init__(self, plan: Plan, latch: Latch, stack: ExitStack) -> None:
        settings = plan.settings
        monitor = make_monitor(plan.robot, plan.calibration, settings)
        joints = Joints.of(monitor.model.robot.joints, settings.joints)
        self.warnings = [] if monitor.calibration else [UNCALIBRATED]
        systemd = stack.enter_context(closing(SystemdWatchdog()))
        supervisor = stack.enter_context(closing(Supervisor(_brief(plan, monitor))))
        freeze_collector()

        refused = raise_priority(settings.watcher.priority)
        source = stack.enter_context(closing(open_source(plan.source, joints, settings)))
        outputs: dict[str, StopOutput] = {}
        for address in plan.outputs:
            outputs[address.url], warning = open_output(address, joints, settings)
            stack.callback(outputs[address.url].close)
            self.warnings += [warning] if warning else []
        if outputs and not any(address.scheme in FAIL_SAFE for address in plan.outputs):
            self.warnings.append(NOT_FAIL_SAFE)
        self.warnings += [refused] if refused else []

        self._uplink = Uplink(lambda: supervisor.socket, realtime=refused is None)
        chores: list[Chore] = [self._uplink, systemd]
        if settings.stop.reset_button:
            chores.insert(0, self._button(settings.stop.reset_button, stack))
        self._watcher, self._latch = Watcher(monitor, source, outputs, chores), latch
        self._restart_cause = latch.take()
        if self._restart_cause is not None:
            self._watcher.tell(Notice(NoticeKind.RESTART, self._restart_cause))

    def run(self, warn: Callable[[str], None]) -> None:
        """Watch until a signal asks to end."""
        watcher = self._watcher
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: watcher.end())
        watcher.run()
        try:
            self._latch.store(self._latch_cause())
        except (InputError, OSError) as error:
            warn(f"{error} The next start will be stopped.")
        self._uplink.part(watcher)

    def _latch_cause(self) -> str | None:
        cause = self._watcher.cause
        if self._watcher.monitor.state is not State.STOPPED:
            return None
        if cause is None or cause.cause == NoticeKind.RESTART:
            return self._restart_cause or ""
        return f"It was set by this: {cause.message}"

    def _button(self, url: str, stack: ExitStack) -> Chore:
        from torquewatch.hardware.outputs.gpio import GpioButton

        button = stack.enter_context(closing(GpioButton(url)))

        def look(watcher: Watcher) -> None:
            try:
                pressed = button.was_pressed(time.monotonic())
            except OSError:
                return  # A button that is gone resets nothing, which is safe.
            if pressed:
                self._uplink.obey(watcher, Request("", Notice(NoticeKind.RESET), "the button"))

        return look


def _brief(plan: Plan, monitor: Monitor) -> Brief:
    setup = {"settings": msgspec.json.encode(plan.settings).decode()}
    if monitor.calibration:
        setup["calibration"] = msgspec.json.encode(monitor.calibration).decode()
    return Brief(
        run=secrets.token_hex(8),
        state_dir=str(plan.state_dir),
        joints=monitor.model.robot.joints,
        shadow=not plan.outputs,
        record=plan.record,
        setup=setup,
    )
