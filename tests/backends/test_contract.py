"""What every backend must do. Where Kubernetes has no operator, a stand-in writes its status, and no job can run."""

import contextlib

import httpx
import pytest

from rayplex.client import ConflictError
from tests.support.deployment import eventually
from tests.support.kubernetes import GIVEN
from tests.support.stand_in import writing_cluster_statuses
from tests.support.workspaces import SMALL

pytestmark = pytest.mark.timeout(600)

WITH_NODES = [pytest.param(each, marks=pytest.mark.ray) for each in ("local", *["kuberay"] * bool(GIVEN))]
needs_nodes = pytest.mark.parametrize("site", WITH_NODES, indirect=True)

SPREAD = """
import ray, time
ray.init()
here = ray.remote(num_cpus=1)(lambda: time.sleep(0.2) or ray.get_runtime_context().get_node_id())
print("RAN ON", *set(ray.get([here.remote() for _ in range(6)])))
"""
AM_I_FORKED = "import ray; print('COMMAND', open('/proc/self/cmdline').read())"


@pytest.fixture(scope="module", params=WITH_NODES if GIVEN else [*WITH_NODES, "kuberay-with-a-stand-in"])
def site(request, server):
    """A workspace with the cluster `default`, whose group `default` has two workers."""
    with contextlib.ExitStack() as stack:
        if request.param == "local":
            workspace = stack.enter_context(server.workspace())
        else:
            kubernetes = request.getfixturevalue("kubernetes")
            objects = stack.enter_context(kubernetes.namespace())
            if not kubernetes.has_operator:
                stack.enter_context(writing_cluster_statuses(objects))
            workspace = stack.enter_context(server.on_kubernetes(kubernetes.kubeconfig, objects.name))
        workspace.rayplex("cluster", "create", "default", "--workers", 2, *SMALL, "--wait")
        yield workspace


def counts(site):
    found = site.client().get_cluster()
    return found.status, found.ready_workers, found.desired_workers


def python(site, source, **options):
    return (
        site.client()
        .submit_job('python -c "$SOURCE"', runtime_env={"env_vars": {"SOURCE": source}}, **options)
        .submission_id
    )


def output_of(site, job_id):
    ended, log = site.client().wait_for_job(job_id, 120), site.client().get_job_logs(job_id)
    assert ended.status == "SUCCEEDED", f"{ended.message}\n{log}"
    return log


def until_running(site, job_id):
    eventually(lambda: site.client().get_job(job_id).status == "RUNNING")


def test_a_new_cluster_is_ready_with_its_workers_and_owns_its_name(site):
    assert counts(site) == ("READY", 2, 2)
    assert "already exists" in site.refused("cluster", "create", "default")
    with pytest.raises(ConflictError, match="only a SUSPENDED one can be edited"):
        site.client().edit_cluster(site.client().get_cluster().spec)


@needs_nodes
def test_a_job_stays_in_its_virtual_cluster_and_starts_as_a_fork(site):
    client = site.client()
    (own,) = client.create_virtual_cluster("team", {"default": 1}).undivided_nodes

    assert f"RAN ON {own}\n" in output_of(site, python(site, SPREAD, virtual_cluster_id="team"))
    forked = client.submit_job(f'python -c "{AM_I_FORKED}"', virtual_cluster_id="team").submission_id
    assert "rayplex.runtime.forking.server" in output_of(site, forked).partition("COMMAND /")[2]
    eventually(lambda: client.get_virtual_cluster("team").resources_usage["CPU"].startswith("0.0"))
    client.remove_virtual_cluster("team")


@needs_nodes
def test_a_job_waits_for_nodes_and_then_borrows_them(site):
    client = site.client()
    site.rayplex("vcluster", "create", "--id", "elastic", "--divisible", "--replica-sets", "{}", "--max-nodes", 2)
    first = python(site, "import time; time.sleep(600)", replica_sets={"default": 1})
    until_running(site, first)
    second = python(site, SPREAD, virtual_cluster_id="elastic", replica_sets={"default": 2})
    assert client.get_job(second).status == "PENDING"

    client.stop_job(first)

    assert "RAN ON" in output_of(site, second)
    eventually(lambda: not site.rayplex("vcluster", "remove", "elastic", check=False).returncode)


@needs_nodes
def test_a_bound_task_runs_through_the_queue(site):
    site.publish("bound", "import os; print('IN', os.environ['VIRTUAL_CLUSTER_ID'])", "--cluster", "default")

    assert "IN kPrimaryClusterID" in site.rayplex("task", "run", "bound", "--wait").stdout
    assert site.client().get_job(site.client().get_run("bound").submission_id).status == "SUCCEEDED"


@needs_nodes
def test_the_dashboard_is_proxied(site):
    url = site.client().get_dashboard_link()
    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        assert "Ray Dashboard" in browser.get(url).text
        assert browser.get(f"{url.partition('?')[0]}api/version").json()["ray_version"]


@needs_nodes
def test_scaling_in_removes_the_idle_worker_and_keeps_the_busy_one(site):
    client = site.client()
    busy = python(site, "import time; time.sleep(600)", replica_sets={"default": 1})
    until_running(site, busy)
    (kept,) = (each.node_id for each in client.list_nodes() if each.holder.endswith(busy))

    site.rayplex("cluster", "scale", "default", "--workers", 1, "--wait")

    eventually(lambda: counts(site) == ("READY", 1, 1))
    assert [each.node_id for each in client.list_nodes()] == [kept]
    assert client.get_job(busy).status == "RUNNING"
    client.stop_job(busy)
    site.rayplex("cluster", "scale", "default", "--workers", 2, "--wait")


def test_a_new_server_adopts_the_cluster_and_can_scale_it(site):
    uid = site.client().get_cluster().uid
    site.server.crash()
    site.server.start()

    eventually(lambda: counts(site) == ("READY", 2, 2))
    assert site.client().get_cluster().uid == uid
    site.client().scale_cluster(1)
    eventually(lambda: counts(site) == ("READY", 1, 1))


def test_it_stops_takes_an_edit_and_starts_again(site):
    site.rayplex("cluster", "stop", "default", "--yes", "--wait")
    assert counts(site) == ("SUSPENDED", 0, 0)

    site.rayplex("cluster", "edit", "default", "--min-workers", 0, "--max-workers", 2)
    site.rayplex("cluster", "start", "default", "--wait")

    assert counts(site) == ("READY", 0, 0)


@needs_nodes
def test_demand_starts_a_worker(site):
    site.client().scale_cluster(0, 2)
    assert "RAN ON" in output_of(site, python(site, SPREAD, replica_sets={"default": 1}))


def test_a_deleted_cluster_keeps_its_events_and_frees_its_name(site):
    old = site.client().get_cluster().uid
    site.rayplex("cluster", "delete", "default", "--yes", "--wait")

    assert site.client().list_clusters() == []
    assert "Deleted by admin." in site.rayplex("cluster", "logs", "default").stdout
    site.rayplex("cluster", "create", "default", "--workers", 0, *SMALL)
    assert site.client().get_cluster().uid != old
