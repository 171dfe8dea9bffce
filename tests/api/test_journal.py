from dataclasses import replace

from torquewatch.api.link.journal import Journal
from torquewatch.link import Entry
from torquewatch.records import Event, EventKind

HIT = Event(1, EventKind.COLLISION, "collision", 1.0, None, "j", "l", 1.0, 9.0, 4.0, None, "A hit.")


def test_a_collision_is_printed_at_once_and_again_when_it_has_been_located(capsys):
    journal = Journal(shadow=False, only_warnings=False)
    for serial, message in enumerate(["A hit.", "A hit.", "A hit of 45 N.", "A hit of 50 N."]):
        journal.entry(Entry(serial=serial, wall_s=0.0, event=replace(HIT, message=message)))
    lines = [line.split(maxsplit=2)[1:] for line in capsys.readouterr().out.splitlines()]
    assert lines == [["collision", "A hit."], ["located", "A hit of 45 N."]]
