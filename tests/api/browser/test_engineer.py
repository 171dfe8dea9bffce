"""Limits, events, the audit trail, and teaching."""

import datetime
import re

import pytest
from playwright.sync_api import expect

from tests.api.browser.steps import (
    agree,
    another_tab,
    button,
    collision_from,
    open_event,
    recorded_stop,
    sign_in,
    status,
    stop_by_command,
    visit,
)
from tests.api.support import make_watching, scaled
from tests.live.rig import until

PAGE = 20


def edit_limits(page):
    visit(page, "Limits")
    button(page, "Change…").click()


def mark_of(http, event):
    stored = http.get(f"/v1/events/{event['id']}").json()
    return stored["verdict"], stored["note"]


def calibration_of(http):
    return status(http)["calibration_checksum"]


@pytest.mark.parametrize(("locale", "thousand"), [("en", "1,500"), ("de", "1.500")])
def test_a_decimal_comma_is_read_and_a_looser_limit_is_shown_first(
    request, demo, http, locale, thousand
):
    page = request.getfixturevalue("page" if locale == "en" else "stranger")
    http.put("/v1/thresholds", json=http.get("/v1/thresholds").json() | {"force_n": 55})
    edit_limits(sign_in(page, demo))
    field = page.get_by_label("Force limit")
    field.fill(thousand)
    button(page, "Apply…").click()
    expect(field).to_have_accessible_description("This can be read two ways. Enter 1500 or 1.5.")
    field.clear()
    field.press_sequentially("60,5")
    button(page, "Apply…").click()
    expect(page.locator("#question tbody td")).to_have_text(
        ["Force limit", "55 N", "60.5 N", "looser"]
    )
    assert http.get("/v1/thresholds").json()["force_n"] == 55
    agree(page)
    expect(page.locator("#limits-in-force")).to_contain_text("(N): 60.5")
    assert http.get("/v1/thresholds").json()["force_n"] == 60.5


def test_a_wrong_limit_is_explained_at_its_field_under_a_heading_with_units(page):
    edit_limits(page)
    problems = {
        "elbow peak limit": ("0", "It must be above 0."),
        "elbow scale": ("9", "The settings allow at most 3."),
        "wrist_bend peak limit": ("", "Enter a number, at most 25 Nm."),
        "Force limit": ("ten", "Enter a plain number, such as 60.5."),
    }
    for name, (text, _) in problems.items():
        page.get_by_label(name).fill(text)
    button(page, "Apply…").click()
    for name, (_, problem) in problems.items():
        expect(page.get_by_label(name)).to_have_accessible_description(problem)
    expect(page.locator("#question")).to_be_hidden()
    for heading in page.locator("#limits-fields th").all_inner_texts()[1:]:
        assert re.search(r"\((Nm|.)\)$", heading)


def test_under_a_profile_the_limits_and_the_operator_see_what_is_in_force(page):
    visit(page, "Limits")
    scale = page.locator("#limits-in-force tr", has_text="elbow").locator("td").nth(1)
    expect(scale).to_have_text("1")
    button(page, "Start").click()
    agree(page)
    expect(scale).to_have_text("4 usually 1")
    expect(page.locator("#limits-in-force")).to_contain_text("(N): 80 usually none")
    page.get_by_role("link", name="Operator").click()
    expect(page.locator("#in-force")).to_contain_text(re.compile(r"sanding”, \d+ s left.*4 times"))
    button(page, "Stop").click()
    visit(page, "Limits")
    expect(scale).to_have_text("1")


def test_enter_keeps_a_mark_and_a_second_tab_cannot_erase_it_unseen(page, http):
    event = stop_by_command(http)
    first, second = (open_event(tab, event) for tab in (page, another_tab(page)))
    second.get_by_label("Note").fill("I leaned on it")
    expect(first.get_by_role("radio", name="Not marked")).to_be_checked()
    first.get_by_role("radio", name="False").check()
    first.get_by_label("Note").fill("the hose")
    first.get_by_label("Note").press("Enter")
    until(lambda: mark_of(http, event)[1])
    assert mark_of(http, event) == ("false", "the hose")

    second.get_by_role("radio", name="Real").check()
    expect(second).to_contain_text("someone else has marked it false, with the note “the hose”")
    assert mark_of(http, event) == ("false", "the hose")
    button(second, "Replace it with mine").click()
    expect(first.get_by_label("Note")).to_have_value("I leaned on it")
    assert mark_of(http, event) == ("real", "I leaned on it")


def test_a_change_can_be_found_behind_many_resets_and_each_row_names_its_event(page, http):
    http.put("/v1/thresholds", json=scaled(http, 1.25))
    for _ in range(PAGE // 2 + 1):
        event = stop_by_command(http)
        http.post("/v1/reset")
    http.put("/v1/profile", json={"name": "sanding", "seconds": 0.1})
    visit(page, "Audit")
    rows, change = page.locator("#audit tbody tr"), "elbow scale: 1 → 1.25"
    expect(page.locator("#audit")).to_contain_text(re.compile("Profile ended.*Its time was up"))
    for what in ("Stop", "Reset"):
        expect(page.locator("#audit")).to_contain_text(f"{what}#{event['id']}")
    expect(page.locator("#audit")).not_to_contain_text(change)
    button(page, "Older").click()
    expect(page.locator("#audit")).to_contain_text(change)
    button(page, "Newer").click()
    expect(page.locator("#audit")).to_contain_text("Profile ended")
    page.get_by_label("What").select_option("thresholds")
    expect(rows.first).to_contain_text(change)


def test_events_are_filtered_by_mark_and_by_date(page, http):
    marked, unmarked = stop_by_command(http), stop_by_command(http)
    http.put(f"/v1/events/{marked['id']}/verdict", json={"verdict": "false"})
    visit(page, "Events")
    filters, newest = page.locator("#event-filters"), page.locator("#events .link").first
    filters.get_by_label("Kind").select_option("fault")
    expect(newest).to_have_text(f"#{unmarked['id']}")
    filters.get_by_label("Mark").select_option("false")
    expect(newest).to_have_text(f"#{marked['id']}")
    day = datetime.datetime.fromisoformat(marked["time"]).astimezone().date()
    filters.get_by_label("To", exact=True).fill(str(day - datetime.timedelta(days=1)))
    expect(page.locator("#events")).to_contain_text("There is nothing to show.")
    filters.get_by_label("To", exact=True).fill(str(day))
    expect(newest).to_have_text(f"#{marked['id']}")


def test_a_false_stop_is_studied_taught_away_and_brought_back(page, http):
    real = collision_from(http, "push")
    http.put(f"/v1/events/{real['id']}/verdict", json={"verdict": "real"})
    make_watching(http)
    # Or the two would share a recording, and be taught as one.
    page.wait_for_timeout(2000)
    snag, untaught = collision_from(http, "snag"), calibration_of(http)

    dialog = open_event(page, snag)
    tripped = dialog.locator(".u-series", has_text="threshold that tripped").locator(".u-value")
    expect(tripped).to_contain_text(f"{snag['threshold_nm']:.2f}")
    whole = dialog.locator(".span").inner_text()
    button(dialog, "Zoom in").click()
    expect(dialog.locator(".span")).not_to_have_text(whole)

    dialog.get_by_role("radio", name="False").check()
    button(dialog, "Teach it away…").click()
    expect(dialog).to_contain_text(re.compile(r"Cost: [12]\d\sN.*marked real"), timeout=90_000)
    expect(dialog.get_by_title(f"Open event {real['id']}", exact=True)).to_be_visible()
    assert calibration_of(http) == untaught
    button(dialog, "Apply").click()
    expect(dialog).to_contain_text("It is taught away")
    again = http.post(f"/v1/events/{snag['id']}/teach").json()
    assert again == {"detail": "The calibration in force does not stop the arm for this."}

    page.reload()
    button(open_event(page, snag), "Undo").click()
    expect(dialog).to_contain_text("The teaching has been undone.")
    assert calibration_of(http) == untaught


def test_a_preview_tells_of_a_stop_at_once_of_what_it_left_out_and_of_late_stops(page, http):
    def replay_only_the_newest(route):
        route.continue_(url=f"{route.request.url}?recordings=1")

    low = http.get("/v1/thresholds").json()
    low["joints"]["elbow"]["peak_nm"] = 1
    older = recorded_stop(http, "torque_limit", lambda: http.put("/v1/thresholds", json=low))
    http.delete("/v1/thresholds")
    make_watching(http)
    page.route("**/preview", replay_only_the_newest)
    answer, limit = page.locator("#limits-answer"), page.get_by_label("elbow peak limit")
    edit_limits(page)
    limit.fill("1")
    button(page, "Preview").click()
    expect(answer).to_contain_text("The arm would stop at once. elbow gave")
    button(page, "Apply…").click()
    expect(page.locator("#question")).to_contain_text("The arm would stop at once. elbow gives")
    newer = recorded_stop(http, "torque_limit", lambda: agree(page))

    button(page, "Change…").click()
    limit.fill("60")
    button(page, "Preview").click()
    expect(answer).to_contain_text(re.compile(f"#{newer['id']} .*vanishes may in truth only come"))
    expect(answer).to_contain_text(re.compile(f"Left out: .*#{older['id']} .*is older"))
    expect(open_event(page, newer)).to_contain_text("peak limit that tripped")


def test_the_stopping_force_is_plotted_with_its_ceiling_live_and_in_an_event(page, http):
    readout = re.compile(r"stopping force\d+\.\d\d\sNceiling140\.00\sN")
    visit(page, "Signals")
    expect(page.locator("#live-charts .uplot", has_text="Stopping force")).to_contain_text(readout)
    visit(page, "Shift")
    expect(page.locator("#shift-force")).to_contain_text(re.compile(r"Its worst was \d+\sN, with"))
    dialog = open_event(page, collision_from(http, "push"))
    expect(dialog.locator(".uplot", has_text="Stopping force")).to_contain_text(readout)
    expect(dialog.locator("#event-facts")).to_contain_text(re.compile(r"Stopping force then\d+\sN"))
