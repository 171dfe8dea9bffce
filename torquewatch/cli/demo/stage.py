"""Runs the demo's arm in real time, and prints what the watcher makes of it."""

import contextlib
import json
import math
import socket
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from torquewatch.hardware.sim.can_arm import CanArm
from torquewatch.hardware.sim.working_arm import WorkingArm
from torquewatch.link import DEMO_SCENE, DEMO_SWITCHES, Action, Entry, Request
from torquewatch.records import Event, EventKind, Notice, NoticeKind, State
from torquewatch.terminal import show
from torquewatch.watcher.session import Session

HALTED_SPEED = 0.03
PATIENCE_S = 6.0
HIT_N = (0.0, 45.0, 0.0)
PAYLOAD_KG = 1.5
ELBOW = 3
NARRATOR = "the demo"
AT_WORK = "The arm picks, presses and drops a part. None of that stops it, nor does a light tap."
# What is said when each goes off, and when it goes on.
SWITCHES = {
    "payload": ("The load is taken off.", f"The tool gets {PAYLOAD_KG:g} kg that nobody declared."),
    "cable": ("The elbow's connector is plugged in again.", "The elbow's connector comes loose."),
    "snag": ("The hose hangs free.", "A hose now snags on each way to the fixture."),
}


class TimeIsUpError(Exception):
    """Ends the demo wherever it is."""


class TakenOverError(Exception):
    """Ends the story, because someone has used the dashboard."""


class Stage:
    """It speaks with the watcher's thread through two deques, so neither takes a lock."""

    def __init__(
        self,
        device: CanArm[WorkingArm],
        session: Session,
        folder: Path,
        buttons: socket.socket,
        seconds: float,
    ) -> None:
        self.device, self.arm, self._buttons = device, device.arm, buttons
        self._start_s, self._seconds = self.arm.t, seconds
        self._heard: deque[Entry] = deque()
        self._requests: deque[Request] = deque()
        self._pressed: deque[str] = deque()
        self._open: dict[int, Event] = {}
        self._newest, self._in_story, self._folder = 0, True, folder
        self._monitor = session.watcher.monitor
        self._set_switches(dict.fromkeys(SWITCHES, False))
        self.announce(AT_WORK)

        def pass_on(_: object) -> None:
            while self._requests:
                session.uplink.obey(self._requests.popleft())

        session.uplink.listener = self._heard.append
        session.chores.append(pass_on)

    def say(self, line: str, label: str = "") -> None:
        show(f"{self.arm.t - self._start_s:6.2f} s  {label:<15}{line}")

    def announce(self, scene: str) -> None:
        """Tell the dashboard what the story shows next, or with "" that it is over."""
        self._publish(DEMO_SCENE, scene)

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        end_s = self.arm.t + seconds
        while self.arm.t < end_s and not until():
            if self.arm.t - self._start_s >= self._seconds:
                raise TimeIsUpError
            self.device.cycle()
            self._listen()
        return until()

    def run_until(self, kind: EventKind) -> None:
        self.run(PATIENCE_S, lambda: any(event.kind == kind for event in self._open.values()))

    def run_to(self, phase_s: float) -> None:
        """Go on until the arm next comes to this time of its cycle."""
        path = self.arm.path
        goal_s = path.progress_s + (phase_s - self.arm.phase_s) % path.cycle_s
        while not self.run(0.1, lambda: path.progress_s >= goal_s):
            # On a busy machine, late samples may have stopped it.
            if self._monitor.state is State.STOPPED:
                self.resume()

    def push(self, force_n: tuple[float, float, float], rise_s: float) -> None:
        steps = round(rise_s / self.arm.period_s)
        for step in range(1, steps + 1):
            self.arm.push_n = np.multiply(force_n, step / steps)
            self.run(self.arm.period_s / 2)

    def let_go(self) -> None:
        self.arm.push_n = np.zeros(3)

    def hit(self) -> None:
        self.say(f"A hand pushes the tool sideways, with {math.hypot(*HIT_N):g} N.")
        self.push(HIT_N, rise_s=0.03)
        self.await_halt()
        self.let_go()

    def switch(self, name: str) -> None:
        is_on = not self._switches[name]
        self.say(SWITCHES[name][is_on])
        self._set_switches(self._switches | {name: is_on})

    def await_halt(self) -> None:
        since_s, arm = self.arm.t, self.arm
        if self.run(1.0, lambda: not arm.permit and np.abs(arm.dq).max() < HALTED_SPEED):
            self.say(f"The arm has halted, {(arm.t - since_s) * 1000:.0f} ms later.")
        self.run(0.15)

    def resume(self) -> None:
        # A reset is refused for as long as the cause lasts.
        while not self.run(0.1, lambda: self.arm.permit):
            if not self._open:
                self.say("The operator resets.")
                self._requests.append(Request("", Notice(NoticeKind.RESET), NARRATOR))
                self.run(0.5, lambda: self.arm.permit)
        self.run(0.3)

    def play_freely(self) -> None:
        self._in_story = False
        self.announce("")
        while self.run(math.inf, lambda: bool(self._pressed)):
            if (name := self._pressed.popleft()) in SWITCHES:
                self.switch(name)
            else:
                self.hit()

    def _set_switches(self, switches: dict[str, bool]) -> None:
        self._switches = switches
        self.arm.extra_kg, self.arm.snags = PAYLOAD_KG * switches["payload"], switches["snag"]
        self.device.silent_joint = ELBOW if switches["cable"] else None
        self._publish(DEMO_SWITCHES, json.dumps(switches))

    def _publish(self, name: str, text: str) -> None:
        """For the dashboard. It is not synced, since the arm must not wait for a disk."""
        with contextlib.suppress(OSError):
            (draft := self._folder / f"{name}.part").write_text(text)
            draft.replace(self._folder / name)

    def _listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._pressed.append(self._buttons.recv(64).decode())
            self._leave_story()
        while self._heard:
            entry = self._heard.popleft()
            if entry.event:
                self._note(entry.event)
            elif entry.action:
                self._follow(entry.action)

    def _follow(self, action: Action) -> None:
        """In a recovery the arm backs off, as someone at its pendant would make it."""
        notice = action.request.notice
        if notice.kind is NoticeKind.RECOVER and notice.seconds and not action.refusal:
            self.say("The arm backs off slowly, the way that it came.")
            limits = self._monitor.settings.recovery
            self.arm.back_off(limits.joint_speed_rad_s, limits.tool_speed_m_s)
        elif notice.kind is NoticeKind.RESET and not action.refusal:
            self.arm.work()
        if action.request.who != NARRATOR:
            self._leave_story()

    def _leave_story(self) -> None:
        """What the story has switched on is undone, unless the button that ends it does that."""
        if self._in_story:
            self.let_go()
            kept = {name: on and name in self._pressed for name, on in self._switches.items()}
            self._set_switches(kept)
            raise TakenOverError

    def _note(self, event: Event) -> None:
        """A collision is told again once its force is known."""
        before = self._open.get(event.number)
        is_sized = before and event.peak_force_n and not before.peak_force_n
        if event.number > self._newest or (is_sized and event.kind is EventKind.COLLISION):
            self._newest = max(event.number, self._newest)
            self.say(event.message, event.kind)
        if event.end_s is None:
            self._open[event.number] = event
        else:
            self._open.pop(event.number, None)
