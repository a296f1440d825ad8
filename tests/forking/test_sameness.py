"""A forked process cannot be told from a fresh one, and where it could, a fresh one is started."""

import json
import re
import shlex
from pathlib import Path

import pytest

from rayplex.runtime.forking.stub import SOCKET
from tests.forking.marks import needs_forked_workers
from tests.support.deployment import Deployment

PROBES = Path(__file__).with_name("probes.py")
FORKED = "'_fork_server' in __import__('sys').modules"


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    home = Deployment(tmp_path_factory.mktemp("fresh"), RAYPLEX_FAST_START="0")
    try:
        home.up("--nodes", "a=1")
        home.create("team", {"a": 1})
        yield home
    finally:
        home.rayplex("down")


@pytest.fixture
def forked(plex):
    plex.create("team", {"a": 1})
    return plex


def run(home, entrypoint, **runtime_env):
    job = home.client.submit_job(entrypoint, virtual_cluster_id="team", runtime_env=runtime_env)
    return home.client.wait_for_job(job.submission_id, timeout=120), home.client.get_job_logs(job.submission_id)


def comparable(same):
    """Without what differs between any two clusters or jobs, and the variables that a shell keeps for itself."""
    environment = same["environment"]
    for name in (SOCKET, "SHLVL", "_", "OLDPWD", "PYTEST_CURRENT_TEST"):
        environment.pop(name, None)
    for name in environment:
        if re.search("_ID$|_PID$|ADDRESS|TOKEN|MARK|MEMBERSHIP|JOB_CONFIG", name):
            environment[name] = "varies"
    return json.loads(re.sub(r"/tmp/rpx[^:\"]*?/session_[^/]*", "SESSION", json.dumps(same)))


@needs_forked_workers
def test_drivers_and_workers_are_the_same_either_way(forked, fresh):
    def probe(home):
        ended, log = run(
            home, "python probes.py one 'two words'", working_dir=PROBES.parent, env_vars={"COLOUR": "red"}
        )
        assert ended.status == "SUCCEEDED", log
        assert [each in log for each in ("atexit ran", "to standard error", "printed just before the end")] == [
            True
        ] * 3
        return json.loads(log.partition("PROBED ")[2].partition("\n")[0])

    expected, first, second = probe(fresh), probe(forked), probe(forked)

    assert [each["forked"] for each in expected + first + second] == [False] * 3 + [True] * 6
    differences = []
    for index, (ours, theirs) in enumerate(zip(first + second, expected * 2, strict=True)):
        ours, theirs = comparable(ours["same"]), comparable(theirs["same"])
        differences += [(index, *each) for each in ours.pop("environment").items() ^ theirs.pop("environment").items()]
        differences += [(index, name, value, theirs[name]) for name, value in ours.items() if value != theirs[name]]
    assert not differences, "\n".join(map(str, differences))
    unique = [value for each in first + second for value in each["unique"]]
    assert len(set(unique)) == len(unique)


@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(7)",
        "raise SystemExit('why')",
        "1 / 0",
        "raise KeyboardInterrupt",
        "import os; os.kill(os.getpid(), 9)",
    ],
)
def test_a_driver_ends_the_same_way(forked, fresh, tmp_path, ending):
    script = tmp_path / "main.py"
    script.write_text(f"import ray\nprint('forked:', {FORKED})\n{ending}\n")
    (ours, our_log), (theirs, their_log) = (run(home, f"python {script}") for home in (forked, fresh))

    def output(log):
        return [line for line in log.splitlines() if not line.startswith(("Running entrypoint", "forked:"))]

    assert ("forked: True" in our_log, "forked: False" in their_log) == (True, True)
    assert output(our_log) == output(their_log)
    # An older Python forgets an interrupt, and exits with 1, when Ray's clean-up imports what a fork already has.
    assert ours.driver_exit_code == (130 if "Interrupt" in ending else theirs.driver_exit_code)


def evaluate(home, expression, opening="import ray", command="python -c {}", **runtime_env):
    """The expression's value, and whether the process was forked, in the driver and in a worker."""
    source = (
        f"{opening}\nf = lambda: [{expression}, {FORKED}]\nprint('IS', f(), 'AND', ray.get(ray.remote(f).remote()))"
    )
    _, log = run(home, command.format(shlex.quote(source)), **runtime_env)
    found = re.search(r"^IS (.*) AND (.*)$", log, re.M)
    assert found, log
    return [eval(each) for each in found.groups()]


@pytest.mark.parametrize(
    ("variable", "value", "expression", "expected"),
    [
        ("PYTHONHASHSEED", "0", "__import__('sys').flags.hash_randomization", 0),
        ("RAY_DEDUP_LOGS", "0", "ray._private.ray_constants.RAY_DEDUP_LOGS", False),
        ("LC_ALL", "C", "__import__('locale').setlocale(0)", "C"),
        ("TZ", "UTC-3", "__import__('time').timezone", -10800),
        (
            "LD_LIBRARY_PATH",
            "/nowhere",
            "b'LD_LIBRARY_PATH=/nowhere' in __import__('os').popen('env').read().encode()",
            True,
        ),
    ],
)
def test_a_variable_that_is_read_at_start_up_takes_effect(forked, variable, value, expression, expected):
    assert evaluate(forked, expression, env_vars={variable: value}) == [[expected, False]] * 2


@needs_forked_workers
def test_a_variable_that_a_program_sets_before_its_imports_takes_effect(forked):
    opening = "import os\nos.environ['RAY_DEDUP_LOGS'] = '0'\nimport ray"
    assert evaluate(forked, "ray._private.ray_constants.RAY_DEDUP_LOGS", opening) == [[False, False], [True, True]]


@needs_forked_workers
def test_thread_counts_follow_the_job_without_a_fresh_start(forked, fresh):
    count = "__import__('probes').describe()['same']['threads'][:2]"
    for threads in ("1", "2"):
        options = {"working_dir": PROBES.parent, "env_vars": {"OMP_NUM_THREADS": threads}}
        ours, theirs = (evaluate(home, count, **options) for home in (forked, fresh))
        assert ours == [[value, True] for value, _ in theirs]


def test_a_module_that_shadows_a_preloaded_one_is_the_one_imported(forked, tmp_path):
    (tmp_path / "starlette.py").write_text("MINE = True\n")
    assert evaluate(forked, "__import__('starlette').MINE", working_dir=tmp_path) == [[True, False]] * 2


@needs_forked_workers
def test_a_compound_command_goes_to_the_shell(forked):
    assert evaluate(forked, "__import__('os').environ.get('X')", command="X=1 python -c {} && true") == [
        ["1", False],
        [None, True],
    ]


@needs_forked_workers
def test_threads_that_import_a_deferred_library_together_all_get_it(forked):
    opening = (
        "import ray\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "import sys\nsys.setswitchinterval(1e-6)\n"
        "def use(_):\n    import pyarrow\n    return len(pyarrow.array([1]))\n"
        "total = sum(ThreadPoolExecutor(16).map(use, range(16)))"
    )
    assert evaluate(forked, "total", opening) == [[16, True]] * 2
