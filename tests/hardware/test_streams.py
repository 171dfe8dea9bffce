import json
import struct
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.live.rig import until
from tests.live.servers import Rtde
from torquewatch import InputError, Settings, settings_from
from torquewatch.errors import HardwareError
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams import rtde
from torquewatch.hardware.streams.joint_state import JointStateDecoder
from torquewatch.hardware.streams.udp import DatagramDecoder
from torquewatch.records import Notice, Sample

GOOD = {"t": 1, "q": [2, 3], "dq": [4, 5], "tau": [6, 7]}
UR_SAMPLE = Sample(12.5, np.arange(6.0), np.arange(6.0) / 10, np.arange(6.0) * 10)


def joints(names="ab", **each):
    return Joints.of(names, settings_from({"joints": dict.fromkeys(names, each)}).joints)


def plain(items):
    return [
        item.kind if isinstance(item, Notice) else np.frombuffer(item).tolist() for item in items
    ]


def decoded(*datagrams, arm=None):
    decoder = DatagramDecoder(arm or joints())
    for one in datagrams:
        decoder.feed(one if isinstance(one, bytes) else json.dumps(one).encode())
    return plain(decoder.ready)


def test_a_datagram_is_a_sample_and_may_carry_more():
    assert decoded(GOOD | {"note": "x"}) == [[1, 2, 3, 4, 5, 6, 7]]


def test_joint_settings_apply_to_datagrams():
    arm = joints(sign=-1, torque_gain=2, zero_rad=1)
    assert decoded(GOOD, arm=arm) == [[1, -3, -4, -4, -5, -12, -14]]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None])
def test_a_value_that_is_no_number_reaches_the_monitor(value):
    (row,) = decoded(GOOD | {"tau": [6, value]})
    assert not np.isfinite(row[-1])


@pytest.mark.parametrize("change", [{"q": [1]}, {"dq": [1, 2, 3]}, {"tau": "x"}, {"t": None}])
def test_a_malformed_sample_is_a_fault(change):
    assert decoded(GOOD | change) == ["source_fault"]


def test_a_stream_may_lack_velocity_but_not_lose_it():
    bare = {"t": 1, "q": [2, 3], "tau": [6, 7]}
    assert decoded(bare) == ["no_velocity", [1, 2, 3, 0, 0, 6, 7]]
    assert np.isnan(decoded(GOOD, bare)[1][3])


def test_a_stream_can_say_that_its_drives_are_off():
    off = GOOD | {"enabled": False}
    assert [item for item in decoded(off, off, GOOD) if isinstance(item, str)] == [
        "drives_off",
        "drives_on",
    ]


def test_a_stream_can_say_that_the_arm_is_guided():
    guided = GOOD | {"guiding": True}
    kinds = [item for item in decoded(GOOD, guided, guided, GOOD) if isinstance(item, str)]
    assert kinds == ["guiding_on", "guiding_off"]


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers(-(10**400), 10**400)
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3),
)


@given(
    st.binary() | st.dictionaries(st.sampled_from([*GOOD, "enabled"]), ANY_JSON).map(GOOD.__or__)
)
def test_no_datagram_breaks_the_decoder(datagram):
    assert decoded(GOOD, datagram, b"[" * 4000, GOOD)[-1] == [1, 2, 3, 4, 5, 6, 7]


def test_joint_states_are_matched_by_name_across_messages():
    decoder = JointStateDecoder(joints())
    decoder.feed(1.0, ["finger"], [9], [9], [9])
    assert "Messages name finger, not a, b" in decoder.ignored
    decoder.feed(1.0, ["b", "finger"], [3, 9], [5, 9], [7, 9])
    decoder.feed(1.0, ["a"], [2], [4], [])
    assert not decoder.assembler.ready
    decoder.feed(1.0, ["a"], [2], [4], [6])
    assert plain(decoder.assembler.ready) == [[1, 2, 3, 4, 5, 6, 7]]


@given(
    st.lists(st.sampled_from("abc")),
    st.lists(st.lists(st.floats(), max_size=3), min_size=3, max_size=3),
)
def test_no_joint_state_breaks_the_decoder(names, quantities):
    decoder = JointStateDecoder(joints())
    for message in ([["a", "b"], [2, 3], [4, 5], [6, 7]], [names, *quantities]) * 2:
        decoder.feed(1.0, *message)
    assert plain(decoder.assembler.ready).count([1, 2, 3, 4, 5, 6, 7]) >= 2


def test_our_joint_state_type_reads_what_rosbags_writes():
    pytest.importorskip("cyclonedds")
    from rosbags.typesys import Stores, get_typestore

    from torquewatch.hardware.streams.ros2 import JointState

    store = get_typestore(Stores.ROS2_JAZZY)
    header = store.types["std_msgs/msg/Header"](
        store.types["builtin_interfaces/msg/Time"](3, 4), "base"
    )
    sent = store.types["sensor_msgs/msg/JointState"](
        header, ["a"], *np.array([[1.0], [2.0], [3.0]])
    )
    read = JointState.deserialize(bytes(store.serialize_cdr(sent, sent.__msgtype__)))
    assert (read.header.stamp.nanosec, read.name, list(read.effort)) == (4, ["a"], [3.0])


def from_controller(controller, source, count):
    items = []

    def read():
        controller.send_sample(UR_SAMPLE)
        items.extend(filter(None, [source.read(0.01)]))
        return len(items) >= count

    try:
        until(read)
    finally:
        source.close()
    return plain(items)


@pytest.mark.parametrize(
    ("version", "each", "rate"), [((5, 23), {}, 500), ((3, 15), {"torque_gain": 10}, 125)]
)
def test_the_rtde_client_reads_outputs_only(version, each, rate):
    with Rtde(version=version) as controller:
        source = open_source(
            f"rtde://127.0.0.1:{controller.port}", joints("abcdef", **each), Settings()
        )
        assert from_controller(controller, source, 1) == [[12.5, *np.concatenate(UR_SAMPLE[1:])]]
    assert (controller.kinds, controller.rate) == ([b"V", b"v", b"O", b"S"], rate)


def test_rtde_tells_drives_off_and_a_protective_stop():
    with Rtde() as controller:
        controller.robot_mode, controller.safety_mode = 5, 3
        source = open_source(f"rtde://127.0.0.1:{controller.port}", joints("abcdef"), Settings())
        assert from_controller(controller, source, 2) == ["drives_off", "drive_fault"]


def test_rtde_tells_each_change_of_the_freedrive_button():
    decoder = rtde.DataDecoder(joints("abcdef"))
    for status in (0b0011, 0b0101, 0b0111, 0b1011):
        decoder.feed(bytearray(Rtde.packet(b"U", struct.pack(">B152x2iI", 1, 7, 1, status))))
    kinds = [item if isinstance(item, str) else "sample" for item in plain(decoder.ready)]
    assert kinds == ["sample", "guiding_on", "sample", "sample", "guiding_off", "sample"]


def test_an_old_controller_asks_for_the_gains():
    with Rtde(version=(5, 11)) as controller:
        source = open_source(f"rtde://127.0.0.1:{controller.port}", joints("abcdef"), Settings())
        assert until(lambda: "set torque_gain" in source.trouble())
        source.close()


def test_the_rtde_golden_request():
    assert rtde.HEADER.pack(5, b"V") + struct.pack(">H", 2) == bytes.fromhex("0005560002")


INDEPENDENT_CLIENT = """
import json, os, time, rtde_receive
fields = ["timestamp", "actual_q", "actual_qd", "actual_current", "robot_mode", "safety_mode",
    "robot_status_bits"]
client = rtde_receive.RTDEReceiveInterface("127.0.0.1", 500, fields)
time.sleep(0.2)
print(json.dumps([client.getTimestamp(), *client.getActualQ(), *client.getActualQd(),
    *client.getActualCurrent(), client.getRobotMode(), client.getSafetyMode(),
    client.getRobotStatus()]), flush=True)
os._exit(0)
"""


def test_the_mock_controller_satisfies_the_independent_ur_rtde_client():
    pytest.importorskip("rtde_receive")
    with Rtde(port=rtde.PORT) as controller:
        client = subprocess.Popen(
            [sys.executable, "-c", INDEPENDENT_CLIENT], stdout=subprocess.PIPE
        )
        while client.poll() is None:
            controller.send_sample(UR_SAMPLE)
            time.sleep(0.002)
    read = json.loads(client.communicate()[0].splitlines()[-1])
    assert read == [12.5, *UR_SAMPLE.q, *UR_SAMPLE.dq, *UR_SAMPLE.tau / 10, 7, 1, 0b11]


def fed(decoder, pieces):
    """Return the samples that a stream gave, and its unread bytes, or None if it was broken off."""
    buffer = bytearray()
    try:
        for piece in pieces:
            buffer += piece
            while decoder.feed(buffer):
                pass
    except HardwareError:
        buffer = None
    return [item for item in decoder.ready if isinstance(item, bytes)], buffer


@given(
    st.lists(
        st.binary(max_size=200) | st.binary(min_size=165, max_size=165).map(b"\0\xa8U".__add__)
    )
)
def test_any_rtde_bytes_give_samples_or_a_broken_connection(pieces):
    samples, unread = fed(rtde.DataDecoder(joints("abcdef")), pieces)
    assert {len(sample) for sample in samples} <= {19 * 8}
    if unread is not None:
        assert b"".join(pieces).endswith(unread)
        assert len(unread) < max(3, int.from_bytes(unread[:2]))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("upd://127.0.0.1:1", "Use 'udp://'"),
        ("udp://127.0.0.1", "it has no port"),
        ("udp://127.0.0.1:99999", "its port is '99999'"),
        ("udp://:5", "it has no host"),
        ("rtde://127.0.0.1:1", "RTDE has 6 joints"),
        ("rtsi://127.0.0.1:1", "RTSI has 6 joints"),
        ("rtsi://127.0.0.1:1?profile=1", "no option 'profile'"),
        ("dobot://127.0.0.1:1", "a Dobot CR has 6 joints"),
        ("dobot://127.0.0.1:1?payload_kg=load", "Give payload"),
        ("xarm://127.0.0.1:1", "an xArm has 5 to 7 joints"),
        ("can://socketcn/can0?protocol=piper", "Use 'socketcan'"),
        ("can://virtual/a?protocol=pipper", "Use 'piper'"),
        ("can://virtual/a?protocol=piper&bitrat=5", "Use 'bitrate'"),
        ("file://none.csv", "cannot read the log"),
    ],
)
def test_a_bad_source_is_refused_with_the_nearest_choice(url, message):
    with pytest.raises(InputError, match=message):
        open_source(url, joints(), Settings())
