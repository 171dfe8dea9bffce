"""The sources for Dobot's and Elite's controllers."""

import contextlib
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.hardware.test_streams import UR_SAMPLE as SAMPLE
from tests.hardware.test_streams import fed, joints, plain
from tests.live.rig import ROOT, until
from tests.live.servers import DobotFeedback, Rtde, Rtsi
from torquewatch import load_robot, load_settings, settings_from
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.outputs.catalogue import FAIL_SAFE, parse_outputs
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams.dobot import FeedbackDecoder
from torquewatch.records import Notice, Payload

MOCKS = {"dobot": DobotFeedback, "rtsi": Rtsi}
ROW = pytest.approx([12.5, *np.concatenate(SAMPLE[1:])])
TOOL = settings_from({"tool": {"mass_kg": 1, "centre_m": [0, 0, 0.06]}})


@contextlib.contextmanager
def connected(scheme, options="", mock=None, **each):
    with (mock or MOCKS[scheme])() as controller:
        url = f"{scheme}://127.0.0.1:{controller.port}{options}"
        with contextlib.closing(open_source(url, joints("abcdef", **each), TOOL)) as source:
            yield controller, source


def notices_before_a_sample(controller, source):
    until(lambda: controller.client)
    controller.send_sample(SAMPLE)
    notices = []
    while isinstance(item := until(lambda: source.read(0.01)), Notice):
        notices.append(item)
    assert plain([item]) == [ROW]
    return notices


@pytest.mark.parametrize("each", [{}, {"torque_gain": 10}], ids=["torques", "currents"])
def test_an_elite_is_asked_for_outputs_only(each):
    with connected("rtsi", **each) as (controller, source):
        assert notices_before_a_sample(controller, source) == []
    assert (controller.kinds, controller.rate) == ([b"V", b"v", b"O", b"S"], 250)


@pytest.mark.parametrize("each", [{}, {"torque_gain": 10}], ids=["torques", "currents"])
def test_a_dobots_degrees_are_read_in_any_pieces_and_nothing_is_sent(each):
    with connected("dobot", **each) as (controller, source):
        until(lambda: controller.client)
        stream = controller.packet(SAMPLE) * 2
        for piece in (stream[:30], stream[30:1439]):
            controller.send(piece)
            assert source.read(0.01) is None
        controller.send(stream[1439:])
        assert plain(until(lambda: source.read(0.01)) for _ in range(2)) == [ROW, ROW]
    assert (len(stream), controller.received) == (2880, b"")


@pytest.mark.parametrize(
    ("scheme", "state", "kind"),
    [
        ("dobot", {"enabled": 0}, "drives_off"),
        ("dobot", {"dragged": 2}, "guiding_on"),
        ("dobot", {"alarm": 1}, "drive_fault"),
        ("dobot", {"collision": 1}, "drive_fault"),
        ("rtsi", {"robot_mode": 5}, "drives_off"),
        ("rtsi", {"status_bits": 0b101}, "guiding_on"),
        ("rtsi", {"safety_mode": 3}, "drive_fault"),
    ],
)
def test_a_controllers_state_is_told_before_its_sample(scheme, state, kind):
    with connected(scheme) as (controller, source):
        (controller.fields if scheme == "dobot" else vars(controller)).update(state)
        assert plain(notices_before_a_sample(controller, source)) == [kind]


@pytest.mark.parametrize("scheme", MOCKS)
def test_the_tool_is_taken_off_the_controllers_payload(scheme):
    with connected(scheme, "?payload_kg=payload&centre_m=payload_cog") as (controller, source):
        if scheme == "dobot":
            controller.fields["payload"] = 3, 20, 0, 150
        else:
            controller.payload, controller.payload_cog = 3, (0.02, 0, 0.15)
        (notice,) = notices_before_a_sample(controller, source)
        assert notices_before_a_sample(controller, source) == []
    assert notice.payload == Payload(2, pytest.approx((0.03, 0, 0.195)))


def test_a_ur_on_the_same_port_is_not_taken_for_an_elite():
    with connected("rtsi", mock=Rtde) as (_, source):
        assert until(lambda: "does not speak RTSI version 1" in source.trouble())


def test_a_dobots_stream_that_loses_a_byte_is_a_fault_and_never_a_sample():
    with connected("dobot") as (controller, source):
        until(lambda: controller.client)
        controller.send(controller.packet(SAMPLE)[1:] * 2)
        notice = until(lambda: source.read(0.01))
    assert (notice.kind, "not a Dobot's feedback" in notice.detail) == ("source_fault", True)


HEAD = struct.pack("<H46xQ", 1440, 0x0123456789ABCDEF)


@given(
    st.lists(
        st.binary(max_size=99)
        | st.binary(min_size=8, max_size=8).map(lambda word: HEAD + word * 173)
    )
)
def test_any_bytes_from_a_dobot_give_samples_or_a_broken_connection(pieces):
    samples, unread = fed(FeedbackDecoder(joints("abcdef")), pieces)
    assert {len(sample) for sample in samples} <= {19 * 8}
    assert 1440 * len(samples) + len(unread or b"") <= sum(map(len, pieces))


@pytest.mark.parametrize(
    ("name", "mock"), [("ur", Rtde), ("elite", Rtsi), ("dobot", DobotFeedback)]
)
def test_a_makers_example_reads_its_controller_and_fails_safe(name, mock):
    settings = load_settings(ROOT / f"config/examples/{name}.toml")
    arm = Joints.of(load_robot("ur10e").joints, settings.joints)
    with mock() as controller:
        url = re.sub(r"[a-z-]+\.example", f"127.0.0.1:{controller.port}", settings.source.url)
        with contextlib.closing(open_source(url, arm, settings)) as source:
            sample = until(lambda: controller.send_sample(SAMPLE) or source.read(0.01))
    assert np.frombuffer(sample)[1:7] == pytest.approx(SAMPLE.q)
    assert parse_outputs(settings.stop.urls)[0].scheme in FAIL_SAFE
