import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

import torquewatch
from tests.support import write_log
from torquewatch.cli.plot import MAX_POINTS, SHARE, ResidualPlot
from torquewatch.config.robots import read_urdf


@pytest.fixture
def hit_log(tmp_path, clean):
    clean.tau[1000:1100, 1] += 10
    clean.tau[-1, 0] = np.nan
    return write_log(tmp_path / "hit.csv", clean)


def test_calibrate_reports_and_replay_uses_the_result(run, tmp_path, rehearsal, hit_log):
    log, out = write_log(tmp_path / "work.csv", rehearsal[:4000]), tmp_path / "c.json"
    status, report, _ = run("calibrate", log, "--robot", "demo", "--out", out)
    assert status == 0
    for words in ("RMS before", "NMAE after", "Motion covered", "at the tool", "Warning: Only"):
        assert words in report

    status, table, _ = run("replay", hit_log, "--robot", "demo", "--calibration", out)
    assert status == 0
    assert "1 collision, 1 fault." in table


def test_json_is_all_that_standard_output_holds(hit_log, calibration_file):
    words = ["replay", hit_log, "--robot", "demo", "--calibration", calibration_file, "--json"]
    done = subprocess.run([sys.executable, "-m", "torquewatch", *words], capture_output=True)
    result = json.loads(done.stdout, parse_constant=pytest.fail)

    assert (done.returncode, result["version"], result["calibrated"]) == (0, 1, True)
    stops = [
        (e["kind"], e["start_s"], e["end_s"]) for e in result["events"] if e["kind"] != "contact"
    ]
    assert stops == [
        ("collision", pytest.approx(4.0, abs=0.02), pytest.approx(4.7, abs=0.25)),
        ("fault", 8.0, 8.0),
    ]


def test_the_python_interface_gives_what_the_command_gives(run, hit_log, calibration_file):
    _, out, _ = run(
        "replay", hit_log, "--robot", "demo", "--calibration", calibration_file, "--json"
    )
    events = torquewatch.replay(hit_log, "demo", calibration_file).events
    assert [vars(event) for event in events] == json.loads(out)["events"] != []


def test_every_public_name_loads():
    assert [getattr(torquewatch, name).__name__ for name in torquewatch.__all__] == dir(torquewatch)


def test_replay_says_when_it_has_no_calibration(run, log):
    status, out, err = run("replay", log, "--robot", "demo", "--json")
    assert (status, json.loads(out)["calibrated"]) == (0, False)
    assert "cautious defaults" in err


def test_replay_says_when_the_rate_is_not_the_calibrations(tmp_path, clean, calibration):
    (warning,) = torquewatch.replay(
        write_log(tmp_path / "l.csv", clean[::5]), "demo", calibration
    ).warnings
    assert "50 samples a second" in warning


def test_detection_never_reads_the_contact_column(tmp_path, clean, calibration):
    clean.tau[1000:1100, 1] += 10
    labelled = replace(clean, contact=np.ones(len(clean), dtype=bool))
    first, second = (
        torquewatch.replay(write_log(tmp_path / "l.csv", log), "demo", calibration).events
        for log in (clean, labelled)
    )
    assert first == second != []


def test_the_config_file_can_name_the_arm_and_its_calibration(run, tmp_path, log, calibration_file):
    config = tmp_path / "arm.toml"
    config.write_text(f'[robot]\nurdf = "demo"\ncalibration = "{calibration_file.name}"')
    assert json.loads(run("replay", log, "--config", config, "--json")[1])["calibrated"]


def test_the_plot_marks_the_collision(run, tmp_path, hit_log, calibration_file):
    image = tmp_path / "plot.png"
    run("replay", hit_log, "--robot", "demo", "--calibration", calibration_file, "--plot", image)
    red, green = imread(image)[..., :2].transpose(2, 0, 1)
    reddest_column = (red - green > 0.4).sum(axis=0).argmax()
    assert 0.45 < reddest_column / red.shape[1] < 0.6


def test_the_plot_stays_small_and_keeps_a_crossing_of_one_sample(clean, robot, monitor):
    plot = ResidualPlot(robot)
    for lap in range(10):
        block = replace(clean, t=clean.t + 10 * lap, tau=clean.tau.copy())
        block.tau[1000, 6] += 15 * (lap == 2)
        monitor.run(block, plot.add)
    assert len(plot._points) <= MAX_POINTS
    assert plot._points[:, SHARE, 6].max() > 1


def test_names_from_a_urdf_stay_text(run, tmp_path, hit_log, calibration_file):
    urdf = tmp_path / "arm.urdf"
    urdf.write_text(read_urdf("demo").replace("shoulder_lift", r"$\nope$&#155;2J"))
    words = ["--robot", urdf, "--calibration", calibration_file, "--plot", tmp_path / "p.svg"]
    status, out, _ = run("replay", hit_log, *words)
    assert status == 0
    assert r"$\nope$\x9b2J" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay none.csv --robot demo", "none.csv: cannot read the log"),
        ("replay log.csv", "--robot: it is missing"),
        ("replay log.csv --robot log.csv", "log.csv: not well-formed XML"),
        ("replay six.csv --robot demo", "six.csv: it has columns for 6 joints"),
        ("replay log.csv --robot demo --calibration log.csv", "log.csv: not a whole JSON"),
        (
            "replay log.csv --robot b.urdf --calibration calibration.json",
            "calibration.json: it was",
        ),
        ("replay log.csv --robot demo --plot log.csv", "not the name of an image"),
        ("calibrate short.csv --robot demo --out calibration.json", "short.csv: only 1.00 s"),
        ("calibrate log.csv --robot demo --out log.csv", "would replace an input"),
        ("calibrate log.csv --robot demo --out none/c.json", "folder does not exist"),
    ],
)
def test_bad_input_exits_2_and_touches_no_file(
    run, monkeypatch, tmp_path, clean, log, calibration_file, line, message
):
    monkeypatch.chdir(tmp_path)
    write_log("short.csv", clean[:251])
    write_log("six.csv", replace(clean, q=clean.q[:, :6], dq=None, tau=clean.tau[:, :6])[:9])
    (tmp_path / "b.urdf").write_text(read_urdf("demo").replace('"3.6"', '"5"'))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(*line.split())

    assert (status, out) == (2, "")
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_write_that_fails_halfway_leaves_the_old_file(tmp_path, log):
    out = tmp_path / "c.json"
    out.write_text("old")
    script = (
        "import resource, sys, torquewatch.cli as cli\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
        "sys.exit(cli.main())"
    )
    words = ["calibrate", log, "--robot", "demo", "--out", out]
    done = subprocess.run([sys.executable, "-Bc", script, *words], capture_output=True, text=True)

    assert (done.returncode, out.read_text()) == (2, "old")
    assert "cannot write" in done.stderr
    assert sorted(tmp_path.iterdir()) == [out, log]
