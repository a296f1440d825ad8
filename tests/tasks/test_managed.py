"""Runs on clusters of their own."""

import json

import psutil
import pytest

from rayplex.client import Binding, ClusterSpec, ConflictError, WorkerGroup
from tests.support.deployment import eventually, is_alive

ONE_WORKER = ClusterSpec([WorkerGroup("default", 1, 1)])


@pytest.fixture
def client(plex):
    yield plex.client
    for each in managed(plex.client):
        plex.rayplex("cluster", "cleanup", each.name, "--yes", "--wait")
    assert [each.name for each in (plex.home / "clusters").iterdir()] == [plex.uid]


def managed(client):
    return client.list_clusters(type="rayjob-managed")


def start(client, tmp_path, text, **rayjob_config):
    (tmp_path / "job.sh").write_text(text)
    client.publish_task("t", tmp_path / "job.sh", target=ONE_WORKER, rayjob_config=rayjob_config)
    return client.run_task("t")


def log(client):
    return "".join(client.stream_run_logs("t", follow=False))


def restart(plex):
    plex.kill(plex.process("server"))
    plex.up()


def test_by_default_the_cluster_stays_for_half_an_hour_and_is_nobody_elses(plex, client, tmp_path):
    (tmp_path / "main.py").write_text("import ray; ray.init(); print(ray.cluster_resources()['CPU'], 'CPUs')")
    plex.rayplex("task", "publish", "t", tmp_path, "--managed", "--min-workers=0", "--max-workers=1", "--worker-cpus=3")
    assert "3.0 CPUs" in plex.rayplex("task", "run", "t", "--wait").stdout
    run, (cluster,) = client.get_run("t"), managed(client)
    assert run.rayjob_config == {"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 1800}
    assert (cluster.status, cluster.task_status, cluster.cleanup_ms) == ("READY", "SUCCEEDED", run.ended_ms + 1800_000)

    own = client.of_cluster(cluster.name)
    for action in (
        lambda: own.submit_job("true"),
        own.stop_cluster,
        lambda: client.update_task("t", target=Binding(cluster.name)),
    ):
        with pytest.raises(ConflictError, match="RayJob-managed"):
            action()
    plex.rayplex("cluster", "cleanup", cluster.name, "--wait")
    assert (managed(client), client.get_run("t").cleanup_ms) == ([], None)
    assert any(row.node_type == "default" for row in client.get_usage(by=["node_type"], all_clusters=True))


def test_with_a_ttl_of_zero_the_traceback_and_the_diagnostics_are_still_there(plex, client, tmp_path):
    start(client, tmp_path, "python -c '1 / 0'", shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=0)
    restart(plex)
    ended = client.wait_for_run("t", timeout=120)
    assert (ended.status, ended.deployment_status, ended.reason) == ("FAILED", "Failed", "AppFailed")
    eventually(lambda: not managed(client))
    assert "ZeroDivisionError" in plex.rayplex("task", "logs", "t").stdout
    assert "==> head/gcs_server.out <==" in plex.rayplex("task", "logs", "t", "--diagnostics").stdout


def test_a_dead_head_is_retried_on_a_new_cluster_and_the_rules_then_run_across_a_restart(plex, client, tmp_path):
    rules = [
        {"policy": policy, "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": ttl_s}}
        for policy, ttl_s in (("DeleteWorkers", 0), ("DeleteCluster", 8))
    ]
    start(
        client,
        tmp_path,
        f"echo attempt; mkdir {tmp_path}/once && sleep 600; true",
        backoffLimit=1,
        deletionStrategy={"deletionRules": rules},
    )
    eventually(lambda: "attempt\n" in log(client))
    (first,) = managed(client)
    head = json.loads((plex.home / "clusters" / first.uid / "head.json").read_text())
    gcs, raylet = map(psutil.Process, head["essential_pids"][:2])
    plex.kill(gcs)

    ended = client.wait_for_run("t", timeout=120)
    assert (ended.status, ended.attempts, log(client).count("attempt\n"), is_alive(raylet)) == (
        "SUCCEEDED",
        2,
        2,
        False,
    )
    assert [each.uid for each in managed(client)] == [ended.cluster_uid] != [first.uid]
    eventually(lambda: client.of_cluster(ended.cluster).list_nodes() == [])
    restart(plex)
    eventually(lambda: not managed(client))


def test_a_run_waits_while_suspended_and_meets_its_deadline(plex, client, tmp_path):
    start(client, tmp_path, "sleep 600", suspend=True, shutdownAfterJobFinishes=True, activeDeadlineSeconds=6)
    restart(plex)
    eventually(lambda: client.get_run("t").deployment_status == "Suspended")
    plex.rayplex("task", "resume", "t")
    eventually(lambda: managed(client))
    plex.rayplex("task", "suspend", "t")
    eventually(lambda: client.get_run("t").deployment_status == "Suspended")
    assert managed(client) == []

    plex.rayplex("task", "resume", "t")
    ended = client.wait_for_run("t", timeout=60)
    assert (ended.status, ended.reason, ended.attempts) == ("FAILED", "DeadlineExceeded", 2)
    eventually(lambda: not managed(client))


def test_a_kept_cluster_becomes_an_orphan_and_can_be_cleaned_up(plex, client, tmp_path):
    start(client, tmp_path, "true", preRunningDeadlineSeconds=1, shutdownAfterJobFinishes=False)
    assert client.wait_for_run("t", timeout=60).reason == "PreRunningDeadlineExceeded"
    assert "cleanup --orphans" in plex.rayplex("task", "delete", "t", "--yes").stderr
    assert "Orphaned" in plex.rayplex("cluster", "list").stdout
    plex.rayplex("cluster", "cleanup", "--orphans", "--wait")
    assert managed(client) == []
