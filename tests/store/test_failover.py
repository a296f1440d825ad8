"""Whole servers on one PostgreSQL database."""

import json
import signal

import pytest

from rayplex.client import ClusterSpec, UnavailableError, WorkerGroup
from tests.support.deployment import eventually, is_alive
from tests.support.postgres import PASSWORD
from tests.support.replica import TOKEN


def users(replica):
    return [each.name for each in replica.client.list_users()]


def test_the_standby_takes_over_from_one_that_is_cut_off_and_hands_back_when_stopped(replicas, url, relay):
    first = replicas(relay.through(url)).active()
    second = replicas(url).standing_by()
    first.client.create_user("ann", {})
    assert (first.probe("/healthz"), second.probe("/healthz"), first.probe("/api/v1/status")) == (200, 200, 401)
    with pytest.raises(UnavailableError, match="This server is standing by"):
        users(second)

    relay.passing.clear()
    second.active()
    assert "Stepping down: the lease could not be renewed" in first.log()
    second.client.create_user("bob", {})
    relay.passing.set()
    first.standing_by()

    second.process.terminate()
    assert second.process.wait(30) == 0
    assert users(first.active()) == ["admin", "ann", "bob"]
    refused = replicas.home.rayplex("server", check=False)
    assert "keeps its state in PostgreSQL. Set RAYPLEX_DATABASE_URL" in refused.stderr


def test_a_job_on_real_ray_outlives_a_frozen_server_an_upgrade_and_a_crash_of_the_database(
    replicas, postgres, url, tmp_path
):
    first = replicas(url, PGPASSWORD=PASSWORD).active()
    second = replicas(url).standing_by()
    first.client.create_cluster(ClusterSpec([WorkerGroup("a", 1, 1)]))
    eventually(lambda: first.client.get_cluster().status == "READY", 120)
    first.client.create_virtual_cluster("team", {"a": 1})
    first.client.set_secret("KEY", "sealed")
    entrypoint = f"env; echo began; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo ended"
    job = first.client.submit_job(entrypoint, virtual_cluster_id="team", secrets=["KEY"]).submission_id
    eventually(lambda: "began" in first.client.get_job_logs(job))

    first.process.send_signal(signal.SIGSTOP)
    # To the second server, the agent now seems to be from an earlier release.
    replicas.home.uid = next((replicas.home.home / "clusters").iterdir()).name
    old_agent, about = replicas.home.process("agent"), replicas.home.cluster_folder / "agent.json"
    about.write_text(json.dumps({**json.loads(about.read_text()), "version": "0.0.1"}))
    assert second.active().client.get_job(job).status == "RUNNING"
    # Both servers would copy this line to the one log file, if the first acted for an instant on waking.
    (tmp_path / "go").touch()
    assert second.client.wait_for_job(job, timeout=60).status == "SUCCEEDED"
    assert not is_alive(old_agent)
    first.process.send_signal(signal.SIGCONT)
    first.standing_by()
    first.kill()

    postgres.stop("immediate")
    try:
        eventually(lambda: "until it can reach its database" in second.standing_by().get("/api/v1/status").text)
    finally:
        postgres.start()
    client = second.active().client
    log = client.get_job_logs(job)
    assert (log.count("\nbegan\n"), log.count("\nended\n"), "KEY=sealed" in log) == (1, 1, True)
    assert not any(secret in log + first.log() + second.log() for secret in ("pa55", TOKEN, "a key"))
    again = client.submit_job("true", virtual_cluster_id="team").submission_id
    assert client.wait_for_job(again, timeout=60).status == "SUCCEEDED"


def test_a_server_on_sqlite_answers_probes_and_takes_its_token_from_the_environment(replicas):
    assert "RAYPLEX_ADMIN_TOKEN must be" in replicas.home.rayplex("server", check=False, RAYPLEX_ADMIN_TOKEN="x").stderr
    server = replicas("").active()
    assert (server.probe("/healthz"), users(server)) == (200, ["admin"])
    moved = replicas.home.rayplex("server", "--database-url", "postgres://127.0.0.1:1/x", check=False)
    assert "has a SQLite database. To move to PostgreSQL" in moved.stderr
