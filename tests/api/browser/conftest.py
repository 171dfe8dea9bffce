"""One demo and one Chromium, which the dashboard's tests share."""

import contextlib
import os
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.browser.steps import DESKTOP, sign_in
from tests.api.conftest import program
from tests.api.support import Demo, make_watching
from tests.live.rig import PATIENCE_S, client_of, until

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
SETTINGS = """
[black_box]
before_s = 1
after_s = 0.5
[recovery]
max_s = 3
[profiles.sanding]
scale = 4
force_n = 80
max_s = 60
"""
expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield launched
        launched.close()


@pytest.fixture(scope="package")
def demo(tmp_path_factory, browser):
    """Its service is held up at the start, as on a busy machine.

    `first_snapshot` is what a page would have been told while its story ran.
    """
    with contextlib.closing(Demo(tmp_path_factory.mktemp("demo"), SETTINGS)) as running:
        running.wait_for("It found a press")
        (service,) = until(lambda: running.children, "the service")
        os.kill(service, signal.SIGSTOP)
        try:
            running.wait_for("Waiting for the service|CAN frames")
        finally:
            os.kill(service, signal.SIGCONT)
        with client_of(running.address.partition("#")[0]) as client:
            running.first_snapshot = client.get("/v1/live").json()
        yield running


@pytest.fixture
def http(demo):
    """A client of the demo, which is put back as it started."""
    address, _, token = demo.address.partition("#token=")
    with client_of(address) as client:
        client.headers["authorization"] = f"Bearer {token}"
        client.delete("/v1/profile")  # Any command ends the demo's story.
        client.delete("/v1/thresholds")
        for name, is_on in client.get("/v1/live").json()["demo"].items():
            if is_on:
                client.post(f"/v1/demo/{name}")
        places = client.get("/v1/sensitivity").json()["places"]
        if taught := [place["number"] for place in places if place["number"]]:
            client.post("/v1/stop")
            client.delete("/v1/calibration/taught", params={"number": taught})
        client.put("/v1/payload", json={"mass_kg": 0})
        make_watching(client)
        yield client


@contextlib.contextmanager
def first_tab(browser, **options):
    """Its further tabs share its token. No page may fail, or ask a second host for anything."""
    errors, hosts = [], set()
    with browser.new_context(**options) as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        context.on("weberror", lambda failure: errors.append(failure.error))
        context.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield context.new_page()
    assert errors == []
    assert len(hosts) == 1


@pytest.fixture
def stranger(browser):
    """A browser in German that has never been signed in."""
    with first_tab(browser, locale="de-DE") as tab:
        yield tab


@pytest.fixture(scope="package")
def shared_tab(browser):
    with first_tab(browser, locale="en-US") as tab:
        yield tab


@pytest.fixture
def page(shared_tab, demo, http):
    """The address that the demo has printed, freshly opened."""
    shared_tab.set_viewport_size(DESKTOP)
    yield sign_in(shared_tab, demo)
    shared_tab.unroute_all(behavior="ignoreErrors")
    for tab in shared_tab.context.pages[1:]:
        tab.close()
    shared_tab.goto("about:blank")
