"""The watcher's latency while its service is under load, their memory, and the cost of a page."""

import contextlib
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.latency import SECONDS, datagrams, echo_trips, round_trips, show_ratios
from benchmarks.running import Running, free_port
from benchmarks.workload import Workload
from torquewatch.api.store import events
from torquewatch.api.store.database import connect
from torquewatch.link import Entry
from torquewatch.records import Event, EventKind

DASHBOARDS = 5
ROUTES = ("v1/status", "metrics", "v1/events")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HIT = Event(0, EventKind.COLLISION, "collision", 1.0, 1.4, "j", "l", 1.0, 9.0, 4.0, None, "A hit.")


@contextlib.contextmanager
def dashboards(address: str) -> Iterator[None]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for _ in range(DASHBOARDS):
            (page := browser.new_page()).goto(f"{address}#signals")
            page.wait_for_selector("#live-charts canvas")
        yield


def under_load(work: Workload) -> None:
    print(f"Sample to permit with wrk on {', '.join(ROUTES)} and {DASHBOARDS} dashboards open")
    if not (shutil.which("wrk") and shutil.which("chromium")):
        print("  Not measured: it needs wrk and chromium.")
        return
    port, stream = free_port(), datagrams(work)
    with (
        contextlib.closing(Running(work, f"udp://127.0.0.1:{port}")) as run,
        dashboards(run.address),
    ):
        flags = ["wrk", "-t1", "-c8", f"-d{2 * SECONDS + 4}s"]
        loads = [
            subprocess.Popen([*flags, run.address + route], stdout=subprocess.PIPE, text=True)
            for route in ROUTES
        ]
        round_trips(stream, port, run.permits, 2)
        watched = round_trips(stream, port, run.permits, SECONDS)
        state, sizes = run.status.state, (run.resident_mb, run.service_mb)
        # The dashboards and wrk go on meanwhile, though the watcher has no samples.
        bare = echo_trips(work, SECONDS)
        rates = [re.search(r"Requests/sec:\s*(\S+)", load.communicate()[0]) for load in loads]
    show_ratios(watched, bare, (("p99", 0.99, 3),))
    print(f"  {sum(float(rate[1]) for rate in rates):.0f} requests a second, {state}")
    print(f"  Watcher {sizes[0]:.0f} MB + service {sizes[1]:.0f} = {sum(sizes):.0f} (target 350)")


def paging(work: Workload) -> None:
    queries = ("", "?kind=fault", "?before=500")
    medians, stored = [], 0
    with contextlib.closing(Running(work, f"udp://127.0.0.1:{free_port()}")) as run:
        http = httpx.Client(base_url=run.address, trust_env=False)
        for count in (1000, 100_000):
            # Faults are the oldest hundred, so that a scan would have far to go.
            kinds = [EventKind.FAULT if k < 100 else HIT.kind for k in range(count)]
            added = (replace(HIT, number=k, kind=kinds[k]) for k in range(stored, count))
            with contextlib.closing(connect(run.folder / "events.db")) as db, db:
                events.add(db, "earlier", (Entry(0, time.time(), one) for one in added), {})
            medians.append([_median_s(http, f"v1/events{query}") for query in queries])
            stored = count
    print("A page of 50 events with 100,000 stored, beside 1,000")
    for query, (few, many) in zip(queries, np.transpose(medians) * 1000, strict=True):
        print(f"  /v1/events{query:<12}{many:5.2f} ms, {few:5.2f} ms: {many / few:.2f} (target 2)")


def _median_s(http: httpx.Client, route: str) -> float:
    assert len(http.get(route).json()["events"]) == 50
    return statistics.median(http.get(route).elapsed.total_seconds() for _ in range(300))


def main(work: Workload) -> None:
    under_load(work)
    paging(work)


if __name__ == "__main__":
    main(Workload())
