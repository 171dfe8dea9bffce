"""JointState messages with the flaws of real drivers: in bags, as text, and live."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tests.live.conftest import LOOPBACK_DDS
from tests.support import causes, events_in, latest, write_log
from torquewatch import InputError, Monitor, Settings, load_robot, replay, settings_from
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.names import match_names
from torquewatch.hardware.sources import open_source
from torquewatch.hardware.streams.joint_state import JointStateDecoder
from torquewatch.loading import usual_angles
from torquewatch.monitor.arm.mounting import urdf_from_base
from torquewatch.offline.opening import read_whole
from torquewatch.records import Notice
from torquewatch.simulation import ArmModel

KIND = "sensor_msgs/msg/JointState"
START_S = 100


def nanoseconds(t):
    return round((START_S + t) * 1e9)


def write_bag(path, messages, ros1):
    """A message is t, names, positions, velocities, efforts, and perhaps its topic."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    encode, make = store.serialize_ros1 if ros1 else store.serialize_cdr, store.types
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9) as writer:
        links = {}
        for t, names, *rest in messages:
            if (topic := (*rest, "/joint_states")[3]) not in links:
                links[topic] = writer.add_connection(topic, KIND, typestore=store)
            stamp = make["builtin_interfaces/msg/Time"](*divmod(nanoseconds(t), 10**9))
            header = make["std_msgs/msg/Header"](*[0] * ros1, stamp, "")
            state = make[KIND](header, list(names), *(np.array(one, float) for one in rest[:3]))
            writer.write(links[topic], nanoseconds(t), encode(state, KIND))


def write_rostopic(path, messages):
    stems = zip(("name", "position", "velocity", "effort"), messages[0][1:], strict=True)
    titles = [f"field.{stem}{k}" for stem, field in stems for k in range(len(field))]
    rows = [["%time,field.header.seq,field.header.stamp,field.header.frame_id", *titles]]
    for t, *fields in messages:
        rows.append([nanoseconds(t), 0, nanoseconds(t), "", *(x for one in fields for x in one)])
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def write_echo(path, messages):
    rows = [
        [*divmod(nanoseconds(t), 10**9), "", *(",".join(map(str, one)) for one in fields)]
        for t, *fields in messages
    ]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


WRITERS = {
    "ros1": lambda path, messages: write_bag(path, messages, ros1=True),
    "ros2": lambda path, messages: write_bag(path, messages, ros1=False),
    "rostopic": write_rostopic,
    "echo": write_echo,
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def save(messages):
        WRITERS[request.param](tmp_path / "log", sorted(messages, key=lambda one: one[0]))
        return tmp_path / "log"

    return save


@pytest.fixture
def hit(clean):
    """Two seconds, with a collision at 1.6 s."""
    clean.tau[400:450, 1] += 10
    return clean[:500]


@pytest.fixture
def arm_messages(hit, robot):
    return [
        [t, robot.joints, *fields] for t, *fields in zip(hit.t, hit.q, hit.dq, hit.tau, strict=True)
    ]


def other(name, start_s, end_s, effort=(0.0,)):
    return [[t, [name], [0.3], [0.0], effort] for t in np.arange(start_s, end_s, 0.01)]


def with_field(messages, field, value, rows=slice(None)):
    for message in messages[rows]:
        message[field] = value
    return messages


def only_collision(events, start_s=START_S):
    assert causes(events) == ["collision"]
    return events[0].start_s - start_s == pytest.approx(1.62, abs=0.02)


def test_a_gripper_that_speaks_first_and_for_long_is_counted(saved, arm_messages, calibration):
    result = replay(saved(other("finger", -3, 2) + arm_messages), "demo", calibration)
    assert only_collision(result.events)
    assert result.samples == 500
    assert "500 messages of other joints are left out" in result.warnings[0]


def test_an_arm_that_ends_before_its_gripper_is_a_gap(saved, arm_messages, calibration):
    (gap,) = replay(saved(arm_messages[:250] + other("finger", 0, 1.3)), "demo", calibration).events
    assert (gap.cause, gap.start_s) == ("gap", pytest.approx(START_S + 1, abs=0.005))


@pytest.mark.parametrize(
    ("saved", "rows"),
    [("rostopic", slice(250, None)), ("echo", slice(100, 250)), ("ros2", slice(300))],
    indirect=["saved"],
)
def test_a_stretch_without_efforts_is_a_gap(saved, arm_messages, calibration, rows):
    result = replay(saved(with_field(arm_messages, 4, [], rows)), "demo", calibration)
    assert "gap" in causes(result.events)
    assert f"{500 - result.samples} messages without positions or efforts" in result.warnings[0]


UNFILLED = {"empty": [], "zeros": [0.0] * 7, "nan": [math.nan] * 7, "uninitialised": [7e-310] * 7}
in_each_log = pytest.mark.parametrize(
    ("saved", "form"),
    [
        ("ros1", "empty"),
        ("rostopic", "empty"),
        ("echo", "empty"),
        ("ros2", "zeros"),
        ("echo", "nan"),
        ("rostopic", "uninitialised"),
    ],
    indirect=["saved"],
)


@pytest.mark.parametrize("first", [0, 200])
@in_each_log
def test_velocity_is_estimated_from_where_it_is_missing(
    saved, arm_messages, calibration, form, first
):
    log = saved(with_field(arm_messages, 3, UNFILLED[form], slice(first, None)))
    result = replay(log, "demo", calibration)
    assert only_collision(result.events)
    assert result.samples == 500
    assert f"estimated from positions, for {500 - first} samples" in result.warnings[0]


@in_each_log
def test_a_log_whose_effort_is_never_filled_is_refused(saved, arm_messages, form):
    log = saved(with_field(arm_messages, 4, UNFILLED[form]) + other("finger", 0, 1, [2.0]))
    with pytest.raises(InputError, match="no measured torque"):
        read_whole(log, "demo", None)


def test_two_arms_on_a_topic_need_names(saved, arm_messages, robot):
    both = [
        [t, [side + name for name in names], *fields]
        for t, names, *fields in arm_messages[:20]
        for side in ("left_", "right_")
    ]
    log, named = saved(both), {name: {"name": f"left_{name}"} for name in robot.joints}
    with pytest.raises(InputError, match=r"joints\.NAME\.name"):
        read_whole(log, robot, None)
    assert len(read_whole(log, robot, settings_from({"joints": named})).recordings[0]) == 20


@pytest.fixture
def on_rail(tmp_path):
    def mount(rpy="0 0 0.5"):
        rail = (
            '<link name="floor"/><joint name="rail" type="prismatic"><parent link="floor"/>'
            f'<child link="base"/><origin xyz="1 2 0.3" rpy="{rpy}"/></joint></robot>'
        )
        (tmp_path / "rail.urdf").write_text(read_urdf("demo").replace("</robot>", rail))
        return tmp_path / "rail.urdf"

    return mount


@pytest.mark.parametrize(("saved", "effort"), [("ros1", []), ("echo", [0.0])], indirect=["saved"])
def test_an_arm_on_a_rail_needs_its_base_named(saved, arm_messages, calibration, on_rail, effort):
    log, urdf = saved(arm_messages + other("rail", 0, 2, effort)), on_rail()
    for given in (calibration, None):
        with pytest.raises(InputError, match=r"robot\.base"):
            replay(log, urdf, given)
    result = replay(log, urdf, calibration, settings_from({"robot": {"base": "base"}}))
    assert only_collision(result.events)


def test_a_base_must_exist_carry_an_arm_and_have_its_tilt_declared(on_rail, robot):
    urdf = on_rail(f"{math.pi / 2} 0 0")
    for base, message in {
        "bsae": "Use 'base'",
        robot.tip: "no joint moves",
        "base": r"gravity_m_s2 = \[0.0, -9.81, 0.0\]",
    }.items():
        with pytest.raises(InputError, match=message):
            load_robot(urdf, settings_from({"robot": {"base": base}}))
    settings = settings_from({"robot": {"base": "base", "gravity_m_s2": [0, -9.81, 0]}})
    assert load_robot(urdf, settings).model_hash == robot.model_hash


def test_a_bag_has_its_filled_topic_chosen_and_its_end_watched(tmp_path, arm_messages, calibration):
    copy = [[*one[:4], [0.0] * 7, "/a_copy"] for one in arm_messages]
    write_bag(tmp_path / "bag", sorted(arm_messages[:100] + copy, key=lambda m: m[0]), ros1=False)
    for log in (tmp_path / "bag", next((tmp_path / "bag").glob("*.db3"))):
        result = replay(log, "demo", calibration)
        assert (result.samples, causes(result.events)) == (100, ["gap"])


def test_an_echo_is_also_read_by_column_numbers(tmp_path, arm_messages, hit, robot):
    write_echo(tmp_path / "log", arm_messages)
    columns = {"time": [1, 2], "position": [*range(11, 18)], "torque": [*range(25, 32)]}
    (read,) = read_whole(tmp_path / "log", robot, settings_from({"log": columns})).recordings
    assert (read.t, read.dq) == (pytest.approx(hit.t + START_S, abs=1e-9), None)
    assert (read.tau == hit.tau).all()
    write_echo(tmp_path / "log", other("finger", -0.1, 0) + arm_messages)
    (read,) = read_whole(tmp_path / "log", robot, settings_from({"log": columns})).recordings
    assert (read.tau == hit.tau).all()


@pytest.mark.parametrize(
    ("found", "matched"),
    [
        (["b2", "arm_j2", "arm_j1"], ["arm_j1", "arm_j2"]),
        (["x/arm_j1", "x/finger_arm_j1", "x/arm_j2"], ["x/arm_j1", "x/arm_j2"]),
        (["j2", "j1", "j3"], ["j1", "j2"]),
        (["finger_1", "finger_2", "a1", "a0"], ["a0", "a1"]),
        (["finger_1", "finger_2"], None),
    ],
)
def test_names_match_by_prefix_or_by_number(found, matched):
    assert match_names(found, Joints.of(["arm_j1", "arm_j2"], {})) == matched


def test_live_another_arm_is_never_watched_in_place_of_ours():
    decoder = JointStateDecoder(Joints.of(["left_j1", "left_j2"], {}), is_live=True)
    decoder.feed(1.0, ["right_j1", "right_j2"], [1, 2], [3, 4], [5, 6])
    assert not decoder.assembler.ready
    assert "Messages name right_j1, right_j2, not left_j1, left_j2" in decoder.ignored


@pytest.fixture
def live(monkeypatch, robot, calibration):
    """Publishes messages on loopback, and returns the source's trouble and the events."""
    pytest.importorskip("cyclonedds")
    from cyclonedds import domain, pub, topic

    from torquewatch.hardware.streams import ros2

    monkeypatch.setenv("CYCLONEDDS_URI", LOOPBACK_DDS)
    monkeypatch.setenv("ROS_DOMAIN_ID", "78")

    def watch(messages):
        joints = Joints.of(robot.joints, {}, usual_angles(robot, calibration))
        monitor, participant = Monitor(robot, calibration), domain.DomainParticipant(78)
        with closing(open_source("ros2:///flawed", joints, Settings())) as source:
            writer = pub.DataWriter(
                participant, topic.Topic(participant, "rt/flawed", ros2.JointState)
            )
            for t, *fields in messages:
                header = ros2.Header(ros2.Time(*divmod(nanoseconds(t), 10**9)), "")
                writer.write(ros2.JointState(header, *map(list, fields)))
                while item := source.read(0.0):
                    (monitor.apply if isinstance(item, Notice) else monitor.step_packed)(item)
            return source.trouble(), latest(monitor.take_events()), monitor

    return watch


@pytest.mark.parametrize(
    ("form", "first"),
    [*((form, 0) for form in UNFILLED), ("empty", 200), ("nan", 200)],
)
def test_live_velocity_is_estimated_too(live, arm_messages, form, first):
    _, events, _ = live(with_field(arm_messages, 3, UNFILLED[form], slice(first, None)))
    assert only_collision(events)


@pytest.mark.parametrize("form", UNFILLED)
def test_live_there_is_no_permit_without_effort(live, arm_messages, form):
    trouble, events, monitor = live(with_field(arm_messages[:150], 4, UNFILLED[form]))
    assert (events, monitor.permit) == ([], False)
    assert "no measured torque" in trouble or "lack positions or efforts" in trouble


def test_live_an_effort_that_turns_nan_is_a_fault(live, arm_messages):
    _, events, _ = live(with_field(arm_messages[:150], 4, UNFILLED["nan"], slice(100, None)))
    assert causes(events) == ["non_finite"]


def test_live_names_may_have_a_prefix_and_angles_may_wrap(live, arm_messages, hit, monitor):
    for message in arm_messages:
        message[1:3] = [f"left_{name}" for name in message[1]], message[2] % math.tau
    _, events, _ = live(arm_messages)
    expected = events_in(hit, monitor)
    torques = [[event.predicted_nm for event in found] for found in (events, expected)]
    assert torques[0] == pytest.approx(torques[1], abs=0.01)


def test_a_bad_ros_domain_id_is_named(monkeypatch):
    pytest.importorskip("cyclonedds")
    monkeypatch.setenv("ROS_DOMAIN_ID", "300")
    with pytest.raises(InputError, match="ROS_DOMAIN_ID: it is '300'"):
        open_source("ros2:///joint_states", Joints.of("ab", {}), Settings())


def test_wrapped_angles_in_a_table_give_the_same_events(tmp_path, hit, calibration):
    wrapped = replace(hit, q=hit.q % math.tau)
    logs = write_log(tmp_path / "a.csv", hit), write_log(tmp_path / "b.csv", wrapped)
    clean, mended = (replay(log, "demo", calibration) for log in logs)
    assert [e.predicted_nm for e in mended.events] == pytest.approx(
        [e.predicted_nm for e in clean.events], abs=1e-4
    )
    assert only_collision(mended.events, start_s=0)
    assert (clean.warnings, "unwrapped" in mended.warnings[0]) == ([], True)


def test_a_simulated_arm_on_a_rail_has_the_axes_of_its_base(on_rail):
    urdf, q = urdf_from_base(on_rail().read_text(), "rail.urdf", "base"), np.ones(7)
    assert ArmModel(urdf).position(q) == pytest.approx(ArmModel(read_urdf("demo")).position(q))
