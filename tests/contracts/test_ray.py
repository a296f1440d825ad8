"""The facts about Ray that we rely on. After an upgrade of Ray, a failure here names what has to be mended."""

import ast
import inspect
from pathlib import Path

import pytest
import ray

from rayplex.core.errors import InvalidError
from rayplex.core.ray_versions import check_ray_version
from rayplex.runtime import environment
from rayplex.runtime.private import submission
from tests.support.probe import Resident, until

pytestmark = pytest.mark.ray


def arguments_of(method, module):
    """What Ray's own code passes to a method of the core worker: source text by position, and keyword names."""
    calls = (node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.Call))
    (call,) = (each for each in calls if ast.unparse(each.func) == f"worker.core_worker.{method}")
    return [ast.unparse(argument) for argument in call.args], {keyword.arg for keyword in call.keywords}


def test_the_fence_finds_each_argument_where_it_looks():
    positional, keywords = arguments_of("submit_task", ray.remote_function)
    assert not keywords
    assert positional[submission.TASK_RESOURCES] == "resources"
    assert positional[submission.TASK_STRATEGY] == "scheduling_strategy"
    assert positional[submission.TASK_RUNTIME_ENV] == "serialized_runtime_env_info or '{}'"

    positional, keywords = arguments_of("create_actor", ray.actor)
    assert positional[submission.ACTOR_CLASS] == "meta.actor_creation_function_descriptor"
    assert positional[submission.ACTOR_NAMESPACE].startswith("namespace if")
    assert positional[submission.ACTOR_RESOURCES] == "resources"
    assert positional[submission.ACTOR_PLACEMENT_RESOURCES] == "actor_placement_resources"
    assert {"scheduling_strategy", "serialized_runtime_env_info", "label_selector", "extension_data"} <= keywords

    positional, keywords = arguments_of("create_placement_group", inspect.getmodule(ray.util.placement_group))
    assert (positional[:2], keywords) == (["name", "bundles"], set())


@pytest.mark.parametrize(
    ("method", "callers"),
    [
        ("submit_task", {"remote_function.py"}),
        ("create_actor", {"actor.py"}),
        ("create_placement_group", {"util/placement_group.py"}),
    ],
)
def test_ray_creates_work_nowhere_else(method, callers):
    root = Path(ray.__file__).parent
    found = {
        each.relative_to(root).as_posix()
        for each in root.rglob("*.py")
        if f"core_worker.{method}(".encode() in each.read_bytes()
    }
    assert found == callers


def test_every_detached_actor_of_rays_libraries_has_been_thought_about():
    """A new one must join the helpers, or it keeps a member busy for ever; unless it is work, as a replica is."""
    root = Path(ray.__file__).parent
    found = {
        each.name
        for library in ("data", "train", "tune")
        for each in (root / library).rglob("*.py")
        if b'lifetime="detached"' in each.read_bytes() and "tests" not in each.parts
    }
    with_helpers = {
        "actor.py",
        "actor_location.py",
        "autoscaling_requester.py",
        "default_autoscaling_coordinator.py",
        "memory_tracing.py",
        "placement_group_callback.py",
        "state_actor.py",
        "stats.py",
        "stats_summary_actor.py",
    }
    ended_by_their_shuffle = {"disk_shuffle_runtime.py", "disk_shuffle_tasks.py"}
    assert found <= with_helpers | ended_by_their_shuffle


def test_the_installed_ray_is_supported_and_others_are_refused():
    check_ray_version(ray.__version__)
    for version in ("2.55.0", "2.62.0", "3.0.0.dev0"):
        with pytest.raises(InvalidError, match=f"Ray {version} is not supported"):
            check_ray_version(version)


def test_the_guard_takes_the_variable_that_workers_read():
    assert environment.HOOK == ray._private.ray_constants.WORKER_PROCESS_SETUP_HOOK_ENV_VAR


def test_what_raylets_and_the_gcs_do_with_a_tag(plex):
    def observe(node_id):
        import asyncio
        import os

        from ray.util.placement_group import placement_group

        from rayplex.agent.private.cluster import RayCluster
        from rayplex.agent.private.rpc import Rpc

        async def run():
            cluster = RayCluster(Rpc(os.environ["RAY_ADDRESS"]))
            (node,) = (each for each in await cluster.nodes() if each.id == node_id)
            seen = {}
            group = placement_group([{"CPU": 1, "mark": 0.0001}])
            until(lambda: ray.util.placement_group_table(group)["stats"]["scheduling_state"] == "INFEASIBLE")
            seen["waiting"] = (await cluster.demand()).groups[group.id.hex()].strategy
            _, seen["parked"] = await cluster.group(group.id.hex())
            seen["added"] = (await cluster.resize(node, {"mark": 1000}))["mark"]
            until(lambda: "mark" in ray.cluster_resources())
            seen["woken by the tag"] = group.wait(1)
            await cluster.wake_parked_groups()
            seen["woken by a node"] = group.wait(30)
            seen["left while in use"] = (await cluster.resize(node, {"mark": 0}))["mark"]
            ray.util.remove_placement_group(group)
            while "mark" in await cluster.resize(node, {"mark": 0}):
                await asyncio.sleep(0.01)
            actor = Resident.options(resources={"mark": 0.0001}).remote()
            while not (unplaced := await cluster.unplaced_actors()):
                await asyncio.sleep(0.01)
            seen["unplaced"] = unplaced[0]["mark"]
            ray.kill(actor)
            return seen

        ray.init()
        return asyncio.run(run())

    assert plex.run_behind_rayplex(observe, plex.nodes().pop()) == {
        "waiting": "PACK",
        "parked": True,
        "added": 1000,
        "woken by the tag": False,
        "woken by a node": True,
        "left while in use": 0.0001,
        "unplaced": 0.0001,
    }


def test_what_fast_start_shortens_is_still_there():
    from ray._private import log_monitor, worker
    from ray.dashboard.modules.job.job_supervisor import JobSupervisor

    assert inspect.getsource(worker.shutdown).count("time.sleep(") == 1
    assert "time.sleep(0.1)" in inspect.getsource(log_monitor.LogMonitor.run)
    assert "subprocess.Popen(" in inspect.getsource(JobSupervisor._exec_entrypoint)
    assert "child_process.poll()" in inspect.getsource(JobSupervisor._polling)


def test_jobs_fork_only_on_a_ray_whose_workers_learn_their_job_after_the_import(plex):
    def look():
        import sys

        def is_forked():
            return "_fork_server" in sys.modules

        return [is_forked(), ray.get(ray.remote(is_forked).remote())]

    assert plex.run(look) == [ray.__version__ >= "2.61"] * 2
