"""The stopping force, and the time that was watched, in `replay` and `calibrate`."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import torquewatch
from tests.support import as_if_slower, write_log


def test_replay_states_the_median_and_the_worst_that_the_monitor_had(
    run, log, clean, monitor, calibration_file
):
    stated = []
    for sample in zip(clean.t, clean.q, clean.dq, clean.tau, strict=True):
        if monitor.step(*sample):
            stated.append((monitor.stopping_force_n, sample[0]))
    words = ["replay", log, "--robot", "demo", "--calibration", calibration_file]
    result = json.loads(run(*words, "--json")[1])
    forces = result["stopping_force_n"]
    assert forces["median"] == pytest.approx(np.median(stated, axis=0)[0], rel=0.04)
    assert (forces["worst"], forces["t_s"]) == pytest.approx(max(stated), abs=0.1)
    assert (result["watched_s"], result["warnings"]) == (pytest.approx(7.8, abs=0.05), [])
    said = " ".join(run(*words)[1].split())
    assert f"{forces['median']:.0f} N in the median. Its worst was {forces['worst']:.0f} N" in said
    assert said.endswith("s: no events.")


def test_replay_warns_of_motion_that_calibration_did_not_see(log, calibration):
    (warning,) = torquewatch.replay(log, "demo", as_if_slower(calibration)).warnings
    assert "of the time the arm moves faster than in calibration" in warning


@pytest.mark.parametrize("how", ["too short", "barely longer", "drives off", "soon off"])
def test_a_log_that_was_hardly_watched_is_not_called_clean(
    run, tmp_path, clean, monitor, calibration_file, how
):
    noise = np.random.default_rng(0).normal(0, 0.002, clean.tau.shape)
    still = replace(clean, q=0 * clean.q + clean.q[0], dq=0 * clean.dq, tau=noise)
    holding = monitor.predict(clean.q[0], still.dq[0], still.dq[0]).total
    logs = {
        "too short": clean[:30],
        "barely longer": clean[:100],
        "drives off": still,
        "soon off": replace(still, tau=noise + np.outer(clean.t < 2, holding)),
    }
    log = write_log(tmp_path / "log.csv", logs[how])
    words = ["replay", log, "--robot", "demo", "--calibration", calibration_file]
    _, out, err = (
        run(*words, "--plot", tmp_path / "plot.svg") if how == "too short" else run(*words)
    )
    assert "no events" not in out
    assert re.search(r"of which (nothing|only \S+ s) was watched", out)
    assert "cannot show that nothing hit the arm" in " ".join(err.split())
