"""The console in Chromium, on a large server: how soon it shows things, and what open pages cost the API."""

import itertools
import random
import re
import shutil
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.request import ProxyHandler, Request, build_opener

from playwright.sync_api import BrowserContext, Page, sync_playwright

from benchmarks import console_site
from benchmarks.measuring import compare, figure, seconds
from benchmarks.simulated import Simulated
from tests.support.chromium import launch

OPEN_PAGES, API_FOR_S, CHANGES = 20, 3, 10
_PAGES = {
    "Clusters": "clusters",
    "Tasks": "tasks",
    "Runs": "runs",
    "Virtual clusters": "clusters/default/virtual-clusters",
    "Queue": "clusters/default/jobs",
    "Timeline": "clusters/default/timeline",
    "Usage": "usage",
    "Audit log": "admin/audit-log",
    "Task Resource Configuration": "tasks/task-0/configuration",
    "A run": "tasks/task-0/runs/1",
}
_FIRST_PAINT = """new Promise((done) => new PerformanceObserver((seen) => {
  for (const entry of seen.getEntriesByName("first-contentful-paint")) done(entry.startTime);
}).observe({ type: "paint", buffered: true }))"""
_SHOWN = """(text) => { window.shown = new Promise((done) => new MutationObserver((_, watcher) => {
  if (!document.body.textContent.includes(text)) return;
  watcher.disconnect();
  requestAnimationFrame(() => done(Date.now()));
}).observe(document.body, { subtree: true, childList: true, characterData: true })); }"""

_names = (f"changed-{number:04}" for number in itertools.count())
_priorities = itertools.count(1)


def _url(system: Simulated, path: str) -> str:
    return f"{system.address}/console/w/default/{path}"


def _first_content_ms(page: Page, url: str) -> float:
    """All of a page's content is in its HTML, so this is the later of its first paint and the end of parsing."""
    assert page.goto(url).ok
    parsed_ms = page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd")
    return float(max(page.evaluate(_FIRST_PAINT), parsed_ms))


def _until_shown_ms(page: Page, change: Callable[[str], object]) -> float:
    page.evaluate(_SHOWN, name := next(_names))
    time.sleep(random.random() / 2)
    began = time.time()
    change(name)
    return float(page.evaluate("window.shown") - 1000 * began)


def _changes(system: Simulated, page: Page, beside: str = "") -> None:
    client = system.client
    for what, change in {
        "Virtual clusters": lambda name: client.create_virtual_cluster(name, {}),
        "Queue": lambda name: client.submit_job(
            f"sleep 1 {name}", virtual_cluster_id="team0", replica_sets={"a": 2}, priority=next(_priorities)
        ),
    }.items():
        page.goto(_url(system, _PAGES[what]))
        times = [_until_shown_ms(page, change) for _ in range(CHANGES)]
        figure(f"Console: a change on {what}{beside}", _spread(times))


def _api_ms(system: Simulated) -> float:
    """One client that submits, reads, lists and stops jobs with no pause: the mean time of a call."""
    client, began, calls = system.client, time.perf_counter(), 0
    while time.perf_counter() - began < API_FOR_S:
        job_id = client.submit_job("sleep 1", hold=True).submission_id
        client.get_job(job_id), client.list_jobs(limit=10), client.stop_job(job_id)
        calls += 4
    return 1000 * (time.perf_counter() - began) / calls


def _compare_api(system: Simulated, where: str, show: Callable[[bool], object]) -> None:
    def api_ms(is_open: bool) -> float:
        show(is_open)
        time.sleep(1.5)
        return _api_ms(system)

    sides = partial(api_ms, False), partial(api_ms, True)
    compare("Console: an API call with no page open", f"{OPEN_PAGES} {where}", *sides, pairs=8, unit="ms", warm_up=0)


def _distant_pages(system: Simulated, context: BrowserContext) -> None:
    """Only the requests that open pages make, as when the browsers are on other machines."""
    (cookie,) = context.cookies()
    headers = {"cookie": f"{cookie['name']}={cookie['value']}", "x-rayplex-console": "refresh"}
    shown, over = threading.Event(), threading.Event()

    def refresh(path: str) -> None:
        pause_s = random.random()
        while not over.wait(pause_s):
            pause_s = 0.4
            if shown.is_set():
                with build_opener(ProxyHandler({})).open(Request(_url(system, path), headers=headers)) as response:
                    least_s = re.search(rb'data-refresh-s="(\d+)"', response.read())[1]
                    pause_s = max(float(least_s), float(response.headers["x-refresh-in"]))

    with ThreadPoolExecutor(OPEN_PAGES) as pool:
        ends = pool.map(refresh, itertools.islice(itertools.cycle(_PAGES.values()), OPEN_PAGES))
        try:
            _compare_api(system, "on other machines", lambda is_open: shown.set() if is_open else shown.clear())
        finally:
            over.set()
        list(ends)


def _open_pages(system: Simulated, context: BrowserContext, page: Page) -> None:
    pages = [context.new_page() for _ in range(OPEN_PAGES)]
    for each, path in zip(pages, itertools.cycle(_PAGES.values())):
        each.goto(_url(system, path))

    def show(is_open: bool) -> None:
        """A page that takes itself for hidden sends nothing, which is quicker than closing and opening it."""
        for each in pages:
            each.evaluate(
                "(value) => { Object.defineProperty(document, 'hidden', { value, configurable: true }) }", not is_open
            )

    _compare_api(system, "in Chromium on this machine", show)
    show(True)
    _changes(system, page, f", beside {OPEN_PAGES} open pages")


def _spread(times_ms: list[float]) -> str:
    return f"{statistics.median(times_ms):.0f} ms, at most {max(times_ms):.0f}"


def run() -> None:
    with Simulated(console_site.NODES) as system:
        console_site.furnish(system)
        while any(each.status != "READY" for each in system.client.list_clusters()):
            time.sleep(0.2)
        with sync_playwright() as playwright:
            context = launch(playwright, shutil.which("chromium")).new_context(viewport={"width": 1440, "height": 900})
            page = context.new_page()
            cold_ms = _first_content_ms(page, system.client.get_console_link())
            figure("Console: first content, from the first link after a start", f"{cold_ms:.0f} ms")
            for what, path in _PAGES.items():
                times = [_first_content_ms(page, _url(system, path)) for _ in range(5)]
                figure(f"Console: first content of {what}", _spread(times))
            large, small = (_url(system, f"tasks/task-0/runs/{number}") for number in console_site.LOG_BYTES)
            opening = (partial(_first_content_ms, page, each) for each in (large, small))
            compare("Console: opening a log of 100 MB", "1 kB", *opening, pairs=15, unit="ms")
            figure("Console: searching all of it", f"{seconds(lambda: page.goto(large + '?q=absent')):.2f} s")
            _changes(system, page)
            page.goto("about:blank")
            _distant_pages(system, context)
            _open_pages(system, context, page)
