"""The watcher's loop and its commands, around the real monitor."""

import itertools
import time

import pytest

from tests.monitor.permit.cell import HIT_NM, Cell, watching
from torquewatch.link import NEWER_STOP
from torquewatch.records import Notice, NoticeKind, time_of
from torquewatch.watcher.senders import Sender


def test_waiting_for_the_first_sample_is_no_fault_and_no_permit():
    cell = Cell()
    cell.sending = False
    cell.queue.append(Notice(NoticeKind.SOURCE_FAULT))
    assert cell.run(1) == []
    assert set(cell.outputs[0].heard) == {(False, False, None)}
    assert len(cell.outputs[0].heard) == pytest.approx(200, abs=2)
    assert cell.watcher.data_age_s is None


def test_what_a_source_says_reaches_the_monitor():
    early, late = Cell(), watching()
    early.queue.append(Notice(NoticeKind.DRIVE_FAULT))
    late.queue.append(Notice(NoticeKind.SOURCE_FAULT))
    assert (early.run(0.01), late.run(0.01)) == (["drive"], ["source"])


def test_a_signal_is_heard_as_the_sources_own():
    cell, signal = watching(), Notice(NoticeKind.PROFILE_SIGNAL, value=0)
    cell.queue.append(signal)
    assert cell.run(0.01) == []
    assert signal in cell.inputs
    assert cell.watcher.senders.values == {(Sender.SOURCE, signal.kind): 0}


def test_it_arms_soon_after_data_comes_but_not_on_what_waited_before_its_start():
    cell = Cell()
    cell.wait(1)
    assert cell.run(0.19) == []
    assert not any(cell.outputs[0].permits)
    assert cell.watcher.samples == 19
    cell.run(0.04)
    assert cell.permit


@pytest.mark.parametrize(("stall_s", "samples"), [(0.04, 4), (0.052, 0)])
def test_a_first_sample_counts_only_if_it_has_not_waited(stall_s, samples):
    cell = Cell()
    cell.watcher.cycle()
    cell.wait(0.04)
    cell.now += stall_s - 0.04
    cell.run(0)
    assert cell.watcher.samples == samples


def test_each_sample_is_answered_with_its_time_and_is_recorded():
    cell = watching()
    samples = [item for item in cell.inputs if isinstance(item, bytes)]
    assert [t for *_, t in cell.outputs[0].heard if t] == list(map(time_of, samples))
    assert [item.kind for item in cell.inputs[:2]] == ["live", "enforcing"]
    cell.run(0.02)
    cell.wait(0.01)
    cell.watcher.cycle()
    assert cell.watcher.take_recent()[2] == [cell.monitor.trace_view.tobytes()]
    cell.sending = False
    cell.wait(0.05)
    assert cell.watcher.data_age_s == pytest.approx(0.05)


def test_the_latest_sample_is_kept_for_the_status():
    cell = Cell()
    assert cell.watcher.latest_sample == b""
    cell.run(0.05)
    assert cell.watcher.latest_sample == cell.inputs[-1]


def test_a_signal_that_is_written_again_is_recorded_once():
    cell = watching()
    for mass_kg in (0.0, 0.0, 0.1, 0.1):
        cell.commands.signal({NoticeKind.PAYLOAD_SIGNAL: mass_kg})
    assert [notice.value for notice in cell.watcher.take_recent()[0]] == [0.0, 0.1]


def test_the_time_to_the_last_output_is_counted():
    cell = watching()
    cell.outputs[0].write = lambda decision: decision.t and setattr(cell, "now", cell.now + 2e-4)
    cell.run(0.02)
    assert cell.watcher.latencies == [25, 0, 0, 2, *[0] * 7]
    assert cell.watcher.latency_sum_s == pytest.approx(4e-4)


def test_outputs_hear_from_the_watcher_while_it_takes_notices():
    cell = watching()
    cell.sending, heard = False, len(cell.outputs[0].heard)
    for _ in range(5):
        cell.now += 0.006
        cell.queue.append(Notice(NoticeKind.DRIVES_ON))
        cell.watcher.cycle()
    assert cell.outputs[0].heard[heard:] == [(True, False, None)] * 5


def test_a_command_reaches_the_outputs_in_the_next_cycle():
    cell = watching()
    cell.tell("manual_stop")
    cell.watcher.cycle()
    assert cell.outputs[0].heard[-1] == (False, True, None)


def test_chores_run_a_hundred_times_a_second():
    cell, times = Cell(), []
    cell.chores.append(lambda watcher: times.append(watcher is cell.watcher))
    cell.run(0.5)
    assert all(times)
    assert 33 <= len(times) <= 51


@pytest.mark.parametrize("permitted", [True, False])
@pytest.mark.parametrize("crashes", [True, False])
def test_however_the_loop_ends_the_permit_is_withdrawn(permitted, crashes):
    cell, rounds = watching() if permitted else Cell(), itertools.count(1)
    cell.chores.append(lambda watcher: next(rounds) < 3 or (1 / 0 if crashes else watcher.end()))
    if crashes:
        with pytest.raises(ZeroDivisionError):
            cell.watcher.run()
    else:
        cell.watcher.run()
    assert cell.outputs[0].heard[-1] == (False, permitted, None)
    assert next(rounds) == 4 + (not crashes)


def test_a_loop_that_ends_stopped_still_says_halt():
    cell = watching()
    cell.tell("manual_stop")
    cell.chores.append(lambda watcher: watcher.end())
    cell.watcher.run()
    assert cell.outputs[0].heard[-1] == (False, True, None)


@pytest.mark.parametrize(("silent_s", "expected"), [(0.095, []), (0.11, ["gap"])])
def test_silence_is_a_fault_after_100_ms(silent_s, expected):
    cell = watching()
    cell.sending = False
    assert cell.run(silent_s) == expected
    assert cell.permit == (not expected)


def test_every_silence_is_a_fault_and_is_told_once():
    cell = watching()
    for _ in range(2):
        cell.sending = False
        assert cell.run(0.2) == ["gap"]
        assert cell.watcher.cause.message == "Samples have stopped arriving. The cable is out."
        assert "The cause lasts" in cell.tell("reset")
        cell.sending = True
        cell.run(0.25)
        assert cell.tell("reset") is None
        assert cell.watcher.cause is None
        cell.run(0.02)
        assert cell.permit
    assert sum(getattr(item, "kind", "") == "silence" for item in cell.inputs) == 2


@pytest.mark.parametrize(("stall_s", "permitted"), [(0.08, True), (0.12, False)])
def test_samples_that_waited_out_a_stall_give_no_permit(stall_s, permitted):
    cell = watching()
    cell.outputs[0].heard.clear()
    cell.wait(stall_s)
    assert ("backlog" in cell.run(0.2)) != permitted
    assert set(cell.outputs[0].permits) == {permitted}


def test_time_in_the_queue_counts_even_where_the_senders_clock_is_forgiven():
    cell = watching(source={"use_sim_time": True})
    cell.wait(0.3)
    assert cell.run(0.01) == ["backlog"]
    assert cell.watcher.cause.message.endswith("One came 310 ms late.")


def test_a_reset_is_refused_until_the_backlog_is_gone():
    cell = watching()
    cell.wait(0.6)
    while cell.queue:
        cell.watcher.cycle()
        assert cell.tell("reset") is not None
    cell.run(0.12)
    assert cell.tell("reset") is None
    assert 15 <= sum(getattr(item, "kind", "") == "backlog" for item in cell.inputs) <= 31


def test_a_stream_that_falls_behind_steadily_is_a_backlog_once_it_is_a_timeout_late():
    cell = watching()
    cell.pace = 0.9
    assert (cell.run(0.95), cell.run(0.1)) == ([], ["backlog"])


def test_a_slow_simulator_can_opt_out():
    cell = watching(source={"use_sim_time": True})
    cell.pace = 0.5
    assert cell.run(0.5) == []


def test_a_stream_that_resumes_behind_needs_its_clock_accepted():
    cell = watching()
    assert cell.tell("accept_clock") == "The arm is not stopped."
    cell.sending, cell.pace = False, 0.0
    cell.run(0.5)
    cell.sending, cell.pace = True, 1.0
    assert cell.run(0.3) == ["backlog"]
    assert "500 ms late. If the sender only paused its clock" in cell.tell("reset")

    assert cell.tell("accept_clock") is None
    cell.run(0.15)
    assert cell.tell("reset") is None
    assert Notice(NoticeKind.ACCEPT_CLOCK) in cell.inputs


def test_a_clock_that_was_refused_is_not_accepted():
    cell = watching()
    cell.pace = 0.5
    assert cell.run(0.12) == []
    assert cell.tell("accept_clock") is not None
    assert cell.run(0.12) == ["backlog"]


def test_the_timeout_does_not_grow_with_a_rate_that_decays():
    cell = watching()
    while cell.monitor.permit:
        cell.period_s *= 1.1
        cell.run(cell.period_s)
    assert cell.period_s < 0.28
    assert "needs detection.timeout_s" in cell.watcher.cause.message


def test_times_in_milliseconds_never_give_a_permit():
    cell = Cell()
    cell.pace, cell.period_s = 1000.0, 0.005
    assert cell.run(0.3) == ["gap"]
    assert not any(cell.outputs[0].permits)
    assert "t is in seconds" in cell.watcher.cause.message


def test_a_slow_stream_is_watched_where_the_settings_allow_it():
    cell = Cell(detection={"timeout_s": 1})
    cell.period_s = 0.5
    assert cell.run(3) == []
    assert cell.permit


def test_a_failed_output_withdraws_the_others_in_the_same_cycle():
    cell = watching(outputs=2)
    cell.outputs[1].broken = True
    assert cell.run(0.005) == ["stop_output"]
    assert cell.outputs[0].heard[-2:] == [(True, False, None), (False, True, None)]
    assert cell.watcher.cause.message.endswith("output 1: no such device.")


def test_a_failed_output_does_not_double_what_the_others_hear():
    cells = watching(outputs=2), watching(outputs=2)
    cells[0].outputs[1].broken = True
    for cell in cells:
        cell.tell("manual_stop")
        cell.run(0.1)
    assert len(cells[0].outputs[0].heard) <= len(cells[1].outputs[0].heard) + 1


def test_a_recovery_needs_one_output_that_can_take_the_permit_back():
    cell = watching(outputs=3)
    cell.outputs[1].broken = cell.outputs[2].broken = True
    cell.run(0.2)
    assert "The cause lasts" in cell.tell("reset")
    assert cell.tell("recover", 5) is None
    heard = len(cell.outputs[0].heard)
    cell.run(0.2)
    assert {one[:2] for one in cell.outputs[0].heard[heard:]} == {(True, False)}

    cell.outputs[0].broken = True
    assert cell.run(0.05) == ["no_output"]
    assert cell.tell("recover", 5).endswith("could not be taken back.")


def test_a_recovery_waits_until_the_observer_has_settled():
    cell = Cell()
    cell.tell("restart")
    cell.run(0.15)
    assert cell.tell("recover", 5) == "There is no fresh data."
    cell.run(0.1)
    assert cell.tell("recover", 5) is None


def test_the_cause_is_the_event_that_set_the_latch_in_its_latest_form():
    cell = watching()
    cell.push_nm = HIT_NM
    assert cell.run(0.1) == ["collision"]
    assert cell.outputs[0].tau_ext == pytest.approx([HIT_NM], rel=0.05)
    cell.push_nm = 0.0
    cell.run(0.5)
    cell.tell("manual_stop")
    assert (cell.watcher.cause.cause, cell.watcher.cause.end_s is None) == ("collision", False)


@pytest.mark.parametrize("stops", [True, False])
def test_a_contact_is_a_stop_only_where_the_settings_say_so(stops):
    cell = watching(detection={"stop_on_contact": stops})
    while not cell.events:
        cell.push_nm += 0.3
        cell.run(0.01)
    assert [event.kind for event in cell.events] == ["contact"]
    assert (cell.permit, bool(cell.watcher.cause)) == (not stops, stops)


@pytest.mark.parametrize("kind", ["reset", "recover", "adopt_payload", "accept_clock"])
def test_a_command_for_an_older_stop_is_refused(kind):
    cell = watching()
    assert cell.commands.stop is None
    cell.tell("manual_stop")
    first = cell.commands.stop
    cell.tell("manual_stop")
    assert cell.tell(kind, 5, stop=first) == cell.tell(kind, 5, stop="") == NEWER_STOP
    assert cell.tell(kind, 5, stop=cell.commands.stop) != NEWER_STOP


def test_what_only_takes_a_permit_away_is_never_too_late():
    cell = watching()
    assert cell.tell("manual_stop", expires_at=time.monotonic() - 1) is None
    cell.tell("recover", 5)
    assert cell.tell("recover", 0, stop="older") is None
    assert not cell.monitor.permit


def test_an_expired_command_is_not_obeyed():
    cell = watching()
    cell.tell("manual_stop")
    assert "too late" in cell.tell("reset", expires_at=time.monotonic() - 1)
    assert cell.monitor.state == "stopped"


def test_in_shadow_mode_no_halt_is_expected():
    for outputs, expected in ((0, []), (1, ["no_halt"])):
        cell = watching(outputs=outputs, stop={"halt_timeout_s": 0.1})
        cell.speed = 0.1
        cell.tell("manual_stop")
        assert cell.run(0.15) == ["manual_stop", *expected]
