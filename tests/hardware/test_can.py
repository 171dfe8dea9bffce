"""The CAN decoder. The golden frames were run through the makers' or other parsers."""

import math

import can
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.live.frames import FRAMES, settings_for
from torquewatch import InputError, load_settings, settings_from
from torquewatch.config.robots import BUILT_IN
from torquewatch.hardware.can.decoder import FrameDecoder
from torquewatch.hardware.can.protocol import load_protocol
from torquewatch.hardware.joints import Joints
from torquewatch.records import Notice, Sample

DEMO_DBC = BUILT_IN["demo"].with_suffix(".dbc")
PDO = {"id": 0x180, "objects": [0x60410010, 0x60640020, 0x60770010]}


def decoder(table, **joints):
    settings = settings_from({"can": table, "joints": joints})
    arm = Joints.of(list(joints), settings.joints)
    return FrameDecoder(load_protocol(settings.can, arm), arm)


def configured(folder, protocol):
    names = [f"j{j}" for j in range(6)]
    (folder / "arm.toml").write_text(settings_for(protocol, names, DEMO_DBC))
    settings = load_settings(folder / "arm.toml")
    arm = Joints.of(names, settings.joints)
    return FrameDecoder(load_protocol(settings.can, arm), arm)


def feed(decoder, *frames, t=0.0, **kind):
    """Return the notices, and the rows t, q, dq, tau."""
    for frame_id, data in frames:
        data = bytes.fromhex(data) if isinstance(data, str) else data
        options = {"is_extended_id": False, **kind}
        decoder.feed(can.Message(arbitration_id=frame_id, data=data, **options), t)
    items = [decoder.ready.popleft() for _ in range(len(decoder.ready))]
    rows = [np.frombuffer(item).tolist() for item in items if isinstance(item, bytes)]
    return [item for item in items if isinstance(item, Notice)], rows


def close_to(*values):
    return [pytest.approx([0.0, *values], abs=1e-6)]


def test_piper_golden_frames():
    piper = decoder({"protocol": "piper"}, a={}, b={})
    frames = (0x2A5, "FFFF8AD000015F90"), (0x251, "00" * 8), (0x252, "01F4FA2400000000")
    assert feed(piper, *frames) == ([], close_to(-0.523599, 1.570796, 0, 0.5, 0, -1.771875))

    third = decoder({"protocol": "piper"}, a={}, b={}, c={})
    assert feed(third, (0x263, "00F0002328500000"))[0] == [
        Notice("drive_fault", "Its Collision is set.", joint=2)
    ]


def test_a_piper_is_guided_only_while_a_path_is_being_taught():
    piper = decoder({"protocol": "piper"}, a={})
    # Mode, status, kind of move and teach state.
    states = ["01000100", "020B0001", "02000002", "020C0003", "020B0001", "02000000", "01000001"]
    told = [[n.kind for n in feed(piper, (0x2A1, state + "00" * 4))[0]] for state in states]
    assert told == [[], ["guiding_on"], ["guiding_off"], [], ["guiding_on"], ["guiding_off"], []]


def test_guiding_ends_soon_after_the_frames_of_its_flag_do():
    piper = decoder({"protocol": "piper"}, a={})
    feed(piper, (0x2A1, "020B0001" + "00" * 4))
    joints = (0x2A5, "00" * 8), (0x251, "00" * 8)
    told = [[n.kind for n in feed(piper, *joints, t=t)[0]] for t in (0.2, 0.4, 0.6, 0.8)]
    assert told == [[], [], ["guiding_off"], []]


def test_damiao_golden_frames():
    damiao = decoder({"protocol": "damiao"}, a={}, b={"node": 5, "motor": "DM4310"})
    notices, rows = feed(damiao, (0x11, "118A3D82D8BD2823"), (0x15, "E575C27FF6663246"), is_fd=True)

    assert rows == close_to(1.000038, -1.000038, 1.0, -0.007326, 4.997802, -2.0)
    assert notices == [Notice("drives_off"), Notice("drive_fault", "Its Status is overload.", 1)]


def test_a_damiao_register_reply_is_told_from_a_state_by_its_request():
    damiao, reply = decoder({"protocol": "damiao"}, a={}), (0x11, "0100331500004841")
    assert feed(damiao, (0x7FF, "0100331500000000"), reply) == ([], [])
    assert len(feed(damiao, (0x7FF, "0100CC0000000000"), reply)[1]) == 1


def test_odrive_golden_frames():
    odrive = decoder({"protocol": "odrive", "torque": "Torques.Estimate"}, a={})
    frames = (0x029, "0000803E0000C0BF"), (0x03C, "0000003F000040BF")
    assert feed(odrive, *frames, is_remote_frame=True) == ([], [])
    assert feed(odrive, *frames) == ([], close_to(1.570796, -9.424778, -0.75))


def test_an_odrive_heartbeat_tells_idle_and_errors_once_each():
    odrive = decoder({"protocol": "odrive"}, a={"torque_gain": 1})
    beats = ["0000000008000000", "0000000201000000", "0000000201000000", "0000000008000000"]
    notices, _ = feed(odrive, *((0x021, data) for data in beats))
    assert [n.kind for n in notices] == ["drives_off", "drive_fault", "drives_on", "drives_healthy"]
    assert "0x2000000" in notices[1].detail


def test_canopen_golden_frames():
    gains = {"position_gain": 1e-5, "torque_gain": 2.0}
    drive = decoder({"protocol": "canopen", "pdos": [PDO]}, a=gains)
    assert feed(drive, (0x181, "37026079FEFF06FF")) == (
        [Notice("no_velocity")],
        close_to(-1, 0, -0.5),
    )
    assert feed(drive, (0x081, "1023030000000000"))[0] == [
        Notice("drive_fault", "Its Code is 0x2310.", 0)
    ]


@pytest.mark.parametrize(
    ("frame", "ends"),
    [
        ((0x081, "0000000000000000"), True),
        ((0x701, "00"), True),
        ((0x181, "3702000000000000"), True),
        ((0x701, "05"), False),
        ((0x702, "00"), False),
        ((0x182, "3702000000000000"), False),
        ((0x181, "B702000000000000"), False),
        ((0x181, "0802000000000000"), False),
    ],
    ids=["reset", "boot", "healthy", "alive", "other boots", "other", "warning", "fault"],
)
def test_a_canopen_emergency_ends_once_its_drive_restarts_or_is_healthy(frame, ends):
    gains = {"position_gain": 1, "torque_gain": 1}
    drives = decoder({"protocol": "canopen", "pdos": [PDO]}, a=gains, b=gains)
    kinds = [notice.kind for notice in feed(drives, (0x081, "1023030000000000"), frame)[0]]
    assert ("drive_fault" in kinds, "drives_healthy" in kinds) == (True, ends)


@pytest.mark.parametrize(
    ("statusword", "kinds"),
    [("2702", []), ("0702", []), ("4002", ["drives_off"]), ("0802", ["drives_off", "drive_fault"])],
)
def test_a_canopen_statusword(statusword, kinds):
    drive = decoder(
        {"protocol": "canopen", "pdos": [PDO]}, a={"position_gain": 1, "torque_gain": 1}
    )
    notices, _ = feed(drive, (0x181, statusword + "00" * 6))
    assert [notice.kind for notice in notices[1:]] == kinds


def test_gear_sign_zero_and_gain_apply_to_each_joint():
    joint = {"gear_ratio": 10, "sign": -1, "zero_rad": 0.25, "torque_gain": 0.08}
    odrive = decoder({"protocol": "odrive"}, a=joint)
    _, rows = feed(odrive, (0x029, "0000803E0000C0BF"), (0x034, "0000003F000040BF"))
    assert rows == close_to(-math.pi / 20 - 0.25, 0.9424778, 0.6)


def test_a_users_dbc_may_be_multiplexed_extended_and_in_other_units(tmp_path):
    (tmp_path / "arm.dbc").write_bytes(
        'VERSION ""\nBU_: A\nBO_ 2147483905 Axis: 8 A\n SG_ Which M : 0|8@1+ (1,0) [0|0] "" A\n'
        ' SG_ Angle m0 : 8|16@1- (0.5,-90) [0|0] "°" A\n'
        ' SG_ Speed m0 : 24|16@1- (1,0) [0|0] "rpm" A\n'
        ' SG_ Load m1 : 8|16@1- (1,0) [0|0] "mA" A\n'.encode("cp1252")
    )
    table = {"protocol": "dbc", "dbc": str(tmp_path / "arm.dbc")}
    arm = decoder(
        table, a={"position": "Angle", "velocity": "Speed", "torque": "Load", "torque_gain": 4}
    )
    frames = (0x101, "0068013C00000000"), (0x101, "07" * 8), (0x101, "01F4010000000000")
    assert feed(arm, *frames) == ([], [])
    assert feed(arm, *frames, is_extended_id=True)[1] == close_to(math.pi / 2, math.tau, 2.0)


def test_an_error_frame_is_never_read_as_the_id_that_it_resembles():
    odrive = decoder({"protocol": "odrive"}, a={"node": 2, "torque_gain": 1})
    (notice,), rows = feed(odrive, (0x049, "00" * 8), is_error_frame=True)
    assert (notice.kind, "bus-off" in notice.detail, rows) == ("source_fault", True, [])


@pytest.mark.parametrize(
    ("classes", "state", "fault"),
    [
        (0x002, 0, None),
        (0x088, 0, None),
        (0x0A0, 0, None),
        (0x000, 0, None),
        (0x204, 0x0C, None),
        (0x204, 0x40, None),
        (0x004, 0x05, "overflow in the controller"),
        (0x204, 0x20, "error-passive"),
        (0x004, 0, "a controller problem"),
        (0x010, 0, "transceiver"),
        (0x001, 0, "timed out"),
        (0x100, 0, "restart"),
    ],
)
def test_an_error_frame_is_a_fault_only_if_data_may_be_lost(classes, state, fault):
    arm = decoder({"protocol": "piper"}, a={})
    notices, _ = feed(arm, (classes, bytes([0, state, *[0] * 6])), is_error_frame=True)
    assert [fault in notice.detail for notice in notices] == [True] * bool(fault)


@pytest.mark.parametrize(
    ("classes", "per_s", "faults"), [(0x088, 90, 0), (0x088, 110, 3), (0x002, 1000, 0)]
)
def test_retried_errors_are_forgiven_only_so_often(classes, per_s, faults):
    arm, error = decoder({"protocol": "piper"}, a={}), (classes, "00" * 8)
    notices = [feed(arm, error, t=k / per_s, is_error_frame=True)[0] for k in range(300)]
    assert sum(map(len, notices)) == faults


def test_after_a_lost_frame_samples_are_of_one_cycle_again(tmp_path):
    arm, rows = configured(tmp_path, "dbc"), []
    for cycle in range(6):
        sample = Sample(0, np.full(6, cycle), np.zeros(6), np.zeros(6))
        for j, frame in enumerate(FRAMES["dbc"](sample)):
            if (cycle, j) != (2, 1):
                rows += feed(arm, frame, t=cycle * 0.005 + j * 1e-4)[1]
    assert [row[1:7] for row in rows] == [pytest.approx([cycle] * 6) for cycle in (0, 1, 3, 4, 5)]


def test_after_a_start_in_mid_cycle_samples_are_soon_of_one_cycle(tmp_path):
    arm, rows = configured(tmp_path, "dbc"), []
    for cycle in range(8):
        sample = Sample(0, np.full(6, cycle), np.zeros(6), np.zeros(6))
        for j, frame in enumerate(FRAMES["dbc"](sample)):
            if cycle or j > 2:
                rows += feed(arm, frame, t=cycle * 0.005 + j * 1e-4)[1]
    assert [row[1:7] for row in rows[2:]] == [pytest.approx([cycle] * 6) for cycle in range(3, 8)]


def test_each_joint_has_an_age(tmp_path):
    arm = configured(tmp_path, "dbc")
    frames = FRAMES["dbc"](Sample(0, *np.zeros((3, 6))))
    feed(arm, *frames, t=1.0)
    feed(arm, *frames[1:], t=1.2)
    assert arm.assembler.ages_s(1.25) == pytest.approx([0.25] + [0.05] * 5)
    assert arm.trouble() == "Readings are missing from j0."


@pytest.mark.parametrize(
    ("table", "joint", "message"),
    [
        ({}, {}, "can.protocol: it is not set"),
        ({"protocol": "odrive"}, {}, "joints.a.torque_gain: it is needed.*in A"),
        ({"protocol": "damiao"}, {"motor": "DM431"}, "joints.a.motor.*Use 'DM4310'"),
        ({"protocol": "piper"}, {"torque": "Motor1.Curent"}, "Use 'Motor1.Current'"),
        ({"protocol": "piper"}, {"torque": "Current"}, "6 signals are named"),
        ({"protocol": "piper"}, {"node": 2}, "two joints have node 2"),
        ({"protocol": "piper", "position": "Angle1"}, {}, "already read"),
        ({"protocol": "canopen"}, {}, "must hold position"),
        ({"protocol": "canopen", "pdos": [{"id": 1, "objects": [0x6064]}]}, {}, r"pdos\[0\]"),
        ({"protocol": "dbc"}, {}, "can.dbc: it is not set"),
        ({"protocol": "dbc", "dbc": __file__}, {}, "not a valid DBC"),
        ({"protocol": "dbc", "dbc": str(DEMO_DBC)}, {}, "joints.a.position: no signal"),
    ],
)
def test_bad_wiring_is_refused_with_its_place(table, joint, message):
    with pytest.raises(InputError, match=message):
        decoder(table, a=joint, b={})


@pytest.mark.parametrize("protocol", FRAMES)
@given(data=st.data())
def test_no_bytes_break_a_decoder_or_outlast_the_next_good_cycles(tmp_path_factory, protocol, data):
    arm = configured(tmp_path_factory.getbasetemp(), protocol)
    good = list(FRAMES[protocol](Sample(0, np.full(6, 0.5), np.zeros(6), np.ones(6))))
    ids = st.sampled_from([frame_id for frame_id, _ in good] + [0x7FF, 0x081, 0x2A1])
    noise = data.draw(st.lists(st.tuples(ids | st.integers(0, 0x7FF), st.binary(max_size=64))))

    _, rows = feed(arm, *noise, *good * 3)
    assert rows[-1][1:7] == pytest.approx([0.5] * 6, abs=1e-3)
    assert rows[-1][13:] == pytest.approx([1.0] * 6, abs=0.06)
