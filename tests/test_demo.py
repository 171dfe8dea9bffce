import re

from torquewatch.cli import main


def test_the_demo_shows_a_touch_a_halt_a_payload_and_a_fault(capsys):
    assert main(["demo", "--port", "0"]) == 0
    story = "taps.* contact .*hand.* collision .*has halted.* payload_change .*loose.* fault "
    assert re.search(story, capsys.readouterr().out, re.DOTALL)
