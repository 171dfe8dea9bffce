"""Learning again, and choosing an earlier calibration, on the page."""

import re
from dataclasses import asdict

from msgspec.structs import replace
from playwright.sync_api import expect

from tests.api.browser.steps import agree, button, halt, status, visit
from tests.live.rig import until
from torquewatch.config.calibration import parse_calibration
from torquewatch.config.learning import Comparison, Learning, Side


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


def test_both_are_shown_side_by_side_and_a_slow_apply_says_that_it_is_under_way(page):
    old, new = Side("a" * 12, 4, 6.0, 30.0, 3.0, []), Side("b" * 12, 0, 9.0, 21.0, None, [])
    tried, held = Learning("tried", "Tried.", comparison=Comparison(60, old, new, [], [], None)), []
    page.route("**/v1/learning", lambda route: route.fulfill(json=asdict(tried)))
    page.route(f"**/apply?candidate={new.checksum}", lambda route: held.append(route))
    visit(page, "Limits")
    rows = [r"Stops in 60\ss of work40", r"6\sN9\sNlooser", r"30\sN21\sNtighter", "unknownlooser"]
    expect(page.locator("#learning tbody tr")).to_have_text(list(map(re.compile, rows)))
    button(page, "Apply…").click()
    expect(page.locator("#question tbody tr")).to_have_count(len(rows))
    agree(page)
    expect(page.locator("#answer")).to_contain_text("The calibration is being checked")
    held[0].fulfill(json={})
    expect(page.locator("#answer")).to_be_hidden()


def test_a_calibration_from_before_the_previous_is_chosen_after_its_newtons_are_shown(page, http):
    first = status(http)["calibration_checksum"]
    text = until(lambda: (found := http.get(f"/v1/calibrations/{first}")).is_success and found.text)
    calibration = parse_calibration(text, "the first")
    halt(http)
    for stations in (calibration.work.loads, []):
        bare = replace(calibration, work=replace(calibration.work, efforts=[], loads=stations))
        http.put("/v1/calibration", content=bare.signed()).raise_for_status()
    visit(page, "Limits")
    button(page.locator("#earlier-calibrations li", has_text=first), "Choose…").click()
    expect(page.locator("#question")).to_contain_text("This loosens")
    expect(page.locator("#question")).to_contain_text(re.compile(r"press\d+\sN\d+\sNlooser"))
    agree(page)
    expect(page.locator("#calibration")).to_contain_text(f"{first} is in force")
