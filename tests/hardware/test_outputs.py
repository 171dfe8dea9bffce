import contextlib
import errno
import threading
import time
from types import SimpleNamespace

import can
import gpiod
import pytest
from can.interfaces.virtual import VirtualBus
from gpiod.line import Value

from tests.live.rig import ROOT, until
from tests.live.servers import Modbus
from torquewatch import InputError, load_settings, settings_from
from torquewatch.errors import HardwareError
from torquewatch.hardware.can.port import Port
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.background import Background
from torquewatch.hardware.outputs.catalogue import open_output, parse_outputs
from torquewatch.hardware.outputs.gpio import GpioButton
from torquewatch.hardware.outputs.output import Decision

PERMIT, STARTING, HALT = Decision(permit=True), Decision(), Decision(halt=True)


def opened(url, **settings):
    (address,) = parse_outputs([url])
    output, _ = open_output(address, Joints.of("ab", {}), settings_from(settings))
    return contextlib.closing(output)


def keep_writing(output, decision, condition):
    until(lambda: output.write(decision) or condition())


def failure_of(output, decision):
    with pytest.raises(HardwareError) as caught:
        keep_writing(output, decision, lambda: False)
    return str(caught.value)


@pytest.fixture
def bus():
    with can.Bus("outputs", "virtual", ignore_config=True) as bus:
        yield lambda: [(m.arbitration_id, m.data.hex()) for m in iter(lambda: bus.recv(0), None)]


def test_the_can_permit_counts_and_tells_a_change_at_once(bus):
    with opened("can://virtual/outputs?id=0x10") as output:
        output.write(PERMIT)
        output.write(HALT)
    assert bus() == [(0x10, "0101"), (0x10, "0002")]


@pytest.mark.parametrize(
    ("table", "frames"),
    [
        ({"protocol": "piper"}, [(0x150, "0100000000000000")]),
        ({"protocol": "damiao"}, [(1, "fffffffffffffffd"), (2, "fffffffffffffffd")]),
        ({"protocol": "odrive"}, [(0x22, ""), (0x42, "")]),
        (
            {"protocol": "canopen", "pdos": [{"id": 0x180, "objects": [0x60640020, 0x60770010]}]},
            [(0x601, "2b40600002000000"), (0x602, "2b40600002000000")],
        ),
    ],
)
def test_stop_frames_are_opt_in_and_go_out_only_for_a_stop(bus, table, frames):
    with pytest.raises(InputError, match=r"(sink|drop).*allow_drop"):
        opened("can-stop://virtual/outputs", can=table)
    with opened("can-stop://virtual/outputs", can=table, stop={"allow_drop": True}) as output:
        for decision in [STARTING, PERMIT, *[HALT] * 8, STARTING, PERMIT]:
            output.write(decision)
            time.sleep(0.006)
    assert bus() == frames * 3


@pytest.fixture
def queue(monkeypatch):
    """Gives the virtual bus a transmit queue with `room` for so many frames."""
    queue = SimpleNamespace(room=0, error=can.CanOperationError("Failed", errno.ENOBUFS))
    send = VirtualBus.send

    def send_if_room(bus, frame, timeout):
        if not queue.room:
            raise queue.error
        queue.room -= 1
        send(bus, frame, timeout)

    monkeypatch.setattr(VirtualBus, "send", send_if_room)
    return queue


def open_bus():
    return Port._open["virtual", "outputs"].connection.link


@pytest.mark.parametrize("text", [None, "Transmit buffer full"])
def test_a_full_transmit_queue_closes_nothing_and_is_a_failure_only_if_it_lasts(bus, queue, text):
    queue.error = can.CanOperationError(text) if text else queue.error
    with opened("can://virtual/outputs?id=0x10") as output:
        link = open_bus()
        output.write(HALT)
        queue.room = 1
        output.write(HALT)
        assert bus() == [(0x10, "0001")]
        assert "stays full" in failure_of(output, PERMIT)
        assert open_bus() is link


def test_any_other_failure_to_send_opens_the_port_anew(queue):
    queue.error = can.CanOperationError("Network is down", errno.ENETDOWN)
    with opened("can://virtual/outputs?id=0x10") as output:
        link = open_bus()
        with pytest.raises(HardwareError, match="is down"):
            output.write(PERMIT)
        assert open_bus() is not link


def test_a_short_queue_gets_the_stop_frame_to_every_drive(bus, queue):
    settings = {"can": {"protocol": "odrive"}, "stop": {"allow_drop": True}}
    with opened("can-stop://virtual/outputs", **settings) as output:
        for _ in range(2):
            queue.room = 1
            output.write(HALT)
    assert bus() == [(0x22, ""), (0x42, "")]


def test_a_permit_that_odrives_would_take_for_a_command_is_warned_of():
    settings = load_settings(ROOT / "config/examples/odrive.toml")
    joints = Joints.of(list(settings.joints), settings.joints)

    def warning(url):
        output, text = open_output(*parse_outputs([url]), joints, settings)
        output.close()
        return text

    assert warning(settings.stop.urls[0].replace("socketcan", "virtual")) == ""
    assert "0x7f0 for a command" in warning("can://virtual/outputs?id=0x7F0")
    assert "0x10 for a command" in warning("can://virtual/outputs?id=0x010")


def test_the_modbus_golden_frame_and_its_opposite():
    with Modbus() as module, opened(f"modbus://127.0.0.1:{module.port}?coil=0") as output:
        keep_writing(output, PERMIT, lambda: module.coil)
        assert module.requests[-1][2:] == bytes.fromhex("0000 0006 01 05 0000 FF00")
        keep_writing(output, HALT, lambda: not module.coil)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda request: request[:4] + bytes.fromhex("0003 01 85 02"), "refused"),
        (lambda request: request[:-2] + b"\xff\0", "confirmed something else"),
    ],
)
def test_a_coil_that_is_not_confirmed_is_a_failure(answer, message):
    with Modbus() as module, opened(f"modbus://127.0.0.1:{module.port}?coil=0") as output:
        module.answer = answer
        assert message in failure_of(output, HALT)


class Slow:
    def __init__(self):
        self.decisions, self.may_return = [], threading.Event()
        self.may_return.set()

    def write(self, decision):
        self.decisions.append(decision)
        self.may_return.wait()

    def close(self):
        self.decisions.append("closed")


def test_a_write_that_hangs_delays_nobody_and_is_a_failure():
    with contextlib.closing(Background(slow := Slow(), 0.01)) as output:
        slow.may_return.clear()
        assert "does not answer" in failure_of(output, PERMIT)
        slow.may_return.set()


def test_an_output_that_has_never_answered_is_a_failure_from_the_first_write():
    (slow := Slow()).may_return.clear()
    with contextlib.closing(Background(slow, 10, deadline_s=0.01)) as output:
        with pytest.raises(HardwareError, match="does not answer"):
            output.write(PERMIT)
        slow.may_return.set()


def test_a_background_thread_does_not_keep_up_a_permit_for_a_hung_loop():
    with contextlib.closing(Background(slow := Slow(), 0.01)) as output:
        keep_writing(output, PERMIT, lambda: slow.decisions[-1].permit)
        assert until(lambda: slow.decisions[-1].halt)
    assert slow.decisions[-2:] == [HALT, "closed"]


@pytest.fixture
def line(monkeypatch):
    """In place of the kernel's GPIO, which no test machine has."""
    line = SimpleNamespace(levels=[], input=Value.INACTIVE, release=lambda: None)
    line.set_value = lambda offset, value: line.levels.append((offset, value.value))
    line.get_value = lambda _: line.input
    monkeypatch.setattr(gpiod, "request_lines", lambda *_, **__: line)
    return line


def test_a_gpio_line_toggles_while_permitted_and_then_rests_low(line):
    with opened("gpio://gpiochip0/17?toggle_ms=5") as output:
        keep_writing(output, PERMIT, lambda: len(line.levels) == 5)
        output.write(HALT)
        assert line.levels == [(17, 1), (17, 0)] * 3
        keep_writing(output, HALT, lambda: len(line.levels) == 9)
    assert line.levels[6:] == [(17, 0)] * 3


@pytest.mark.parametrize(
    ("first", "held_s", "presses"), [(0, 0.2, 1), (0, 0.02, 0), (0, 5, 0), (1, 0.2, 0)]
)
def test_the_button_takes_a_press_but_no_bounce_and_no_jam(line, first, held_s, presses):
    button, seen = GpioButton("gpio://gpiochip0/27"), []
    for now, level in [(0, first), (1, 1), (1 + held_s, 0), (9, 0)]:
        line.input = Value(level)
        seen.append(button.was_pressed(now))
    assert sum(seen) == presses


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("gpio://no-such-chip/3", "cannot take that line"),
        ("can://virtual/outputs", "it has no id"),
        ("can://slcan//no-such-adapter?id=1&listen_only=true", "listen-only"),
        ("modbus://127.0.0.1:1?coill=1", "Use 'coil'"),
        ("elite://127.0.0.1:1?command=play", "its command is 'play'"),
        ("dashboard://127.0.0.1:1", "Use 'ur-dashboard://'"),
    ],
)
def test_a_bad_output_is_refused(url, message):
    with pytest.raises(InputError, match=message):
        opened(url)
