"""Each protocol from end to end, against a simulated device in another process."""

import json
import shutil
import socket
import subprocess

import pytest

from tests.live.controllers import CONTROLLERS, ControllerProcess
from tests.live.rig import ROOT, until
from tests.support import write_log
from torquewatch.cli import main


def cell_of(make_cell, kind):
    if kind not in CONTROLLERS:
        return make_cell(kind)
    cell = make_cell("udp" if kind == "xarm" else "rtde")
    cell.device.close()
    cell.device = ControllerProcess(kind, (cell.folder / "arm.urdf").read_text())
    return cell


@pytest.mark.parametrize(
    "kind",
    [
        *("udp", "piper", "damiao", "odrive", "canopen", "dbc", "ros2"),
        *("xarm", "polyscope-x", "elite", "dobot"),
    ],
)
def test_clean_motion_is_permitted_and_a_collision_halts_the_arm(make_cell, kind):
    if kind == "ros2":
        pytest.importorskip("cyclonedds")
    cell = cell_of(make_cell, kind)
    cell.start_moving()
    assert all(cell.permits.next(400))

    cell.device.set(force_n=[0, 50, 0])
    assert cell.wait_for_event("collision", having="halt_s")["halt_s"] < 1
    assert not any(cell.permits.next(20))
    assert cell.device.speed < 0.05
    assert [event for event in cell.events if event["kind"] == "fault"] == []


def test_a_ur_moves_in_local_control_and_its_program_goes_on_after_a_pause(make_cell):
    cell = cell_of(make_cell, "ur")
    cell.device.set(remote=False)
    cell.start_moving().wait_for_text("local control, where it refuses a stop. Meanwhile only")
    assert all(cell.permits.next(100))

    cell.device.set(remote=True)
    cell.device.set(force_n=[0, 50, 0])
    cell.wait_for_event("collision", having="halt_s")
    cell.device.set(force_n=None)
    cell.reset_once_clear()
    assert all(cell.permits.next(100)[-50:])
    assert cell.device.speed < 0.05
    cell.device.set(plays=True)
    until(lambda: cell.device.speed > 0.2, "the program to go on")
    assert [event for event in cell.events if event["kind"] == "fault"] == []


def test_a_recording_plays_as_a_source_and_its_end_is_silence(make_cell, tmp_path, clean):
    cell = make_cell()
    clean.tau[400:450, 1] += 20
    cell.device.source = f"file://{write_log(tmp_path / 'log.csv', clean[:500])}"
    cell.start()
    assert "has ended" in cell.wait_for_event("gap")["message"]
    assert cell.wait_for_event("collision")["start_s"] == pytest.approx(clean.t[400], abs=0.02)
    assert any(message["permit"] for message in cell.permits.heard)


def test_the_permit_names_each_sample_and_beats_without_one(cell):
    cell.device.set(force_n=[0, 0, -3])
    cell.permits.next(100)
    cell.device.set(silent=True)
    cell.permits.wait_for(False)
    heard = list(cell.permits.heard)
    times = [message["t"] for message in heard if message["t"] is not None]

    assert [message["seq"] for message in heard] == list(range(1, len(heard) + 1))
    assert [b - a for a, b in zip(times[-90:], times[-89:], strict=False)] == pytest.approx(
        [0.004] * 89
    )
    assert (heard[0]["permit"], heard[-1]["t"]) == (False, None)
    assert heard[-1]["tau_ext"][1] > 0.5


FRANKA_PROGRAM = """
#include <array>
#include <cstdlib>
#include "franka_forwarder.cpp"
struct State {
  struct { double s; double toSec() const { return s; } } time;
  std::array<double, 7> q, dq, tau_J;
  enum class Mode { kIdle, kGuiding } robot_mode;
};
int main(int, char** words) {
  Torquewatch watch(std::atoi(words[1]), std::atoi(words[2]));
  State state{};
  for (int permits = 0; state.time.s < 40; state.time.s += 0.004) {
    if (watch.permits(state)) ++permits;
    else if (permits) return permits > 100 ? 0 : 2;
    // As libfranka does between two motions.
    if (permits == 10) usleep(100000), state.time.s += 0.1;
    if (permits > 100) state.tau_J[1] = 50;
    usleep(3900);
  }
  return 1;
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
def test_the_forwarder_keeps_its_permit_through_a_pause_and_loses_it_to_a_push(make_cell, tmp_path):
    cell, program = make_cell(), tmp_path / "forwarder"
    compiler = [
        "g++",
        "-std=c++17",
        "-Wall",
        "-Werror",
        f"-I{ROOT / 'docs'}",
        "-xc++",
        "-",
        "-o",
        program,
    ]
    subprocess.run(compiler, input=FRANKA_PROGRAM, text=True, check=True)
    cell.device.set(silent=True)
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    cell.arm_flags[2:4] = []
    cell.start(stops=[f"udp://127.0.0.1:{port}", cell.permits.url]).permits.wait_for(False)

    assert subprocess.run([program, cell.device.source.split(":")[-1], str(port)]).returncode == 0
    assert cell.wait_for_event("collision")["joint"] == "shoulder_lift"


def test_what_record_saves_can_be_calibrated_on(make_cell, tmp_path):
    cell, log = make_cell("odrive"), tmp_path / "work.mcap"
    cell.device.set(obeys=False)
    robot, config = cell.arm_flags[:2], cell.arm_flags[-2:]

    def run(*words):
        return main([str(word) for word in words])

    record = ["record", *robot, *config, "--source", cell.device.source, "--out", log]
    assert run(*record, "--seconds", 3.5) == 0
    assert run(*record) == 2
    assert run("calibrate", log, *robot, "--out", tmp_path / "new.json") == 0
    report = json.loads((tmp_path / "new.json").read_text())["report"]
    assert sum(report["after"]["rms_nm"]) < sum(report["before"]["rms_nm"]) / 2
    assert report["usable_s"] > 2
