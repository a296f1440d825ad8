"""Managing virtual clusters, beside ant-ray, and what the control plane costs while idle."""

import itertools
import time
from collections.abc import Callable

from benchmarks.measuring import compare, figure, seconds
from benchmarks.systems import Peer, Rayplex, System

IDLE_S = 30

_ids = (f"team{number}" for number in itertools.count())


def _post(system: System, cluster_id: str, replica_sets: dict[str, int], revision: int = 0) -> int:
    body = {"virtualClusterId": cluster_id, "divisible": False, "replicaSets": replica_sets, "revision": revision}
    return int(system.http("POST", "/virtual_clusters", body)["data"]["revision"])


def _create(system: System) -> float:
    cluster_id = next(_ids)
    taken = seconds(lambda: _post(system, cluster_id, {"a": 1, "b": 1}))
    system.http("DELETE", f"/virtual_clusters/{cluster_id}")
    return 1000 * taken


def _update(system: System) -> float:
    cluster_id = next(_ids)
    revision = _post(system, cluster_id, {"a": 1})
    taken = seconds(lambda: _post(system, cluster_id, {"a": 2, "b": 1}, revision))
    system.http("DELETE", f"/virtual_clusters/{cluster_id}")
    return 1000 * taken


def _idle(rayplex: Rayplex) -> None:
    ours = [each for each in rayplex.processes() if {"server", "rayplex.agent"} & set(each.cmdline()[2:4])]
    assert len(ours) == 2, ours
    time.sleep(5)
    before = sum(sum(each.cpu_times()[:2]) for each in ours)
    time.sleep(IDLE_S)
    share = (sum(sum(each.cpu_times()[:2]) for each in ours) - before) / IDLE_S
    memory = sum(each.memory_info().rss for each in ours) / 1e6
    figure(f"Server plus agent, idle for {IDLE_S} s", f"{memory:.0f} MB RSS, {share:.2%} of a core")


def run() -> None:
    with Rayplex() as rayplex:
        with Peer("ant") as ant:

            def against_ant(what: str, sample: Callable[[System], float]) -> None:
                compare(what, "ant-ray", lambda: sample(rayplex), lambda: sample(ant), pairs=200, unit="ms", warm_up=5)

            against_ant("Create over HTTP", _create)
            against_ant("Update over HTTP", _update)
            for system in (rayplex, ant):
                _post(system, "listed", {"a": 1})
            compare(
                "`rayplex vcluster list`",
                "ant-ray's `ray list vclusters`",
                lambda: seconds(lambda: rayplex.run("rayplex", "vcluster", "list")),
                lambda: seconds(lambda: ant.run("ray", "list", "vclusters")),
                pairs=15,
            )
        _idle(rayplex)
