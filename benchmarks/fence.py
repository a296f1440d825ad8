"""What the fence costs a running job, and what an installed Rayplex costs every Python."""

import subprocess

from benchmarks.drivers import driver
from benchmarks.environments import bin_folder
from benchmarks.measuring import compare, seconds
from benchmarks.systems import Peer, Rayplex

_NODES = {"a": 2}


def run() -> None:
    def python_start(name: str) -> float:
        return 1000 * seconds(lambda: subprocess.run([bin_folder(name) / "python", "-c", "pass"], check=True))

    compare(
        "Start of Python", "without Rayplex", lambda: python_start("rayplex"), lambda: python_start("stock"), 200, "ms"
    )

    with Rayplex(_NODES) as rayplex, Peer("stock", _NODES) as stock:
        rayplex.http("POST", "/virtual_clusters", {"virtualClusterId": "team", "replicaSets": _NODES})
        with driver(rayplex, virtual_cluster_id="team") as fenced, driver(stock) as plain:
            for what, workload in (("2,000 tasks", "tasks"), ("3,000 actor calls", "actor_calls")):
                ours, theirs = (lambda each=each, name=workload: each.time(name) for each in (fenced, plain))
                compare(what, "stock Ray", ours, theirs, pairs=40, warm_up=3)
