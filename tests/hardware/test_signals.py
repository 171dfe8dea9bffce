"""The signals of the robot's program, from each input to notices and arrays."""

import json
import struct
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import can
import msgspec
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from tests.live.rig import until
from tests.live.servers import Rtde
from tests.support import write_log
from torquewatch import InputError, Settings, settings_from
from torquewatch.config.robots import BUILT_IN
from torquewatch.config.settings import recorded_settings
from torquewatch.hardware.can.decoder import FrameDecoder
from torquewatch.hardware.can.protocol import load_protocol
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.formats import open_log
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams.udp import DatagramDecoder
from torquewatch.records import Checkpoint, Notice, NoticeKind, Payload, Recording, Sample
from torquewatch.signals import Levels, signal_changes

PAYLOAD, PROFILE = NoticeKind.PAYLOAD_SIGNAL, NoticeKind.PROFILE_SIGNAL
ARM, UR = Joints.of("ab", {}), Joints.of("abcdef", {})
NAN = float("nan")
KG, NUMBERS = [0, 0, 2.5, 2.5, 2.5, 0], [0, 1, 1, 0, 2, 2]
CHANGES = [
    (0, PAYLOAD, 0),
    (0, PROFILE, 0),
    (1, PROFILE, 1),
    (2, PAYLOAD, 2.5),
    (3, PROFILE, 0),
    (4, PROFILE, 2),
    (5, PAYLOAD, 0),
]


def motion(rows=6, joints=2, **signals):
    t = np.arange(rows) / 100
    q = np.tile(t[:, None], joints)
    arrays = {name: np.array(values, dtype=float) for name, values in signals.items()}
    return Recording("work", t, q, 1 + 0 * q, 5 + q, **arrays)


def changes(recording, levels=None):
    return [(row, n.kind, n.value) for row, n in signal_changes(recording, levels)]


def told(items):
    """Each notice, with the number of the sample that it comes before."""
    found, samples = [], 0
    for item in items:
        if isinstance(item, Notice):
            found.append((samples, item.kind, item.value))
        else:
            samples += 1
    return found


def whole(path, **table):
    with open_log(path, lambda: ARM, settings_from(table)) as log:
        return log.whole(), " ".join(log.warnings)


def table(path, titles, *cells):
    rows = [f"{k / 100},{k / 100},0,5,6,{cell}\n" for k, cell in enumerate(cells)]
    path.write_text("".join([f"t,q1,q2,tau1,tau2,{titles}\n", *rows]))
    return path


def played(path, samples):
    items = []
    with closing(open_source(f"file://{path}", ARM, Settings())) as source:

        def read():
            items.extend(filter(None, [source.read(0.02)]))
            return sum(isinstance(item, bytes) for item in items) == samples

        until(read)
    return items


def test_each_change_is_told_once_and_so_are_the_first_values():
    assert changes(motion(payload_kg=KG, profile=NUMBERS)) == CHANGES
    assert changes(motion()) == changes(motion(0, profile=[])) == []


def test_noise_is_no_change_but_a_slow_drift_is():
    noise = np.random.default_rng(1).normal(size=1000)
    noisy = motion(1000, payload_kg=2 + noise / 200, profile=3 + noise / 1e5)
    assert changes(noisy) == [(0, PAYLOAD, noisy.payload_kg[0]), (0, PROFILE, 3)]
    assert changes(motion(3, payload_kg=[-0.001, 0.002, 0])) == [(0, PAYLOAD, 0)]
    drift = changes(motion(1000, payload_kg=np.linspace(0, 1, 1000)))
    assert len(drift) == 20
    assert drift[-1][2] > 0.95


@pytest.mark.parametrize(
    ("name", "bad"),
    [("payload_kg", v) for v in (NAN, np.inf, -np.inf, -0.5, 2e4)]
    + [("profile", v) for v in (NAN, np.inf, -1, 1.5, 65536)],
)
def test_an_unusable_value_is_told_once_and_a_good_one_anew(name, bad):
    found = changes(motion(4, **{name: [1, bad, bad, 1]}))
    assert [(row, value) for row, _, value in found] == [(0, 1), (1, None), (3, 1)]


@given(st.lists(st.sampled_from([0, 0.03, 0.06, 1, 2, NAN, -1]), min_size=2), st.integers(1, 9))
def test_changes_do_not_depend_on_where_blocks_end(values, cut):
    recording, levels = motion(len(values), payload_kg=values, profile=values), Levels()
    first, rest = changes(recording[:cut], levels), changes(recording[cut:], levels)
    assert first + [(row + cut, *what) for row, *what in rest] == changes(recording)


def parquet(path, arrays):
    pyarrow.parquet.write_table(pyarrow.table({k: v.tolist() for k, v in arrays.items()}), path)


WRITERS = {
    "parquet": parquet,
    "npz": lambda path, arrays: np.savez(path, **arrays),
    "mat": scipy.io.savemat,
    "struct.mat": lambda path, arrays: scipy.io.savemat(path, {"run": arrays}),
}


@pytest.mark.parametrize("kind", ["csv", *WRITERS])
def test_every_kind_of_table_has_the_signals(tmp_path, kind):
    work, path = motion(payload_kg=KG, profile=NUMBERS), tmp_path / f"log.{kind}"
    if kind == "csv":
        write_log(path, replace(work, contact=np.arange(6) == 4))
    else:
        names = ("t", "q", "dq", "tau", "payload_kg", "profile")
        WRITERS[kind](path, {name: getattr(work, name) for name in names})
    read, warnings = whole(path)
    assert (read.payload_kg.tolist(), read.profile.tolist(), warnings) == (KG, NUMBERS, "")
    assert np.flatnonzero(read.contact).tolist() == [4] * (kind == "csv")
    assert told(played(path, 6)) == CHANGES


@pytest.mark.parametrize(
    ("title", "cell", "log"),
    [
        ("Payload (g)", 1500, {}),
        ("PAYLOAD KG", 1.5, {}),
        ("payload_kg", "1.5 kg", {}),
        ("payload_kg [kg]", 1.5, {}),
        ("part", 1.5, {"payload_kg": "part"}),
        ("part", 1.5, {"payload_kg": 6}),
    ],
)
def test_the_payload_may_have_another_title(tmp_path, title, cell, log):
    read, _ = whole(table(tmp_path / "l", title, cell, cell), log=log)
    assert read.payload_kg.tolist() == [1.5, 1.5]


def test_a_column_that_means_something_else_is_left_out(tmp_path):
    read, warnings = whole(table(tmp_path / "l", "profile,payload", "ramp,3", "ramp,3"))
    assert read.profile is read.payload_kg is None
    assert "its profile holds no numbers but 'ramp'" in warnings
    read, warnings = whole(table(tmp_path / "l", "profile", 7, 7), log={"profile": False})
    assert (read.profile, warnings) == (None, "")
    work = motion()
    np.savez(tmp_path / "l.npz", t=work.t, q=work.q, tau=work.tau, payload_kg=2.0)
    assert "payload_kg is not one number for each sample" in whole(tmp_path / "l.npz")[1]


@pytest.mark.parametrize(
    ("titles", "message"), [("payload_kg [lb],x", "is in 'lb'"), ("profile,Profile", "twice")]
)
def test_an_ambiguous_column_is_refused(tmp_path, titles, message):
    with pytest.raises(InputError, match=message):
        whole(table(tmp_path / "l", titles, "1,1", "1,1"))


def test_an_empty_cell_means_what_an_absent_field_does(tmp_path):
    cells = [",0", "2,1", ",", "2,press", "0,0"]
    fields = [{"profile": 0}, {"payload_kg": 2, "profile": 1}, {}]
    fields += [{"payload_kg": 2, "profile": "press"}, {"payload_kg": 0, "profile": 0}]
    decoder = DatagramDecoder(ARM)
    for own in fields:
        decoder.feed(json.dumps({"t": 1, "q": [2, 3], "tau": [6, 7]} | own).encode())
    path = table(tmp_path / "l", "payload_kg,profile", *cells)
    expected = [(0, NoticeKind.NO_VELOCITY, None), (0, PROFILE, 0), (1, PAYLOAD, 2)]
    expected += [(1, PROFILE, 1), (2, PAYLOAD, None), (2, PROFILE, 0), (3, PAYLOAD, 2)]
    expected += [(3, PROFILE, None), (4, PAYLOAD, 0), (4, PROFILE, 0)]
    assert told(decoder.ready) == told(played(path, 5)) == expected
    read, warnings = whole(path)
    assert read.contact.tolist() == [True, False, True, True, False]
    assert "2 rows with a payload_kg or profile that cannot be used" in warnings
    assert "1 samples come before the first payload_kg" in warnings


def test_a_long_noisy_column_gives_one_level_in_every_block(tmp_path):
    work = motion(9000, payload_kg=2 + np.random.default_rng(2).normal(size=9000) / 500)
    np.savez(tmp_path / "l.npz", t=work.t, q=work.q, tau=work.tau, payload_kg=work.payload_kg)
    assert set(whole(tmp_path / "l.npz")[0].payload_kg) == {work.payload_kg[0]}


def test_a_ros_export_with_added_columns_keeps_them(tmp_path):
    fields = [f"field.{kind}{j}" for kind in ("name", "position", "effort") for j in (0, 1)]
    rows = [f"{10**18 + k * 10**7},0,{10**18 + k * 10**7},,a,b,0,0,5,6,{k}" for k in range(3)]
    head = "%time,field.header.seq,field.header.stamp,field.header.frame_id"
    (tmp_path / "l").write_text("\n".join([",".join([head, *fields, "profile"]), *rows, ""]))
    assert whole(tmp_path / "l")[0].profile.tolist() == [0, 1, 2]


@pytest.mark.parametrize("bad", [NAN, "2", True, [2], {}, 10**400, -1])
def test_a_bad_signal_in_a_datagram_does_not_cost_its_sample(bad):
    decoder = DatagramDecoder(ARM)
    sample = {"t": 1, "q": [2, 3], "dq": [4, 5], "tau": [6, 7], "payload_kg": bad, "profile": bad}
    for _ in range(2):
        decoder.feed(json.dumps(sample).encode())
    assert told(decoder.ready) == [(0, PAYLOAD, None), (0, PROFILE, None)]
    assert len(decoder.ready) == 4


TOOL = {"tool": {"mass_kg": 1.0, "centre_m": [0, 0, 0.05]}}
AT_REST = Sample(1.0, *np.ones((3, 6)))


def from_controller(options, *states):
    """Return the notices that come before the first sample of each state."""
    with Rtde() as controller:
        url = f"rtde://127.0.0.1:{controller.port}?{options}"
        with closing(open_source(url, UR, settings_from(TOOL))) as source:
            until(lambda: controller.client)
            found = []
            for state in states:
                vars(controller).update(state)
                controller.send_sample(AT_REST)
                found.append([])
                while isinstance(item := until(lambda: source.read(0.01)), Notice):
                    found[-1].append(item)
    return found


def test_the_tool_is_taken_off_a_ur_controllers_payload():
    bare, same, loaded, moved, unset = from_controller(
        "payload_kg=payload&centre_m=payload_cog&profile=output_int_register_24",
        {"payload": 1.02, "payload_cog": (0, 0, 0.06)},
        {"payload": 1.021},
        {"payload": 3.0, "payload_cog": (0.02, 0, 0.15), "registers": (4, 0)},
        {"payload_cog": (0.04, 0, 0.15)},
        {"payload": 0.0},
    )
    assert (bare, same) == ([Notice(PAYLOAD, value=0), Notice(PROFILE, value=0)], [])
    assert [(one.kind, one.value) for one in loaded] == [(PAYLOAD, 2), (PROFILE, 4)]
    assert loaded[0].payload == Payload(2, pytest.approx((0.03, 0, 0.2)))
    assert moved[0].payload == Payload(2, pytest.approx((0.06, 0, 0.2)))
    assert unset[0].value is None
    assert "0 kg is less than tool.mass_kg" in unset[0].detail


def test_a_profile_outlasts_a_pause_but_not_the_end_of_its_program():
    stopped, playing, paused = ({"runtime_state": state} for state in (1, 2, 4))
    press, none = {"registers": (1, 0)}, {"registers": (0, 0)}
    states = playing | press, paused, playing, stopped, playing, none, press
    found = from_controller("profile=output_int_register_24", *states)
    assert [[one.value for one in told] for told in found] == [[1], [], [], [0], [], [], [1]]


def test_a_profile_that_an_earlier_program_left_is_not_taken():
    left = {"runtime_state": 1, "registers": (1, 0)}
    found = from_controller("profile=output_int_register_24", left, {"registers": (2, 0)})
    assert [[one.value for one in told] for told in found] == [[0], [2]]


def test_a_profile_is_read_from_a_controller_that_hides_its_programs_state():
    with Rtde() as controller:
        del controller.types["runtime_state"]
        controller.registers = 3, 0
        url = f"rtde://127.0.0.1:{controller.port}?profile=output_int_register_24"
        with closing(open_source(url, UR, Settings())) as source:
            first = until(lambda: controller.send_sample(AT_REST) or source.read(0.01))
    assert first == Notice(PROFILE, value=3)


def test_a_register_gives_the_payload_alone():
    found = from_controller("payload_kg=output_double_register_24", {"registers": (4, 0.7)})
    assert found == [[Notice(PAYLOAD, value=0.7)]]


def test_a_controller_without_the_output_is_named():
    with Rtde() as controller:
        url = f"rtde://127.0.0.1:{controller.port}?profile=output_int_register_47"
        with closing(open_source(url, UR, Settings())) as source:
            assert until(lambda: "lacks one of output_int_register_47" in source.trouble())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("payload_kg=payload", "includes the tool"),
        ("profile=output_int_register_48", "from 0 to 47"),
        ("profile=input_int_register_1", "Give output_int_register_N"),
        ("centre_m=payload_cog", "Add payload_kg=payload"),
        ("payload=payload", "Use 'payload_kg'"),
    ],
)
def test_bad_rtde_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        open_source(f"rtde://127.0.0.1:1?{options}", UR, Settings())


PROGRAM_MESSAGE = """
BO_ 768 Program: 4 Arm
 SG_ Load : 0|16@1+ (1,0) [0|20000] "g" Vector__XXX
 SG_ Step : 16|8@1+ (1,0) [0|0] "" Vector__XXX
 SG_ Guided : 24|1@1+ (1,0) [0|0] "" Vector__XXX
"""


@pytest.fixture
def bus(tmp_path):
    dbc = BUILT_IN["demo"].with_suffix(".dbc").read_text() + PROGRAM_MESSAGE
    (tmp_path / "arm.dbc").write_text(dbc)
    own = {"protocol": "dbc", "dbc": str(tmp_path / "arm.dbc"), "id_step": 1}
    own |= {key: f"Joint.{key.title()}" for key in ("position", "velocity", "torque")}
    return own | {"payload_kg": "Program.Load", "profile": "Step", "signal_timeout_s": 0.025}


def frames(*announced):
    for k, values in enumerate(announced):
        sent = [(768, struct.pack("<HBx", *values))] if values else []
        sent += [(513 + j, struct.pack("<ihh", 10_000 * k, 5000, 500)) for j in range(2)]
        for number, data in sent:
            yield can.Message(1 + k / 100, number, is_extended_id=False, data=data)


def from_bus(bus, *announced):
    decoder = FrameDecoder(load_protocol(settings_from({"can": bus}).can, ARM), ARM)
    for frame in frames(*announced):
        decoder.feed(frame, frame.timestamp)
    return decoder.ready


def test_any_can_signal_serves_live_and_in_a_log(tmp_path, bus):
    announced = [(int(1000 * kg), number) for kg, number in zip(KG, NUMBERS, strict=True)]
    assert told(from_bus(bus, *announced)) == CHANGES
    with can.CanutilsLogWriter(tmp_path / "l") as writer:
        for frame in frames(*announced):
            writer.on_message_received(frame)
    read, _ = whole(tmp_path / "l", can=bus)
    assert (read.payload_kg.tolist(), read.profile.tolist()) == (KG, NUMBERS)


def test_a_silent_can_signal_ends_the_profile_and_makes_the_payload_unusable(bus):
    found = from_bus(bus, (2000, 1), None, None, None, None, (2000, 0), (0xFFFF, 0))
    assert told(found)[2:] == [
        (3, PAYLOAD, None),
        (3, PROFILE, 0),
        (5, PAYLOAD, 2),
        (6, PAYLOAD, None),
    ]
    never = from_bus(bus, *[None] * 5)
    assert told(never) == [(3, PAYLOAD, None)]
    assert "No frame with Program.Load" in never[3].detail


def test_a_can_payload_needs_a_unit_of_mass(bus):
    with pytest.raises(InputError, match=r"can.payload_kg: Joint.Torque is in Nm"):
        from_bus(bus | {"payload_kg": "Joint.Torque"})


def test_a_recording_holds_the_signals_and_plays_them_again(tmp_path):
    log = write_log(tmp_path / "l.csv", motion(6, 7, payload_kg=KG, profile=NUMBERS))
    words = ["record", "--robot", "demo", "--source", f"file://{log}", "--seconds", "1"]
    command = [sys.executable, "-m", "torquewatch", *words, "--out", tmp_path / "r.mcap"]
    subprocess.run(command, check=True, capture_output=True)
    assert changes(whole(tmp_path / "r.mcap")[0]) == CHANGES


def test_a_black_box_begins_with_the_signals_of_its_checkpoint(tmp_path):
    profiles = {"press": {"number": 1}, "guide": {"number": 2, "guiding": True}}
    held = Payload(2.0, (0, 0, 0.1))
    setup = {
        "settings": recorded_settings(settings_from({"profiles": profiles})),
        "checkpoint": msgspec.json.encode(Checkpoint(b"", [], True, None, "press", held)).decode(),
        "layout": "{}",
    }
    between = [
        Notice(PROFILE, value=2),
        Notice(PROFILE, value=0),
        Notice(NoticeKind.GUIDING_ON),
        Notice(NoticeKind.GUIDING_OFF),
        Notice(PAYLOAD, payload=Payload(0.5, (0, 0.1, 0)), value=0.5),
        Notice(PAYLOAD, "Too heavy."),
    ]
    first, *rest = (row.tobytes() for row in motion(7).rows())
    inputs = [first, *(item for pair in zip(between, rest, strict=True) for item in pair)]
    with closing(McapWriter(tmp_path / "r", ARM.names, setup)) as writer:
        writer.add(inputs)
    read, _ = whole(tmp_path / "r")
    np.testing.assert_array_equal(read.payload_kg, [2, 2, 2, 2, 2, 0.5, NAN])
    assert read.profile.tolist() == [1, 2, 0, 0, 0, 0, 0]
    assert np.flatnonzero(read.contact).tolist() == [1, 3, 6]
    opening = [Notice(PAYLOAD, payload=held, value=2), Notice(PROFILE, value=1)]
    assert played(tmp_path / "r", 7) == opening + inputs
