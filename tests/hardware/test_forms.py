"""Files as users have them: bags of our own making, and real ones."""

import json

import numpy as np
import pinocchio
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from torquewatch import InputError, Monitor, load_robot, replay, settings_from
from torquewatch.cli import main
from torquewatch.config.robots import BUILT_IN
from torquewatch.offline.opening import read_whole

JOINT_STATE = "sensor_msgs/msg/JointState"


def write_bag(path, kind, recording, names, topics=("/joint_states",), packing=()):
    """The joints come in reverse, and the recorder's own time is useless."""
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST)
    encode = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = (
        rosbag1.Writer(path)
        if kind == "ros1"
        else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    )
    if packing:
        writer.set_compression(*packing)
    with writer:
        links = [writer.add_connection(topic, JOINT_STATE, typestore=store) for topic in topics]
        for k, t in enumerate(recording.t):
            stamp = store.types["builtin_interfaces/msg/Time"](100, round(t * 1e9))
            header = store.types["std_msgs/msg/Header"](*[k] * (kind == "ros1"), stamp, "")
            values = [part[k, ::-1].copy() for part in (recording.q, recording.dq, recording.tau)]
            state = store.types[JOINT_STATE](header, list(names[::-1]), *values)
            for link in links:
                writer.write(link, k + 1, encode(state, JOINT_STATE))
    return path


ZSTD, MODE = rosbag2.CompressionFormat.ZSTD, rosbag2.CompressionMode


@pytest.mark.parametrize(
    ("kind", "packing"),
    [
        *(("ros1", [method]) for method in rosbag1.Writer.CompressionFormat),
        *((kind, [mode, ZSTD]) for kind in ("db3", "mcap") for mode in (MODE.FILE, MODE.MESSAGE)),
        ("mcap", [MODE.STORAGE, ZSTD]),
    ],
)
def test_a_packed_bag_is_read_with_or_without_its_metadata(tmp_path, clean, robot, kind, packing):
    path = write_bag(tmp_path / "bag", kind, clean[:50], robot.joints, packing=packing)

    def torques(log):
        return read_whole(log, robot, None).recordings[0].tau.tolist()

    assert torques(path) == clean.tau[:50].tolist()
    if kind != "ros1":
        (path / "metadata.yaml").unlink()
        assert torques(path) == torques(*path.iterdir()) == clean.tau[:50].tolist()


def test_a_packed_bag_that_lacks_a_part_is_refused(tmp_path, clean, robot):
    path = write_bag(tmp_path / "bag", "db3", clean[:50], robot.joints, packing=[MODE.FILE, ZSTD])
    next(path.glob("*.zstd")).rename(path / "bag_1.db3.zstd")
    with pytest.raises(InputError, match=r"its part bag.*db3 is missing"):
        read_whole(path, robot, None)


@pytest.mark.parametrize(
    ("kind", "part"),
    [("ros1", ""), ("db3", ""), ("db3", "*.db3"), ("mcap", "*.mcap"), ("mcap", "*.yaml")],
)
def test_a_bag_is_known_by_its_content(tmp_path, clean, robot, kind, part):
    path = write_bag(tmp_path / "bag", kind, clean[:50], robot.joints)
    if part:
        path = next(path.glob(part))
        path = path if path.suffix == ".yaml" else path.rename(tmp_path / "renamed")
    (read,) = read_whole(path, robot, None).recordings
    assert read.rows() - np.eye(22)[0] * 100 == pytest.approx(clean[:50].rows(), abs=1e-8)


def test_two_topics_need_a_choice_and_a_cut_bag_its_repair(tmp_path, clean, robot):
    path = write_bag(tmp_path / "a.bag", "ros1", clean[:50], robot.joints, ("/wanted", "/measured"))
    with pytest.raises(InputError, match=r"several topics.*log\.topic"):
        replay(path, robot)
    assert replay(path, robot, None, settings_from({"log": {"topic": "/measured"}})).samples == 50
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="rosbag reindex"):
        replay(path, robot)


UR10E_COLUMNS = """[log]
time = 1
position = [2, 3, 4, 5, 6, 7]
velocity = [8, 9, 10, 11, 12, 13]
torque = [14, 15, 16, 17, 18, 19]
"""
M0609_COLUMNS = """[log]
time = 3
position = [4, 5, 6, 7, 8, 9]
velocity = [16, 17, 18, 19, 20, 21]
torque = [34, 35, 36, 37, 38, 39]
"""


@pytest.fixture
def doctor(data, tmp_path, capsys):
    def run(name, robot, settings=""):
        (tmp_path / "cell.toml").write_text(settings)
        words = [data / "forms" / name, "--robot", robot, "--config", tmp_path / "cell.toml"]
        status = main(["doctor", "--json", *map(str, words)])
        out, err = capsys.readouterr()
        return err if status == 2 else json.loads(out)

    return run


@pytest.mark.parametrize(
    ("name", "robot", "settings", "codes", "warning"),
    [
        ("ur3-rtde.csv", "ur3e", "", {"scale"}, ""),
        # Its torques are all reversed, which in one pose is the same.
        ("iiwa-ros2-bag", "iiwa14", "", {"tilted"}, "lbr_joint_0, lbr_joint_1"),
        ("panda-ros1.bag", "panda", "", {"rate"}, ""),
        ("panda-franka-state.csv", "panda", "", set(), "3 rows with a repeated time"),
        ("ur10e-damaged.csv", "ur10e", UR10E_COLUMNS, {"scale"}, "the last line is cut off"),
        (
            "m0609-controller.txt",
            "m0609",
            M0609_COLUMNS,
            {"degrees"},
            "28 rows out of order",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_real_files_are_read(doctor, name, robot, settings, codes, warning):
    result = doctor(name, robot, settings)
    assert {finding["code"] for finding in result["findings"]} - {"payload"} == codes
    assert warning in " ".join(result["warnings"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("rostopic-no-torque.csv", "no measured torque"),
        ("plotjuggler-no-torque.csv", "no measured torque"),
        ("ur10e-damaged.csv", "no header"),
        ("m0609-controller.txt", "no header"),
        ("piper-candump.log", "can.protocol"),
        ("rostopic-synthetic.csv", "no measured torque"),
    ],
)
def test_the_others_are_refused_for_their_true_reason(doctor, name, reason):
    assert reason in doctor(name, "ur10e")


def test_a_urs_gains_come_from_its_own_targets(doctor):
    assert (
        "[joints.shoulder_lift_joint]\ntorque_gain = 11.52"
        in doctor("ur3-rtde.csv", "ur3e")["settings"]
    )


# The real data has no URDF of these, so tests/monitor/arm holds them to their makers' figures.
WITHOUT_A_URDF = {"demo", "ur3", "ur5", "ur10", "ur16e", "ur20", "ur30"}


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - WITHOUT_A_URDF))
def test_a_built_in_arm_agrees_with_its_makers_urdf(data, name):
    path = data / name / "robot.urdf" if (data / name).is_dir() else data / "urdf" / f"{name}.urdf"
    theirs, ours = pinocchio.buildModelFromUrdf(str(path)), Monitor(load_robot(name))
    assert list(theirs.names)[1:] == list(ours.model.robot.joints)
    if name.startswith("ur"):
        # These URDFs have ROS-Industrial's masses, and the built-in arms have UR's own.
        for j, parameters in enumerate(ours.model.robot.inertial, 1):
            theirs.inertias[j] = pinocchio.Inertia.FromDynamicParameters(parameters)
    for q, dq, ddq in np.random.default_rng(0).uniform(-3, 3, (20, 3, theirs.nv)):
        pose = pinocchio.integrate(theirs, pinocchio.neutral(theirs), q)
        expected = pinocchio.rnea(theirs, theirs.createData(), pose, dq, ddq)
        assert ours.predict(q, dq, ddq).total == pytest.approx(expected, abs=1e-3)


def test_each_of_two_real_arms_is_chosen_by_its_tip(data):
    for side in ("left", "right"):
        settings = settings_from({"robot": {"tip": f"openarm_{side}_link7"}})
        robot = load_robot(data / "urdf" / "odd-two-arms-bad-inertias.urdf", settings)
        assert robot.joints == tuple(f"openarm_{side}_joint{k}" for k in range(1, 8))
