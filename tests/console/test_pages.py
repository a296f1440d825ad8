"""Every page, wide and narrow, light and dark."""

import pytest

from tests.console.looks import LOOKS, faults_of
from tests.console.site import ENDPOINTS

NOT_PAGES = ("root", "home", "choose_", "download_", "dashboard")
OF_A_SERVICE = ("service", "service_diagnostics", "confirm_delete_service")
"""These need Kubernetes, and `test_services.py` checks them."""
VIEWS = [
    (name, {})
    for name, each in ENDPOINTS.items()
    if each.method == "GET" and not name.startswith(NOT_PAGES) and name not in OF_A_SERVICE
] + [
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


@pytest.mark.parametrize(("width", "theme"), LOOKS)
def test_every_page_is_accessible_fits_and_keeps_markup_as_text(site, visit, width, theme):
    page, faults = visit(site.client, viewport={"width": width, "height": 900}, color_scheme=theme), {}
    for name, given in VIEWS:
        label = "-".join((name, *given.values()))
        found = faults_of(page, site.url(name, **given), f"{width}-{theme}-{label}", 404 if "missing" in label else 200)
        faults |= {label: found} if found else {}
    assert faults == {}
