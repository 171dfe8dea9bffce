"""Each figure that docs/safety.md promises is measured, and its other tables are true."""

import inspect
import re
from pathlib import Path

import pytest

from tests.production.cell import Cell
from tests.safety.hazards import MEASURES
from tests.safety.page import figure_of, table_under
from torquewatch.monitor.kernel.allow.table import Allowance

TESTS = "".join(path.read_text() for path in Path(__file__).parents[1].glob("**/test_*.py"))
# This takes real processes, so its own test reads the page.
ELSEWHERE = ["A PLC sets a profile or a payload, and is gone"]
PROMISES = [row for row in table_under("What is promised") if row[0] not in ELSEWHERE]


@pytest.fixture
def cell():
    return Cell()


@pytest.mark.parametrize(("hazard", "cause", "bound"), PROMISES, ids=[row[0] for row in PROMISES])
def test_each_promise_is_kept(request, hazard, cause, bound):
    measure = MEASURES[hazard]
    figure, found = measure(*map(request.getfixturevalue, inspect.signature(measure).parameters))
    assert f"`{found}`" in cause
    assert 0 <= figure <= figure_of(bound)


def test_every_measure_is_of_a_promise():
    assert sorted(MEASURES) == sorted(row[0] for row in PROMISES)
    assert all(f'promised("{hazard}")' in TESTS for hazard in ELSEWHERE)


def test_each_hazard_without_a_figure_names_tests_that_exist():
    rows = table_under("Other hazards")
    assert rows
    for _, outcome, named in rows:
        assert not re.search(r"\d", outcome), "a figure belongs with the promises"
        for name in named.split(", "):
            assert f"def {name.strip('`')}(" in TESTS, name


def test_the_page_lists_every_allowance_with_its_bound():
    rows = [
        [f"`{one.name.lower()}`", one.how_much, one.how_long, one.evidence] for one in Allowance
    ]
    assert table_under("The allowances") == rows
