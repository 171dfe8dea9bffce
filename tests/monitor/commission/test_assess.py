"""`torquewatch assess`. How true its forces are is tested against MuJoCo."""

import hashlib
import json
from dataclasses import replace
from datetime import date
from html import escape

import numpy as np
import pytest

from tests.support import write_log
from torquewatch import InputError, Monitor, assess, settings_from
from torquewatch.cli import main
from torquewatch.config.robots import read_urdf
from torquewatch.files import write_table
from torquewatch.hardware.logs.mcap_writer import McapWriter
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.hardware.sim.path import WaypointPath
from torquewatch.monitor.commission.assess.halts import Halt, Stop, measured_halt
from torquewatch.offline.assessing import judged, surveyed
from torquewatch.records import Notice, NoticeKind, Recording

HOME = np.array([0.0, 0.5, 0.0, 1.1, 0.0, 0.8, 0.0])
AWAY = HOME + np.array([0.15, 0.1, 0, -0.1, 0, 0.1, 0])


def shuttle(seconds, pace=1.0):
    """Out in 1 s and back in 1.5 s, again and again."""
    arm = SimulatedArm(read_urdf("demo"))
    arm.path = WaypointPath([(0.5, HOME), (1.0, AWAY), (1.5, HOME)])
    arm.q, arm.path.pace, arm.path.progress_s = HOME, pace, 0.5 - 0.5 * pace
    arm.record(0.2)
    arm.permit, arm.t = True, 0.0
    return Recording.of("shuttle", arm.record(seconds))


@pytest.fixture(scope="module")
def cycles():
    return shuttle(6.3)


def arrays(log):
    return {"t": log.t, "q": log.q, "dq": log.dq, "tau": log.tau}


@pytest.fixture
def assessed(robot, calibration):
    def run(log, body="hand", settings=None, **options):
        settings = settings_from(settings or {})
        return assess(arrays(log), robot, calibration, settings, body=body, **options)

    return run


@pytest.fixture
def command(capsys, calibration_file):
    def run(*words):
        arm = "--robot", "demo", "--calibration", calibration_file
        status = main(["assess", *map(str, (*words, *arm))])
        return status, *capsys.readouterr()

    return run


def test_a_fast_cycle_exits_with_1_and_names_its_worst_clamp(command, cycles, tmp_path):
    log = write_log(tmp_path / "log.csv", cycles[:700])
    status, out, _ = command(log, "--body", "abdomen", "--body", "hand", "--json")
    result = json.loads(out)
    worst, (abdomen, hand) = result["worst"], result["regions"]
    assert (status, worst["region"]) == (1, "hand")
    assert worst["force_n"] > worst["allowed_n"]
    assert worst["peak_n"] >= worst["held_n"] > worst["request_n"] > 0
    assert worst["t_s"] == pytest.approx(1.0, abs=0.3)
    assert worst["speed_m_s"] > 0.02
    assert worst["link"] == hand["links"][0]["worst"]["link"]
    assert {"tool", "forearm", "upper_arm"} <= {one["worst"]["link"] for one in hand["links"]}
    assert abdomen["worst"]["peak_n"] < worst["peak_n"]
    assert (result["stop"]["reaction_from"], result["stop"]["braking_from"]) == ("default",) * 2
    assert "a cautious default" in result["assumptions"][0]


def test_a_stretch_is_listed_once_and_keeps_the_limits_at_the_speed_that_is_advised(
    assessed, cycles
):
    (verdict,) = assessed(cycles, "chest").regions
    out, back = verdict.stretches
    assert (out.visits, back.visits) == (2, 2)
    assert out.pace < back.pace < 1
    assert out.added_s == pytest.approx((out.end_s - out.start_s) * (1 / out.pace - 1), abs=0.01)
    assert verdict.added_share == pytest.approx(2 * (out.added_s + back.added_s) / 6.3, rel=0.15)
    slowed = assessed(shuttle(0.5 + 0.65 / out.pace, out.pace), "chest")
    assert slowed.within_limits
    assert slowed.worst.force_n > 0.75 * slowed.worst.allowed_n


def test_where_a_link_is_too_numb_for_any_speed_the_tool_still_gets_one(assessed, cycles):
    frail = {"clamping_n": 30, "stiffness_n_m": 10_000, "mass_kg": 1}
    (verdict,) = assessed(cycles[:400], "frail", {"body_regions": {"frail": frail}}).regions
    (stretch,) = verdict.stretches
    assert (stretch.pace, stretch.added_s, verdict.added_share) == (None, None, 0)
    assert 0 < stretch.tool_alone_m_s < 0.1 * stretch.speed_m_s


@pytest.mark.parametrize(
    "worse",
    [
        {"reaction_s": 0.2},
        {"resonance_hz": 20},
        {"settings": {"detection": {"threshold_scale": 4}}},
    ],
    ids=str,
)
def test_a_later_stop_or_a_stiffer_arm_presses_harder(assessed, cycles, worse):
    usual, changed = (assessed(cycles[:300], "abdomen", **one).worst for one in ({}, worse))
    assert changed.peak_n > usual.peak_n + 10


def test_a_profile_counts_only_where_it_is_in_force(robot, calibration, cycles):
    settings = settings_from({"profiles": {"numb": {"scale": 3}}})
    found = []
    for notices in ([], [Notice(NoticeKind.PROFILE, "numb")]):
        monitor = Monitor(robot, calibration, settings)
        survey = surveyed("log", [cycles[:200], *notices, cycles[200:350]], monitor)
        (judge,) = judged([survey], [monitor], ["abdomen"]).judges
        is_tool = judge.cycle.site == len(judge.cycle.sites) - 1
        found.append(judge.forces.request_n[is_tool])
    raised, t = found[1] / found[0], judge.cycle.t[judge.cycle.moment[is_tool]]
    assert raised[t < 0.7] == pytest.approx(1)
    assert raised[t > 0.9].min() > 1.3


def test_a_load_adds_to_the_effective_mass(robot, calibration, cycles):
    def tool_kg(*notices):
        monitor = Monitor(robot, calibration)
        survey = surveyed("log", [*notices, cycles[:300]], monitor)
        return survey.pieces[0].mass_kg[-1, -1]

    assert tool_kg(Notice(NoticeKind.PAYLOAD_SIGNAL, value=2.0)) > tool_kg() + 1.9


def test_weak_drives_never_clear_a_force(robot, calibration, cycles):
    weak = replace(robot, effort_limit=robot.effort_limit / 2)
    result = assess(arrays(cycles[:300]), weak, calibration, body="hand")
    assert not any(one.held_n <= 140 for one in result.regions[0].links)


def test_the_end_of_a_log_and_its_broken_rows_make_no_worst_clamp(assessed, cycles):
    broken = replace(cycles[:328], q=cycles.q[:328].copy())
    broken.q[120:140] = np.nan
    result = assessed(broken)
    assert result.worst.peak_n == pytest.approx(assessed(cycles[:400]).worst.peak_n, rel=0.1)
    assert any("are not assessed" in text for text in result.warnings)


def test_a_log_whose_velocity_is_not_filled_in_is_assessed_from_its_positions(assessed, cycles):
    filled = cycles[:400]
    result = assessed(replace(filled, dq=0 * filled.dq))
    assert result.worst.peak_n == pytest.approx(assessed(filled).worst.peak_n, rel=0.15)
    assert not any("are not assessed" in text for text in result.warnings)


def stopped_on_test(path, robot, reaction_s):
    arm = SimulatedArm(read_urdf("demo"), seed=1)
    arm.permit, writer = True, McapWriter(path, robot.joints, {})

    def write(notice, seconds):
        rows = Recording.of("", arm.record(seconds)).rows()
        writer.add([Notice(notice), *(row.tobytes() for row in rows)])

    write(NoticeKind.ENFORCING, 1.0)
    write(NoticeKind.TEST_STOP, reaction_s)
    arm.permit = False
    write(NoticeKind.DRIVES_HEALTHY, 0.4)
    writer.close()
    return path, reaction_s + arm.path.stopping_s / 2


def test_reaction_and_braking_come_from_a_recorded_test_stop(command, robot, tmp_path):
    log, overrun_s = stopped_on_test(tmp_path / "test.mcap", robot, 0.04)
    measured, given = (
        json.loads(command(log, "--body", "hand", "--json", *flags)[1])
        for flags in ((), ("--reaction-s", 0.01))
    )
    stop = measured["stop"]
    assert (stop["reaction_from"], stop["braking_from"]) == ("test_stops",) * 2
    assert 0.95 < (stop["reaction_s"] + stop["braking_s"] / 2) / overrun_s < 1.2
    assert given["stop"] == stop | {"reaction_s": 0.01, "reaction_from": "given"}
    assert any("longer than is given" in text for text in given["warnings"])


def test_no_force_is_stated_for_an_arm_that_ignored_a_stop(command, robot, tmp_path):
    log, _ = stopped_on_test(tmp_path / "test.mcap", robot, 1.2)
    status, out, err = command(log, "--body", "hand")
    assert (status, out) == (2, "")
    assert "did not obey a stop" in err


@pytest.mark.parametrize("request_s", [0.5, 0.8, 1.0, 1.2, 1.35])
@pytest.mark.parametrize(("reaction_s", "braking_s"), [(0.01, 0.1), (0.1, 0.05), (0.06, 0.25)])
def test_a_halt_is_not_taken_for_shorter_where_the_program_changes_speed(
    request_s, reaction_s, braking_s
):
    t = np.arange(0, 2.5, 0.004)
    pace = np.clip(1 - (t - request_s - reaction_s) / braking_s, 0, 1)
    x = ((np.cumsum(pace) * 0.004 - 0.002 * (1 + pace)) / 2).clip(0, 1)
    q = np.outer(x**3 * (10 - 15 * x + 6 * x * x), [1.0, -0.5])
    halt = measured_halt("log", t, q, request_s, reaction_s + braking_s)
    assert 0.97 < halt.overrun_s / (reaction_s + braking_s / 2) < 1.3
    assert measured_halt("log", t, q, 0.05, reaction_s + braking_s) is None


def test_a_test_stop_at_the_end_of_a_move_proves_nothing():
    t = np.arange(0, 2.5, 0.004)
    x = (t / 2).clip(0, 1)
    assert measured_halt("log", t, (x**3 * (10 - 15 * x + 6 * x * x))[:, None], 1.75, 0.2) is None


def test_the_longest_test_stop_counts_and_braking_grows_beyond_the_fastest():
    stop = Stop.of([Halt("a", 0, 0.5, 0.02, 0.1), Halt("b", 0, 0.2, 0.06, 0.1)], None)
    assert stop.overrun_s(np.array([0.1, 0.5, 1.5])) == pytest.approx([0.11, 0.11, 0.21])


def test_the_record_holds_what_a_hand_over_needs(command, cycles, calibration, tmp_path):
    log = write_log(tmp_path / "<b>$a$.csv", cycles[:400])
    (tmp_path / "cell.toml").write_text('[robot]\nname = "<i>Line 4"')
    words = "--body", "hand", "--config", tmp_path / "cell.toml", "--json"
    result = json.loads(command(log, *words, "--report", tmp_path / "record.html")[1])
    record = (tmp_path / "record.html").read_text()
    degrees = np.degrees(result["worst"]["q"])
    wanted = [
        "Hand-over record: <i>Line 4",
        date.today().isoformat(),
        calibration.checksum,
        hashlib.sha256(log.read_bytes()).hexdigest()[:16],
        f"{degrees[0]:.1f}, {degrees[1]:.1f}",
        *result["assumptions"],
        *result["warnings"],
        *("data:image/png", "Read peak", "Signature", "claims no compliance"),
    ]
    assert [text for text in wanted if escape(text) not in record] == []
    assert "<b>" not in record


def test_check_permits_no_more_than_assess_does_with_or_without_rotors(
    assessed, cycles, calibration_file, tmp_path, capsys
):
    write_table(tmp_path / "path.csv", cycles.t[100:400], {"q": cycles.q[100:400].round(4)})

    def permitted(*flags):
        words = tmp_path / "path.csv", "--robot", "demo", "--body", "chest", "--json", *flags
        main(["check", *map(str, words)])
        return json.loads(capsys.readouterr().out)["body"]["permissible_m_s"]

    known = "--calibration", calibration_file
    assert 0.5 * permitted(*known) < permitted() < permitted(*known)
    tool = next(
        one
        for one in assessed(cycles[:400], "chest").regions[0].gauge_points
        if one.place == "tool"
    )
    assessed_m_s = tool.speed_m_s * 140 / tool.held_n
    assert permitted("--clamped") < permitted("--clamped", *known) < assessed_m_s
    assert permitted("--clamped", *known) > 0.3 * assessed_m_s


def test_bad_input_is_refused_with_its_cause(assessed, robot, cycles):
    standing = Recording.of("", SimulatedArm(read_urdf("demo")).record(0.6))
    for call, cause in (
        (lambda: assessed(cycles, "hnad"), "Use 'hand'"),
        (lambda: assessed(cycles, reaction_s=50), "0.05 for 50 ms"),
        (lambda: assessed(cycles, resonance_hz=0), "no arm swings"),
        (lambda: assessed(standing), "never moves"),
        (lambda: assessed(cycles[:10]), "never moves"),
        (lambda: assess(arrays(cycles), robot, body="hand"), "Calibrate the arm first"),
    ):
        with pytest.raises(InputError, match=cause):
            call()
