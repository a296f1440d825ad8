"""Every page, wide and narrow, light and dark. Set CONSOLE_SCREENSHOTS to a folder to get a picture of each."""

import os
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.console.site import ENDPOINTS

NOT_PAGES = ("root", "home", "choose_", "download_", "dashboard")
VIEWS = [(name, {}) for name, each in ENDPOINTS.items() if each.method == "GET" and not name.startswith(NOT_PAGES)] + [
    ("clusters", {"type": "rayjob-managed"}),
    ("clusters", {"workspace": "research"}),
    ("diagnostics", {"cluster": "broken"}),
    ("confirm_stop", {"cluster": "default"}),
    ("configuration", {"task": "report"}),
    ("run", {"q": "bold"}),
    ("job", {"job": "third"}),
    ("job", {"job": "missing"}),
    ("choose_jobs", {"workspace": "research"}),
]
SHOTS = os.environ.get("CONSOLE_SCREENSHOTS")
LOOKS = [(1440, "light"), (800, "dark"), *([(1440, "dark"), (800, "light")] if SHOTS else [])]


@pytest.mark.parametrize(("width", "theme"), LOOKS)
def test_every_page_is_accessible_fits_and_keeps_markup_as_text(site, visit, width, theme):
    page, axe, faults = visit(site.client, viewport={"width": width, "height": 900}, color_scheme=theme), Axe(), {}
    for name, given in VIEWS:
        label = "-".join((name, *given.values()))
        status = page.goto(site.url(name, **given)).status
        if SHOTS:
            page.screenshot(path=Path(SHOTS, f"{width}-{theme}-{label}.png"), full_page=True)
        violations = axe.run(page).response["violations"]
        found = [f"{each['id']}: {each['nodes'][0]['html'][:200]}" for each in violations]
        found += [f"status {status}"] * (status != (404 if "missing" in label else 200))
        found += ["wider than the window"] * (page.evaluate("document.documentElement.scrollWidth") > width)
        found += ["markup took effect"] * page.locator("img[src=x]").count()
        faults |= {label: found} if found else {}
    assert faults == {}
