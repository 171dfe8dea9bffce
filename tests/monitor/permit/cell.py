"""A pendulum under the real watcher, on a clock of the test's own. It is quick uncompiled."""

import math
from collections import deque
from functools import cache
from pathlib import Path

from torquewatch import Monitor, settings_from
from torquewatch.config.adjustments import Adjustments
from torquewatch.errors import HardwareError
from torquewatch.link import Request
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.records import Notice, NoticeKind, sample_layout
from torquewatch.watcher.calibrations import Calibrations
from torquewatch.watcher.commands import CommandHandler
from torquewatch.watcher.loop import Watcher

URDF = """<robot name="pendulum"><link name="base"/>
<joint name="pivot" type="revolute"><parent link="base"/><child link="rod"/><axis xyz="0 -1 0"/>
<limit lower="-3" upper="3" effort="100" velocity="9"/></joint>
<link name="rod"><inertial><origin xyz="0.2 0 0"/><mass value="5"/>
<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link></robot>"""
WEIGHT_NM = 5 * 9.81 * 0.2
HIT_NM = 40.0
TICK_S = 0.005


@cache
def pendulum():
    return parse_urdf(URDF)


class Output:
    def __init__(self):
        self.broken, self.heard = False, []

    def write(self, decision):
        if self.broken:
            raise HardwareError("no such device")
        self.tau_ext = list(decision.tau_ext)
        self.heard.append((decision.permit, decision.halt, decision.t))

    @property
    def permits(self):
        return [permit for permit, _, _ in self.heard]


class Cell:
    """It is the watcher's source and clock too.

    Attributes:
        pace: how fast the sender's clock runs.
        inputs: all that the watcher has recorded.
    """

    def __init__(self, outputs=1, **settings):
        self.now = self.t = self.q = self.speed = self.push_nm = self._sent_at = 0.0
        self.period_s, self.pace, self.sending, self.queue = 0.01, 1.0, True, deque()
        self.outputs = [Output() for _ in range(outputs)]
        self.monitor = Monitor(pendulum(), settings=settings_from(settings))
        self.inputs, self.events, self.chores = [], [], []
        named = {f"output {k}": output for k, output in enumerate(self.outputs)}
        self.watcher = Watcher(self.monitor, self, named, self.chores, clock=lambda: self.now)
        self.commands = CommandHandler(
            self.watcher, Adjustments(model_hash=""), "run", Calibrations(self.monitor, Path())
        )

    def wait(self, seconds):
        """Let time pass while the watcher does nothing."""
        for _ in range(round(seconds / TICK_S)):
            self.now += TICK_S
            self.t += self.pace * TICK_S
            self.q += self.speed * self.pace * TICK_S
            if self.sending and self.now - self._sent_at > self.period_s - 1e-9:
                self._sent_at, tau = self.now, WEIGHT_NM * math.cos(self.q) - self.push_nm
                self.queue.append(sample_layout(1).pack(self.t, self.q, self.speed, tau))

    def read(self, timeout_s):
        if not self.queue:
            self.wait(timeout_s)
        return self.queue.popleft() if self.queue else None

    def trouble(self):
        return "The cable is out."

    def run(self, seconds):
        """Return the causes of the stops that opened meanwhile."""
        end_s = self.now + seconds - 1e-9
        for _ in range(10_000):
            if self.now >= end_s and not self.queue:
                return self.gather()
            self.watcher.cycle()
        raise AssertionError("the loop never waits")  # pragma: no cover

    def gather(self):
        inputs, events, _ = self.watcher.take_recent()
        newest = max((event.number for event in self.events), default=0)
        self.inputs += inputs
        self.events += events
        opened = {event.number: event for event in events if event.number > newest}
        return [event.cause for event in opened.values() if event.kind != "contact"]

    def tell(self, kind, seconds=0.0, **request):
        notice = Notice(NoticeKind(kind), seconds=seconds)
        return self.commands.obey(Request("", notice, "a test", **request)).refusal

    @property
    def permit(self):
        return self.outputs[0].permits[-1]


def watching(**options):
    cell = Cell(**options)
    assert cell.run(0.25) == []
    assert cell.monitor.permit
    return cell
