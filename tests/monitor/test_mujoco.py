"""The targets against an independent simulator. `make bench` runs more trials of each."""

import numpy as np
import pytest

from benchmarks import clamps
from benchmarks.contacts import TOOL, Trials


@pytest.fixture(scope="module")
def trials():
    return Trials()


def test_a_hard_impact_is_stopped_within_5_ms(trials):
    """Some throw the wrist back, which must not pass for a hard stop of the program."""
    assert max(trials.impact_delay_s() for _ in range(30)) < 0.00501


def test_a_push_of_10_n_is_noticed_and_measured_within_2_n(trials):
    for _ in range(5):
        noticed, error_n, _ = trials.push(TOOL, 10)
        assert noticed
        assert error_n < 2


def test_a_slow_squeeze_is_stopped_below_30_n(trials):
    assert 2 < max(trials.squeeze_n() for _ in range(2)) < 30


def test_the_force_that_is_stated_for_a_clamp_errs_a_little_high(trials):
    visit = clamps.visit(0, trials.calibration, trials=4, program_s=2.0)
    true_n = [(one.peak_n, one.held_n) for one in visit.trials]
    ratios = clamps.stated(visit, trials.calibration) / true_n
    assert ratios.shape == (4, 2)
    assert ratios.min() >= 1
    assert np.median(ratios) <= 1.6


def test_the_touched_link_is_named(trials):
    right = trials.links_right(6)
    assert len(right) > 20
    assert np.mean(right) >= 0.9
