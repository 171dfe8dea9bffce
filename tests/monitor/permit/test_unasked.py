"""What the watcher does and notes without being asked."""

import pytest

from tests.monitor.permit.cell import HIT_NM, watching
from torquewatch.link import Request
from torquewatch.records import Notice, NoticeKind

PROFILES = {"press": {"number": 3, "scale": 2, "max_s": 5}}


def run_obeying(cell, seconds):
    """Return who asked for what fell due."""
    asked = []
    for _ in range(round(seconds / 0.05)):
        cell.run(0.05)
        if due := cell.commands.due():
            assert cell.commands.obey(*due).refusal is None
            asked.append(due[0].who)
    return asked


def reasons(cell):
    return [action.reason for action in cell.commands.endings.take()]


@pytest.mark.parametrize(
    ("outputs", "asked", "state"), [(0, ["shadow mode"], "watching"), (1, [], "stopped")]
)
def test_only_a_shadow_run_rearms_and_only_once_the_cause_has_gone(outputs, asked, state):
    cell = watching(outputs=outputs)
    cell.sending = False
    assert (run_obeying(cell, 1), cell.monitor.state) == ([], "stopped")
    cell.sending = True
    assert (run_obeying(cell, 2), cell.monitor.state) == (asked, state)
    assert (Notice(NoticeKind.RESET) in cell.inputs) == bool(asked)


@pytest.mark.parametrize(
    ("change", "reason"),
    [({}, "time was up"), ({"speed": 0.5}, "faster"), ({"sending": False}, "interrupted")],
)
def test_a_recovery_that_ends_by_itself_says_why_and_names_its_stop(change, reason):
    cell = watching()
    cell.tell("manual_stop")
    assert cell.tell("recover", 0.4) is None
    assert reasons(cell) == []
    vars(cell).update(change)
    cell.run(0.5)
    (ending,) = cell.commands.endings.take()
    assert (reason in ending.reason, ending.event) == (True, 1)
    assert reasons(cell) == []


@pytest.mark.parametrize("command", ["recover", "reset"])
def test_a_recovery_that_a_command_ends_has_no_second_row(command):
    cell = watching()
    cell.tell("manual_stop")
    cell.tell("recover", 5)
    assert (cell.tell(command), reasons(cell)) == (None, [])


@pytest.mark.parametrize(
    ("push_nm", "reason"), [(0, "Its time was up."), (HIT_NM, "The arm stopped.")]
)
def test_a_commanded_profile_that_ends_by_itself_says_why(push_nm, reason):
    cell = watching(profiles=PROFILES)
    cell.commands.obey(Request("", Notice(NoticeKind.PROFILE, "press", seconds=0.5), "a test"))
    cell.run(0.2)
    assert (reasons(cell), cell.commands.profile_left_s) == ([], pytest.approx(0.3, abs=0.02))
    cell.push_nm = push_nm
    cell.run(0.2 if push_nm else 0.4)
    assert (reasons(cell), cell.commands.profile_left_s) == ([reason], None)


@pytest.mark.parametrize(("signal", "rows"), [(3, 1), (0, 0)])
def test_a_signalled_profile_is_not_timed_and_has_a_row_only_if_it_was_stuck(signal, rows):
    cell = watching(profiles=PROFILES)
    cell.commands.signal({NoticeKind.PROFILE_SIGNAL: 3})
    assert cell.monitor.in_force.profile == "press"
    assert (reasons(cell), cell.commands.due()) == ([], None)
    cell.commands.signal({NoticeKind.PROFILE_SIGNAL: signal})
    assert reasons(cell) == []
    cell.run(5.1)
    assert reasons(cell) == ["Its signal stayed on, and it lasts at most 5 s."] * rows
