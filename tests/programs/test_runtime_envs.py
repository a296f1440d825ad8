"""Each kind of runtime environment works, wherever it is set, and the fence still holds below it."""

import sys

import pytest
import ray

from tests.support.deployment import BIN
from tests.support.probe import here, of_type, where
from tests.support.wheels import make_wheel


def evaluate(expression, at_init, at_task):
    """Evaluate in a task, and see where that task's children run."""
    ray.init(runtime_env=at_init)

    @ray.remote(num_cpus=0, runtime_env=at_task, label_selector=of_type("a"))
    def parent():
        children = [where.options(scheduling_strategy="SPREAD", label_selector=of_type("a")).remote() for _ in range(4)]
        return eval(expression, {"os": __import__("os"), "ray": ray}), [here(), *ray.get(children)]

    return ray.get(parent.remote())


@pytest.fixture
def library(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/__init__.py").write_text(
        "import os\nVALUE = 'lib'\ndef hook():\n    os.environ['HOOKED'] = 'yes'\n"
    )
    return tmp_path / "lib"


@pytest.mark.parametrize("level", ["job", "ray.init"])
def test_folders_variables_and_a_set_up_hook(team, library, tmp_path, level):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/data.txt").write_text("data")
    runtime_env = {
        "working_dir": str(tmp_path / "project"),
        "py_modules": [str(library)],
        "worker_process_setup_hook": "lib.hook",
    }
    variables = {"env_vars": {"COLOUR": "red", "PYTHONPATH": "/nowhere"}}
    expression = "[open('data.txt').read(), __import__('lib').VALUE, os.environ['HOOKED'], os.environ['COLOUR'], "
    expression += "sorted(ray.get_runtime_context().runtime_env['env_vars'].keys() & {'COLOUR', 'RAYPLEX_MEMBERSHIP'})]"

    if level == "job":
        value, used = team.run(evaluate, expression, None, {}, runtime_env={**runtime_env, **variables})
    else:
        value, used = team.run(evaluate, expression, {**runtime_env, **variables}, {})

    assert value == ["data", "lib", "yes", "red", ["COLOUR"]]
    assert set(used) == {team.node("a")}


def test_a_function_as_set_up_hook_and_a_tasks_own_modules(team, library):
    def program(library):
        import os

        ray.init(
            runtime_env={"worker_process_setup_hook": lambda: os.environ.update(HOOKED="yes"), "py_modules": [library]}
        )

        @ray.remote(num_cpus=0)
        def parent():
            from importlib.util import find_spec

            children = [where.options(scheduling_strategy="SPREAD").remote() for _ in range(4)]
            return [os.environ["HOOKED"], find_spec("lib") is not None, ray.get(children)]

        overrides = [{"py_modules": modules} for modules in ([], ray.get_runtime_context().runtime_env["py_modules"])]
        return ray.get([parent.options(runtime_env=each).remote() for each in overrides])

    without, with_library = team.run(program, str(library))
    assert (without[:2], with_library[:2]) == (["yes", False], ["yes", True])
    assert {*without[2], *with_library[2]} <= team.nodes


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installed_packages(team, tmp_path, installer):
    wheel = make_wheel(tmp_path, "VALUE = 'installed'")
    value, used = team.run(
        evaluate, "[__import__('lib').VALUE, __import__('sys').executable]", None, {installer: [str(wheel)]}
    )
    assert value[0] == "installed"
    assert value[1] != sys.executable
    assert set(used) == {team.node("a")}


def test_uv_run_as_entrypoint_and_py_executable(team, tmp_path):
    (tmp_path / "empty.txt").touch()
    command = f"{BIN}/uv run --no-project --offline python {{}}"
    expression = "ray.get_runtime_context().runtime_env['py_executable']"
    value, used = team.run(evaluate, expression, None, {}, command=command, runtime_env={"working_dir": tmp_path})
    assert "uv run --no-project" in value
    assert set(used) == {team.node("a")}


def test_subprocesses_a_second_init_and_a_nested_job(team):
    def program():
        import subprocess
        import sys
        import time

        from ray.job_submission import JobSubmissionClient

        script = (
            "import ray; ray.init('auto'); here = ray.remote(lambda: ray.get_runtime_context().get_node_id()); "
            "spread = here.options(scheduling_strategy='SPREAD', num_cpus=0); "
            "print('USED', *ray.get([spread.remote() for _ in range(6)]))"
        )

        def nodes_in(output):
            return output.rpartition("USED ")[2].partition("\n")[0].split()

        def in_a_subprocess():
            return nodes_in(subprocess.check_output([sys.executable, "-c", script], text=True))

        ray.init()
        used = [in_a_subprocess(), ray.get(ray.remote(in_a_subprocess).remote())]
        ray.shutdown()
        ray.init("auto")
        used.append(ray.get([where.options(scheduling_strategy="SPREAD").remote() for _ in range(6)]))
        client = JobSubmissionClient()
        nested = client.submit_job(entrypoint=f'python -c "{script}"')
        while not client.get_job_status(nested).is_terminal():
            time.sleep(0.1)
        return [*used, nodes_in(client.get_job_logs(nested))]

    used = team.run(program)
    assert [len(each) for each in used] == [6] * 4
    assert {node_id for each in used for node_id in each} == team.nodes
