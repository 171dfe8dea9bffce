"""The dashboard of `torquewatch run`, in shadow mode, on an arm with an awkward name."""

import os
import signal

from playwright.sync_api import expect

from tests.api.browser.steps import agree, button, expect_state, open_event, visit
from tests.api.support import SETTINGS, recorded_collision, state_of
from tests.live.rig import TOKEN, until
from torquewatch.config.robots import read_urdf

MARKUP = "<img src=x onerror=alert(1)>"


def test_markup_stays_text_a_shadow_run_is_summed_up_and_lost_contact_shows(make_cell, stranger):
    escaped = MARKUP.replace("<", "&lt;").replace(">", "&gt;")
    cell = make_cell(settings=SETTINGS, urdf=read_urdf("demo").replace('"elbow"', f'"{escaped}"'))
    cell.device.set(obeys=False)
    page = stranger
    with cell.start("--shadow").connect() as http:
        page.goto(str(http.base_url))
        expect(page.locator("#notices")).to_contain_text("nothing stops the arm, not even Stop")
        expect(page.locator("#demo")).to_be_hidden()
        button(page, "Sign in").click()
        expect(page.locator("#token-hint")).to_contain_text("Whoever set the cell up")
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_label("Your name").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#who")).to_contain_text(MARKUP)
        until(lambda: state_of(http) == "watching")
        event = recorded_collision(http, cell.device)

    visit(page, "Shift")
    expect(page.locator("#readiness")).to_contain_text("not ready to go live")
    expect(page.locator("#shift-places")).to_contain_text(f"#{event['id']}")
    dialog = open_event(page, event)
    dialog.get_by_label("Note").fill(MARKUP)
    dialog.get_by_role("radio", name="Real").check()
    expect(dialog).to_contain_text("Saved as real.")
    button(dialog, "Close").click()
    for name in ("Events", "Signals", "Audit", "Limits"):
        visit(page, name)
        expect(page.locator(f"#{name.lower()}-view")).to_contain_text(MARKUP)
    button(page, "Start").click()
    expect(page.locator("#question")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    agree(page)

    for pid, word in ((cell.service_pid, "NO CONTACT"), (cell.process.pid, "UNKNOWN")):
        os.kill(pid, signal.SIGSTOP)
        try:
            expect_state(page, word)
        finally:
            os.kill(pid, signal.SIGCONT)
    expect_state(page, "SHADOW")
