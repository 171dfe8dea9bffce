"""Reads the tables of docs/safety.md, so that tests hold the product to the page's figures."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "safety.md"
SAME_SAMPLE = "The same sample"


def table_under(heading):
    """Return the cells of each row but the header's."""
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [row.split(" | ") for row in re.findall(r"^\| (.*) \|$", section, re.MULTILINE)[1:]]


def figure_of(cell):
    """Return the one figure that a cell promises, in its own unit."""
    (figure,) = ["0"] if cell == SAME_SAMPLE else re.findall(r"\d+(?:\.\d+)?", cell)
    return float(figure)


def promised(hazard):
    return next(figure_of(row[2]) for row in table_under("What is promised") if row[0] == hazard)
