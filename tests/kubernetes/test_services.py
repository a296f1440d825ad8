"""Services on a real API server. There is no operator: each test writes the statuses itself."""

import json

import httpx
import pytest

from tests.support.deployment import eventually
from tests.support.stand_in import conditions, make_pod_of, report_service

pytestmark = pytest.mark.usefixtures("no_operator")


def application(objects):
    return json.loads(objects.get("rayservices", "api")["spec"]["serveConfigV2"])["applications"][0]


def deploy(site, objects, source, *flags):
    site.publish("api", source, "--managed", *flags)
    site.rayplex("service", "deploy", "api")
    revision = str(site.client().get_service("api").version)
    eventually(
        lambda: (
            [each["metadata"]["annotations"]["rayplex/revision"] for each in objects.list("rayservices")] == [revision]
        )
    )


def status(site):
    return site.client().get_service("api").status


def test_readiness_endpoint_and_rollout_are_shown(site, objects):
    deploy(site, objects, "app = 1")
    first = application(objects)
    assert (first["import_path"], first["route_prefix"], status(site)) == ("main:app", "/", "STARTING")
    report_service(objects, "api", "RUNNING")
    eventually(lambda: status(site) == "READY")
    assert f"http://api-serve-svc.{objects.name}.svc:8000/" in site.rayplex("service", "list").stdout

    def head():
        return objects.get("rayservices", "api")["spec"]["rayClusterConfig"]["headGroupSpec"]

    old_head = head()
    deploy(site, objects, "app = 2", "--workers", 2)
    assert head() != old_head
    assert status(site) == "UPDATING"
    report_service(objects, "api", "RUNNING")
    eventually(lambda: site.client().get_service("api").ready_endpoints)
    assert status(site) == "UPDATING"
    report_service(objects, "api", "DEPLOYING", moving_to="api-next")
    eventually(lambda: site.client().get_service("api").message == "Moving to the new cluster api-next.")
    assert httpx.get(first["runtime_env"]["working_dir"], trust_env=False).is_success
    report_service(objects, "api", "DEPLOY_FAILED", moving_to="api-next", message="Traceback\nImportError: no model\n")

    eventually(lambda: status(site) == "UNHEALTHY")
    found = site.client().get_service("api")
    assert (found.message, found.serving, found.version) == ("ImportError: no model", True, 2)


def test_a_service_holds_its_task_and_quota_until_it_is_deleted(site, objects):
    site.client().update_workspace(max_clusters=1)
    site.client().set_secret("API_KEY", "the-value")
    deploy(site, objects, "app = 1", "--secret", "API_KEY")
    url = application(objects)["runtime_env"]["working_dir"]
    assert "the-value" not in json.dumps(objects.list("rayservices"))
    assert objects.list("secrets")[0]["metadata"]["ownerReferences"][0]["kind"] == "RayService"
    assert "runs as a service" in site.refused("task", "delete", "api", "--yes")
    assert "max_clusters 1" in site.refused("cluster", "create", "more")

    site.server.crash()
    objects.delete("rayservices", "api")
    site.server.start()
    eventually(lambda: objects.list("rayservices"))
    site.rayplex("service", "delete", "api", "--yes", "--wait")

    assert objects.list("rayservices") == []
    assert httpx.get(url, trust_env=False).status_code == 403


def test_an_earlier_secret_goes_once_its_cluster_has(site, objects):
    def make_cluster(name):
        service = objects.get("rayservices", "api")
        metadata = {"name": name, "labels": service["metadata"]["labels"]}
        body = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata}
        objects.create("rayclusters", {**body, "spec": service["spec"]["rayClusterConfig"]})

    site.client().set_secret("API_KEY", "old")
    deploy(site, objects, "app = 1", "--secret", "API_KEY")
    make_cluster("api-first")
    (old,) = objects.names("secrets")
    site.client().set_secret("API_KEY", "new")
    deploy(site, objects, "app = 2", "--secret", "API_KEY")
    report_service(objects, "api", "RUNNING", message="not moving yet")
    eventually(lambda: site.client().get_service("api").message == "not moving yet")
    make_cluster("api-next")
    objects.set_status("rayservices", "api", activeServiceStatus={"rayClusterName": "api-next"})
    (new,) = set(both := objects.names("secrets")) - {old}
    assert old in both

    objects.delete("rayclusters", "api-first")

    eventually(lambda: objects.names("secrets") == [new])


def test_a_service_and_a_cluster_cannot_share_a_name_and_so_a_heads_address(site, objects):
    site.publish("etl", "app = 1", "--managed")
    site.rayplex("cluster", "create", "etl")
    eventually(lambda: objects.get("rayclusters", "etl"))
    deploy(site, objects, "app = 1")

    assert "has a RayCluster etl" in site.refused("service", "deploy", "etl")
    assert "has a RayService api" in site.refused("cluster", "create", "api")


def test_a_spec_that_the_operator_refuses_is_shown(site, objects):
    deploy(site, objects, "app = 1")
    (ready,) = conditions(Ready=False)
    objects.set_status("rayservices", "api", conditions=[{**ready, "reason": "ValidationFailed", "message": "No."}])
    eventually(lambda: (status(site), site.client().get_service("api").message) == ("UNHEALTHY", "No."))


def test_its_workers_count_toward_the_workspaces_usage(site, objects):
    deploy(site, objects, "app = 1", "--worker-cpus", 1000, "--worker-gpus", 8)
    cluster = {"spec": objects.get("rayservices", "api")["spec"]["rayClusterConfig"]}
    container = {"name": "ray", "ready": True, "image": "i", "imageID": "", "restartCount": 0, "state": {"running": {}}}
    make_pod_of(objects, cluster, "worker", {"containerStatuses": [container]}, "default")
    # Pods come through one watch, so the server has seen the first by the time that it tells of the second.
    make_pod_of(objects, cluster, "evicted", {"reason": "Evicted"}, "default")
    eventually(lambda: "evicted" in (site.client().get_service("api").message or ""))

    site.rayplex("service", "delete", "api", "--yes", "--wait")

    (row,) = site.client().get_usage(by=["user", "node_type"], all_clusters=True)
    assert (row.user, row.node_type, row.cpu_hours_used) == ("admin", "default", 0)
    assert row.cpu_hours_held == pytest.approx(1000 / 8 * row.gpu_hours_held, rel=0.05)
    assert row.gpu_hours_held > 0
    assert site.client().list_clusters() == []


def test_a_local_workspace_has_no_services(server):
    with server.workspace() as local:
        local.publish("api", "app = 1", "--managed")
        assert "not on Kubernetes" in local.refused("service", "deploy", "api")
