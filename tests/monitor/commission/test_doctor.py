"""Mistakes planted in real recordings, and the settings that mend them."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as with_fields

from tests.support import causes, events_in, write_log
from torquewatch import Monitor, Settings, load_robot, load_settings, replay, settings_from
from torquewatch.cli import main
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.hardware.sources import Reordered, source_setup
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.offline.commissioning import examine
from torquewatch.offline.opening import read_whole
from torquewatch.records import Notice, NoticeKind, Payload

ALL = [1, 2, 3, 4, 5, 6]


def times(factor, joints, parts=("tau",)):
    def plant(log, _):
        factors = np.where(np.isin(np.arange(log.q.shape[1]) + 1, joints), factor, 1.0)
        return replace(log, **{part: getattr(log, part) * factors for part in parts})

    return plant


def swap(a, b, parts=("q", "dq", "tau")):
    def plant(log, _):
        order = np.arange(log.q.shape[1])
        order[[a - 1, b - 1]] = b - 1, a - 1
        return replace(log, **{part: getattr(log, part)[:, order] for part in parts})

    return plant


def weighing(change):
    def plant(log, model):
        def weight(of):
            return of.rigid.torques(of.inertial, log.q, 0 * log.q, 0 * log.q)

        return replace(log, tau=log.tau - weight(model) + weight(change(model)))

    return plant


def under(*gravity):
    return weighing(lambda model: replace(model, gravity_m_s2=np.array(gravity, dtype=float)))


def late(seconds):
    def plant(log, _):
        return replace(
            log, tau=np.transpose([np.interp(log.t - seconds, log.t, c) for c in log.tau.T])
        )

    return plant


def channel(part, joint, change):
    def plant(log, _):
        values = getattr(log, part).copy()
        values[:, joint - 1] = change(values[:, joint - 1])
        return replace(log, **{part: values})

    return plant


MENDABLE = {
    "joints 3 and 5 reversed": (times(-1, [3, 5]), {"sign": [3, 5]}),
    "an axis reversed": (times(-1, [2], ("q", "dq", "tau")), {"sign": [2]}),
    "amperes": (times(1 / 10.8, ALL), {"scale": ALL}),
    "a scale of 4": (times(4, [2]), {"scale": [2]}),
    "a quarter on a wrist": (times(0.25, [5]), {"scale": [5]}),
    "swapped": (swap(1, 3), {"swapped": [1, 3]}),
    "torques swapped": (swap(4, 5, ("tau",)), {"swapped": [4, 5]}),
    "degrees": (times(180 / np.pi, ALL, ("q", "dq")), {"degrees": ALL}),
    "another zero": (channel("q", 3, lambda q: q + np.pi / 2), {"zero": [3]}),
    "no gravity": (under(0, 0, 0), {"gravity_missing": [None]}),
    "tilted": (under(0, 3.355, -9.218), {"tilted": [None]}),
    "inverted": (under(0, 0, 9.81), {"tilted": [None]}),
    "a payload": (weighing(lambda m: m.carrying(Payload(3, (0, 0, 0.1)))), {"payload": [None]}),
    "lag": (late(0.08), {"lag": [None]}),
}
BEYOND_SETTINGS = {
    "frozen": (channel("tau", 4, lambda tau: 0 * tau + tau[0]), {"frozen": [4]}),
    "saturated": (
        channel("tau", 2, lambda tau: tau.clip(*np.quantile(tau, [0.04, 0.96]))),
        {"saturated": [2]},
    ),
    "too slow": (lambda log, _: log[::10], {"rate": [None]}),
}


def named(checkup, robot):
    found = {}
    for one in checkup.findings:
        found.setdefault(one.code, []).append(one.joint and robot.joints.index(one.joint) + 1)
    return found


@pytest.fixture(scope="module", params=["ur10e/free-1.csv", "m0609/calibrate-3.csv"])
def real(request, data):
    robot = load_robot(request.param.partition("/")[0])
    return robot, read_whole(data / request.param, robot, None).recordings[0]


@pytest.mark.parametrize("name", MENDABLE | BEYOND_SETTINGS)
def test_a_planted_mistake_is_named_and_its_lines_mend_it(real, tmp_path, name):
    (robot, log), (plant, expected) = real, (MENDABLE | BEYOND_SETTINGS)[name]
    path = write_log(tmp_path / "log.csv", plant(log, nominal_model(robot, Settings())))
    checkup = examine(read_whole(path, robot, None))
    assert named(checkup, robot) == expected
    if name in MENDABLE:
        lines = tomllib.loads("\n".join(one.fix for one in checkup.findings))
        assert lines == tomllib.loads(checkup.lines)
        assert examine(read_whole(path, robot, settings_from(lines))).findings == []


@pytest.mark.parametrize("folder", ["ur10e", "m0609", "panda-excite", "panda-touch", "ur10-clamp"])
def test_untouched_recordings_get_no_finding_but_the_real_load(data, folder):
    for path in sorted((data / folder).glob("*.csv")):
        findings = examine(read_whole(path, data / folder / "robot.urdf", None)).findings
        assert [one.code for one in findings] == ["payload"] * (path.stem == "loaded"), path


@pytest.mark.parametrize("name", ["0315-3-1", "0315-4-2"])
def test_a_long_heavy_tool_on_joints_that_idle_is_only_a_payload(data, name):
    path = data / "m0609-tool" / f"test-{name}.csv"
    declared = load_settings(path.with_name("declared.toml"))
    assert examine(read_whole(path, "m0609", declared)).findings == []
    assert [one.code for one in examine(read_whole(path, "m0609", None)).findings] == ["payload"]


def test_a_still_pose_says_what_it_cannot_show(data):
    checkup = examine(read_whole(data / "ur10e" / "free-4.csv", "ur10e", None))
    assert "hardly moves" in checkup.unknown[0]


def test_a_recording_made_with_wrong_settings_is_mended_without_recording_again(
    rehearsal, robot, tmp_path
):
    wrong = {"elbow": {"gear_ratio": 2.0, "zero_rad": 0.1, "torque_gain": 3.0}}
    settings = settings_from({"joints": wrong})
    setup = source_setup("udp://127.0.0.1:1", Joints.of(robot.joints, settings.joints), settings)
    spoiled = swap(2, 4)(times(-0.2, [4])(rehearsal[:5000], None), None)
    writer = McapWriter(log := tmp_path / "work.mcap", robot.joints, setup)
    writer.add(row.tobytes() for row in spoiled.rows())
    writer.close()

    assert main(["doctor", str(log), "--robot", "demo", "--out", str(tmp_path / "cell.toml")]) == 1
    (mended,) = read_whole(log, robot, load_settings(tmp_path / "cell.toml")).recordings
    assert mended.q == pytest.approx(rehearsal.q[:5000])
    assert mended.tau == pytest.approx(rehearsal.tau[:5000], rel=0.2)


def test_a_live_source_is_put_in_order_as_a_log_is():
    class Source:
        trouble = close = None
        items = iter([np.arange(7.0).tobytes(), Notice(NoticeKind.DRIVE_FAULT, joint=0)])

        def read(self, _):
            return next(self.items)

    swapped = settings_from({"joints": {"a": {"reads": "b"}, "b": {"reads": "a"}}})
    source = Reordered(Source(), Joints.of("ab", swapped.joints))
    assert np.frombuffer(source.read(0)).tolist() == [0, 2, 1, 4, 3, 6, 5]
    assert source.read(0).joint == 1


@pytest.mark.parametrize(
    ("plant", "declared"),
    [
        (late(0.06), {"torque_lag_s": 0.06}),
        (late(-0.06), {"torque_lag_s": -0.06}),
        (under(0, 0, 0), {"torque_lacks_gravity": True}),
    ],
)
def test_the_monitor_makes_up_for_a_declared_lag_or_missing_gravity(
    robot, calibration, clean, plant, declared
):
    log = plant(clean, nominal_model(robot, Settings()))[:1900]
    assert causes(events_in(log, Monitor(robot, calibration)))
    mended = with_fields(calibration, **declared)
    assert causes(events_in(log, Monitor(robot, mended))) == []
    log.tau[1000:1050, 1] += 10
    assert causes(events_in(log, Monitor(robot, mended))) == ["collision"]


def test_calibrate_does_not_fit_around_a_mistake_quietly(rehearsal, tmp_path, capsys):
    log, out = (
        write_log(tmp_path / "log.csv", times(-1, [4])(rehearsal[:3000], None)),
        tmp_path / "arm.json",
    )
    assert main(["calibrate", str(log), "--robot", "demo", "--out", str(out)]) == 0
    printed = capsys.readouterr()
    assert "[joints.elbow]\ntorque_sign = -1" in printed.out
    assert "in spite of these mistakes: sign of elbow" in printed.err
    assert json.loads(out.read_text())["report"]["mistakes"] == ["sign of elbow"]
    assert "sign of elbow" in replay(log, "demo", out).warnings[0]
