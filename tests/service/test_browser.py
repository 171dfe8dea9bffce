"""The dashboard, in Chromium."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.live.rig import PATIENCE_S, TOKEN
from tests.service.conftest import program
from tests.service.support import SETTINGS, recorded_collision
from torquewatch.config.robots import read_urdf

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        opened, errors, hosts = browser.new_page(), [], set()
        opened.on("pageerror", errors.append)
        opened.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield opened
        browser.close()
    assert errors == []
    assert len(hosts) == 1


def test_an_operator_pushes_the_demo_arm_studies_the_stop_and_resets(start_demo, page):
    _, address, http = start_demo(token="")
    page.goto(address)
    state = page.locator("#state")
    page.get_by_text("Push the arm").click()
    expect(state).to_have_text("STOPPED")
    assert "token" not in page.url

    page.locator("#kind").select_option("collision")
    expect(page.locator("#events .tag").first).to_have_text("collision")
    page.locator("#events button").first.click()
    expect(page.locator("#event-message")).to_contain_text("off its predicted torque")
    expect(page.locator("#event-plots canvas")).to_have_count(15)
    page.get_by_text("Mark real").click()
    expect(page.locator("#event-facts")).to_contain_text("Marked real")
    page.get_by_text("Close").click()

    for scale in page.get_by_label(re.compile(" scale$")).all():
        scale.fill("3")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#forecasts")).to_contain_text("ms later")
    assert http.get("/v1/thresholds").json()["joints"]["elbow"]["scale"] == 1
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#audit")).to_contain_text("elbow scale 1 → 3")
    assert http.get("/v1/thresholds").json()["joints"]["elbow"]["scale"] == 3
    expect(state).to_have_text("STOPPED")

    page.get_by_role("button", name="Reset").click()
    expect(state).to_have_text("WATCHING")
    page.get_by_text("Cut or mend the cable").click()
    expect(page.locator("#cause")).to_contain_text("missing from elbow")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#answer")).to_contain_text("The cause lasts")


def test_markup_stays_text_and_lost_contact_shows(make_cell, page):
    escaped = MARKUP.replace("<", "&lt;").replace(">", "&gt;")
    urdf = read_urdf("demo").replace('"elbow"', f'"{escaped}"')
    cell = make_cell(settings=SETTINGS, urdf=urdf).start_moving()
    with cell.connect() as http:
        event = recorded_collision(http, cell.device)
        http.put(f"/v1/events/{event['id']}/verdict", json={"verdict": None, "note": MARKUP})
        page.goto(str(http.base_url))
    for place in ("#live-plots", "#threshold-rows", "#events", "#audit"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    expect(page.locator("#demo")).to_be_hidden()

    page.get_by_role("button", name="Reset").click()
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_text("Done", exact=True).click()
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#state")).to_have_text("WATCHING")

    for pid, word in ((cell.service_pid, "NO CONTACT"), (cell.process.pid, "UNKNOWN")):
        os.kill(pid, signal.SIGSTOP)
        try:
            expect(page.locator("#state")).to_have_text(word)
        finally:
            os.kill(pid, signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("STOPPED")
