"""The header of a plain log: t, q1..qn, optionally dq1..dqn, tau1..taun, optionally contact."""

import csv
import re
from dataclasses import dataclass

from torquewatch.errors import InputError

SEPARATORS = ",;\t"
JOINT_COLUMN = re.compile(r"(q|dq|tau)(\d{1,3})")
EXPECTED = "Start the file with the header t,q1..qn,dq1..dqn,tau1..taun (dq is optional)"


@dataclass(frozen=True)
class Header:
    """Column names in lower case and in the file's order. Columns it does not know are ignored."""

    separator: str
    names: tuple[str, ...]
    joints: int
    has_velocity: bool
    has_contact: bool

    def group(self, prefix: str) -> list[str]:
        return [f"{prefix}{number}" for number in range(1, self.joints + 1)]

    @property
    def wanted(self) -> list[str]:
        velocity = self.group("dq") if self.has_velocity else []
        return ["t", *self.group("q"), *velocity, *self.group("tau")]


def parse_header(line: str, place: str) -> Header:
    separator = max(SEPARATORS, key=line.count)
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = []
    names = tuple(cell.strip().lower() for cell in cells)
    matches = [match for name in names if (match := JOINT_COLUMN.fullmatch(name))]
    if not matches:
        raise InputError(place, f"no joint column is named in {line[:60]!r}", EXPECTED)
    if any(int(match[2]) == 0 for match in matches):
        raise InputError(place, "its joints are numbered from 0", "Number them from 1")
    header = Header(
        separator=separator,
        names=names,
        joints=max(int(match[2]) for match in matches),
        has_velocity=any(match[1] == "dq" for match in matches),
        has_contact="contact" in names,
    )
    if missing := [name for name in header.wanted if name not in names]:
        raise InputError(place, f"missing columns: {', '.join(missing[:24])}", EXPECTED)
    if twice := [name for name in [*header.wanted, "contact"] if names.count(name) > 1]:
        raise InputError(place, f"column {twice[0]} appears twice", "Remove or rename one")
    return header
