"""What happens to the demo's arm, unless someone takes over."""

import math

from torquewatch.cli.demo.stage import PAYLOAD_KG, Stage
from torquewatch.hardware.sim.working_arm import DROP_S, PART_KG, PICK_S, PRESS_N, SPANS_S
from torquewatch.records import EventKind

TAP_N = (-2.6, 0.0, 0.0)
AND_RESETS = "That stops the arm, and the demo then resets it."


def tell_story(stage: Stage) -> None:
    _show_the_work(stage)

    stage.run_to(SPANS_S["home"][1] - 0.2)
    stage.announce(f"The tool gets {PAYLOAD_KG:g} kg that nobody declared. {AND_RESETS}")
    stage.switch("payload")
    stage.run_until(EventKind.PAYLOAD_CHANGE)
    stage.switch("payload")
    stage.resume()

    stage.announce(f"The elbow's connector comes loose. {AND_RESETS}")
    stage.switch("cable")
    stage.run_until(EventKind.FAULT)
    stage.await_halt()
    stage.switch("cable")
    stage.resume()

    stage.announce(f"At the next press, a hand will push the tool. {AND_RESETS}")
    stage.run_to(sum(SPANS_S["press"]) / 2)
    stage.say("The arm presses again, and this time someone is in the way.")
    stage.hit()


def _show_the_work(stage: Stage) -> None:
    stage.say("The arm sends CAN frames at 250 Hz, and moves while the watcher permits it.")
    stage.run_to(0.5)
    stage.say(f"A finger taps the tool with {math.hypot(*TAP_N):g} N. The arm need not stop.")
    stage.push(TAP_N, rise_s=0.06)
    stage.run(0.15)
    stage.let_go()
    stage.run_to(PICK_S)
    stage.say(f"The arm picks a part of {PART_KG:g} kg. The watcher expects that here.")
    stage.run_to(SPANS_S["press"][0])
    stage.say(f"It presses the part into a fixture with {PRESS_N:g} N. That is expected too.")
    stage.run_to(DROP_S)
    stage.say("It drops the part into a bin.")
