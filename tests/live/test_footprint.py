"""What a watcher does without, and that it works as before."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import random_urdf
from torquewatch import InputError, Settings, load_robot, settings_from
from torquewatch.config.robots import read_urdf
from torquewatch.footprint import Helper
from torquewatch.kinematics import joint_frames
from torquewatch.loading import as_robot
from torquewatch.monitor.arm.rigid import RigidBody
from torquewatch.monitor.arm.statics import gravity_torques
from torquewatch.monitor.arm.urdf import parse_urdf
from torquewatch.monitor.build.library import library_digest
from torquewatch.offline.opening import open_for
from torquewatch.watcher.forked import read_in_child

UNNEEDED = {"pinocchio", "scipy", "pyarrow", "matplotlib", "numba", "fastapi", "_hashlib", "ssl"}
RUN_AND_LIST_MODULES = """
import sys
from torquewatch.cli import main
main(sys.argv[1:])
print("Modules:", *sys.modules)
"""


def test_a_watcher_names_its_kernel_and_does_without_what_only_its_start_needs(make_cell, tmp_path):
    # With another load than the calibration's, the peak limits are worked out from gravity.
    cell = make_cell(settings="[payload]\nmass_kg = 0.05\n")
    cell.start_moving("--record", tmp_path / "run.mcap", code=RUN_AND_LIST_MODULES)
    with contextlib.closing(cell.connect()) as http:
        assert http.put("/v1/payload", json={"mass_kg": 0}).status_code == 200
        assert http.get("/v1/status").json()["kernel_digest"] == library_digest()
    cell.device.set(force_n=[0, 50, 0])
    cell.wait_for_event("collision")
    assert cell.end() == 0
    modules = set(cell.output.read_text().partition("Modules:")[2].split())
    assert "torquewatch.watcher.loop" in modules
    assert not modules & UNNEEDED
    with open_for(tmp_path / "run.mcap", "demo", None) as log:
        assert log.setup["kernel_digest"] == library_digest()


def test_an_arm_read_in_a_child_is_the_same():
    apart, here = read_in_child("ur5e", Settings(), None), load_robot("ur5e")
    np.testing.assert_equal(vars(apart), vars(here))


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("<robot", {}),
        (read_urdf("demo"), {"tip": "nowhere"}),
    ],
    ids=["malformed", "unknown tip"],
)
def test_a_bad_urdf_reads_the_same_from_a_child(tmp_path, text, given):
    (tmp_path / "arm.urdf").write_text(text)
    messages = []
    for read in (as_robot, read_in_child):
        with pytest.raises(InputError) as refusal:
            read(tmp_path / "arm.urdf", settings_from({"robot": given}), None)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_a_parser_that_dies_is_blamed_on_the_urdf(monkeypatch):
    monkeypatch.setattr("pinocchio.buildModelFromXML", lambda _: os._exit(1))
    with pytest.raises(InputError, match="ur5e: the URDF parser failed"):
        read_in_child("ur5e", Settings(), None)


def test_a_child_may_print_or_die(capfd):
    with contextlib.closing(Helper("os:write")) as helper:
        assert helper.call(1, b"noise") == 5
    assert capfd.readouterr().err == "noise"
    with pytest.raises(ChildProcessError, match="status 3"):
        Helper("os:_exit").call(3)


def test_a_helper_answers_call_after_call_until_it_is_killed():
    helper = Helper("builtins:eval", niceness=19)
    assert helper.call("__import__('os').nice(0)", {}) == 19
    assert helper.call("large * 2", {"large": bytes(1 << 20)}) == bytes(2 << 20)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(helper.call, "__import__('time').sleep(600)", {})
        helper.kill()
        with pytest.raises(ChildProcessError, match="status -9"):
            waiting.result()


def test_statics_agree_with_pinocchio():
    rng = np.random.default_rng(3)
    robot = parse_urdf(random_urdf(rng, ["revolute", "prismatic", "continuous"] * 2))
    gravity, q = rng.normal(size=3) * 6, rng.uniform(-3, 3, (20, 6))
    rigid = RigidBody(robot, gravity)
    held = gravity_torques(robot, robot.inertial, gravity, q)
    np.testing.assert_allclose(held, rigid.torques(robot.inertial, q, 0 * q, 0 * q), atol=1e-10)
    tips = (joint_frames(robot, q)[:, -1] @ robot.tip_in_last)[:, :3, 3]
    np.testing.assert_allclose(tips, [rigid.link_ends(one)[-1] for one in q], atol=1e-12)
