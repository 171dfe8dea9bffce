"""Wrapped angles and unfilled velocities, however the samples are cut into blocks."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import causes, write_log
from torquewatch import replay, settings_from
from torquewatch.hardware.joints import Joints
from torquewatch.hardware.readings import Unwrapper, VelocityCheck
from torquewatch.offline.opening import read_whole

SWING = np.column_stack([2 * np.sin(np.arange(200) / 20) - 1.5, np.linspace(-0.5, -0.1, 200)])
USUAL = np.array([[-4.0, 1.0], [-1.0, 1.0]])


def unwrapped(q, size, joints=None, usual=USUAL):
    angles = Unwrapper(Joints.of("ab", settings_from({"joints": joints or {}}).joints, usual))
    return np.vstack([angles.unwrapped(q[at : at + size]) for at in range(0, len(q), size)])


@given(st.integers(1, 200), st.sampled_from([0, -math.pi, -math.tau]), st.floats(-3, 3))
def test_any_wrapping_is_undone_in_blocks_of_any_size(size, low, zero):
    read = (SWING + zero - low) % math.tau + low - zero
    read[77] = np.nan
    expected = np.where(np.isnan(read), np.nan, SWING)
    joints = {name: {"zero_rad": zero} for name in "ab"}
    assert unwrapped(read, size, joints) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("size", [1, 200])
def test_what_does_not_wrap_is_left_alone(size):
    jumped, degrees = SWING.copy(), np.degrees(SWING)
    jumped[100:, 1] += math.tau
    wide, sliding = np.tile([-7.0, 7.0], (2, 1)), np.full((2, 2), np.nan)
    for q, usual in (
        (jumped, USUAL),
        (degrees, USUAL),
        (SWING + 4.5, wide),
        (SWING % math.tau, sliding),
    ):
        assert (unwrapped(q, size, usual=usual) == q).all()


def test_several_wrapped_logs_are_put_on_one_turn(tmp_path, clean, robot):
    free = replace(robot, position_limits=np.tile([-7.0, 7.0], (robot.n, 1)))
    logs = []
    for angle in (0.1, -0.1):
        still = replace(clean[:50], q=np.full((50, robot.n), angle % math.tau), dq=None)
        logs.append(write_log(tmp_path / f"{angle}.csv", still))
    assert [one.q[0, 0] for one in read_whole(logs, free, None).recordings] == pytest.approx(
        [0.1, -0.1]
    )


def first_unfilled(q, dq, size):
    check = VelocityCheck(2)
    for at in range(0, len(q), size):
        if (start := check.unfilled_from(q[at : at + size], dq[at : at + size])) is not None:
            return at + start
    return None


@pytest.mark.parametrize("size", [1, 7, 200])
def test_zeros_are_believed_at_rest_and_not_in_motion(size):
    dq, resting = np.gradient(SWING, axis=0) * 100, SWING.copy()
    resting[:50] = SWING[50] + np.random.default_rng(0).normal(0, 1e-4, (50, 2))
    dq[:50] = 0
    assert first_unfilled(resting, dq, size) is None
    dq[:, 1] = 0
    assert first_unfilled(resting, dq, size) <= 53


def test_one_velocity_that_is_nan_is_still_a_fault(tmp_path, clean, calibration):
    clean.dq[[0, 300], 2] = np.nan
    result = replay(write_log(tmp_path / "log.csv", clean[:500]), "demo", calibration)
    assert causes(result.events) == ["non_finite"] * 2


@pytest.mark.parametrize("rows", [slice(1, 400), slice(-100, None)], ids=["start", "end"])
def test_damage_at_an_end_of_a_table_is_a_gap(log, calibration, rows):
    lines = log.read_text().splitlines(keepends=True)
    lines[rows] = [line.replace(",", ",x", 1) for line in lines[rows]]
    log.write_text("".join(lines))
    assert causes(replay(log, "demo", calibration).events) == ["gap"]
