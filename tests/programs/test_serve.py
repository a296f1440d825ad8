import json
import shutil
from pathlib import Path

import httpx
import ray
import yaml

from tests.support.deployment import eventually
from tests.support.probe import hear, here, tell, until


def answer(team, cluster_id):
    try:
        return httpx.get(team.client.get_virtual_cluster(cluster_id).serve_address, trust_env=False, timeout=30).text
    except httpx.TransportError:
        return None


def test_two_tenants_each_serve_an_unnamed_app_at_the_root(team):
    def watch_then_shut_down():
        from ray import serve

        tell("apps", list(serve.status().applications))
        hear("go")
        serve.shutdown()

    jobs = {each: team.run_example("serve_app.py", each) for each in ("team", "other")}
    for cluster_id, (job_id, log) in jobs.items():
        assert f"Hello from {cluster_id}\n" in log
        assert f"is ready at {team.client.get_virtual_cluster(cluster_id).serve_address}/" in log
        assert {answer(team, cluster_id) for _ in range(10)} == {f"Hello from {cluster_id}"}
        assert team.check_nodes_used(job_id) <= team.plex.nodes(cluster_id)

    watcher = team.start(watch_then_shut_down)
    assert watcher.hear("apps") == ["default"]
    httpx.post(team.client.get_virtual_cluster("other").serve_address, trust_env=False)
    httpx.put(team.client.get_virtual_cluster("team").serve_address, trust_env=False)
    eventually(lambda: "PUT / 200" in watcher.log(), timeout=20)
    watcher.tell("go")
    watcher.result()
    assert "POST /" not in watcher.log()
    eventually(lambda: answer(team, "team") is None)
    assert answer(team, "other") == "Hello from other"

    # This connection is open when the proxy ends, so the port is still in TIME_WAIT for the next one.
    with httpx.Client(trust_env=False) as kept:
        kept.get(team.client.get_virtual_cluster("other").serve_address)
        team.client.reap_job(jobs["other"][0])
        eventually(lambda: answer(team, "other") is None)
    again, _ = team.run_example("serve_app.py", "other")
    team.client.reap_job(again)
    eventually(lambda: answer(team, "other") is None and team.client.list_leftovers() == [])


def test_autoscaling_and_recovery_stay_inside(team):
    def program():
        import asyncio
        import os
        import signal

        from ray import serve

        scaling = {
            "min_replicas": 1,
            "max_replicas": 3,
            "target_ongoing_requests": 1,
            "upscale_delay_s": 0,
            "look_back_period_s": 1,
            "metrics_interval_s": 0.2,
        }

        @serve.deployment(
            autoscaling_config=scaling,
            ray_actor_options={"num_cpus": 1},
            max_ongoing_requests=2,
            health_check_period_s=0.5,
        )
        async def replica(seconds):
            await asyncio.sleep(seconds)
            return here(), os.getpid()

        def replicas():
            return {response.result() for response in [handle.remote(0.3) for _ in range(12)]}

        def running():
            return serve.status().applications["default"].deployments["replica"].replica_states.get("RUNNING")

        handle = serve.run(replica.bind())
        scaled = until(lambda: len(found := replicas()) == 3 and found)

        controller = ray.get_actor("SERVE_CONTROLLER_ACTOR", "serve")
        controller_pid = ray.get(controller.get_pid.remote())
        os.kill(controller_pid, signal.SIGKILL)
        until(lambda: ray.get(controller.get_pid.remote()) != controller_pid and running() == 3)
        adopted = until(lambda: len(found := replicas()) == 3 and found)

        os.kill(min(scaled)[1], signal.SIGKILL)
        replaced = until(lambda: len(found := replicas()) == 3 and found != scaled and found)
        return [sorted(each) for each in (scaled, adopted, replaced)]

    scaled, adopted, replaced = team.run(program)
    assert adopted == scaled != replaced
    assert {node_id for node_id, _ in scaled + replaced} == team.nodes


def test_the_serve_command_on_a_bound_endpoint(team, tmp_path):
    def serve(cluster_id, *arguments, **options):
        variables = json.loads(team.plex.rayplex("env", "--virtual-cluster-id", cluster_id, "--format", "json").stdout)
        return team.plex.shell("serve", *arguments, **variables, **options)

    examples = Path(__file__).parents[2] / "examples"
    package = shutil.make_archive(tmp_path / "app", "zip", examples.parent, examples.name)
    application = {"import_path": "serve_app:app", "runtime_env": {"working_dir": f"file://{package}"}}
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump({"applications": [application]}))

    serve("team", "deploy", tmp_path / "serve.yaml")
    try:
        eventually(lambda: answer(team, "team") == "Hello from team")
        details = team.plex.http("GET", "/v/team/api/serve/applications/").json()
        deployments = details["applications"]["default"]["deployments"].values()
        assert {replica["node_id"] for each in deployments for replica in each["replicas"]} <= team.nodes
        assert details["http_options"]["host"] == "127.0.0.1"
        assert list(yaml.safe_load(serve("team", "status").stdout)["applications"]) == ["default"]
        assert yaml.safe_load(serve("other", "status").stdout)["applications"] == {}
        assert "not an indivisible" in serve("kPrimaryClusterID", "deploy", tmp_path / "serve.yaml", check=False).stderr
    finally:
        serve("team", "shutdown", "--yes")
    eventually(lambda: answer(team, "team") is None)
