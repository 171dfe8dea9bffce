"""Learning again, on the page."""

from playwright.sync_api import expect

from tests.api.browser.steps import agree, button, visit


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
