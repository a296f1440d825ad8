"""The server is killed at every point between storing an intent and acting on Kubernetes.

The API server is real. There is no operator: the test writes the statuses itself.
"""

import contextlib

import pytest

from rayplex.client import Client, ClusterSpec, NotFoundError, WorkerGroup
from tests.faults.supervised import PATIENCE_S, Supervised, insist
from tests.support.deployment import eventually
from tests.support.stand_in import make_cluster_of, writing_cluster_statuses

SPEC = ClusterSpec([WorkerGroup("a", 1, 1)])
KINDS = ("rayclusters", "rayjobs", "secrets", "configmaps")


@pytest.fixture
def fragile(tmp_path, kubernetes, objects):
    if kubernetes.has_operator:
        pytest.skip("the test plays the operator")
    server = Supervised(tmp_path)
    server.start_server()
    try:
        where = ("--backend", "kuberay", "--namespace", objects.name, "--kubeconfig", kubernetes.kubeconfig)
        server.rayplex("workspace", "create", "pods", *where)
        server.client = Client(server.server, server.token, workspace="pods", cluster="etl")
        yield server
    finally:
        server.stop_server()


def until(condition):
    return eventually(lambda: insist(condition), PATIENCE_S)


def test_a_cluster_is_made_once_and_leaves_nothing(fragile, objects):
    client = fragile.client
    fragile.crash_at_each_new_point()
    with writing_cluster_statuses(objects):
        insist(client.create_cluster, SPEC, idempotency_key="once")
        until(lambda: objects.list("rayclusters") and not client.get_cluster().in_transition)
        assert (objects.names("rayclusters"), len(objects.list("secrets"))) == (["etl"], 1)
        with contextlib.suppress(NotFoundError):
            insist(client.delete_cluster)
        until(lambda: not client.list_clusters())

    assert [name for kind in KINDS for name in objects.names(kind, "rayplex/owner")] == []
    assert {"after POST /apis/ray.io/v1/namespaces/*/rayclusters"} < set(fragile.points())


def test_a_run_is_one_rayjob_and_leaves_nothing(fragile, objects):
    client = fragile.client
    (script := fragile.folder / "main.py").write_text("print(1)")
    client.publish_task("once", script, target=SPEC)
    fragile.crash_at_each_new_point()

    insist(client.run_task, "once", idempotency_key="once")
    (job,) = until(lambda: objects.list("rayjobs"))
    make_cluster_of(objects, job, "first")
    objects.set_status("rayjobs", job["metadata"]["name"], jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")

    assert insist(client.wait_for_run, "once", 1, PATIENCE_S).status == "SUCCEEDED"
    assert [each["metadata"]["uid"] for each in objects.list("rayjobs")] == [job["metadata"]["uid"]]
    assert len(insist(client.list_runs)) == 1
    objects.delete("rayclusters", "first")
    until(lambda: not client.list_clusters())
    with contextlib.suppress(NotFoundError):
        insist(client.delete_task, "once")
    until(lambda: not any(objects.list(kind, "rayplex/owner") for kind in KINDS))
    assert {"after POST /apis/ray.io/v1/namespaces/*/rayjobs"} < set(fragile.points())
