"""The page of the trend."""

from playwright.sync_api import expect

from tests.api.browser.steps import button, status, stop_by_command, visit
from tests.api.support import make_watching, store_weeks
from tests.live.rig import until


def test_weeks_are_plotted_and_a_halt_joins_them(page, http, demo):
    def halts():
        return http.get("/v1/trend").json()["halts"]

    def is_moving():
        before = status(http)["q"]
        page.wait_for_timeout(100)
        return max(abs(a - b) for a, b in zip(before, status(http)["q"], strict=True)) > 0.04

    def has_halted():
        count = len(halts())
        make_watching(http)
        until(is_moving, "motion")
        stop_by_command(http)
        page.wait_for_timeout(700)
        return len(halts()) > count

    until(has_halted, "a halt of the moving arm")
    assert halts()[-1]["speed_rad_s"] >= 0.1
    store_weeks(demo.state, "an earlier fit", with_halts=False)
    visit(page, "Trend")
    expect(button(page, "Zero…")).to_be_disabled()
    expect(page.locator("#zeros")).not_to_be_empty()
    button(page, "2 weeks").click()
    plot, second_joint = page.locator("#trend-friction .u-over"), "#trend-friction .u-value"

    def shows_the_last_day():
        plot.hover(position={"x": plot.bounding_box()["width"] * 0.87, "y": 50})
        return page.locator(second_joint).nth(2).inner_text() in ("38\xa0%", "40\xa0%")

    until(shows_the_last_day, "the plot")
    for one in page.locator("#trend-view button").all():
        assert one.bounding_box()["height"] >= 44
