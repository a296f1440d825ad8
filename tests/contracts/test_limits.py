"""Ray's limits and its ways of failing, and what jobs leave in it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import ray

from tests.support.deployment import clean_environment
from tests.support.probe import until

pytestmark = pytest.mark.ray


def test_what_the_agent_makes_of_rays_answers(plex):
    def observe():
        import asyncio

        from ray.job_submission import JobSubmissionClient
        from ray.util.placement_group import placement_group

        from rayplex.agent.dashboard import Dashboard
        from rayplex.agent.private import cluster
        from rayplex.agent.private.rpc import Rpc
        from rayplex.agent.private.submissions import Submissions

        async def outcome(call):
            try:
                return repr(await call)
            except Exception as error:
                return type(error).__name__

        async def run():
            rpc, seen = Rpc(os.environ.pop("RAY_ADDRESS")), {}
            nodes, jobs = cluster.RayCluster(rpc), Submissions(rpc)
            seen["missing key"] = await outcome(rpc.kv_get("rayplex", "missing"))
            seen["failure inside a reply"] = await outcome(rpc.kv_get("rayplex", "@namespace_reserved"))

            group = placement_group([{"absent": 1}] * 2, "SPREAD", bundle_label_selector=[{"zone": "!in(x)"}, {}])
            until(lambda: ray.util.placement_group_table(group)["stats"]["scheduling_state"] == "INFEASIBLE")
            reported = (await nodes.demand()).groups
            cluster.MOST_REPORTED_GROUPS = 1
            seen["groups beyond the report"] = [len(reported), (await nodes.demand()).groups == reported]

            (here,) = await nodes.nodes(only=[ray.get_runtime_context().get_node_id()])
            log = Path(ray._private.worker._global_node.get_logs_dir_path(), "job-driver-huge.log")
            with log.open("wb") as sparse:
                sparse.seek(2**31 + 100_000)
                sparse.write(b"the end")
            try:
                chunks = [each async for each in jobs.log(here, "huge", 2**31 + 100_004, follow=False)]
                seen["log past 2 GiB"] = b"".join(chunks).decode()
            finally:
                log.unlink()

            address = await nodes.dashboard_address()
            dashboard, client = Dashboard(address), JobSubmissionClient(f"http://{address}")
            seen["forestalled"] = [await jobs.forestall("late", "Stopped."), await jobs.forestall("late", "Again.")]
            seen["late submission"] = await outcome(dashboard.submit({"submission_id": "late", "entrypoint": "true"}))
            seen["to Ray's client"] = [(job := client.get_job_info("late")).status.value, job.message]
            client.delete_job("late")
            await dashboard.close()

            seen["same cluster"] = await outcome(rpc.require_same_cluster())
            rpc.cluster_id = rpc.cluster_id[::-1]
            seen["another cluster"] = [await outcome(nodes.nodes()), await outcome(rpc.require_same_cluster())]
            return seen

        ray.init()
        return asyncio.run(run())

    assert plex.run_behind_rayplex(observe) == {
        "missing key": "b''",
        "failure inside a reply": "UnavailableError",
        "groups beyond the report": [1, True],
        "log past 2 GiB": "end",
        "forestalled": [True, False],
        "late submission": "InvalidError",
        "to Ray's client": ["STOPPED", "Stopped."],
        "same cluster": "None",
        "another cluster": ["UnavailableError", "ConflictError"],
    }


def test_jobs_leave_no_key_in_ray_even_if_it_finds_one_too_large(plex):
    def identify():
        ray.init()
        return {"id": ray.get_runtime_context().get_job_id(), "node_ip_address": "127.0.0.1", "pid": str(os.getpid())}

    def keys():
        ray.init()
        return [
            each.decode() for each in ray._private.worker.global_worker.gcs_client.internal_kv_keys(b"", b"rayplex")
        ]

    plex.client.set_secret("KEY", "value")
    # Within our limit as UTF-8, and over that of Ray's job agent once it is escaped.
    body = {"submission_id": "large", "entrypoint": "true", "secrets": ["KEY"], "metadata": {"note": "é" * 200_000}}
    content = json.dumps(body, ensure_ascii=False).encode()
    path, headers = "/api/v1/workspaces/default/clusters/default/jobs", {"content-type": "application/json"}
    plex.http("POST", path, content=content, headers=headers).raise_for_status()
    assert "Ray refused the request" in plex.client.wait_for_job("large", 30).message

    program = plex.start(identify, secrets=["KEY"])
    assert program.result() == plex.http("GET", f"/api/jobs/{program.id}").json()["driver_info"]
    assert [each for each in plex.run_behind_rayplex(keys) if "large" in each or program.id in each] == []


RUNTIME_ENVS = """
import asyncio, json, os, sys
from ray._private.runtime_env.agent.runtime_env_agent import RuntimeEnvAgent
from ray.core.generated import runtime_env_agent_pb2 as messages
from rayplex.agent.private import node_agents

async def run(folder):
    node_agents.forget_past_jobs(RuntimeEnvAgent)
    logs = dict(logging_level="info", logging_format="", log_dir=folder, filename="log", max_bytes=0, backup_count=0)
    agent, sizes = RuntimeEnvAgent(folder, logs, None, folder, "127.0.0.1", 0), []
    for job in range(2 * node_agents.MOST_JOB_LOGS + 2):
        own = dict(serialized_runtime_env=json.dumps({"env_vars": {"JOB": str(job)}}))
        reply = await agent.GetOrCreateRuntimeEnv(messages.GetOrCreateRuntimeEnvRequest(job_id=b"%d" % job, **own))
        assert not reply.error_message
        await agent.DeleteRuntimeEnvIfPossible(messages.DeleteRuntimeEnvIfPossibleRequest(**own))
        tables = {name: len(value) for name, value in vars(agent).items() if isinstance(value, dict)}
        sizes.append({"open files": len(os.listdir("/proc/self/fd")), **tables})
    print(json.dumps([sizes[len(sizes) // 2], sizes[-1]]))

asyncio.run(run(sys.argv[1]))
"""


def test_a_nodes_runtime_env_agent_does_not_grow_with_each_job(tmp_path):
    environment = {**clean_environment(), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = subprocess.run([sys.executable, "-c", RUNTIME_ENVS, tmp_path], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    halfway, at_the_end = json.loads(done.stdout)
    assert halfway == at_the_end
    # The launcher waits for an import by this name.
    script = Path(ray.__file__).parent / "_private/runtime_env/agent/main.py"
    assert "from runtime_env_agent import RuntimeEnvAgent" in script.read_text()
