"""Who sends, and how late: a second sender on a UDP port, and CAN frames that are held up."""

import contextlib
import json
import signal
import socket
import threading
import time

import can
import numpy as np
import pytest

from tests.live.frames import FRAMES, settings_for
from tests.live.rig import free_port, until
from tests.support import events_in
from torquewatch import Monitor, Settings, load_settings, settings_from
from torquewatch.config.robots import BUILT_IN
from torquewatch.hardware.bursts import Bursts
from torquewatch.hardware.can.clock import FrameClock
from torquewatch.hardware.can.decoder import FrameDecoder
from torquewatch.hardware.can.protocol import load_protocol
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams.senders import GONE_S
from torquewatch.records import Notice, Recording, Sample, time_of

TIMING_FAULTS = {"gap", "backlog"}


class Sender(socket.socket):
    def __init__(self, url, joints=2):
        super().__init__(type=socket.SOCK_DGRAM)
        self.connect(("127.0.0.1", int(url.rpartition(":")[2])))
        self.name, self.zeros = "{}:{}".format(*self.getsockname()), [0] * joints

    def sample(self, t):
        fields = {"t": t} | dict.fromkeys(["q", "dq", "tau"], self.zeros)
        self.send(json.dumps(fields).encode())


def in_background(step):
    """Repeat a step until its sockets are closed."""

    def repeat():
        with contextlib.suppress(OSError):
            while True:
                with contextlib.suppress(ConnectionRefusedError):
                    step()

    threading.Thread(target=repeat, daemon=True).start()


def drain(source):
    """Return the samples' times, and the details of the faults."""
    items = [item for _ in range(4) for item in iter(lambda: source.read(0), None)]
    notices = [item for item in items if isinstance(item, Notice)]
    assert {notice.kind for notice in notices} <= {"source_fault"}
    return [time_of(i) for i in items if isinstance(i, bytes)], [n.detail for n in notices]


@contextlib.contextmanager
def port_with_two_senders(**settings):
    url = f"udp://127.0.0.1:{free_port()}"
    source = open_source(url, Joints.of("ab", {}), settings_from(settings))
    with contextlib.closing(source), Sender(url) as first, Sender(url) as second:
        yield source, first, second


def test_a_second_sender_is_named_and_none_of_its_samples_is_used():
    with port_with_two_senders(detection={"timeout_s": 10}) as (source, first, second):
        times, faults = [], []
        for k in range(200):
            first.sample(k / 1000)
            second.sample(50 + k / 1000)
            for all_so_far, new in zip((times, faults), drain(source), strict=True):
                all_so_far += new
        assert second.name in source.trouble()

    assert times == [k / 1000 for k in range(200)]
    assert all(f"second sender, {second.name}," in fault for fault in faults)
    # Often enough that the fault does not clear, but not for each datagram.
    assert 3 <= len(faults) <= 7


def test_what_is_no_sample_neither_takes_the_port_nor_stops_the_arm():
    with port_with_two_senders() as (source, first, second):
        second.send(b"hello")
        first.sample(1)
        second.send(b"{}")
        first.sample(2)
        assert drain(source) == ([1, 2], [])


def test_a_sender_on_a_new_port_is_taken_up_once_the_first_is_silent():
    with port_with_two_senders() as (source, first, second):
        first.sample(1)
        drain(source)
        time.sleep(GONE_S + 0.05)
        drain(source)
        second.sample(2)
        assert drain(source) == (
            [2],
            [f"{first.name} went silent, and {second.name} sends instead."],
        )

        first.sample(3)
        times, (fault,) = drain(source)
        assert (times, f"second sender, {first.name}," in fault) == ([], True)


def test_a_stall_of_the_reader_does_not_hand_the_port_over():
    with port_with_two_senders() as (source, first, second):
        first.sample(1)
        assert time_of(source.read(1)) == 1
        second.sample(50)
        first.sample(2)
        time.sleep(GONE_S + 0.05)
        assert drain(source)[0] == [2]


def test_a_second_sender_stops_a_run_and_never_inherits_the_permit(cell):
    with Sender(cell.device.source, joints=7) as second:
        in_background(lambda: second.sample(time.monotonic()) or time.sleep(0.01))
        cell.permits.wait_for(False)
        count = len(cell.permits.heard)
        cell.permits.next(150)
        event = cell.wait_for_event("source")
        assert second.name in event["message"]
        assert event["end_s"] is None
        assert [e["cause"] for e in cell.events if e["cause"] not in TIMING_FAULTS] == ["source"]

        cell.device.set(silent=True)
        until(lambda: (cell.permits.heard[-1]["t"] or 0) > time.monotonic() - 1, "its samples")
        assert not any(message["permit"] for message in cell.permits.heard[count:])


def test_a_run_takes_up_a_sender_that_restarts_on_a_new_port(make_cell):
    cell = make_cell()
    with socket.socket(type=socket.SOCK_DGRAM) as relay:
        relay.bind(("127.0.0.1", int(cell.device.source.rpartition(":")[2])))
        cell.device.source = url = f"udp://127.0.0.1:{free_port()}"
        with Sender(url) as first, Sender(url) as second:
            senders = [first]
            in_background(lambda: senders[-1].send(relay.recv(4096)))
            cell.start_moving()
            senders.append(second)
            assert second.name in cell.wait_for_event("source", having="end_s")["message"]
            assert not any(cell.permits.next(20))
            cell.reset_once_clear()
            cell.permits.wait_for(True)


def placed(stamps, arrivals):
    clock = FrameClock()
    return np.array([clock.place(*pair) for pair in zip(1.8e9 + stamps, arrivals, strict=True)])


def held_up(sent, late_s, how):
    """Return when frames arrive that are late from 1 s on, or at the start."""
    return (
        50
        + {
            "once": np.where(sent > 1, np.maximum(sent, 1 + late_s), sent),
            "from then on": sent + late_s * (sent > 1),
            "at the start": np.maximum(sent, late_s),
        }[how]
    )


@pytest.mark.parametrize("how", ["once", "from then on", "at the start"])
@pytest.mark.parametrize("late_s", [0.05, 0.1, 0.3])
def test_late_frames_keep_their_spacing(late_s, how):
    sent = np.arange(500) * 0.004
    assert np.diff(placed(sent, held_up(sent, late_s, how))) == pytest.approx(0.004, abs=2e-6)


@pytest.mark.parametrize("late_s", [0.05, 0.1, 0.3])
def test_late_frames_are_no_collision(robot, calibration, clean, late_s):
    t = placed(clean.t, held_up(clean.t - clean.t[0], late_s, "once"))
    monitor = Monitor(robot, calibration, Settings())
    for row in Recording("late", t, clean.q, clean.dq, clean.tau)[:600].rows():
        monitor.step_packed(row.tobytes())
    assert (monitor.take_events(), monitor.permit) == ([], True)


@pytest.mark.parametrize("step_s", [3600, -3600, 0.03, -0.03])
def test_frame_times_keep_their_spacing_across_a_step_of_their_clock(step_s):
    sent = np.arange(400) * 0.005
    arrivals = 50 + sent + np.random.default_rng(0).uniform(0, 0.002, 400)
    steps = np.diff(placed(sent + step_s * (sent > 1), arrivals))
    assert steps == pytest.approx(0.005, abs=0.0021)
    assert np.median(np.abs(steps - 0.005)) < 1e-5


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_clock_hides_no_lag(step_s):
    sent = np.arange(500) * 0.004
    arrivals = held_up(sent, 0.3, "from then on")
    t = placed(sent + step_s * (sent > 1.5), arrivals)
    assert arrivals[-1] - t[-1] == pytest.approx(0.3, abs=0.001)


@pytest.mark.parametrize(("ppm", "lag_s"), [(200, 0), (-200, 0), (1200, 1)])
def test_a_drift_of_up_to_200_ppm_is_forgiven(ppm, lag_s):
    arrivals = np.arange(10_000) * 0.1
    t = placed(arrivals * (1 - ppm * 1e-6), arrivals)
    assert arrivals[-1] - t[-1] == pytest.approx(lag_s, abs=0.002)


def demo_wiring(folder, names):
    dbc = BUILT_IN["demo"].with_suffix(".dbc")
    (folder / "arm.toml").write_text(settings_for("dbc", names, dbc))
    return load_settings(folder / "arm.toml")


@pytest.mark.parametrize("first", [0, 3], ids=["between cycles", "in mid-cycle"])
@pytest.mark.parametrize(("cycles", "is_lost"), [(13, False), (52, False), (13, True), (22, True)])
def test_frames_that_are_stamped_after_a_stall_get_their_true_times(
    tmp_path, monitor, untouched, cycles, is_lost, first
):
    joints, log = Joints.of(monitor.model.robot.joints, {}), untouched[250:450]
    decoder = FrameDecoder(load_protocol(demo_wiring(tmp_path, joints.names).can, joints), joints)
    start_s = log.t[100] + (first - 0.5) * 1e-4
    end_s = start_s + cycles * 0.004
    for sample in map(Sample, log.t, log.q, log.dq, log.tau):
        for j, (frame_id, data) in enumerate(FRAMES["dbc"](sample)):
            t = sample.t + j * 1e-4
            if not (is_lost and start_s < t < end_s):
                stamp = max(t, end_s + (t - start_s) / 50) if t > start_s else t
                frame = can.Message(arbitration_id=frame_id, is_extended_id=False, data=data)
                decoder.feed(frame, t if is_lost else stamp)

    read = Recording.unpack("read", list(map(Bursts(7).retime, decoder.ready)), 7)
    truly = np.linalg.norm(read.q[:, None] - log.q, axis=2).argmin(axis=1)
    assert read.t == pytest.approx(log.t[truly] + 6e-4, abs=1e-5)
    assert len(read) >= len(log) - 1 - cycles * is_lost
    assert events_in(read, monitor) == []


def test_one_joint_whose_frames_are_older_than_the_others_is_a_fault(tmp_path):
    settings = demo_wiring(tmp_path, "ab")
    source = open_source("can://virtual/senders", Joints.of("ab", {}), settings)
    bus = can.Bus("senders", "virtual", ignore_config=True, preserve_timestamps=True)
    with contextlib.closing(source), bus:
        until(lambda: "No frame" in source.trouble())
        for t in (1, 1.004, 1.008):
            for j, (frame_id, data) in enumerate(FRAMES["dbc"](Sample(t, *np.zeros((3, 2))))):
                bus.send(can.Message(t - 0.1 * j, frame_id, is_extended_id=False, data=data))
        assert "jump back and forth" in drain(source)[1][0]


def test_late_frames_give_a_run_no_event_or_a_timing_fault(make_cell):
    cell = make_cell("canopen").start_moving()
    for late_s in (0.05, 0.1, 0.2, 0.3, 0.5):
        # Once it wakes, the device sends all that it owes, with the stamps that were due.
        cell.device.process.send_signal(signal.SIGSTOP)
        time.sleep(late_s)
        cell.device.process.send_signal(signal.SIGCONT)
        cell.permits.next(150)
    cell.wait_for_event(*TIMING_FAULTS)
    assert {event["cause"] for event in cell.events} <= TIMING_FAULTS
