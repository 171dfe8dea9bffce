"""Compares two outputs of `replay --json`, and fails unless their events are the same."""

import json
import math
import sys
from collections import Counter
from pathlib import Path

TIMES = ("start_s", "end_s")


def agree(ours, theirs):
    """The processors round differently, so a figure may differ in its last digits."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=2e-4)
    return ours == theirs


if __name__ == "__main__":
    here, there = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
    kinds = Counter(event["kind"] for event in here["events"])
    assert {"collision", "fault"} <= set(kinds), f"the log is too dull to tell: {kinds}"
    assert there["samples"] == here["samples"]
    assert len(there["events"]) == len(here["events"]), "the numbers of events differ"
    for ours, theirs in zip(here["events"], there["events"], strict=True):
        for name, value in ours.items():
            same = value == theirs[name] if name in TIMES else agree(value, theirs[name])
            assert same, f"{name} differs:\n{ours}\n{theirs}"
    print(f"Both give the same {kinds.total()} events: {dict(kinds)}.")
