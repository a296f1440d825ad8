"""Every page, wide and narrow, light and dark."""

from tests.console.looks import faults_of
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


def test_every_page_is_accessible_fits_and_keeps_markup_as_text(site, visit):
    page, faults = visit(site.client), {}
    for name, given in VIEWS:
        label = "-".join((name, *given.values()))
        found = faults_of(page, site.url(name, **given), label, 404 if "missing" in label else 200)
        faults |= {label: found} if found else {}
    assert faults == {}
