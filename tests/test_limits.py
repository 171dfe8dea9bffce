import numpy as np
import pytest

from tests.support import events_in
from torquewatch import InputError, Monitor, State, settings_from


def limited(robot, calibration, **limits):
    return Monitor(robot, calibration, settings_from({"limits": limits}))


def limit_events(recording, monitor):
    return [event for event in events_in(recording, monitor) if event.kind == "torque_limit"]


@pytest.mark.parametrize(("torque_nm", "count"), [(59.9, 0), (60.1, 1), (-59.9, 0), (-60.1, 1)])
def test_the_urdfs_effort_is_the_peak_limit(clean, monitor, torque_nm, count):
    clean.tau[1000, 3] = torque_nm
    events = limit_events(clean, monitor)
    assert [(e.joint, e.start_s, e.threshold_nm) for e in events] == [
        ("elbow", clean.t[1000], 60)
    ] * count


@pytest.mark.parametrize(("share", "state"), [(1.01, State.WATCHING), (0.99, State.STOPPED)])
def test_a_configured_peak_limit_replaces_it(clean, robot, calibration, share, state):
    peak_nm = float(np.abs(clean.tau[:, 1]).max())
    monitor = limited(robot, calibration, peak_nm={"shoulder_lift": share * peak_nm})
    monitor.run(clean)
    assert monitor.state is state


def test_the_continuous_limit_allows_a_short_overload_but_not_a_long_one(arm, robot, calibration):
    held = arm.rehearse(0.1)
    load_nm = float(abs(held.tau[-1, 1]))
    limits = {"continuous_nm": {"shoulder_lift": load_nm / 2}, "continuous_window_s": 4}
    monitor = limited(robot, calibration, **limits)
    start_s = arm.t
    for sample in arm.record(3):
        monitor.step(*sample)

    (event,) = monitor.take_events()
    assert event.cause == "continuous_torque"
    # The mean square reaches a quarter of its final value after ln(4/3) time constants.
    assert event.start_s - start_s == pytest.approx(4 * np.log(4 / 3), abs=0.05)


def test_a_limit_is_reported_during_a_collision(clean, monitor):
    clean.tau[1000:, 3] += np.linspace(0, 100, len(clean) - 1000)
    kinds = [event.kind for event in events_in(clean, monitor)]
    assert kinds.index("collision") < kinds.index("torque_limit")


def test_a_limit_for_an_unknown_joint_names_the_nearest(robot, calibration):
    with pytest.raises(InputError, match=r"no joint 'elbo'. Use 'elbow'"):
        limited(robot, calibration, peak_nm={"elbo": 5})
