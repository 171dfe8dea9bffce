"""What an operator changes in a running monitor."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import causes, drive, events_in
from torquewatch import InputError, Monitor, settings_from
from torquewatch.config.adjustments import Adjustments, load_adjustments
from torquewatch.monitor.stored import LAYOUT
from torquewatch.records import Notice, NoticeKind, Payload, Recording, ThresholdSet


def changed(monitor, joint=None, **values):
    joints = monitor.thresholds.joints.items()
    return ThresholdSet(
        {name: replace(own, **values) if joint in (name, None) else own for name, own in joints}
    )


def put(monitor, thresholds):
    return monitor.apply(Notice(NoticeKind.THRESHOLDS, thresholds=thresholds))


def declare(monitor, mass_kg, handover_s):
    payload = Payload(mass_kg, (0, 0, 0))
    assert monitor.apply(Notice(NoticeKind.PAYLOAD, seconds=handover_s, payload=payload)) is None


@pytest.mark.parametrize(("joint", "expected"), [("elbow", []), ("wrist_bend", ["collision"])])
def test_a_scale_applies_to_its_own_joint(monitor, clean, joint, expected):
    clean.tau[500:560, 3] += 1.6
    assert put(monitor, changed(monitor, joint, scale=3)) is None
    assert causes(events_in(clean, monitor)) == expected


@pytest.mark.parametrize(
    "values",
    [
        {"scale": 3.01},
        {"scale": 0.49},
        {"scale": float("nan")},
        {"peak_nm": 1000},
        {"peak_nm": None},
        {"peak_nm": 0},
        {"continuous_nm": -1},
    ],
)
def test_a_set_beyond_the_ceilings_changes_nothing(monitor, values):
    before = monitor.thresholds
    assert "elbow" in put(monitor, changed(monitor, "elbow", **values))
    assert monitor.thresholds == before


def test_a_partial_set_is_refused(monitor):
    assert "whole set" in put(monitor, ThresholdSet({"elbow": monitor.thresholds.joints["elbow"]}))


def test_a_lowered_limit_stops_and_raising_it_again_leaves_the_latch(monitor, arm):
    drive(arm, monitor, 1)
    put(monitor, changed(monitor, "shoulder_lift", peak_nm=1))
    assert causes(drive(arm, monitor, 0.1)) == ["peak_torque"]
    put(monitor, None)
    assert drive(arm, monitor, 1)[0].end_s
    assert monitor.state == "stopped"


def test_a_profile_may_pass_the_ceiling_and_gives_way_to_the_set(robot, calibration, clean):
    monitor = Monitor(robot, calibration, settings_from({"profiles": {"sanding": {"scale": 8}}}))
    clean.tau[500:560, 3] += 5
    clean.tau[1500:1560, 3] += 5
    assert monitor.apply(Notice(NoticeKind.PROFILE, "grinding"))
    monitor.apply(Notice(NoticeKind.PROFILE, "sanding"))
    assert causes(events_in(clean[:1000], monitor)) == []
    monitor.apply(Notice(NoticeKind.PROFILE))
    assert causes(events_in(clean[1000:], monitor)) == ["collision"]


@pytest.mark.parametrize("delay_s", [0, 0.3, 1.4])
@pytest.mark.parametrize("mass_kg", [0.5, 5.0])
def test_an_announced_pick_and_place_pass_whenever_they_come(monitor, arm, mass_kg, delay_s):
    events = drive(arm, monitor, 1.5)
    for held_kg in (mass_kg, 0.0):
        declare(monitor, held_kg, 2)
        events += drive(arm, monitor, delay_s)
        arm.carry(held_kg)
        events += drive(arm, monitor, 3)
    assert causes(events) == []


def test_the_same_pick_stops_the_arm_unannounced(monitor, arm):
    drive(arm, monitor, 1.5)
    arm.carry(0.5)
    assert causes(drive(arm, monitor, 0.5)) == ["collision"]


@pytest.mark.parametrize("picked", [False, True])
@pytest.mark.parametrize("force_n", [(0, 15, 0), (15, 0, 0), (0, 0, -70), (0, 0, 70)])
def test_an_impact_stops_the_arm_during_a_handover(monitor, arm, force_n, picked):
    drive(arm, monitor, 1.5)
    declare(monitor, 3, 5)
    arm.carry(3 * picked)
    assert causes(drive(arm, monitor, 0.5)) == []
    arm.force_n = force_n
    assert causes(drive(arm, monitor, 0.04)) == ["collision"]


def test_a_pick_that_never_comes_stops_the_arm_when_the_time_is_up(monitor, arm):
    drive(arm, monitor, 1.5)
    declare(monitor, 2, 1)
    assert causes(drive(arm, monitor, 0.98)) == []
    assert causes(drive(arm, monitor, 0.1)) == ["collision"]


def test_declaring_the_load_that_stopped_the_arm_allows_a_reset(monitor, arm):
    drive(arm, monitor, 1)
    arm.carry(2)
    assert causes(drive(arm, monitor, 5)) == ["collision", "payload"]
    declare(monitor, 2, 0)
    assert monitor.state == "stopped"
    drive(arm, monitor, 1)
    assert monitor.reset()
    assert causes(drive(arm, monitor, 4)) == []


@pytest.mark.parametrize("payload", [Payload(500, (0, 0, 0)), Payload(1, (0, 0, 80))])
def test_an_absurd_payload_is_refused(monitor, payload):
    assert "at most" in monitor.apply(Notice(NoticeKind.PAYLOAD, payload=payload))
    assert monitor.payload.mass_kg == 0


def test_a_checkpoint_goes_on_exactly_as_its_monitor_does(monitor, robot, calibration, arm):
    put(monitor, changed(monitor, scale=1.5))
    monitor.apply(Notice(NoticeKind.MANUAL_STOP))
    drive(arm, monitor, 1, obey=False)
    declare(monitor, 1, 1)
    twin = Monitor(robot, calibration)
    twin.restore(monitor.checkpoint(), LAYOUT)
    rest = Recording.of("rest", arm.record(11))
    events = events_in(rest, monitor)
    assert causes(events) == ["collision", "payload"]
    assert events_in(rest, twin) == events
    assert np.array_equal(twin.trace_view, monitor.trace_view, equal_nan=True)


def test_a_damaged_checkpoint_never_reaches_the_kernel(monitor):
    checkpoint = monitor.checkpoint()
    with pytest.raises(InputError, match="damaged"):
        monitor.restore(replace(checkpoint, memory=b"\x7f" * len(checkpoint.memory)), LAYOUT)


def test_stored_thresholds_are_for_one_arm_and_never_dropped_silently(monitor, tmp_path):
    stored = Adjustments(model_hash="a", revision=4, thresholds=changed(monitor, scale=2))
    stored.save(tmp_path)
    assert load_adjustments(tmp_path, "a") == stored
    with pytest.raises(InputError, match="another arm"):
        load_adjustments(tmp_path, "b")
    (tmp_path / "adjustments.json").write_text('{"version": 1, "mo')
    with pytest.raises(InputError, match="damaged"):
        load_adjustments(tmp_path, "a")
