"""How much longer a small job takes while another team has 10,000 sleeping tasks queued."""

import statistics
import time

from benchmarks.drivers import driver
from benchmarks.measuring import Result
from benchmarks.systems import Peer, Rayplex, System

SMALL_JOB = "python -c 'import ray, time; ray.get([ray.remote(lambda: time.sleep(0.1)).remote() for _ in range(8)])'"
GIVE_UP_S = 30
_NODES = {"a": 1, "b": 1}


def _small_job(system: System, placement: dict[str, str]) -> float:
    """At most `GIVE_UP_S`."""
    began = time.perf_counter()
    job_id = system.submit(SMALL_JOB, **placement)
    try:
        system.wait(job_id, timeout=GIVE_UP_S)
    except TimeoutError:
        system.http("POST", f"/api/jobs/{job_id}/stop")
    return min(time.perf_counter() - began, GIVE_UP_S)


def _slowdown(system: System, small: dict[str, str], noisy: dict[str, str], pairs: int) -> Result:
    _small_job(system, small)
    result = Result("", "", "s", [], [])
    for _ in range(pairs):
        result.ours.append(_small_job(system, small))
        with driver(system, **noisy) as neighbour:
            neighbour.time("flood")
            result.theirs.append(_small_job(system, small))
    return result


def _report(name: str, result: Result) -> None:
    alone, beside = (statistics.median(each) for each in (result.ours, result.theirs))
    at_least = "over " if beside >= GIVE_UP_S else ""
    slowdown = f"{at_least}{result.ratio:.2f} ({result.interval()[0]:.2f} to {result.interval()[1]:.2f}) times as long"
    times = f"alone: {alone:.3g} s | beside: {at_least}{beside:.3g} s"
    print(f"| A small job beside a flood, {name} | {times} | {slowdown} | {len(result.ours)} |", flush=True)


def run() -> None:
    with Rayplex(_NODES) as rayplex:
        for team, node_type in (("small", "a"), ("noisy", "b")):
            rayplex.http("POST", "/virtual_clusters", {"virtualClusterId": team, "replicaSets": {node_type: 1}})
        _report(
            "Rayplex", _slowdown(rayplex, {"virtual_cluster_id": "small"}, {"virtual_cluster_id": "noisy"}, pairs=5)
        )
    with Peer("stock", _NODES) as stock:
        _report("shared stock Ray", _slowdown(stock, {}, {}, pairs=2))
