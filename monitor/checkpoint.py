"""The kernel's memory by name, so that a later release can still take up a stored one."""

from collections.abc import Mapping, Sequence

import numpy as np

from torquewatch.errors import InputError
from torquewatch.monitor.kernel.layout import CAUSES, HISTORY, STATE, Record, word_of
from torquewatch.monitor.state import STATES
from torquewatch.records import Array

# The first word and the number of words of each field.
Layout = Mapping[str, Sequence[int]]

LAYOUT: Layout = {
    name: (word_of(name), STATE[name].itemsize // 8)
    for name in STATE.names or ()
    if name != "events"
}


def load_memory(memory: Array, now: Record, stored: bytes, layout: Layout, joints: int) -> None:
    """Fields that are not stored stay as they are. The kernel trusts its indices, so check them."""
    words = np.frombuffer(stored[: len(stored) // 8 * 8])
    for name in LAYOUT.keys() & layout.keys():
        (start, count), (target, room) = layout[name], LAYOUT[name]
        taken = words[start : start + min(count, room)]
        memory[target : target + len(taken)] = taken
    now.event_count = 0
    sound = (
        0 <= now["state"] < len(STATES)
        and 0 <= now["remembered"] <= HISTORY
        and -1 <= now["touched_link"] < joints
        and -2 <= now["weak_joint"] < joints
        and -1 <= now["stop_cause"] < CAUSES
        and 0 <= now["open_causes"] < 1 << CAUSES
    )
    if not sound:
        raise InputError("checkpoint", "it is damaged", "Use an unchanged copy of the recording")
