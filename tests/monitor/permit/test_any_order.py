"""Samples, silences, faults and commands in any order, against what must always hold."""

import itertools
import math

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.monitor.permit.cell import HIT_NM, TICK_S, pendulum, watching
from tests.support import latest
from torquewatch import Monitor
from torquewatch.monitor.stored import LAYOUT
from torquewatch.records import Notice, NoticeKind, Recording, sample_layout, time_of

# The timeout, and the wait in which the watcher finds it passed.
FRESH_S = 0.25 + 2 * TICK_S
FAULTS = ["source_fault", "drive_fault", "drives_healthy", "drives_off", "drives_on"]
COMMANDS = ["reset", "recover", "manual_stop", "test_stop", "accept_clock", "adopt_payload"]


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cell = cell = watching(outputs=2)
        self.start, cell.inputs, self.earlier = cell.monitor.checkpoint(), [], len(cell.events)
        # What the test itself knows: how far the sender is behind, and what was granted.
        self.excused_s, self.newest_t = cell.now - cell.t, cell.t
        self.cleared, self.recovery_ends_s, self.tokens = 0, -math.inf, [None]
        cell.outputs[0].write = self.check_decision

    def check_decision(self, decision):
        cell = self.cell
        if cell.outputs[0].broken:
            raise OSError("no such device")
        if decision.t is not None and math.isfinite(decision.t):
            self.newest_t = decision.t
        if not decision.permit:
            return
        assert cell.now - self.newest_t - self.excused_s < FRESH_S, "a permit without fresh data"
        cell.gather()
        stopped = any(e.number > self.cleared and e.kind != "contact" for e in cell.events)
        recovering = cell.monitor.watched_s <= self.recovery_ends_s
        assert recovering or not stopped, "a permit after a stop, without a reset or a recovery"

    @rule(seconds=st.sampled_from([0.01, 0.12, 0.35]))
    def watch(self, seconds):
        self.cell.run(seconds)

    @rule(seconds=st.sampled_from([0.05, 0.3]), clock_runs=st.booleans())
    def fall_silent(self, seconds, clock_runs):
        self.cell.sending, self.cell.pace = False, float(clock_runs)
        self.cell.run(seconds)
        self.cell.sending, self.cell.pace = True, 1.0

    @rule(seconds=st.sampled_from([0.05, 0.3]))
    def stall(self, seconds):
        self.cell.wait(seconds)
        self.cell.watcher.cycle()

    @rule(push_nm=st.sampled_from([0, HIT_NM]), speed=st.sampled_from([0, 0.03, 0.3]))
    def move(self, push_nm, speed):
        self.cell.push_nm, self.cell.speed = push_nm, speed

    @rule(spoiled=st.integers(0, 3))
    def spoil_a_sample(self, spoiled):
        cell = self.cell
        cell.run(0)
        values = [cell.t + 1e-4, cell.q, cell.speed, 0.0]
        values[spoiled] = math.nan
        cell.queue.append(sample_layout(1).pack(*values))
        cell.run(0)
        assert not cell.monitor.permit

    @rule(kind=st.sampled_from(FAULTS))
    def hear_from_the_source(self, kind):
        self.cell.queue.append(Notice(NoticeKind(kind)))

    @rule(broken=st.tuples(st.booleans(), st.booleans()))
    def break_outputs(self, broken):
        for output, is_broken in zip(self.cell.outputs, broken, strict=True):
            output.broken = is_broken
        self.cell.run(0.03)
        assert not (all(broken) and self.cell.monitor.permit)

    @rule(kind=st.sampled_from(COMMANDS), names=st.sampled_from([None, -1, -2]))
    def command(self, kind, names):
        cell = self.cell
        cell.gather()
        stop = names and self.tokens[max(names, -len(self.tokens))]
        if cell.tell(kind, 0.3, stop=stop) is not None:
            return
        assert stop in (None, self.tokens[-1]), "a command for an older stop was obeyed"
        if kind == "reset":
            self.cleared = max((event.number for event in cell.events), default=0)
        elif kind == "recover":
            self.recovery_ends_s = cell.monitor.watched_s + 0.3
        elif kind == "accept_clock":
            waiting = [time_of(item) for item in cell.queue if isinstance(item, bytes)]
            self.excused_s = cell.now - min([*waiting, cell.t]) + 0.3 * bool(waiting)

    @rule()
    def mend_everything(self):
        """No order of events leaves the arm stopped for good."""
        self.move(0, 0)
        self.break_outputs((False, False))
        for kind in ("drives_healthy", "drives_on"):
            self.hear_from_the_source(kind)
        self.watch(0.1)
        self.command("manual_stop", None)
        self.command("accept_clock", None)
        self.watch(1.0)
        self.command("reset", None)
        self.watch(0.02)
        assert self.cell.monitor.permit

    @invariant()
    def note_the_latest_stop(self):
        self.cell.gather()
        if self.cell.commands.stop != self.tokens[-1]:
            self.tokens.append(self.cell.commands.stop)

    def teardown(self):
        """Live and replay agree."""
        self.cell.gather()
        twin = Monitor(pendulum())
        twin.restore(self.start, LAYOUT)
        for kind, items in itertools.groupby(self.cell.inputs, type):
            if kind is bytes:
                twin.run(Recording.unpack("", list(items), 1))
            else:
                for notice in items:
                    twin.apply(notice)
        assert repr(latest(twin.take_events())) == repr(latest(self.cell.events[self.earlier :]))
        assert (twin.state, twin.permit) == (self.cell.monitor.state, self.cell.monitor.permit)


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=50, stateful_step_count=30)
