"""A controller that takes the arm's weight off its torques, and perhaps its set payload's too."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as with_fields

from tests.production.cell import CYCLE_S, Cell
from tests.support import causes, events_in
from torquewatch import Monitor, Settings, load_calibration, load_robot, replay, settings_from
from torquewatch.monitor.arm.model import nominal_model
from torquewatch.offline.commissioning import examine, separate
from torquewatch.offline.opening import read_whole
from torquewatch.records import Notice, NoticeKind, Payload, Recording

WAYS = [True, "with_payload"]


def weight(model, q, payload=None):
    """Of the arm, or of a load alone."""
    inertial = model.carrying(payload).loads if payload else model.inertial
    return model.rigid.torques(inertial, q, 0 * q, 0 * q)


def read_as(way, model, arrays):
    tau = arrays["tau"] - weight(model, arrays["q"])
    if way == "with_payload":
        one_kg = weight(model, arrays["q"], Payload(1.0, (0, 0, 0)))
        tau -= arrays["payload_kg"][:, None] * one_kg
    return arrays | {"tau": tau}


@pytest.fixture(scope="module")
def model(robot):
    return nominal_model(robot, Settings())


@pytest.fixture(scope="module")
def picks():
    cell = Cell()
    cell.press_share = 0.0
    cell.run_to(CYCLE_S)
    return {
        name: values for name, values in cell.arrays(announce=True).items() if name != "profile"
    }


@pytest.mark.parametrize("declared", WAYS)
@pytest.mark.parametrize("way", WAYS)
def test_a_pick_stops_the_arm_only_if_the_wrong_weight_is_added(
    robot, calibration, model, picks, tmp_path, way, declared
):
    with_fields(calibration, torque_lacks_gravity=declared).save(tmp_path / "arm.json")
    events = replay(
        read_as(way, model, picks), robot, load_calibration(tmp_path / "arm.json")
    ).events
    assert bool(causes(events)) == (way != declared)


def test_a_push_on_a_carried_part_is_still_felt(robot, calibration, model, picks):
    log, row = read_as("with_payload", model, picks), np.searchsorted(picks["t"], 4.2)
    log["tau"][row : row + 50, 1] += 10
    events = replay(
        log, robot, with_fields(calibration, torque_lacks_gravity="with_payload")
    ).events
    assert (log["payload_kg"][row], causes(events)) == (1.0, ["collision"])


def test_the_weight_that_is_missing_is_given_back_for_a_calibration(robot, model, picks):
    settings = settings_from({"robot": {"torque_lacks_gravity": "with_payload"}})
    loaded = read_whole(read_as("with_payload", model, picks), robot, settings)
    whole = nominal_model(robot, settings).with_gravity(loaded.recordings[0])
    assert whole == pytest.approx(picks["tau"], abs=1e-5)
    (bare,), (usual,) = (separate(one).unmarked for one in (loaded, read_whole(picks, robot, None)))
    assert bare.tau + weight(model, bare.q) == pytest.approx(usual.tau, abs=1e-3)


def mend(robot, log, settings):
    checkup = examine(read_whole(log, robot, settings_from(settings)))
    return tomllib.loads(checkup.lines), "lack a payload's weight" in " ".join(checkup.unknown)


@pytest.mark.parametrize("way", WAYS)
def test_the_doctor_corrects_the_wrong_one_from_a_signalled_pick(robot, model, picks, way):
    log = {name: values[250:1000] for name, values in read_as(way, model, picks).items()}
    wrong, right = ({"robot": {"torque_lacks_gravity": one}} for one in (WAYS[way is True], way))
    assert mend(robot, log, wrong) == (right, False)


@pytest.mark.parametrize(
    ("way", "tool_kg", "part_kg"),
    [(True, 0, 0), *((way, *loads) for way in WAYS for loads in [(2, 0), (0, 1), (5, 4)])],
)
def test_the_doctor_tells_which_on_a_real_arm_or_says_that_it_cannot(data, way, tool_kg, part_kg):
    robot = load_robot("ur10e")
    model = nominal_model(robot, Settings())
    (log,) = read_whole(data / "ur10e/free-2.csv", robot, None).recordings
    told_kg, one_kg = part_kg * (log.t % 8 > 4), Payload(1.0, (0, 0, 0))
    states = log.q, log.dq, np.gradient(log.dq, log.t, axis=0)
    per_kg = model.rigid.torques(model.carrying(one_kg).loads, *states)
    per_kg -= (way == "with_payload") * weight(model, log.q, one_kg)
    tau = log.tau - weight(model, log.q) + (tool_kg + told_kg[:, None]) * per_kg
    arrays = {"t": log.t, "q": log.q, "dq": log.dq, "tau": tau, "payload_kg": told_kg}
    tool, lines = {"tool": {"mass_kg": tool_kg}}, {"robot": {"torque_lacks_gravity": way}}
    is_unknown = not tool_kg + part_kg
    assert mend(robot, arrays, tool) == (lines, is_unknown)
    assert mend(robot, arrays, tool | lines) == ({}, is_unknown)


def test_a_load_that_the_controller_does_not_know_of_cannot_be_adopted(
    arm, robot, calibration, model
):
    monitor = Monitor(robot, with_fields(calibration, torque_lacks_gravity="with_payload"))
    arm.carry(1.5)
    log = Recording.of("loaded", arm.record(6))
    assert "payload" in causes(events_in(replace(log, tau=log.tau - weight(model, log.q)), monitor))
    assert "in the controller" in monitor.apply(Notice(NoticeKind.ADOPT_PAYLOAD))
