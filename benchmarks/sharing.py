"""Three teams whose jobs come in bursts, on fixed partitions and on elastic virtual clusters."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from benchmarks.measuring import figure
from benchmarks.simulated import Simulated
from benchmarks.systems import Rayplex
from rayplex.client import Client, Job

TEAMS = ("ads", "research", "search")


class Arrival(NamedTuple):
    at_s: float
    team: str
    nodes: int
    seconds: float


def _bursts(rounds: int, jobs: int, sizes: Sequence[int], seconds: tuple[float, float], nodes: int) -> list[Arrival]:
    """Each team has one burst at a random time in each round. In all they need 60% of the cluster."""
    chance = random.Random(1)
    round_s = len(TEAMS) * jobs * statistics.mean(sizes) * statistics.mean(seconds) / nodes / 0.6

    def burst(team: str, at_s: float) -> Iterator[Arrival]:
        for _ in range(jobs):
            yield Arrival(at_s + chance.random(), team, chance.choice(sizes), round(chance.uniform(*seconds), 2))

    return sorted(
        each for n in range(rounds) for team in TEAMS for each in burst(team, (n + chance.random()) * round_s)
    )


def _replay(client: Client, trace: Sequence[Arrival], policy: dict[str, object]) -> list[Job]:
    client.apply_virtual_clusters({team: {"divisible": True, "policy": policy} for team in TEAMS})
    began, ids = time.monotonic() - trace[0].at_s, []
    for at_s, team, nodes, seconds in trace:
        time.sleep(max(began + at_s - time.monotonic(), 0))
        terms = {"replica_sets": {"a": nodes}, "time_limit_s": 2 * seconds + 1, "grace_period_s": 0}
        ids.append(client.submit_job(f"sleep {seconds}", virtual_cluster_id=team, **terms).submission_id)
    jobs = list(map(client.wait_for_job, ids))
    assert {job.status for job in jobs} == {"SUCCEEDED"}
    return jobs


def _mean_wait_s(jobs: Sequence[Job]) -> float:
    return statistics.mean(job.admitted_time - job.start_time for job in jobs) / 1000


def _in_use_while_waiting(jobs: Sequence[Job], nodes: int) -> float:
    """Every job of the trace fits the cluster, so all waiting counts. A node is in use while its job runs."""
    used = waited = 0.0
    for since, until in pairwise(
        sorted({at for job in jobs for at in (job.start_time, job.admitted_time, job.end_time)})
    ):
        if any(job.start_time <= since < job.admitted_time for job in jobs):
            waited += until - since
            used += (until - since) * sum(
                job.replica_sets["a"] for job in jobs if job.admitted_time <= since < job.end_time
            )
    return used / waited / nodes


def _compare(label: str, system: Rayplex, trace: Sequence[Arrival]) -> None:
    nodes = system.nodes["a"]
    with system:
        fixed = _replay(system.client, trace, {"min_replica_sets": {"a": nodes // len(TEAMS)}})
        elastic = _replay(system.client, trace, {"max_nodes": nodes})
    ours, theirs = map(_mean_wait_s, (elastic, fixed))
    figure(
        f"{label}: mean wait of {len(trace)} jobs", f"{ours:.2f} s", f"fixed partitions: {theirs:.2f} s", theirs / ours
    )
    ours, theirs = (_in_use_while_waiting(each, nodes) for each in (elastic, fixed))
    figure(f"{label}: nodes in use while a job waits", f"{ours:.1%}", f"fixed partitions: {theirs:.1%}")


def run() -> None:
    _compare("Simulated, 30 nodes", Simulated(30), _bursts(4, 30, (1, 1, 1, 2, 4), (1, 4), 30))
    _compare("Real Ray, 3 nodes", Rayplex({"a": 3}), _bursts(2, 5, (1,), (2, 4), 3))
