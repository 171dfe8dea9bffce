import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from torquewatch.cli import main
from torquewatch.simulation import (
    Admittance,
    ArmModel,
    ComputedTorque,
    Drives,
    FeedforwardPid,
    GravityCompensation,
    HybridForcePosition,
    Obstacle,
    Plant,
    holding,
    line,
    read_urdf,
)

POSE = np.array([0, 0.5, 0, 1.1, 0, 0.8, 0])
DOWN = np.array([0, 0, -1.0])


@pytest.fixture
def model():
    return ArmModel(read_urdf("demo"), rotor=0.2)


def rubbing(model, undeclared_kg=0.2):
    """The plant is not quite what its controller believes."""
    true = ArmModel(read_urdf("demo"), rotor=0.2)
    true.carry(undeclared_kg)
    return Plant(
        true, POSE, Drives(0.003 * model.effort, 0.005 * model.effort, model.effort), step_s=0.001
    )


def test_zero_g_floats_and_yields(model):
    plant = Plant(model, POSE)
    plant.run(floating := GravityCompensation(model, 5), 0.5)
    assert plant.q == pytest.approx(POSE)
    plant.force_n = 5 * DOWN
    plant.run(floating, 0.5)
    assert (model.position(plant.q) - model.position(POSE)) @ DOWN > 0.03


def test_computed_torque_tracks_ten_times_closer_than_its_feedback_alone(model):
    def path(t):
        return (
            POSE + 0.4 * (1 - np.cos(3 * t)),
            np.full(7, 1.2 * np.sin(3 * t)),
            np.full(7, 3.6 * np.cos(3 * t)),
        )

    def error(feedforward):
        samples = rubbing(model, 0).run(ComputedTorque(model, path, feedforward=feedforward), 2)
        return np.sqrt(np.mean([(one.q - path(one.t)[0]) ** 2 for one in samples]))

    assert error(True) < error(False) / 10


def test_the_integral_takes_out_what_feedforward_leaves(model):
    def sag(ki):
        plant = rubbing(model, 1.0)
        plant.run(FeedforwardPid(model, holding(POSE), kp=400.0, kd=30.0, ki=ki), 2)
        return np.abs(plant.q - POSE).max()

    assert sag(2000.0) < sag(0.0) / 20


def test_admittance_gives_way_as_its_spring_would(model):
    plant = Plant(model, POSE, step_s=0.001)
    plant.force_n = (0, 10, 0)
    plant.run(Admittance(model, mass_kg=2, damping_n_s_m=40, stiffness_n_m=200), 2)
    assert model.position(plant.q) - model.position(POSE) == pytest.approx([0, 0.05, 0], abs=0.005)


def test_hybrid_control_follows_a_line_while_it_holds_10_n(model):
    plant, start = rubbing(model), model.position(POSE)
    plant.obstacle = Obstacle(start + 0.002 * DOWN, DOWN, 10_000)
    path = line(start, (-0.03, 0.05, 0))
    controller = HybridForcePosition(model, path, DOWN, 10)
    plant.run(controller, 1)
    for _ in range(2000):
        plant.step(controller)
        assert plant.contact_n[2] == pytest.approx(10, rel=0.05)
        assert model.position(plant.q)[:2] == pytest.approx(path(plant.t)[0][:2], abs=0.002)


def reactions(capsys, *flags):
    assert main(["simulate", "--json", *map(str, flags)]) == 0
    result = json.loads(capsys.readouterr().out)
    return {one["reaction"]: one for one in result["reactions"]}, result["stated"]


def test_a_stop_behind_a_relay_leaves_a_hand_clamped_over_its_limit_and_yielding_frees_it(
    capsys, tmp_path
):
    found, stated = reactions(capsys, "--plot", tmp_path / "plot.png")
    stop = found["stop"]
    assert stated["held_n"] > stop["remaining_n"] > 140
    assert stated["peak_n"] > stop["peak_n"]
    assert (stop["released_s"], stop["over_limit"]) == (None, True)
    for name in ("zero-g", "impedance", "admittance"):
        assert 0.1 < found[name]["released_s"] < 0.2
        assert found[name]["peak_n"] == pytest.approx(stop["peak_n"], rel=0.15)
        assert not found[name]["over_limit"]
    assert (tmp_path / "plot.png").stat().st_size > 20_000


def test_a_free_hand_is_thrown_clear_of_any_arm(capsys):
    found, _ = reactions(capsys, "--free", "--robot", "gen3")
    assert all(one["released_s"] < 0.05 for one in found.values())


def test_one_command_plots_the_two_link_cases(tmp_path, capsys):
    assert main(["simulate", "two-link", "--plot", str(tmp_path / "cases.svg")]) == 0
    assert capsys.readouterr().out.count(" N ") == 10
    assert (tmp_path / "cases.svg").read_text().count('id="axes_') == 10


def test_the_admittance_example_gives_way_to_the_permit_streams_torque(calibration_file, tmp_path):
    ports = []
    for _ in range(2):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            ports.append(probe.getsockname()[1])
    (tmp_path / "cell.toml").write_text("[detection]\nthreshold_scale = 10\ntimeout_s = 5\n")
    words = [
        "run",
        "--robot",
        "demo",
        "--calibration",
        calibration_file,
        "--config",
        tmp_path / "cell.toml",
    ]
    words += ["--source", f"udp://127.0.0.1:{ports[0]}", "--stop", f"udp://127.0.0.1:{ports[1]}"]
    words += ["--state-dir", tmp_path, "--port", 0]
    example = Path(__file__).parents[2] / "docs" / "admittance_loop.py"
    with subprocess.Popen([sys.executable, "-m", "torquewatch", *map(str, words)]) as watcher:
        try:
            printed = subprocess.check_output(
                [sys.executable, example, *map(str, ports)], text=True, timeout=120
            )
        finally:
            watcher.terminate()
    before_mm, pushed_mm = (float(row.split()[-2]) for row in printed.splitlines())
    assert abs(before_mm) < 5 < 30 < pushed_mm
