"""Takes the manual's pictures of the dashboard, by working the demo as a user would."""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.api.browser.conftest import QUIET
from tests.api.browser.steps import (
    agree,
    button,
    collision_from,
    expect_state,
    open_event,
    recorded_stop,
    status,
    visit,
)
from tests.api.support import Demo, make_watching
from tests.live.rig import client_of, until

DOCS = Path(__file__).parents[3] / "docs"
PHONE_PX, GAP_PX = (390, 800), 24
SETTLE_MS = 800


def picture(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("document.activeElement.blur()")
    page.wait_for_timeout(SETTLE_MS)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def save(image, name):
    image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE).save(DOCS / name)


def mark(http, event, verdict, note=""):
    http.put(f"/v1/events/{event['id']}/verdict", json={"verdict": verdict, "note": note})


def show_a_push_during_the_press(page, http):
    def push():
        until(lambda: (status(http)["station"] or {}).get("name") == "press")
        page.wait_for_timeout(SETTLE_MS)
        http.post("/v1/demo/push")

    event = recorded_stop(http, "collision", push)
    expect(page.locator("#causes")).to_contain_text("Cleared")
    save(picture(page, 1180, 940), "dashboard.png")
    mark(http, event, "real", "A hand in the fixture")
    dialog = open_event(page, event)
    save(picture(page, 1280, 860), "dashboard-event.png")
    button(dialog, "Close").click()
    make_watching(http)


def show_a_shift_with_a_snag(page, http):
    mark(http, snag := collision_from(http, "snag"), "false")
    dialog = open_event(page, snag)
    button(dialog, "Teach it away…").click()
    expect(dialog).to_contain_text("Cost:", timeout=90_000)
    save(picture(page, 1280, 1120), "dashboard-teach.png")
    button(dialog, "Close").click()
    for _ in range(2):
        mark(http, recorded_stop(http, "collision", lambda: make_watching(http)), "false")
    http.post("/v1/demo/snag")
    make_watching(http)
    page.wait_for_timeout(20_000)
    visit(page, "Shift")
    save(picture(page, 1180, 1160), "dashboard-shift.png")


def show_three_phones(page, http):
    page.get_by_role("link", name="Operator").click()
    until(lambda: status(http)["held_kg"])
    phones = [picture(page, *PHONE_PX)]
    collision_from(http, "snag")
    http.post("/v1/demo/snag")
    button(page, "Recovery").click()
    agree(page)
    expect_state(page, "RECOVERY")
    phones.append(picture(page, *PHONE_PX))
    button(page, "End recovery").click()
    make_watching(http)
    until(lambda: status(http)["station"] is None)
    http.post("/v1/demo/payload")
    expect(page.locator("#adopt")).to_have_text(re.compile(r"Adopt \d"))
    phones.append(picture(page, *PHONE_PX))

    pitch = PHONE_PX[0] + GAP_PX
    row = Image.new("RGB", (len(phones) * pitch - GAP_PX, PHONE_PX[1]), "white")
    for place, phone in enumerate(phones):
        row.paste(phone, (place * pitch, 0))
    save(row, "dashboard-phone.png")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Demo(Path(folder), "[black_box]\nbefore_s = 1\nafter_s = 1\n")) as demo,
        sync_playwright() as playwright,
    ):
        address, _, token = demo.address.partition("#token=")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        with client_of(address) as http:
            http.headers["authorization"] = f"Bearer {token}"
            http.delete("/v1/profile")  # Any command ends the demo's story.
            make_watching(http)
            page = browser.new_page(locale="en-GB")
            page.goto(address)
            button(page, "Sign in").click()
            page.get_by_label("Token").fill(token)
            page.get_by_label("Your name").fill("operator")
            page.keyboard.press("Enter")
            show_a_push_during_the_press(page, http)
            show_a_shift_with_a_snag(page, http)
            show_three_phones(page, http)


if __name__ == "__main__":
    main()
