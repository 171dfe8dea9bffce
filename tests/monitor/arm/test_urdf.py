import numpy as np
import pytest

from torquewatch import InputError, Monitor, load_robot, settings_from
from torquewatch.config.robots import read_urdf
from torquewatch.monitor.arm.urdf import parse_urdf

DEMO = read_urdf("demo")


def branch(name, parent, mass_kg, kind="prismatic"):
    return f"""
    <joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}_link"/>
      <origin xyz="0 0 0.1"/><limit lower="0" upper="0.04" effort="20" velocity="1"/></joint>
    <link name="{name}_link"><inertial><mass value="{mass_kg}"/>
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>"""


def extended(*parts):
    return DEMO.replace("</robot>", "".join([*parts, "</robot>"]))


def test_fingers_are_held_still_and_their_mass_counts(robot):
    handed = parse_urdf(extended(branch("left", "hand", 0.1), branch("right", "hand", 0.1)))
    state = np.full((3, 7), 0.5)
    as_tool = Monitor(robot, settings=settings_from({"tool": {"mass_kg": 0.2}}))

    assert handed.joints == robot.joints
    assert Monitor(handed).predict(*state).total == pytest.approx(as_tool.predict(*state).total)


def test_a_second_arm_needs_a_tip():
    two_arms = extended(branch("other", "base", 9, "revolute"))
    with pytest.raises(InputError, match=r"branches into several arms.*robot.tip"):
        parse_urdf(two_arms)
    assert parse_urdf(two_arms, tip="tool").n == 7


def test_a_continuous_joint_may_wrap_around():
    monitor = Monitor(
        parse_urdf(DEMO.replace('"shoulder_turn" type="revolute"', '"a" type="continuous"'))
    )
    for t in np.arange(0, 1, 0.01):
        q, dq = np.zeros((2, 7))
        q[0], dq[0] = (2.8 + t + np.pi) % (2 * np.pi) - np.pi, 1
        monitor.step(t, q, dq, np.full(7, 1e-3))
    assert monitor.take_events() == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", "not well-formed XML.*line"),
        ('value="3.6"', 'value="3,6"', "link 'turret'.*decimal points"),
        ('value="3.6"', 'value="-1"', "link 'turret'.*negative"),
        ('value="3.6"', 'value="nan"', "link 'turret'.*finite"),
        (' ixx="0.018"', "", "link 'upper_arm'.*no ixx"),
        ("inertial>", "visual>", "no mass"),
        ('"revolute"', '"fixed"', "no moving joint"),
        ('"elbow" type="revolute"', '"elbow" type="floating"', "joint 'elbow'.*fixed-base"),
        ('<axis xyz="0 1 0"/>', '<axis xyz="0 0 0"/>', "joint 'shoulder_lift'.*axis"),
        ('<parent link="turret"/>', '<parent link="typo"/>', "'typo' does not exist"),
        ('<parent link="base"/>', '<parent link="hand"/>', "closes a loop"),
        ('joint name="elbow"', 'joint name="wrist_bend"', "two joints are named"),
        ('<link name="base"/>', "<xacro:arm/>", "xacro template"),
    ],
)
def test_a_broken_urdf_is_refused_with_its_place(old, new, message):
    with pytest.raises(InputError, match=f"^arm.urdf.*{message}"):
        parse_urdf(DEMO.replace(old, new), "arm.urdf")


def test_an_unknown_name_lists_the_built_in_arms():
    with pytest.raises(InputError, match="one of: demo"):
        load_robot("dmeo")


@pytest.mark.parametrize(
    ("name", "joints"),
    {
        "fr3": 7,
        "panda": 7,
        "iiwa14": 7,
        "gen3": 7,
        "xarm7": 7,
        "piper": 6,
        "ur3e": 6,
        "ur5e": 6,
    }.items(),
)
def test_makers_urdfs_load(data, name, joints):
    assert load_robot(data / "urdf" / f"{name}.urdf").n == joints


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("odd-macro.urdf.xacro", "xacro"),
        ("odd-no-inertias-zero-limits.urdf", "no mass"),
        ("odd-two-arms-bad-inertias.urdf", "several arms"),
    ],
)
def test_odd_urdfs_are_explained(data, name, message):
    with pytest.raises(InputError, match=message):
        load_robot(data / "urdf" / name)
