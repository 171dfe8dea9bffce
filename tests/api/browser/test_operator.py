"""The first screen, and the bar that is on every screen."""

import re

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.api.browser.steps import (
    ENGINEER_PAGES,
    PHONE,
    agree,
    another_tab,
    button,
    expect_state,
    halt_between_stations,
    open_event,
    status,
    stop_by_command,
    visit,
)
from tests.api.support import make_watching
from tests.live.rig import until
from torquewatch.cli.control import status_of
from torquewatch.cli.shift import status_lines
from torquewatch.kinematics import joint_frames
from torquewatch.monitor.permit.causes import Cause

# A browser has six connections to a host, for all its tabs.
TABS = 7
# Shortens the page's own timeouts, so that a test need not sit them out.
HURRY = """() => {
    const usual = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = (ms) => usual(Math.min(ms, 1500));
}"""
SKELETON = """async ([robot, q]) => (await import("/static/kinematics.js")).skeleton(robot, q)"""
SHOW_FORCES = """async (snapshots) => {
    const { stoppingForce } = await import("/static/operator/stopping_force.js");
    const texts = () => [...document.querySelectorAll("#force-card p")].map((p) => p.textContent);
    return snapshots.map((snapshot) => (stoppingForce.show(snapshot), texts().join("")));
}"""


def places_of_buttons(page):
    page.evaluate("scrollTo(0, 0)")
    names = ("stop", "reset", "recover", "adopt", "accept-clock")
    return [page.locator(f"#{name}").bounding_box() for name in names]


def test_a_demo_whose_service_is_slow_waits_and_then_prints_an_address_that_signs_in(demo, page):
    before_the_story = demo.wait_for("(?s)(.*)CAN frames")[1]
    assert re.search(r"Waiting for the service.*\nDashboard: \S+#token=\S+", before_the_story)
    expect_state(page, "WATCHING")
    assert "token" not in page.url


def test_the_station_the_held_load_and_the_friction_are_shown_everywhere(page, demo, http, robot):
    at_work = until(lambda: (now := status_of(demo.state)).station and now.held_kg and now)
    said = "\n".join(status_lines(replace(at_work, friction_shares={"elbow": -0.12, "wrist": 0})))
    assert re.search(
        r"At the (pick|press|drop) at .*\n.* holds [01]\.\d\d kg.*\n.*: elbow -12%\.$", said
    )
    expect(page.locator("#running-facts")).to_contain_text(re.compile(r"(0\.9|1\.0)\d\skg"))
    expect(page.locator("#in-force")).to_contain_text(re.compile(r"(Pick|Press|Drop) at \(.*\d"))
    friction = status(http)["friction_adaptation"]
    assert tuple(friction["shares"]) == robot.joints
    assert 0 < max(map(abs, friction["shares"].values())) <= friction["bound"]


def test_the_stopping_force_follows_a_profile(page, http):
    sentence = page.locator("#stopping-force")
    expect(sentence).to_have_text(re.compile(r"^Stops at about \d+\sN"))
    http.put("/v1/profile", json={"name": "sanding"})
    expect(sentence).to_contain_text("since the thresholds have been raised.")


def test_the_stopping_force_rises_at_once_holds_still_and_never_understates(page, http):
    snapshot = http.get("/v1/live").json()
    parts = snapshot["status"]["stopping_force"]

    def at(t, force_n, reason=None, peak_n=None, warning=None):
        told = parts | {"reason": reason, "warning": warning, "sentence": "No force is seen."}
        points = [{"t": t - 0.1, "stopping_force_n": peak_n}]
        return {
            "t": t,
            "points": points,
            "status": {"stopping_force_n": force_n, "stopping_force": told},
        }

    steps = [
        (at(10, 31), "Stops at about 35 N."),
        (at(10.2, 22), "Stops at about 35 N."),
        (at(10.4, 34, "a"), "Stops at about 35 N."),
        (at(10.6, 20, "b", peak_n=71), "Stops at about 75 N, since b."),
        (at(13.4, 41, "c"), "Stops at about 75 N, since b."),
        (at(13.8, 12), "Stops at about 45 N, since c."),
        (at(16.6, 12), "Stops at about 45 N, since c."),
        (at(17, 12), "Stops at about 15 N."),
        (at(17.2, None, warning="Too fast."), "No force is seen.Too fast."),
    ]
    shown = page.evaluate(SHOW_FORCES, [told for told, _ in steps])
    assert [text.replace("\xa0", " ") for text in shown] == [text for _, text in steps]


def test_a_push_is_told_with_its_link_its_force_and_the_next_step(page):
    page.set_viewport_size(PHONE)
    places = places_of_buttons(page)
    page.get_by_text("Push, 45").click()
    expect(page.locator("#causes")).to_contain_text("CollisionCleared")
    what, where, how_hard = page.locator("#stop-facts dd").all_inner_texts()
    assert (what, where in ("hand", "wrist or beyond")) == ("Collision", True)
    force_n = int(re.fullmatch(r"about (\d+)\sN\s+towards \+y", how_hard)[1])
    assert force_n == pytest.approx(45, rel=0.2)
    expect(page.locator("#next-step")).to_have_text(Cause.COLLISION.advice)
    expect(page.locator("#arm .link.touched")).to_have_count(2)
    expect(page.locator("#arm .push-name").last).to_have_text(f"{force_n} N")
    assert places_of_buttons(page) == places
    button(page, "Reset").click()
    expect_state(page, "WATCHING")


def test_a_missing_or_extra_part_heads_the_collision_that_it_explains(page):
    part = {"link": None, "joint": None, "peak_force_n": None, "mass_kg": 2, "lasts": None}

    def with_part(route):
        snapshot = route.fetch().json()
        causes = snapshot["status"]["causes"]
        causes += [collision | part for collision in causes[:1]]
        route.fulfill(json=snapshot)

    page.get_by_text("Push, 45").click()
    expect(page.locator("#causes")).to_contain_text("CollisionCleared")
    page.route("**/v1/live?*", with_part)
    for cause, title in (
        (Cause.EMPTY_PICK, "The pick came up empty"),
        (Cause.PART_LOST, "The part is lost"),
        (Cause.EXTRA_PART, "An extra part"),
    ):
        part["cause"] = cause.name.lower()
        expect(page.locator("#state-line")).to_have_text(f"{title} · the tool")
        expect(page.locator("#stop-facts dd")).to_have_text([title, "the tool", "2.00 kg"])
    page.unroute_all(behavior="ignoreErrors")


def test_the_drawing_has_the_joints_where_the_model_has_them(page, http, robot):
    q = np.random.default_rng(0).uniform(-2, 2, robot.n)
    drawn = page.evaluate(SKELETON, [http.get("/v1/robot").json(), q.tolist()])
    np.testing.assert_allclose(drawn[:-1], joint_frames(robot, q[None])[0, :, :3, 3], atol=1e-9)


def test_each_cause_says_whether_it_lasts_and_the_demo_shows_its_switches(page, http):
    http.post("/v1/stop")
    cable = page.get_by_role("switch", name="Loose cable")
    expect(cable).not_to_be_checked()
    cable.click()
    expect(cable).to_be_checked()
    expect(page.locator("#causes")).to_contain_text(re.compile("operator.*No samplesStill there"))
    expect(page.locator("#state-line")).to_have_text("No samples")
    expect(page.locator("#next-step")).to_have_text(Cause.GAP.advice)
    button(page, "Reset").click()
    expect(page.locator("#answer")).to_contain_text("Not done. The cause lasts")
    cable.click()
    expect(cable).not_to_be_checked()
    expect(page.locator("#causes")).to_contain_text("No samplesCleared")


def test_stop_is_in_view_and_works_scrolled_down_and_under_a_dialog(page, http):
    event = stop_by_command(http)
    make_watching(http)
    page.set_viewport_size(PHONE)
    for name in ENGINEER_PAGES:
        visit(page, name)
        page.locator("footer").scroll_into_view_if_needed()
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], name
    dialog = open_event(page, event)
    button(page, "Stop").click()
    expect_state(page, "STOPPED")
    expect(dialog).to_be_visible()


def test_stop_works_with_many_tabs_open(page, http):
    for tab in [another_tab(page) for _ in range(TABS - 1)]:
        expect(tab.locator("#robot")).to_have_text("demo")
    button(page, "Stop").click()
    until(lambda: status(http)["cause"] == "An operator stopped the arm.")


def test_a_recovery_shows_its_time_its_speed_and_why_it_ended(page, http):
    event, start = halt_between_stations(http), status(http)["q"]
    button(page, "Recovery").click()
    agree(page)
    expect(page.locator("#recovery")).to_have_text(re.compile(r"\d s left, at up to 0.25 m/s"))
    expect(page.locator("#recovery")).to_contain_text("ended, because its time was up")
    assert 0.01 < np.abs(np.subtract(status(http)["q"], start)).max() < 0.25 * 3
    visit(page, "Audit")
    row = page.locator("#audit tbody tr").first
    expect(row).to_contain_text(f"Recovery ended#{event['id']}the watcherIts time was up.")


def test_a_reset_whose_reply_is_lost_or_never_comes_has_an_unknown_outcome(page, http):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    http.post("/v1/stop")
    page.route("**/v1/reset", lose_the_reply)
    button(page, "Reset").click()
    expect(page.locator("#answer")).to_contain_text("Reset: Outcome unknown.")
    expect_state(page, "WATCHING")

    page.evaluate(HURRY)
    held = []
    page.route("**/v1/stop", lambda route: held.append(route))
    button(page, "Stop").click()
    expect(page.locator("#answer")).to_contain_text("Outcome unknown. The service does not answer.")
    held[0].abort()


def test_a_load_is_adopted_by_its_mass_and_then_only_a_reset_is_left(page, http):
    halt_between_stations(http)
    page.get_by_role("switch", name="Extra load").click()
    adopt = page.locator("#adopt")
    expect(adopt).to_have_text(re.compile(r"Adopt 1\.[3-6]\d\skg"))
    adopt.click()
    agree(page)
    expect(page.locator("#state-line")).to_have_text("The payload is adopted. Now reset.")
    expect(page.locator("#stop-facts")).to_contain_text("Load adoptedWherethe tool")
    expect(page.locator("#causes")).not_to_contain_text("Still there")
    assert status(http)["payload"]["mass_kg"] == pytest.approx(1.5, abs=0.25)


def test_a_token_is_checked_at_once_and_the_page_says_who_is_signed_in(stranger, demo, http):
    address, _, token = demo.address.partition("#token=")
    page = stranger
    page.goto(address)
    expect(page.locator("#signed-out")).to_be_visible()
    button(page, "Sign in").click()
    expect(page.locator("#token-hint")).to_contain_text("The demo has printed")
    page.get_by_label("Token").fill("wrong")
    page.get_by_label("Your name").fill("Frühschicht")
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in-problem")).to_have_text("That token is wrong.")
    expect(page.locator("#who")).to_have_text("Sign in")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#who")).to_have_text("Signed in: Frühschicht")

    page.goto(f"{address}#token=stale")
    expect(page.locator("#sign-in-problem")).to_have_text("The token in that address is wrong.")
    button(page, "Stop").click()
    expect_state(page, "STOPPED")
    assert http.get("/v1/audit").json()["actions"][0]["who"] == "Frühschicht from 127.0.0.1"
    button(page, "Sign out").click()
    expect(page.locator("#who")).to_have_text("Sign in")
    page.goto(demo.address)
    expect(page.locator("#who")).to_contain_text("Signed in")
