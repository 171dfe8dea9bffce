"""What happens to the demo's arm, unless someone takes over."""

import math

from torquewatch.cli.demo.stage import Stage
from torquewatch.records import EventKind

TAP_N = (0.0, 0.0, -1.4)


def tell_story(stage: Stage) -> None:
    stage.say("The arm sends CAN frames at 250 Hz, and moves while the watcher permits it.")
    stage.run(1.2)
    stage.say(f"A finger taps the tool with {math.hypot(*TAP_N):g} N. The arm need not stop.")
    stage.push(TAP_N, rise_s=0.06)
    stage.run(0.15)
    stage.arm.force_n = None
    stage.run(0.9)

    stage.hit()
    stage.resume()

    stage.toggle_payload()
    stage.run_until(EventKind.PAYLOAD_CHANGE)
    stage.toggle_payload()
    stage.resume()

    stage.toggle_cable()
    stage.run_until(EventKind.FAULT)
    stage.await_halt()
    stage.toggle_cable()
