"""Limits, events, the audit trail, and teaching."""

import datetime
import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.api.browser.steps import (
    agree,
    another_tab,
    button,
    collision_from,
    halt_between_stations,
    open_event,
    recorded_stop,
    sign_in,
    status,
    stop_by_command,
    visit,
)
from tests.api.support import make_watching, scaled
from tests.live.rig import until
from torquewatch.config.calibration import parse_calibration
from torquewatch.config.calibration_taught import taught_of, with_taught

PAGE = 20


def edit_limits(page):
    visit(page, "Limits")
    button(page, "Change…").click()


def mark_of(http, event):
    stored = http.get(f"/v1/events/{event['id']}").json()
    return stored["verdict"], stored["note"]


def replay_only_the_newest(page):
    page.route("**/preview", lambda route: route.continue_(url=f"{route.request.url}?recordings=1"))


def taught_numbers(http):
    return [one["number"] for one in http.get("/v1/sensitivity").json()["places"] if one["number"]]


def with_two_more_places(text):
    """Return the calibration as if two more stops had been taught away, further along."""
    calibration = parse_calibration(text, "taught")
    last = (taught := taught_of(calibration))[-1]

    def moved(k):
        centre = [last.region.centre[0] + k, *last.region.centre[1:]]
        region = replace(last.region, centre=centre)
        cells = [replace(cell, q=[cell.q[0] + k, *cell.q[1:]]) for cell in last.cells]
        return replace(last, number=last.number + k, t_s=last.t_s + k, region=region, cells=cells)

    return with_taught(calibration, [*taught, moved(1), moved(2)]).signed()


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


def test_a_change_is_shown_in_newtons_and_against_the_settings_while_it_is_in_force(page, http):
    shown, answer = page.locator("#limits-in-force"), page.locator("#limits-answer")
    edit_limits(page)
    page.get_by_label("elbow scale").fill("2")
    button(page, "Apply…").click()
    usual_n = http.get("/v1/sensitivity").json()["steady_n"]
    squeeze = page.locator("#question tr", has_text="slow squeeze").locator("td")
    old, new = f"{usual_n:.0f} N", f"{usual_n:.0f} to {2 * usual_n:.0f} N"
    expect(squeeze).to_have_text([re.compile("squeeze"), old, new, "looser"])
    agree(page)
    expect(shown).to_contain_text(
        re.compile("1 value differs from the settings.*elbow2 settings: 1")
    )
    expect(answer).to_have_text("The change is in force.")
    http.delete("/v1/thresholds")
    expect(shown).to_contain_text("No value has been changed")
    expect(answer).to_be_empty()


def test_a_stale_tab_is_refused_on_record_and_keeps_what_was_typed(page, http):
    edit_limits(page)
    page.get_by_label("Force limit").fill("70")
    http.put("/v1/thresholds", json=scaled(http, 1.5))
    button(page, "Apply…").click()
    agree(page)
    expect(page.locator("#limits-answer")).to_contain_text("Someone else has changed them")
    expect(page.get_by_label("Force limit")).to_have_value("70")
    expect(page.get_by_label("elbow scale")).to_have_value("1.5")
    visit(page, "Audit")
    page.get_by_label("What").select_option("thresholds")
    expect(page.locator("#audit tbody tr").first).to_contain_text("Refused. The thresholds have")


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

    expect(first).to_contain_text("Saved as false.")
    second.get_by_role("radio", name="Real").click()
    expect(second).to_contain_text("someone else has marked it false, with the note “the hose”")
    assert mark_of(http, event) == ("false", "the hose")
    button(second, "Replace it with mine").click()
    expect(first.get_by_label("Note")).to_have_value("I leaned on it")
    assert mark_of(http, event) == ("real", "I leaned on it")
    expect(first).not_to_contain_text("Saved as")
    rows = http.get("/v1/audit", params={"kind": "verdict", "event": event["id"]}).json()["actions"]
    assert [bool(row["refusal"]) for row in rows[:2]] == [False, True]


def test_a_note_outlasts_closing_and_a_failed_save_and_only_a_stored_mark_is_shown(page, http):
    event = stop_by_command(http)
    dialog = open_event(page, event)
    dialog.get_by_label("Note").fill("the hose")
    button(dialog, "Close").click()
    expect(page.locator("#events tbody tr", has_text=f"#{event['id']}")).to_contain_text("the hose")

    page.route("**/verdict", lambda route: route.abort())
    open_event(page, event).get_by_role("radio", name="Real").click()
    expect(dialog).to_contain_text("Outcome unknown")
    expect(dialog.get_by_role("radio", name="Not marked")).to_be_checked()
    dialog.get_by_label("Note").fill("the new hose")
    page.keyboard.press("Escape")
    expect(page.locator("#answer")).to_contain_text(f"The note on #{event['id']} is not saved")
    page.unroute_all()
    page.reload()
    expect(open_event(page, event).get_by_label("Note")).to_have_value("the new hose")
    expect(dialog).to_contain_text("The note is not saved yet.")
    assert mark_of(http, event) == (None, "the hose")
    page.goto("about:blank")
    until(lambda: mark_of(http, event) == (None, "the new hose"))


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
    page.get_by_label("What").select_option("")
    number = page.locator("#audit-filters").get_by_label("Event")
    for typed, found in (("four", "Enter an event"), (f" #{event['id']}", f"Stop#{event['id']}")):
        number.fill(typed)
        number.blur()
        expect(page.locator("#audit")).to_contain_text(found)
    expect(page.locator("#audit")).not_to_contain_text("Profile ended")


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


def test_a_false_stop_is_studied_taught_away_previewed_and_brought_back(page, http):
    real = collision_from(http, "push")
    http.put(f"/v1/events/{real['id']}/verdict", json={"verdict": "real"})
    make_watching(http)
    # Or the two would share a recording, and be taught as one.
    page.wait_for_timeout(2000)
    snag, untaught = collision_from(http, "snag"), calibration_of(http)

    dialog = open_event(page, snag)
    tripped = dialog.locator(".u-series", has_text="threshold that tripped").locator(".u-value")
    expect(tripped).to_contain_text(f"{snag['threshold_nm']:.2f}")
    for name in ("Predicted", "Measured"):
        torque = f"{snag[f'{name.lower()}_nm']:.2f} Nm"
        expect(dialog.locator("#event-facts")).to_contain_text(f"{name}{torque}")
        expect(dialog.locator(".u-series", has_text=name.lower())).to_contain_text(torque)
    times = re.compile(rf"Time[^T]*\d:\d\d:\d\d.*Time in its recording{snag['start_s']:.3f}\ss")
    expect(dialog.locator("#event-facts")).to_contain_text(times)
    whole = dialog.locator(".span").inner_text()
    button(dialog, "Zoom in").click()
    expect(dialog.locator(".span")).not_to_have_text(whole)

    dialog.get_by_role("radio", name="False").check()
    button(dialog, "Teach it away…").click()
    expect(dialog).to_contain_text(re.compile(r"Cost: [12]\d\sN.*marked real"), timeout=90_000)
    expect(dialog.get_by_title(f"Open event {real['id']}", exact=True)).to_be_visible()
    assert calibration_of(http) == untaught
    expect(dialog).to_contain_text(re.compile(r"At the new taught place \d+\d+\sN\d+\sNlooser"))
    with page.expect_request("**/calibration?*") as applied:
        button(dialog, "Apply").click()
    expect(dialog).to_contain_text("It is taught away")
    again = http.post(f"/v1/events/{snag['id']}/teach").json()
    assert again == {"detail": "The calibration in force does not stop the arm for this."}

    page.reload()
    replay_only_the_newest(page)
    edit_limits(page)
    button(page, "Preview").click()
    fate = page.locator("#limits-answer li", has_text=f"#{snag['id']} ")
    expect(fate).to_contain_text("would vanish")

    own = taught_numbers(http)
    http.put("/v1/calibration", content=with_two_more_places(applied.value.post_data))
    expect(page.locator("#limits-answer")).to_be_empty()
    second, third = own[-1] + 1, own[-1] + 2
    button(page, f"Remove taught place {second}").click()
    expect(page.locator("#question")).to_contain_text("tighter")
    agree(page)
    expect(page.locator("#taught li")).to_have_count(len(own) + 1)
    assert taught_numbers(http) == [*own, third]
    button(page, "Back to the previous…").click()
    comes_back = re.compile(rf"This loosens.*place {second} at .* m(\d+)\sN(?!\1\s)\d+\sNlooser")
    expect(page.locator("#question")).to_contain_text(comes_back)
    button(page.locator("#question"), "Cancel").click()

    open_event(page, snag).get_by_role("radio", name="Real").click()
    expect(dialog).to_contain_text("marked real, but it is still taught away")
    button(dialog, "Remove the allowance…").click()
    agree(page)
    expect(dialog.locator("#event-teaching")).to_be_hidden()
    assert taught_numbers(http) == [third]
    stale = http.delete("/v1/calibration/taught", params={"number": third, "replaces": untaught})
    unknown = http.delete("/v1/calibration/taught", params={"number": second})
    assert (stale.status_code, unknown.status_code) == (412, 404)
    http.delete("/v1/calibration/taught", params={"number": third})
    assert calibration_of(http) == untaught


def test_a_preview_under_a_profile_tells_of_the_stop_when_the_profile_ends(page, http):
    halt_between_stations(http)
    # Its weight is a force that lasts, wherever the arm stands.
    recorded_stop(http, "payload_change", lambda: http.post("/v1/demo/payload"))
    http.put("/v1/profile", json={"name": "sanding"})
    samples = status(http)["samples"]
    until(lambda: status(http)["samples"] > samples + 500, "a profile in all that is replayed")
    replay_only_the_newest(page)
    edit_limits(page)
    page.get_by_label("Force limit").fill("2")
    button(page, "Preview").click()
    expect(page.locator("#limits-answer")).to_contain_text(
        "would stop when the profile ends. Without the profile sanding: The force on the tool is"
    )


def test_a_preview_tells_of_a_stop_at_once_of_what_it_left_out_and_of_late_stops(page, http):
    low = http.get("/v1/thresholds").json()
    low["joints"]["elbow"]["peak_nm"] = 1
    older = recorded_stop(http, "torque_limit", lambda: http.put("/v1/thresholds", json=low))
    http.delete("/v1/thresholds")
    make_watching(http)
    replay_only_the_newest(page)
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
