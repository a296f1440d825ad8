"""The fence loads wherever a job's Python runs, and work fails where it does not."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import ray

import rayplex
from tests.support.probe import here, where


def nested_work():
    from importlib.util import find_spec

    @ray.remote(num_cpus=0)
    def parent():
        return [here(), *ray.get([where.options(scheduling_strategy="SPREAD").remote() for _ in range(4)])]

    origin = find_spec("rayplex") and find_spec("rayplex").origin
    return [[*ray.get(parent.remote()), here()], origin]


@pytest.mark.parametrize("package", ["installed", "mounted", "missing"])
def test_the_fence_holds_wherever_the_package_is(plex, other_python, tmp_path, package):
    members = plex.create("team", {"a": 1})
    python = sys.executable if package == "installed" else other_python
    runtime_env = {"py_executable": str(python)}
    if package == "mounted":
        shutil.copytree(Path(rayplex.__file__).parent, tmp_path / "rayplex")
        runtime_env["env_vars"] = {"PYTHONPATH": str(tmp_path)}

    used, origin = plex.run(nested_work, command=f"{python} {{}}", runtime_env=runtime_env, virtual_cluster_id="team")

    assert set(used) == members
    assert origin == {"installed": rayplex.__file__, "mounted": str(tmp_path / "rayplex/__init__.py")}.get(package)


@pytest.mark.parametrize("command", ["PYTHONPATH=. python {}", "python -I {}"])
def test_an_installed_package_brings_back_a_hidden_loader(plex, command):
    members = plex.create("team", {"a": 1})
    used, _ = plex.run(nested_work, command=command, virtual_cluster_id="team")
    assert set(used) == members


def test_a_jobs_own_sitecustomize_still_runs(plex, tmp_path):
    def read_mark():
        import builtins

        return [builtins.customised, ray.get(where.remote())]

    (tmp_path / "sitecustomize.py").write_text("import builtins\nbuiltins.customised = 'yes'\n")
    (member,) = plex.create("team", {"a": 1})
    assert plex.run(read_mark, runtime_env={"working_dir": tmp_path}, virtual_cluster_id="team") == ["yes", member]


def try_to_run(mark, runtime_env):
    @ray.remote(max_retries=0, runtime_env=runtime_env)
    def task():
        Path(mark).touch()

    @ray.remote(runtime_env=runtime_env)
    class Actor:
        def __init__(self):
            Path(mark).touch()

    errors = []
    for work in (task.remote(), Actor.remote().__ray_ready__.remote()):
        try:
            ray.get(work, timeout=60)
        except ray.exceptions.RayError as error:
            errors.append(str(error))
    return errors


def test_workers_refuse_a_driver_that_is_not_fenced(plex, other_python, tmp_path):
    plex.create("team", {"a": 1})
    mark = tmp_path / "ran"
    program = plex.start(try_to_run, str(mark), {}, command=f"{other_python} -I {{}}", virtual_cluster_id="team")
    _task_error, actor_error = program.result()
    assert not mark.exists()
    assert "driver runs without Rayplex's fence" in actor_error
    assert "driver runs without Rayplex's fence" in program.log()


def test_a_worker_that_cannot_load_the_fence_runs_nothing(plex, other_python, tmp_path):
    plex.create("team", {"a": 1})
    mark = tmp_path / "ran"
    program = plex.start(try_to_run, str(mark), {"py_executable": f"{other_python} -I"}, virtual_cluster_id="team")
    _task_error, actor_error = program.result()
    assert not mark.exists()
    assert "No module named 'rayplex_fence'" in actor_error
    assert "Rayplex's fence" in program.log()


def test_only_the_server_says_which_cluster_a_job_is_in(plex):
    def claim_another_tag():
        from ray.job_config import JobConfig

        forged = '{"virtual_cluster_id": "x", "tag": "rayplex_tag_0", "ray_cluster_id": "", "fence_uri": ""}'
        ray.init(job_config=JobConfig(metadata={"rayplex.membership": forged}))
        return ray.get(where.remote())

    (member,) = plex.create("team", {"a": 1})
    refusal = plex.http("POST", "/api/jobs/", json={"entrypoint": "true", "metadata": {"rayplex.membership": "{}"}})
    assert (refusal.status_code, refusal.text) == (
        400,
        "Invalid request, the metadata key 'rayplex.membership' is reserved.",
    )
    forged = {"env_vars": {"RAYPLEX_MEMBERSHIP": "{}", "RAYPLEX_SUPERVISOR": "{}"}}
    assert plex.run(claim_another_tag, runtime_env=forged, virtual_cluster_id="team") == member


def test_a_job_gets_no_secret_of_the_server_and_its_workers_are_as_nice_as_stock_rays(plex):
    def look_around():
        import os

        return [dict(os.environ), os.nice(0), ray.get(ray.remote(lambda: os.nice(0)).remote())]

    environment, driver_niceness, worker_niceness = plex.run(look_around)
    assert plex.token not in json.dumps(environment)
    assert (plex.cluster_folder / "agent-token").read_text() not in json.dumps(environment)
    assert worker_niceness == min(19, driver_niceness + 15)


def test_a_ray_program_that_is_no_rayplex_job_is_left_alone(plex):
    def plain_program():
        import sys

        ray.init()
        core_worker = type(ray._private.worker.global_worker.core_worker).__module__
        loaded = sorted(name for name in sys.modules if name.startswith("rayplex"))
        assigned = ray.get(ray.remote(lambda: ray.get_runtime_context().get_assigned_resources()).remote())
        return [core_worker, loaded, assigned, sum(node["Alive"] for node in ray.nodes())]

    plex.create("team", {"a": 1})
    assert plex.run_behind_rayplex(plain_program) == [
        "ray._raylet",
        ["rayplex", "rayplex.runtime", "rayplex.runtime.imports", "rayplex.startup"],
        {"CPU": 1.0},
        5,
    ]
