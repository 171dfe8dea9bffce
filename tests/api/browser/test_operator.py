"""The first screen, and the bar that is on every screen."""

import contextlib
import re

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

from tests.api.browser.steps import (
    DESKTOP,
    ENGINEER_PAGES,
    PHONE,
    agree,
    another_tab,
    button,
    expect_state,
    halt,
    halt_between_stations,
    open_event,
    small_targets,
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
from torquewatch.monitor.setup.bounds import START_WITH_IT
from torquewatch.watcher.loop import SENDER_IS_BEHIND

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


TAB_GAPS = """() => [...document.querySelectorAll("#engineer-tabs a")]
    .map((tab) => (one => (one.selectNodeContents(tab), one.getBoundingClientRect()))(new Range()))
    .map((word, k, words) => (words[k + 1]?.left ?? innerWidth + 6) - word.right)"""
PLAIN = """async (texts) => texts.map((await import("/static/plain.js")).plain)"""


def tell_page(page, change):
    """From now on the page's snapshots have their status changed by this function."""

    def changed(route):
        snapshot = route.fetch().json()
        change(snapshot["status"])
        route.fulfill(json=snapshot)

    page.route("**/v1/live?*", changed)


def places_of_buttons(page):
    page.evaluate("scrollTo(0, 0)")
    names = ("stop", "reset", "recover", "adopt", "accept-clock")
    return [page.locator(f"#{name}").bounding_box() for name in names]


def test_a_demo_whose_service_is_slow_waits_and_then_prints_an_address_that_signs_in(demo, page):
    before_the_story = demo.wait_for("(?s)(.*)CAN frames")[1]
    assert re.search(r"Waiting for the service.*\nDashboard: \S+#token=\S+", before_the_story)
    expect_state(page, "WATCHING")
    assert "token" not in page.url


def test_the_page_says_what_the_demo_is_showing_until_someone_takes_over(demo, page, http):
    scene = page.locator("#demo-scene")
    page.route("**/v1/live?*", lambda route: route.fulfill(json=demo.first_snapshot))
    expect(scene).to_contain_text(re.compile(r"playing by itself\. .*stops (it|the arm).*take"))
    expect(scene).to_be_in_viewport(ratio=1)
    page.unroute_all(behavior="ignoreErrors")
    expect(scene).to_be_hidden()


def test_a_calibration_that_is_not_ready_and_a_path_that_is_left_are_told(page):
    told = {"calibration_ready": False, "off_the_path": True, "station": None}
    tell_page(page, lambda status: status.update(told))
    expect(page.locator("#notices")).to_contain_text("The calibration is not ready")
    expect(page.locator("#in-force")).to_contain_text("Off the remembered path")
    expect(page.locator("#in-force")).not_to_contain_text("usual thresholds apply")
    told.update(calibration_ready=True, off_the_path=False)
    expect(page.locator("#notices")).to_be_hidden()
    expect(page.locator("#in-force")).not_to_contain_text("Off the remembered path")


def test_the_page_shows_no_path_of_the_gateway_and_no_command(page):
    full = "/var/lib/cell 3/events.db: database or disk is full"
    tell_page(page, lambda status: status.update(store_problem=full))
    expect(page.locator("#notices")).to_have_text(
        "Events cannot be stored: The database: database or disk is full"
    )
    kept = "Nothing arrives on /ur/joint_states at udp://10.0.0.2:7400, at 0.25 m/s."
    paused = "press “Accept the clock”. A slow simulator needs a change of the settings."
    texts = {
        kept: kept,
        SENDER_IS_BEHIND.strip(): f"If the sender only paused its clock, {paused}",
        START_WITH_IT: "If it is right, start the watcher again with it",
        "It has none. Make one with `torquewatch calibrate`.": "It has none.",
        "Remove its cause. Or raise --max-force.": "Remove its cause.",
        "No. state/adjustments.json: cannot write.": "No. The stored file: cannot write.",
        "No: detection.max_threshold_scale allows 3.": "No: the settings allow 3.",
        "It lasts at most 3 s (recovery.max_s).": "It lasts at most 3 s.",
    }
    assert page.evaluate(PLAIN, list(texts)) == list(texts.values())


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
    part = {"link": None, "joint": None, "peak_force_n": None, "lasts": None}

    def with_part(status):
        hit = status["causes"][0]
        status["causes"] = [hit | {"leads": False}, hit | part | {"leads": True}]

    page.get_by_text("Push, 45").click()
    expect(page.locator("#causes")).to_contain_text("CollisionCleared")
    tell_page(page, with_part)
    for cause, title in (
        (Cause.EMPTY_PICK, "The pick came up empty"),
        (Cause.PART_LOST, "The part is lost"),
        (Cause.EXTRA_PART, "An extra part"),
    ):
        part["cause"] = cause.name.lower()
        expect(page.locator("#state-line")).to_have_text(f"{title} · the tool")
        expect(page.locator("#stop-facts dd")).to_have_text([title, "the tool"])


def test_a_hit_after_a_stop_command_leads_also_once_it_has_cleared(page, http):
    halt(http)
    expect(page.locator("#next-step")).to_have_text(Cause.MANUAL_STOP.advice)
    page.get_by_text("Push, 45").click()
    expect(page.locator("#causes li").first).to_contain_text("CollisionCleared")
    expect(page.locator("#next-step")).to_have_text(Cause.COLLISION.advice)
    expect(page.locator("#stop-facts dd").first).to_have_text("Collision")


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
    expect(page.locator("#causes")).to_contain_text(re.compile("No samplesStill there.*operator"))
    expect(page.locator("#state-line")).to_have_text("No samples")
    expect(page.locator("#next-step")).to_have_text(Cause.GAP.advice)
    button(page, "Reset").click()
    expect(page.locator("#answer")).to_contain_text("Not done. The cause lasts")
    button(page, "Recovery").click()
    agree(page)
    expect(page.locator("#answer")).to_contain_text("Recovery: Not done. The cause lasts")
    assert status(http)["recovery_ending"] is None
    cable.click()
    expect(cable).not_to_be_checked()
    expect(page.locator("#causes")).to_contain_text("No samplesCleared")
    expect(page.locator("#recovery")).to_be_empty()


def test_every_control_is_large_enough_for_a_finger(page, http):
    event = stop_by_command(http)
    loaded = {"Events": "#events .link", "Signals": ".chip", "Audit": "#audit .link"}

    def check():
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            assert small_targets(page) == []

    check()
    for name in ENGINEER_PAGES:
        visit(page, name)
        expect(page.locator(".view:visible").locator(loaded.get(name, "h2")).first).to_be_visible()
        check()
    visit(page, "Limits")
    button(page, "Change…").click()
    expect(page.get_by_label("Force limit")).to_be_visible()
    check()
    open_event(page, event)
    page.locator("#who").dispatch_event("click")
    check()


def test_stop_is_in_view_and_works_scrolled_down_and_under_a_dialog(page, http):
    event = stop_by_command(http)
    make_watching(http)
    page.set_viewport_size(PHONE)
    for name in ENGINEER_PAGES:
        visit(page, name)
        page.locator("footer").scroll_into_view_if_needed()
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], name
        assert min(page.evaluate(TAB_GAPS)) >= 10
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

    # Each try is a race with the recovery's 3 s, which a busy machine may lose.
    def is_ended_by_its_button():
        http.post("/v1/recover", json={"seconds": 3})
        with contextlib.suppress(PlaywrightTimeout):
            button(page, "End recovery").click(timeout=3000)
        return until(lambda: status(http)["recovery_ending"]) == "on_request"

    until(is_ended_by_its_button)
    expect(page.locator("#recovery")).to_have_text(
        "The recovery has ended, because someone ended it."
    )
    visit(page, "Audit")
    audit, ended = page.locator("#audit"), f"Recovery ended#{event['id']}"
    expect(audit).to_contain_text(f"{ended}the watcherIts time was up.")
    expect(audit).to_contain_text(f"{ended}the token from 127.0.0.1It was ended on request.")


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


def test_a_load_is_adopted_by_its_mass_and_is_lighter_once_it_is_taken_off(page, http):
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

    page.get_by_role("switch", name="Extra load").click()
    lighter = re.compile(r"1\.[2-7]\d\skg lighter")
    expect(adopt).to_have_text(re.compile(r"Adopt 1\.[2-7]\d\skg less"))
    expect(page.locator("#causes")).to_contain_text(lighter)
    adopt.click()
    expect(page.locator("#question-title")).to_contain_text(lighter)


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
