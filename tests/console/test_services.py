"""A workspace on a real Kubernetes API server. There is no operator: the test writes the statuses itself."""

import pytest
from playwright.sync_api import expect

from tests.console.looks import faults_of
from tests.console.site import MARKUP
from tests.support.deployment import eventually
from tests.support.stand_in import report_service
from tests.support.workspaces import Workspace


def test_a_workspace_goes_on_kubernetes_and_a_service_is_deployed_rolled_out_and_deleted(
    server, kubernetes, objects, visit
):
    if kubernetes.has_operator:
        pytest.skip("the test plays the operator")
    page, site = visit(server.client, "admin/new-workspace"), Workspace(server, "online")
    root = f"{server.server}/console/w/online"
    page.get_by_label("Name", exact=True).fill("online")
    page.get_by_text("Kubernetes", exact=True).first.click()
    page.get_by_label("Namespace").fill(objects.name)
    page.get_by_label("Kubeconfig").fill(str(kubernetes.kubeconfig))
    page.get_by_label("Pod settings").fill("nodeSelector: {pool: ray}")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_text("Created online.")).to_be_visible()
    assert site.client().get_workspace().pod_settings == {"nodeSelector": {"pool": "ray"}}

    site.publish("api", "app = 1", "--managed")
    page.goto(f"{root}/tasks/api")
    page.get_by_role("link", name="Deploy as a service").click()
    page.get_by_role("button", name="Deploy").click()
    expect(page.locator(".heading .status")).to_have_text("STARTING")
    eventually(
        lambda: [each for each in objects.list("rayservices") if each["metadata"]["annotations"]["rayplex/revision"]]
    )
    report_service(objects, "api", "RUNNING")
    expect(page.locator(".heading .status")).to_have_text("READY")
    expect(page.get_by_text(f"http://api-serve-svc.{objects.name}.svc:8000/")).to_be_visible()
    report_service(objects, "api", "DEPLOYING", moving_to="api-next", message=MARKUP)
    expect(page.locator(".heading .status")).to_have_text("UPDATING")

    paths = ["services", "admin/settings", *(f"tasks/api/service{each}" for each in ("", "/diagnostics", "/delete"))]
    other = visit(server.client)
    for path in paths:
        assert faults_of(other, f"{root}/{path}", path.replace("/", "-")) == []

    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No services")).to_be_visible()
    assert objects.list("rayservices") == []
