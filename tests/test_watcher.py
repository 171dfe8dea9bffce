import can
import pytest

from torquewatch import Monitor
from torquewatch.errors import HardwareError
from torquewatch.hardware.can.frames import CanSource, joint_frames
from torquewatch.watcher import HEARTBEAT_S, Watcher


class Bench:
    """A source, an output and a clock in one."""

    def __init__(self, arm):
        self.arm, self.now, self.permits = arm, 0.0, []
        self.read_error = self.write_error = None
        self.silent = False

    def read(self, timeout_s):
        self.now += timeout_s if self.silent or self.read_error else self.arm.period_s
        if self.read_error:
            raise self.read_error
        return None if self.silent else self.arm.advance()

    def write(self, *, permit):
        if self.write_error:
            raise self.write_error
        self.permits.append(permit)


@pytest.fixture
def bench(arm):
    return Bench(arm)


def cycles(watcher, count):
    for _ in range(count):
        watcher.cycle()


@pytest.fixture
def watcher(monitor, bench):
    watcher = Watcher(monitor, bench, [bench], lambda: bench.now)
    cycles(watcher, 100)
    assert bench.permits[-1]
    return watcher


def test_waiting_for_the_first_sample_is_no_fault_and_no_permit(monitor, bench):
    bench.silent = True
    watcher = Watcher(monitor, bench, [bench], lambda: bench.now)
    cycles(watcher, 500)
    assert (bench.permits, list(watcher.events)) == ([False] * 500, [])


@pytest.mark.parametrize("trouble", [{"silent": True}, {"read_error": HardwareError("link down")}])
def test_silence_withdraws_the_permit_until_a_reset(watcher, bench, trouble):
    vars(bench).update(trouble)
    cycles(watcher, round(0.1 / HEARTBEAT_S) + 1)
    assert not bench.permits[-1]
    assert [event.cause for event in watcher.events] == ["gap"]

    bench.silent = bench.read_error = None
    cycles(watcher, 200)
    assert not any(bench.permits[-200:])
    watcher.requests.append(Monitor.reset)
    cycles(watcher, 3)
    assert bench.permits[-1]


def test_a_failed_output_stops_the_others(monitor, bench, arm):
    failing = Bench(arm)
    watcher = Watcher(monitor, bench, [failing, bench], lambda: bench.now)
    cycles(watcher, 100)
    failing.write_error = HardwareError("no such device")
    watcher.cycle()
    assert bench.permits[-2:] == [True, False]
    assert [event.cause for event in watcher.events] == ["stop_output"]


def test_an_unexpected_error_withdraws_the_permit(watcher, bench):
    bench.read_error = ZeroDivisionError()
    with pytest.raises(ZeroDivisionError):
        watcher.run()
    assert not bench.permits[-1]


def test_a_can_sample_needs_a_frame_from_every_joint(arm):
    options = {"interface": "virtual", "ignore_config": True, "preserve_timestamps": True}
    with can.Bus("test", **options) as sender, can.Bus("test", **options) as receiver:
        source, sent = CanSource(receiver, 7), arm.advance()
        *others, last = joint_frames(sent)
        for frame in others * 2:
            sender.send(frame)
        assert source.read(0.01) is None

        sender.send(last)
        received = source.read(5)
    assert received.t == sent.t
    assert received.tau == pytest.approx(sent.tau, abs=0.005)
