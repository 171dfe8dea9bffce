"""Learning again, and choosing an earlier calibration, on the page."""

import re

from msgspec.structs import replace
from playwright.sync_api import expect

from tests.api.browser.steps import agree, button, halt, status, visit
from tests.live.rig import until
from torquewatch.config.calibration import parse_calibration


def test_learning_is_started_followed_after_a_reload_and_discarded(page, http):
    visit(page, "Limits")
    card = page.locator("#learning")
    card.get_by_label("Minutes to learn from").fill("3")
    button(card, "Start learning").click()
    expect(card).to_contain_text("The calibration in force still protects the arm.")
    page.reload()
    expect(card).to_contain_text("of 180\u00a0s of work")
    button(card, "Discard…").click()
    agree(page)
    expect(button(card, "Start learning")).to_be_visible()
    assert http.get("/v1/learning").json()["phase"] == "idle"


def test_a_calibration_from_before_the_previous_is_chosen_after_its_newtons_are_shown(page, http):
    first = status(http)["calibration_checksum"]
    text = until(lambda: (found := http.get(f"/v1/calibrations/{first}")).is_success and found.text)
    calibration = parse_calibration(text, "the first")
    halt(http)
    for stations in (calibration.work.loads, []):
        bare = replace(calibration, work=replace(calibration.work, efforts=[], loads=stations))
        until(lambda one=bare: http.put("/v1/calibration", content=one.signed()).is_success)
    visit(page, "Limits")
    button(page.locator("#earlier-calibrations li", has_text=first), "Choose…").click()
    expect(page.locator("#question")).to_contain_text("This loosens")
    expect(page.locator("#question")).to_contain_text(re.compile(r"press\d+\sN\d+\sNlooser"))
    agree(page)
    expect(page.locator("#calibration")).to_contain_text(f"{first} is in force")
