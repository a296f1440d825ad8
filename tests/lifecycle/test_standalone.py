"""Further clusters, on the shared server."""

import json

import pytest

from rayplex.client import Binding
from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually


def cluster(plex, *arguments, **options):
    return plex.rayplex("cluster", *arguments, **options)


def row(plex):
    (found,) = json.loads(cluster(plex, "get", "1st", "--format", "json").stdout)
    return found


def test_create_stop_edit_start_scale_and_delete(plex, tmp_path):
    groups = (
        "--worker-group",
        "name=cpu,workers=1,cpus=500m,memory=1 GiB",
        "--worker-group",
        "name=gpu,min-workers=0,max-workers=1,gpus=1",
    )
    created = cluster(plex, "create", "1st", *groups, "--image", "mine:1", "--wait")
    client = plex.client.of_cluster("1st")
    try:
        assert "The image mine:1 is not used" in created.stderr
        assert "Ready 1 / Desired 1" in cluster(plex, "list", "--type", "standalone").stdout
        team = client.create_virtual_cluster("team", {"cpu": 1}, policy={"max_running_jobs": 1})
        assert (team.resources_usage["CPU"], team.resources_usage["memory"]) == ("0.0 / 1.0", "0.000 B / 1.000 GiB")
        (tmp_path / "wait.sh").write_text("echo begun; sleep 600")
        client.publish_task("nightly", tmp_path / "wait.sh", target=Binding("1st", "team"))
        running, queued = (client.run_task("nightly").number for _ in range(2))
        eventually(lambda: "begun" in "".join(client.stream_run_logs("nightly", running, follow=False)))
        assert "only a SUSPENDED one" in cluster(plex, "edit", "1st", "--head-cpus=1", check=False).stderr

        asked = cluster(plex, "stop", "1st", check=False)
        assert all(part in asked.stderr for part in ("interrupted: nightly-1-", "started: nightly.", "Add --yes"))
        assert row(plex)["status"] == "READY"
        cluster(plex, "stop", "1st", "--yes", "--wait")
        assert [client.wait_for_run("nightly", each, 30).status for each in (running, queued)] == ["FAILED"] * 2
        assert (row(plex)["status"], row(plex)["ready_workers"]) == ("SUSPENDED", 0)
        assert "is SUSPENDED" in plex.rayplex("task", "run", "nightly", check=False).stderr
        assert "==> worker-cpu-0/raylet.out <==" in cluster(plex, "logs", "1st").stdout

        assert "guaranteed 1 of type cpu" in cluster(plex, "edit", "1st", "--remove-group=cpu", check=False).stderr
        cluster(plex, "edit", "1st", "--group=cpu", "--worker-cpus=3", "--remove-group=gpu")
        cluster(plex, "start", "1st", "--wait")
        assert client.get_virtual_cluster("team").resources_usage["CPU"] == "0.0 / 3.0"
        assert {job.finished for job in client.list_jobs()} == {True}
        assert client.get_task("nightly").resources.worker_groups[0].cpus == 3

        assert "Ready 2 / Desired 2" in cluster(plex, "scale", "1st", "--workers=2", "--wait").stdout
        busy = client.submit_job("sleep 2", replica_sets={"cpu": 1})
        assert "Ready 1 / Desired 1" in cluster(plex, "scale", "1st", "--workers=1", "--wait").stdout
        assert (client.get_job(busy.submission_id).status, client.get_virtual_cluster("team").replica_sets) == (
            "SUCCEEDED",
            {"cpu": 1},
        )
    finally:
        assert "bound again: nightly" in cluster(plex, "delete", "1st", "--yes", "--wait").stderr
    assert plex.user("outsider").list_runs() == []
    assert "begun" in plex.rayplex("task", "logs", "nightly", "--run", running).stdout
    assert "Deleted by admin." in cluster(plex, "logs", "1st").stdout

    cluster(plex, "create", "1st", "--min-workers=0", "--max-workers=1", "--idle-suspend=3s", "--wait")
    try:
        assert (row(plex)["ready_workers"], row(plex)["desired_workers"]) == (0, 0)
        assert "never follows a name" in plex.rayplex("task", "run", "nightly", check=False).stderr
        assert "(stale)" in plex.rayplex("task", "list").stdout
        eventually(lambda: client.get_cluster().status == "SUSPENDED")
    finally:
        cluster(plex, "delete", "1st", "--yes", "--wait")
    assert [each.name for each in (plex.home / "clusters").iterdir()] == [plex.uid]
    assert plex.client.get_virtual_cluster(PRIMARY).replica_sets == {"a": 2, "b": 2}


def test_a_new_server_finishes_a_creation_and_a_deletion(plex):
    client = plex.client.of_cluster("cut")
    for command, done in [(("create", "cut", "--workers=0"), ["READY"]), (("delete", "cut", "--yes"), [])]:
        cluster(plex, *command)
        plex.kill(plex.process("server"))
        plex.up()
        eventually(lambda: [each.status for each in client.list_clusters() if each.name == "cut"] == done)  # noqa: B023


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["My_Cluster"], "the cluster name 'My_Cluster' must be 1 to 47 lowercase"),
        (["ends-"], "start and end with a letter or digit"),
        (["default"], "already exists"),
        (["x", "--worker-memory", "lots"], "'--worker-memory': 'lots' is not a size"),
        (["x", "--worker-memory", "2"], "the worker memory of default is 2 bytes"),
        (["x", "--worker-gpus", "0.5"], "'--worker-gpus': '0.5' is not a whole number"),
        (["x", "--min-workers=3", "--max-workers=2"], "--min-workers is 3, above --max-workers"),
        (["x", "--workers=1", "--max-workers=2"], "either --workers"),
        (["x", "--worker-group", "name=a,gpu=1"], "'gpu' is repeated, or not one of"),
        (["x", "--ray-version", "2.9.0"], "the local backend can run only its own"),
    ],
)
def test_bad_input_creates_nothing(plex, arguments, message):
    refused = cluster(plex, "create", *arguments, check=False)
    assert (refused.returncode != 0, refused.stderr.count("\n")) == (True, 1)
    assert message in refused.stderr
    assert [each.name for each in plex.client.list_clusters()] == ["default"]
