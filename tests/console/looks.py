"""Checks how a page looks. Set CONSOLE_SCREENSHOTS to a folder to get a picture of each."""

import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

SHOTS = os.environ.get("CONSOLE_SCREENSHOTS")
LOOKS = [(1440, "light"), (800, "dark"), *([(1440, "dark"), (800, "light")] if SHOTS else [])]
_AXE = Axe().axe_script
_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations.map(
  (each) => `${each.id}: ${each.nodes[0].html.slice(0, 200)}`)"""


def faults_of(page, url, label, expected_status=200):
    """In each of the looks."""
    status = page.goto(url).status
    found = [f"status {status}"] * (status != expected_status)
    found += ["markup took effect"] * page.locator("img[src=x]").count()
    page.evaluate(_AXE)
    for width, theme in LOOKS:
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=theme)
        if SHOTS:
            page.screenshot(path=Path(SHOTS, f"{width}-{theme}-{label}.png"), full_page=True)
        too_wide = ["wider than the window"] * (page.evaluate("document.documentElement.scrollWidth") > width)
        found += [f"{width}, {theme}: {each}" for each in (*page.evaluate(_VIOLATIONS), *too_wide)]
    return found
