"""A real API server that is overloaded, cut off or restored, or whose answers are lost on the way."""

import asyncio
from dataclasses import replace

import pytest
from aiohttp import web

from rayplex.backends.kuberay import api
from rayplex.backends.kuberay.backend import KubeRay
from rayplex.backends.kuberay.payload import Payload
from rayplex.control.head_link import HeadLink
from rayplex.core.clusters import Cluster, ClusterSpec, ClusterStatus, WorkerGroup
from rayplex.core.errors import InvalidError, UnavailableError
from rayplex.core.workspaces import KUBERAY, Workspace
from tests.support.kubernetes_front import LOST, SILENCE, Front, refusal
from tests.support.stand_in import writing_cluster_statuses

pytestmark = pytest.mark.usefixtures("no_operator")

OWNER = "a" * 32
PAYLOAD = Payload("task", "user", {}, {})
LONG_OUTAGE = refusal(503, **{"Retry-After": "600"})


@pytest.fixture
def front(kubernetes):
    return Front(kubernetes)


@pytest.fixture
def run(front, objects, tmp_path):
    """Runs a function of a workspace's backends."""

    async def with_backends(test):
        async with front.kubeconfig(tmp_path / "kubeconfig") as kubeconfig:
            kuberay = KubeRay(Workspace("w", KUBERAY, namespace=objects.name, kubeconfig=kubeconfig, id="w"), b"key")
            try:
                await kuberay.namespace.require_synced(OWNER)
                return await asyncio.wait_for(test(kuberay), 60)
            finally:
                await kuberay.namespace.close()

    return lambda test: asyncio.run(with_backends(test))


def cluster_of(kuberay, *groups):
    spec = kuberay.standalone.resolve(ClusterSpec([WorkerGroup(each, 1, 1) for each in groups or "a"]))
    return Cluster(OWNER, "w", "etl", spec, ClusterStatus.CREATING)


def make_pod(objects, name):
    labels = {"rayplex/workspace": "w", "rayplex/owner": OWNER}
    spec = {"containers": [{"name": "ray", "image": "ray"}]}
    return objects.create("pods", {"metadata": {"name": name, "labels": labels}, "spec": spec})


async def until_pods_are(kuberay, *names):
    pods = kuberay.namespace.pods
    await kuberay.namespace.until(OWNER, lambda: {each["metadata"]["name"] for each in pods.of(OWNER)} == set(names))


def test_a_start_outlasts_throttling_errors_a_lost_answer_and_an_outage(run, front, objects):
    front.faults += [
        ("GET /secrets", refusal(429, **{"Retry-After": "0"})),
        ("GET /secrets", lambda: web.Response(status=502, text="<html>Bad Gateway</html>")),
        ("POST /secrets", refusal(409, "Conflict")),
        ("POST /rayclusters", LOST),
        ("POST /rayclusters", LONG_OUTAGE),
        ("/rayclusters watch=", SILENCE),
    ]

    async def start(kuberay):
        starting = asyncio.create_task(kuberay.standalone.start(cluster_of(kuberay)))
        await kuberay.namespace.until(OWNER, lambda: kuberay.namespace.clusters.of(OWNER))
        starting.cancel()

    run(start)

    assert front.faults == []
    assert (objects.names("rayclusters"), objects.names("secrets")) == (["etl"], [f"rayplex-{OWNER}"])
    assert not any(each.startswith("DELETE") for each in front.requests), "its pods would have lost their tokens"


def test_a_rayjob_whose_answer_was_lost_is_taken_for_ours_with_no_help_from_the_watch(run, front, objects):
    front.faults += [("/rayjobs watch=", SILENCE), ("POST /rayjobs", LOST)]

    async def create(kuberay):
        await kuberay.rayjobs.create(cluster_of(kuberay), "true", {}, PAYLOAD)
        return kuberay.rayjobs.status_of(OWNER)

    assert run(create) is not None
    assert objects.names("rayjobs") == ["etl"]


def test_what_was_made_unbeknown_to_us_is_still_deleted(run, front, objects):
    front.faults += [("/rayjobs watch=", SILENCE), ("POST /rayjobs", LOST), ("POST /rayjobs", LONG_OUTAGE)]

    async def create_and_stop(kuberay):
        with pytest.raises(UnavailableError, match="refused with 503"):
            await kuberay.rayjobs.create(cluster := cluster_of(kuberay), "true", {}, PAYLOAD)
        stopping = asyncio.create_task(kuberay.rayjobs.stop(cluster))
        while not (stopping.done() or "deletionTimestamp" in objects.get("rayjobs", "etl")["metadata"]):
            await asyncio.sleep(0.05)
        stopping.cancel()

    run(create_and_stop)

    assert "deletionTimestamp" in objects.get("rayjobs", "etl")["metadata"]


def test_a_patch_that_is_sent_twice_adds_a_group_once(run, front, objects):
    async def start_twice(kuberay):
        await kuberay.standalone.start(cluster_of(kuberay, "a"))
        make_pod(objects, "head")
        front.faults.append(("PATCH", LOST))
        await kuberay.standalone.start(replace(cluster_of(kuberay, "a", "b"), phase=ClusterStatus.STARTING))

    with writing_cluster_statuses(objects):
        run(start_twice)

    assert front.faults == []
    assert [each["groupName"] for each in objects.get("rayclusters", "etl")["spec"]["workerGroupSpecs"]] == ["a", "b"]


def test_a_list_goes_through_all_pages_and_begins_again_if_its_token_expires(run, front, objects, monkeypatch):
    monkeypatch.setattr(api, "PAGE", 2)
    names = [make_pod(objects, name)["metadata"]["name"] for name in "abcde"]
    front.faults.append(("/pods continue=", refusal(410, "Expired")))

    run(lambda kuberay: until_pods_are(kuberay, *names))

    assert front.faults == []


def test_a_watch_that_has_gone_silent_is_replaced(run, front, objects, monkeypatch):
    monkeypatch.setattr(api, "WATCH_S", 1)
    front.faults.append(("/pods watch=", SILENCE))

    async def watch(kuberay):
        make_pod(objects, "late")
        await until_pods_are(kuberay, "late")

    run(watch)


def test_after_a_restore_of_etcd_the_list_outranks_newer_versions(run, front, objects):
    pod = make_pod(objects, "pod")
    future = {**pod, "metadata": {**pod["metadata"], "resourceVersion": str(2**40)}, "status": {"phase": "Failed"}}
    gone = {"type": "ERROR", "object": {"code": 504, "message": "Too large resource version"}}
    front.faults += [
        ("/pods limit=", lambda: web.json_response({"items": [future], "metadata": future["metadata"]})),
        ("/pods watch=", lambda: web.json_response(gone)),
    ]

    async def watch(kuberay):
        pods = kuberay.namespace.pods
        await kuberay.namespace.until(OWNER, lambda: pods.one_of(OWNER)["status"]["phase"] == "Pending")

    run(watch)

    assert front.faults == []


def test_an_object_too_large_for_etcd_is_refused_and_not_tried_again(run, front):
    async def create(kuberay):
        config = {"submissionMode": "HTTPMode", "metadata": {"notes": "x" * 1_700_000}}
        await kuberay.rayjobs.create(cluster_of(kuberay), "true", config, PAYLOAD)

    with pytest.raises(InvalidError, match="too large"):
        run(create)


def test_a_request_for_a_pod_is_sent_again_with_fresh_credentials(run, front, objects):
    make_pod(objects, "head")
    objects.set_status("pods", "head", podIP="127.0.0.1")
    front.faults += [("/proxy/api/jobs/a", refusal(401)), ("/proxy/api/jobs/a", lambda: web.json_response({"id": "a"}))]

    async def ask(kuberay):
        await kuberay.namespace.add_secret(OWNER, {})
        link = HeadLink(await kuberay.namespace.address(objects.get("pods", "head"), 8265, "auth_token"))
        return await link.job("a")

    assert run(ask) == {"id": "a"}


def test_of_a_log_with_very_long_lines_the_end_is_kept(run, front):
    front.faults.append(("/log", lambda: web.Response(text="progress " * 200_000 + "last words")))

    found = run(lambda kuberay: kuberay.namespace.api.log("pod", "ray", 400, 19, previous=False))

    assert found == "progress last words"
    assert not any("limitBytes" in each for each in front.requests)
