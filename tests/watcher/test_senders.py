"""A source and a PLC that send the same signal."""

import pytest

from torquewatch import Monitor, settings_from
from torquewatch.records import Notice, NoticeKind
from torquewatch.watcher.senders import SIGNALS, Sender, Senders

PROFILE = NoticeKind.PROFILE_SIGNAL


class Cell:
    def __init__(self, robot, calibration, recording):
        settings = settings_from({"profiles": {"press": {"number": 1, "scale": 2}}})
        self.monitor = Monitor(robot, calibration, settings)
        self.senders, self._rest = Senders(self.monitor.apply), recording

    def send(self, sender, kind, value):
        """Return whether a reset is granted a while later."""
        self.senders.hear(sender, Notice(kind, value=value))
        self.monitor.run(self._rest[:200])
        self._rest = self._rest[200:]
        return self.monitor.reset()


@pytest.fixture
def cell(robot, calibration, untouched):
    return Cell(robot, calibration, untouched)


@pytest.mark.parametrize("kind", SIGNALS)
@pytest.mark.parametrize("unusable", [None, 9999])
@pytest.mark.parametrize(("one", "other"), [list(Sender), list(Sender)[::-1]])
def test_a_signal_fault_lasts_until_its_own_sender_mends_it(cell, kind, unusable, one, other):
    assert not cell.send(one, kind, unusable)
    assert not cell.send(other, kind, 0)
    assert cell.send(one, kind, 0)


def test_two_faults_must_both_be_mended(cell):
    assert not cell.send(Sender.PLC, PROFILE, None)
    assert not cell.send(Sender.SOURCE, PROFILE, 7)
    assert not cell.send(Sender.PLC, PROFILE, 1)
    assert cell.send(Sender.SOURCE, PROFILE, 0)
