"""The bounds of the allowances, through a real run."""

from tests.live.rig import until

PROFILES = """
[guiding]
joint_speed_rad_s = 2
tool_speed_m_s = 1
[profiles.guide]
number = 1
guiding = true
[profiles.crush]
number = 2
expect_n = { x = [-900, 900], y = [-900, 900], z = [-900, 900] }
"""


def test_no_signal_hides_a_clamp_or_lifts_the_bar_on_a_reset(make_cell):
    cell = make_cell(settings=PROFILES).start_moving()
    cell.device.set(signals={"profile": 2})
    until(lambda: cell.status.profile == "crush")
    cell.device.set(force_n=[0, 0, 170], rise_s=1.0)
    assert "detection.ceiling_n" in cell.wait_for_event("collision")["message"]
    for change in ({"signals": {"profile": 1}}, {"signals": {"profile": 0}, "enabling": [1, 0]}):
        cell.device.set(**change)
        assert not any(cell.permits.next(150))
        assert cell.command("reset").returncode == 1

    cell.device.set(force_n=None, enabling=[0, 1], signals={"profile": 0})
    cell.reset_once_clear()
    cell.device.set(signals={"profile": 1})
    fault = cell.wait_for_event("not_guided")
    assert "no hand" in fault["message"]
    assert not any(cell.permits.next(20))
