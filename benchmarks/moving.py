"""How long nodes take to change hands, on real Ray: after a job, under a backlog, and after a death."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks import starting
from benchmarks.measuring import compare, figure, seconds
from benchmarks.systems import Rayplex

REPEATS = 5
_BACKLOG = """
import ray, time
options = dict(num_cpus={cpus}, max_retries=0, scheduling_strategy="DEFAULT" if {cpus} else "SPREAD")
short, pending = ray.remote(**options)(lambda: time.sleep(0.05)).remote, []
while True:
    pending += [short() for _ in range({backlog} - len(pending))]
    done, pending = ray.wait(pending, num_returns=5)
    ray.get(done)
"""


def _until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _first_task_after_a_job(system: Rayplex) -> float:
    """From the end of the job that had the nodes."""
    everything = {"replica_sets": system.nodes}
    blocker = system.submit(starting.python(f"{starting.TRIVIAL}import time; time.sleep(1)"), **everything)
    submitted = time.time()
    taken = starting.first_task(system, everything)
    return submitted + taken - system.client.get_job(blocker).end_time / 1000


def _drain(system: Rayplex, cpus: int) -> float:
    client = system.client
    client.create_virtual_cluster("team", {"a": 1, "b": 1})
    program = starting.python(_BACKLOG.format(cpus=cpus, backlog=200 if cpus else 20))
    job_id = system.submit(program, virtual_cluster_id="team", entrypoint_label_selector={"ray.io/node-group": "a"})
    _until(lambda: {each.state for each in client.list_nodes(virtual_cluster_id="team")} == {"busy"})
    time.sleep(2)
    taken = seconds(
        lambda: system.run("rayplex", "vcluster", "update", "--id=team", '--replica-sets={"a": 1}', "--drain")
    )
    assert client.stop_job(job_id), client.get_job_logs(job_id)
    client.wait_for_job(job_id)
    client.remove_virtual_cluster("team")
    return taken


def _heal(system: Rayplex, members: int) -> float:
    client = system.client
    victim = min(client.create_virtual_cluster("team", {"a": members}).undivided_nodes)
    infos = (json.loads(each.read_text()) for each in system.folder.glob("home/clusters/*/worker-*.json"))
    psutil.Process(next(info["essential_pids"][0] for info in infos if info["node_id"] == victim)).kill()
    taken = seconds(lambda: _until(lambda: victim not in client.get_virtual_cluster("team").undivided_nodes))
    _until(lambda: client.get_cluster().ready_workers == sum(system.nodes.values()))
    client.remove_virtual_cluster("team")
    time.sleep(3)
    return taken


def run() -> None:
    with Rayplex() as system:
        queued, direct = (
            partial(_first_task_after_a_job, system),
            partial(starting.first_task, system, {"replica_sets": system.nodes}),
        )
        compare(
            "A job's end to the next one's first task", "submit to first task, with no queue", queued, direct, pairs=9
        )
        for what, sample in {
            "`update --drain` under an endless backlog": partial(_drain, system, cpus=1),
            "The same, with tasks of zero CPUs": partial(_drain, system, cpus=0),
            "`kill -9` of a raylet to its replacement by a free node": partial(_heal, system, members=1),
            "The same, by a new node": partial(_heal, system, members=2),
        }.items():
            taken = [sample() for _ in range(REPEATS)]
            figure(what, f"{statistics.median(taken):.2f} s; at most {max(taken):.2f} s in {REPEATS}")
