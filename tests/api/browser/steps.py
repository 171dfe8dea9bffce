"""What a user does, in a word."""

from playwright.sync_api import expect

from tests.api.support import make_watching
from tests.live.rig import until

PHONE, DESKTOP = {"width": 360, "height": 640}, {"width": 1200, "height": 800}
ENGINEER_PAGES = ("Signals", "Events", "Shift", "Trend", "Limits", "Audit")


# A radio button is pressed by its label.
SMALL_TARGETS = """() => [...document.querySelectorAll("a, button, input, select, summary")]
    .map((one) => (one.type === "radio" ? one.closest("label") : one))
    .map((one) => [one.outerHTML.slice(0, 80), one.getBoundingClientRect()])
    .filter(([, { width, height }]) => width > 0 && Math.min(width, height) < 43.99)
    .map(([html]) => html)"""


def small_targets(page):
    return page.evaluate(SMALL_TARGETS)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def sign_in(page, demo):
    page.goto(demo.address)
    expect(page.locator("#who")).to_contain_text("Signed in")
    expect(page.locator("#robot")).to_have_text("demo")
    return page


def agree(page):
    page.locator("#question-yes").click()


def visit(page, name):
    if page.locator("#engineer-tabs").is_hidden():
        page.get_by_role("link", name="Engineer").click()
    page.get_by_role("link", name=name).click()


def open_event(page, event):
    visit(page, "Events")
    page.locator("#events").get_by_title(f"Open event {event['id']}", exact=True).click()
    expect(page.locator("#event-message")).not_to_be_empty()
    return page.locator("#event")


def another_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url.partition("#")[0], wait_until="commit")
    return tab


def expect_state(page, word):
    expect(page.locator("#state")).to_have_text(word)


def status(http):
    return http.get("/v1/status").json()


def newest_event(http, **filters):
    found = http.get("/v1/events", params={"limit": 1, **filters}).json()["events"]
    return found[0] if found else None


def stop_by_command(http):
    after = (newest_event(http) or {"id": 0})["id"]
    http.post("/v1/stop")
    return until(lambda: newest_event(http, kind="fault", after=after))


def halt(http):
    event = stop_by_command(http)
    until(lambda: http.get(f"/v1/events/{event['id']}").json()["halt_s"] is not None)
    return event


def halt_between_stations(http):
    """At a station, a part of a force would be taken for the work."""

    def has_halted_there():
        make_watching(http)
        until(lambda: status(http)["station"] is None)
        event = halt(http)
        return status(http)["station"] is None and event

    return until(has_halted_there)


def recorded_stop(http, kind, provoke):
    """Return the event that `provoke` causes, once it has its recording."""
    after = (newest_event(http) or {"id": 0})["id"]
    provoke()

    def recorded():
        event = newest_event(http, kind=kind, after=after)
        return event and event["has_recording"] and event

    return until(recorded, "a recording")


def collision_from(http, demo_button):
    return recorded_stop(http, "collision", lambda: http.post(f"/v1/demo/{demo_button}"))
