"""Which of a shadow run's time counts towards going live."""

import pytest

from torquewatch import Monitor, settings_from
from torquewatch.records import Notice, NoticeKind
from torquewatch.watcher.trial import RECURRING, Trial

PROFILES = {
    "wide": {"number": 1, "scale": 2},
    "one joint": {"number": 2, "scale": 0.5, "joints": {"elbow": 2}},
    "press": {"number": 3, "expect_n": {"z": [-40, 0]}},
    "strong": {"number": 4, "force_n": 200},
    "strict": {"number": 5, "scale": 0.8, "force_n": 50},
}
LOOSENING = list(PROFILES)[:-1]


class Shadow:
    def __init__(self, robot):
        settings = settings_from({"profiles": PROFILES, "limits": {"force_n": 100}})
        self.monitor = Monitor(robot, settings=settings)
        self.trial = Trial(self.monitor)

    def spend(self, seconds, *, command=None, signal=None, is_armed=True):
        if command is not None:
            self.monitor.set_profile(command)
        if signal is not None:
            self.monitor.apply(Notice(NoticeKind.PROFILE_SIGNAL, value=signal))
        self.trial.follow(0, is_armed=is_armed)
        self.trial.add(seconds, is_handing_over=False)

    @property
    def counted_s(self):
        return self.trial.progress.trial_s


@pytest.fixture
def run(robot):
    return Shadow(robot)


@pytest.mark.parametrize("name", LOOSENING)
def test_an_operators_profile_that_loosens_never_counts(run, name):
    for _ in range(2 * RECURRING):
        run.spend(100, command=name)
        run.spend(1, command="")
    assert (run.counted_s, run.trial.progress.loosened_s) == (2 * RECURRING, 200 * RECURRING)


def test_a_stricter_profile_counts(run):
    run.spend(100, command="strict")
    assert run.counted_s == 100


def test_a_cell_whose_program_always_signals_some_profile_becomes_ready(run):
    for cycle in range(1, RECURRING + 2):
        run.spend(4, signal=1)
        run.spend(6, signal=3)
        assert (run.counted_s == 0) == (cycle < RECURRING)
    run.spend(0, signal=0)
    assert (run.counted_s, run.trial.progress.loosened_s) == (10 * (RECURRING + 1), 0)


@pytest.mark.parametrize(("seconds", "is_armed"), [(7200, True), (5, False)])
def test_a_signal_that_is_left_on_or_ends_in_a_stop_does_not_count(run, seconds, is_armed):
    for _ in range(RECURRING):
        run.spend(1, signal=1)
        run.spend(0, signal=0)
    run.spend(seconds, signal=1)
    assert run.counted_s == RECURRING
    run.spend(0, signal=0, is_armed=is_armed)
    assert run.counted_s == RECURRING


def test_an_operator_gets_no_credit_for_a_profile_that_the_program_also_uses(run):
    for _ in range(RECURRING):
        run.spend(1, signal=1)
        run.spend(0, signal=0)
    run.spend(500, command="wide")
    run.spend(1, signal=1)
    run.spend(0, signal=0)
    assert run.counted_s == RECURRING + 1


def test_a_commanded_handover_does_not_count(run):
    run.trial.add(5, is_handing_over=True)
    assert (run.counted_s, run.trial.progress.armed_s) == (0, 5)


def test_time_that_was_set_aside_is_lost_with_a_change_of_thresholds(run):
    for cycle in range(RECURRING):
        run.spend(1, signal=1)
        if cycle == RECURRING - 1:
            run.monitor.set_thresholds(1.5)
        run.spend(0, signal=0)
    assert (run.counted_s, run.trial.progress.loosened_s) == (0, 0)
