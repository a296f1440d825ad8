"""Homes of their own, next to the shared one, which must not notice them."""

import ipaddress
import json
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
import ray

from rayplex.client import Binding
from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually, is_alive
from tests.support.probe import hear, here, tell, where


def leave_a_daemon():
    import subprocess

    ray.init()
    # Its parent ends at once, and it has its own session and no environment.
    pid = subprocess.check_output("env -i setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
    print("last words")
    tell("daemon", [int(pid), here(), ray.get(where.remote())])
    hear("never")


def test_up_down_and_up_again(plex, new_home):
    neighbours = [plex.process(name) for name in ("server", "agent", "head", "worker-a-0")]
    home = new_home()
    progress = home.up("--nodes", "small=1", "--node-cpus", 1).stderr
    assert "Ready 0 / Desired 1" in progress
    status = json.loads(home.rayplex("status", "--format", "json").stdout)
    assert (status["health"], status["address"], status["server_pid"]) == (
        "healthy",
        home.server,
        home.process("server").pid,
    )
    (member,) = home.create("team", {"small": 1})

    home.up("--nodes", "small=1,more=1")
    assert home.client.get_virtual_cluster(PRIMARY).undivided_replica_sets == {"more": 1}
    assert home.client.get_virtual_cluster(PRIMARY).resources_usage["CPU"] == "0.0 / 2.0"
    assert "stop it first" in home.rayplex("up", "--nodes", "more=1", check=False).stderr

    program = home.start(leave_a_daemon, virtual_cluster_id="team")
    daemon_pid, *used = program.hear("daemon")
    assert used == [member, member]
    (home.folder / "job.sh").write_text("true")
    home.client.configure_virtual_cluster("team", {"max_running_jobs": 1})
    home.client.publish_task("queued", home.folder / "job.sh", target=Binding("default", "team"))
    home.client.run_task("queued")
    eventually(lambda: home.client.get_run("queued").submission_id)
    processes = home.processes()
    assert psutil.Process(daemon_pid) in processes
    pids = {each.pid for each in processes}
    sockets = [each for each in psutil.net_connections() if each.pid in pids]
    addresses = {
        ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
        for each in sockets
        for end in (each.laddr, each.raddr)
        if end
    }
    assert len(sockets) > 20
    assert all(address.is_loopback for address in addresses), addresses
    ray_folder = (home.cluster_folder / "ray").resolve()

    home.rayplex("down")

    assert [each for each in processes if is_alive(each)] == []
    assert not ray_folder.exists()
    assert all(map(is_alive, neighbours))
    assert plex.client.get_cluster().ready_workers == 4
    down = home.rayplex("status", "--format", "json", check=False)
    assert (down.returncode, json.loads(down.stdout)["health"]) == (1, "down")

    home.up("--nodes", "small=1")
    assert home.client.get_virtual_cluster("team").replica_sets == {"small": 1}
    assert not any(node.is_dead for row in home.tree() for node in row[2].values())
    ended = home.client.get_job(program.id)
    assert (ended.status, ended.message) == ("FAILED", "The cluster was stopped while the job ran.")
    assert "last words" in program.log()
    assert home.client.wait_for_run("queued", timeout=60).status == "SUCCEEDED"


def finish_unseen():
    tell("running")
    hear("go")
    print("the result")


def statuses_in_ray():
    from ray.job_submission import JobSubmissionClient

    return [job.status for job in JobSubmissionClient().list_jobs() if job.submission_id]


def test_a_dead_head_fails_its_jobs_and_down_without_a_server_loses_no_result(new_home):
    home = new_home()
    home.up("--nodes", "a=1")
    job = home.client.submit_job("sleep 600", replica_sets={"a": 1})
    eventually(lambda: home.client.get_job(job.submission_id).status == "RUNNING")
    first = home.processes() - {home.process("server")}

    home.kill(next(each for each in home.process("head").children() if each.name() == "gcs_server"))

    assert home.client.wait_for_job(job.submission_id, timeout=60).message == "The Ray cluster ended while the job ran."
    assert not any(map(is_alive, first))
    assert "lost its head" in home.rayplex("status", check=False).stdout
    assert "lost its head" in home.rayplex("job", "submit", "--", "true", check=False).stderr

    home.up()
    eventually(lambda: home.cluster_ids() == [PRIMARY])
    program = home.start(finish_unseen)
    program.hear("running")
    second = home.processes()
    home.kill(home.process("server"))
    program.tell("go")
    eventually(lambda: home.run_behind_rayplex(statuses_in_ray) == ["SUCCEEDED"])
    home.rayplex("down")
    assert not any(map(is_alive, second))

    home.up()
    assert (program.wait().status, "the result" in program.log()) == ("SUCCEEDED", True)


def test_down_spares_a_process_that_has_inherited_a_recorded_pid(new_home):
    home = new_home()
    with subprocess.Popen(["sleep", "600"]) as stranger:
        try:
            (home.home / "clusters/old").mkdir(parents=True)
            (home.home / "clusters/old/head.process").write_text(json.dumps({"mark": "old", "pid": stranger.pid}))
            (home.home / "server.json").write_text(json.dumps({"pid": stranger.pid}))
            home.rayplex("down")
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_port_in_use_is_named(new_home):
    home = new_home()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = home.rayplex("up", "--port", port, check=False)
    assert done.returncode == 1
    assert f"Cannot listen on port {port} of 127.0.0.1: address already in use" in done.stderr.splitlines()[-1]
    assert list(Path(home.home, "clusters").iterdir()) == []


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a", "TYPE=COUNT"),
        ("a=-1", "TYPE=COUNT"),
        ("a=1.5", "TYPE=COUNT"),
        ("a=1,a=2", "twice"),
        ("a/b=1", "must be letters"),
        ("a=9999", "at most 64"),
    ],
)
def test_bad_nodes_start_nothing(new_home, nodes, cause):
    home = new_home()
    done = home.rayplex("up", "--nodes", nodes, check=False)
    assert (done.returncode != 0, done.stderr.count("\n")) == (True, 1)
    assert cause in done.stderr
    assert not home.home.exists()
