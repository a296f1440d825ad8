"""Checks how a page looks. Set CONSOLE_SCREENSHOTS to a folder to get a picture of each."""

import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

SHOTS = os.environ.get("CONSOLE_SCREENSHOTS")
LOOKS = [(1440, "light"), (800, "dark"), *([(1440, "dark"), (800, "light")] if SHOTS else [])]


def faults_of(page, url, label, expected_status=200):
    status = page.goto(url).status
    if SHOTS:
        page.screenshot(path=Path(SHOTS, f"{label}.png"), full_page=True)
    violations = Axe().run(page).response["violations"]
    found = [f"{each['id']}: {each['nodes'][0]['html'][:200]}" for each in violations]
    found += [f"status {status}"] * (status != expected_status)
    too_wide = page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
    found += ["wider than the window"] * too_wide
    return found + ["markup took effect"] * page.locator("img[src=x]").count()
