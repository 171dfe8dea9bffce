"""The xArm's source and stop output, and the maker's own SDK on the same mock controller."""

import contextlib
import socket
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.hardware.test_outputs import HALT, PERMIT, STARTING, failure_of, keep_writing, opened
from tests.hardware.test_streams import fed, joints, plain
from tests.live.rig import until
from tests.live.servers import Server, XarmCommands, XarmReports, XarmSlowReports
from torquewatch import Settings
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams.xarm import ReportDecoder
from torquewatch.records import Sample

SAMPLE = Sample(12.5, np.arange(7.0), np.arange(7.0) / 8, np.arange(7.0) * 10)
STOP, ASK = bytes.fromhex("0002 0002 0C 04"), bytes.fromhex("0002 0001 0D")


def source_on(controller, arm):
    return contextlib.closing(open_source(f"xarm://127.0.0.1:{controller.port}", arm, Settings()))


@pytest.mark.parametrize(
    ("count", "size", "each"), [(7, 784, {}), (6, 804, {"torque_gain": 10}), (5, 2000, {})]
)
def test_reports_of_any_firmware_are_read_and_nothing_is_sent(count, size, each):
    with (
        XarmReports(size) as controller,
        source_on(controller, joints("abcdefg"[:count], **each)) as source,
    ):
        until(lambda: controller.client)
        stream = controller.report(SAMPLE) * 2
        controller.send(stream[:100])
        assert source.read(0.01) is None
        controller.send(stream[100:])
        rows = plain(until(lambda: source.read(0.01)) for _ in range(2))
    assert rows == [[12.5, *np.array(SAMPLE[1:])[:, :count].ravel()]] * 2
    assert controller.received == b""


def test_each_change_of_manual_mode_is_told():
    decoder = ReportDecoder(joints("abcdefg"))
    with XarmReports() as controller:
        for controller.mode, controller.state in ((0, 2), (2, 2), (2, 1), (6, 1)):
            decoder.feed(bytearray(controller.report(SAMPLE)))
    kinds = [item if isinstance(item, str) else "sample" for item in plain(decoder.ready)]
    assert kinds == ["sample", "guiding_on", "sample", "sample", "guiding_off", "sample"]


def test_errors_and_drives_are_told_from_the_slow_report():
    def told(kind):
        def read():
            slow.tell(*said)
            fast.send_sample(SAMPLE)
            items = iter(lambda: source.read(0.002), None)
            kinds.extend(one.kind for one in items if not isinstance(one, bytes))
            return kind in kinds

        kinds = []
        until(read)
        return kinds

    with XarmReports() as fast, XarmSlowReports() as slow:
        url = f"xarm://127.0.0.1:{fast.port}?status_port={slow.port}"
        with contextlib.closing(open_source(url, joints("abcdef"), Settings())) as source:
            fast.state, said = 4, (0b111111, 31)
            assert told("drive_fault") == ["drive_fault"]
            # Our own relay may be what opens a stop input, so that must not bar the reset.
            said = 0, 2
            assert told("drives_healthy") == ["drives_off", "drives_healthy"]
            fast.state = 1
            assert told("drives_on") == ["drives_on"]
            fast.state = 4
            assert told("drives_off") == ["drives_off"]
            slow.accepting = False
            slow.hang_up()
            assert told("drives_on") == ["drives_on"]
    assert slow.received == b""


def test_the_report_of_another_port_is_named_and_never_a_sample():
    with XarmReports(size=512) as controller, source_on(controller, joints("abcdefg")) as source:
        notice = until(lambda: controller.send_sample(SAMPLE) or source.read(0.01))
    assert (notice.kind, "not the report of port 30000" in notice.detail) == ("source_fault", True)


@given(st.lists(st.binary(max_size=900) | st.just(struct.pack(">I", 784) + b"\xff" * 780)))
def test_any_bytes_give_samples_or_a_broken_connection(pieces):
    samples, unread = fed(ReportDecoder(joints("abcdefg")), pieces)
    assert {len(sample) for sample in samples} <= {22 * 8}
    assert 784 * len(samples) + len(unread or b"") <= sum(map(len, pieces))


def test_the_makers_sdk_reads_the_mocks_report():
    sdk = pytest.importorskip("xarm.x3.report").ReportDataStructure.create(30000)
    with (
        XarmReports() as controller,
        socket.create_connection(("127.0.0.1", controller.port)) as link,
    ):
        controller.mode, controller.state = 2, 3
        until(lambda: controller.client)
        controller.send_sample(SAMPLE)
        sdk.update(link.recv(784, socket.MSG_WAITALL))
    assert (sdk.data_size, sdk.timestamp, sdk.mode, sdk.state) == (784, 12_500_000, 2, 3)
    read = sdk.actual_joint_angle, sdk.actual_joint_velocity, sdk.estimated_joint_torque
    assert read == tuple(vector.tolist() for vector in SAMPLE[1:])
    assert sdk.actual_joint_current == list(SAMPLE.tau / 10)


def test_the_makers_sdk_sends_the_same_commands_and_accepts_the_mocks_replies(monkeypatch):
    ports = pytest.importorskip("xarm.core.comm.socket_port")
    from xarm.core.wrapper.uxbus_cmd_tcp import UxbusCmdTcp

    with XarmCommands() as controller:
        monkeypatch.setattr(ports.XCONF.SocketConf, "TCP_CONTROL_PORT", controller.port)
        port = ports.SocketPort("127.0.0.1", controller.port, forbid_uds=True)
        socket.setdefaulttimeout(None)  # The SDK has set it, for the whole process.
        with contextlib.closing(port):
            sdk = UxbusCmdTcp(port)
            assert (sdk.set_state(4), sdk.get_state()) == ([0], [0, 4])
    assert controller.requests == [STOP, ASK]


@pytest.mark.parametrize("status", [0, 0x70], ids=["healthy", "with an error"])
def test_the_arm_is_told_to_stop_only_for_a_stop_and_never_to_resume(status):
    with XarmCommands() as arm, opened(f"xarm://127.0.0.1:{arm.port}") as output:
        arm.status, arm.unasked = status, bytes.fromhex("7777 0002 0003 FF 00 01")
        output.write(STARTING)
        assert arm.state == 1
        keep_writing(output, HALT, lambda: arm.requests.count(STOP) > 1)
        keep_writing(output, PERMIT, lambda: arm.requests[-1] == ASK)
    assert (arm.state, set(arm.requests)) == (4, {STOP, ASK})


def test_a_refused_stop_and_a_lost_controller_are_failures():
    with XarmCommands() as arm, opened(f"xarm://127.0.0.1:{arm.port}") as output:
        arm.status = 0x08
        assert "refused the command" in failure_of(output, HALT)
    with XarmCommands() as arm, opened(f"xarm://127.0.0.1:{arm.port}") as output:
        arm.accepting = False
        arm.hang_up()
        assert failure_of(output, STARTING)


def test_another_kind_of_server_is_a_failure():
    with Server() as module:
        module.converse = lambda client, _: (
            client.sendall(client.recv(2) + bytes(4)) or client.recv(9)
        )
        with opened(f"xarm://127.0.0.1:{module.port}") as output:
            assert "as an xArm" in failure_of(output, STARTING)
