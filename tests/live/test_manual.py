"""Runs the commands of docs/guide.md and docs/commissioning.md, on arms that are simulated."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import can
import numpy as np
import pytest

from docs import simulated_arm
from tests.live.frames import piper
from tests.live.rig import ROOT, DeviceProcess, free_port, until
from tests.support import write_log
from torquewatch.cli import main
from torquewatch.cli.control import status_of
from torquewatch.config.robots import read_urdf
from torquewatch.hardware.sim.arm import SimulatedArm
from torquewatch.records import Recording, Sample

UR_NM_PER_A = 10  # As in the mock controller.
RTDE_FIELDS = ("actual_q", "actual_qd", "actual_current")
FOR_A_BUSY_MACHINE = "[detection]\ntimeout_s = 0.5\n"


def blocks(page, language):
    """The commands that are run here are in `sh` blocks, and those of the installation are not."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def rehearse_guide():
    """Return the simulated arm's work, and a pass of its cable, without waiting for either."""
    cell = simulated_arm.Cell()

    def record(seconds):
        sent = [cell.step(may_move=True) for _ in range(round(seconds / simulated_arm.PERIOD_S))]
        return Recording.of("rehearsal", [Sample(**fields) for fields in sent])

    work = record(12)
    cell.cable_drags = True
    return work, record(4)


@contextlib.contextmanager
def running(*words, **options):
    with subprocess.Popen([sys.executable, *map(str, words)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_guide_leads_to_a_live_cell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    state, sample_port, permit_port = tmp_path / "torquewatch", free_port(), free_port()
    settings = blocks("guide.md", "toml")[0] + FOR_A_BUSY_MACHINE
    settings = settings.replace("7400", str(sample_port)).replace("7401", str(permit_port))
    Path("first.toml").write_text(settings)
    commands = [line.split()[1:] for line in "".join(blocks("guide.md", "sh")).splitlines()]
    *commands, assess = commands
    record, mend, confirm, calibrate, shadow, status, teach, use, live, test_stop, reset = commands

    def output_of(command, expected=0):
        assert main(command) == expected, command
        return capsys.readouterr().out

    def wait_for_permit():
        until((state / "control.sock").exists, "the watcher")
        until(lambda: status_of(state).state == "watching", "the permit")

    with running(simulated_arm.__file__, sample_port, permit_port, stdin=subprocess.PIPE) as arm:
        with running("-m", "torquewatch", *record, "--seconds", 1.5) as recorder:
            work, cable = rehearse_guide()
            assert recorder.wait() == 0
        # A log is recognised by its content, so a table can stand in for a long recording.
        write_log(Path("work.mcap"), work)
        assert blocks("guide.md", "text")[0].split("\n\n")[-1] in output_of(mend, 1)
        assert "Nothing is found wrong" in output_of(confirm)
        # The report takes seconds to draw, and the test below draws one.
        output_of(calibrate[: calibrate.index("--report")])

        with running("-m", "torquewatch", *shadow, "--port", 0):
            write_log(Path("stop.mcap"), cable)
            assert "Taught place 1" in output_of(teach)
            wait_for_permit()
            assert "SHADOW MODE" in output_of(status)
            assert "is in force" in output_of(use)
        print("wire", file=arm.stdin, flush=True)

        with running("-m", "torquewatch", *live, "--port", 0):
            wait_for_permit()
            until(lambda: main(test_stop) == 0, "a test stop in mid-motion")
            output_of(reset)
            wait_for_permit()
            print("push", file=arm.stdin, flush=True)
            until(lambda: "off its predicted torque" in str(status_of(state).cause), "a collision")

    # The black boxes stand in for those that the guide has downloaded.
    at, boxes = assess.index("test-*.mcap"), map(str, state.glob("recordings/*.mcap"))
    words = [*assess[:at], *boxes, *assess[at + 1 : assess.index("--report")]]
    assert "A clamp would be over the limits for: hand." in output_of(words, 1)


def start_ur(folder):
    urdf = read_urdf("ur5e")
    work = SimulatedArm(urdf).rehearse(30)
    header = " ".join(["timestamp", *(f"{field}_{j}" for field in RTDE_FIELDS for j in range(6))])
    rows = np.column_stack([work.t, work.q, work.dq, work.tau / UR_NM_PER_A])
    np.savetxt(folder / "work.csv", rows, header=header, comments="")
    device = DeviceProcess("rtde", urdf, [])
    return device, {"UR": device.source.removeprefix("rtde://")}


def start_piper(folder):
    # The simulator sizes its friction by the effort limits, which here are tokens.
    urdf = (
        read_urdf("piper")
        .replace('effort="100"', 'effort="40"', 3)
        .replace('effort="100"', 'effort="12"')
    )
    work = SimulatedArm(urdf).rehearse(30)
    with can.Logger(folder / "work.log") as logger:
        for sample in map(Sample, work.t, work.q, work.dq, work.tau):
            for frame_id, data in piper(sample):
                logger(can.Message(1.8e9 + sample.t, frame_id, False, data=data, channel="can0"))
    device = DeviceProcess("piper", urdf, [])
    device.set(obeys=False)
    return device, {"BUS": device.source}


@pytest.mark.parametrize(
    ("block", "start", "statuses"), [(0, start_ur, [1, 0, 0]), (1, start_piper, [0, 1, 0])]
)
def test_the_page_leads_from_a_raw_log_to_a_running_monitor(tmp_path, block, start, statuses):
    *commands, last = blocks("commissioning.md", "sh")[block].splitlines()
    device, variables = start(tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shell = {"shell": True, "cwd": tmp_path}
    shell["env"] = os.environ | variables | {"PATH": path, "XDG_STATE_HOME": str(tmp_path)}
    with contextlib.closing(device):
        assert [subprocess.run(command, **shell).returncode for command in commands] == statuses
        assert "in spite of" not in (tmp_path / "arm.html").read_text()
        with (tmp_path / "cell.toml").open("a") as settings:
            settings.write(FOR_A_BUSY_MACHINE)
        with subprocess.Popen(f"exec {last} --port 0", **shell) as watcher:
            try:
                state = tmp_path / "torquewatch"
                until((state / "control.sock").exists, "the service")
                until(lambda: status_of(state).samples > 750, "samples")
                assert status_of(state).state == "watching"
                device.set(force_n=[0, 40, 0])
                until(lambda: "off its predicted torque" in str(status_of(state).cause))
            finally:
                watcher.terminate()
