import pytest

from tests.support import causes, drive, stops
from torquewatch import Monitor, State, settings_from


@pytest.mark.parametrize("obey", [True, False], ids=["halted", "moving on"])
@pytest.mark.parametrize("mass_kg", [0.8, 2.5])
def test_a_pick_stops_first_and_is_named_afterwards(arm, monitor, mass_kg, obey):
    drive(arm, monitor, 2)
    arm.carry(mass_kg)
    collision, change = stops(drive(arm, monitor, 12, obey=obey))

    assert (collision.kind, change.kind) == ("collision", "payload_change")
    assert collision.start_s < 2.05 < change.start_s
    assert change.mass_kg == pytest.approx(mass_kg, abs=0.15)


def test_a_load_is_adopted_only_on_command(arm, monitor):
    assert monitor.adopt_payload() is None
    drive(arm, monitor, 2)
    arm.carry(1.5)
    drive(arm, monitor, 10)
    assert not monitor.reset()

    assert monitor.adopt_payload() == pytest.approx(1.5, abs=0.15)
    drive(arm, monitor, 1)
    assert monitor.state is State.STOPPED
    assert monitor.reset()
    assert causes(drive(arm, monitor, 5)) == []


def test_a_declared_payload_is_expected_and_its_drop_is_named(arm, robot, calibration):
    monitor = Monitor(robot, calibration, settings_from({"payload": {"mass_kg": 2.0}}))
    arm.carry(2.0)
    arm.record(1)
    assert causes(drive(arm, monitor, 4)) == []

    arm.carry(0.0)
    _, change = stops(drive(arm, monitor, 6))
    assert change.mass_kg == pytest.approx(0.0, abs=0.2)


@pytest.mark.parametrize("force_n", [(30, 0, 0), (0, 30, -10), (0, 0, 60)])
def test_a_steady_force_that_no_load_could_exert_stays_a_collision(arm, monitor, force_n):
    drive(arm, monitor, 2)
    arm.force_n = force_n
    assert causes(drive(arm, monitor, 8)) == ["collision"]
