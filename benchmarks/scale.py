"""The server with 10,000 simulated nodes, 1,000 virtual clusters and 100,000 queued jobs, and with a tenth of each."""

import asyncio
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.measuring import figure, seconds
from benchmarks.simulated import Simulated

SUBMITTERS = 32
ENDS_PER_S, ENDING_FOR_S = 25, 20


def _apply(system: Simulated, teams: int, **settings: object) -> None:
    """Half of the nodes are guaranteed, and the rest are borrowed."""
    policy = {"min_replica_sets": {"a": 5}, "max_nodes": 40, **settings}
    system.client.apply_virtual_clusters({f"team{n}": {"divisible": True, "policy": policy} for n in range(teams)})


def _jobs(teams: int, count: int) -> Iterator[bytes]:
    chance = random.Random(0)
    for number in range(count):
        terms = {"replica_sets": {"a": chance.choice([1, 1, 1, 2, 4])}, "priority": chance.randrange(3)}
        job = {"entrypoint": "sleep 9999", "virtual_cluster_id": f"team{number % teams}", "time_limit_s": 10_000}
        yield json.dumps({**job, **terms}).encode()


async def _submit(system: Simulated, bodies: Iterator[bytes]) -> None:
    """A bare client, which leaves the processors to the server."""
    url = urlsplit(system.address)
    head = f"POST /w/default/c/default/api/jobs/ HTTP/1.1\r\nhost: {url.netloc}\r\nauthorization: Bearer {system.token}"

    async def submitter() -> None:
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        for body in bodies:
            writer.write(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)
            reply = await reader.readuntil(b"}")
            assert reply.startswith(b"HTTP/1.1 200"), reply
        writer.close()

    await asyncio.gather(*(submitter() for _ in range(SUBMITTERS)))


def _admissions_per_s(system: Simulated) -> float:
    """From lifting the cap on running jobs until the last job that fits has reached the agent."""
    began, arrivals = time.time(), []
    _apply(system, system.nodes["a"] // 10)
    while not arrivals or time.time() - arrivals[-1] < 3:
        time.sleep(1)
        arrivals = system.ask_agent("GET", "/arrivals")
    return len(arrivals) / (arrivals[-1] - began)


def _decisions(system: Simulated) -> Counter[float | str]:
    """The server's histogram: how many decisions took at most each time, and their `sum`."""
    lines = (each for each in system.metrics().splitlines() if each.startswith("rayplex_decision_seconds"))
    samples = [each for family in text_string_to_metric_families("\n".join(lines)) for each in family.samples]
    found = Counter[float | str]({float(each.labels["le"]): each.value for each in samples if "le" in each.labels})
    found["sum"] = next(each.value for each in samples if each.name.endswith("_sum"))
    return found


def _churn(system: Simulated) -> tuple[float, float]:
    """While jobs end and others take their place: a bound on the p99 of a decision, and the deciding for each end."""
    before = _decisions(system)
    for _ in range(ENDS_PER_S * ENDING_FOR_S):
        system.ask_agent("POST", "/end/1")
        time.sleep(1 / ENDS_PER_S)
    during = _decisions(system) - before
    total_s = during.pop("sum")
    p99_s = min(bound for bound, count in during.items() if count >= 0.99 * max(during.values()))
    return 1000 * float(p99_s), 1000 * total_s / (ENDS_PER_S * ENDING_FOR_S)


def _measure(nodes: int) -> dict[str, float]:
    teams, jobs = nodes // 10, 107 * nodes // 10
    with Simulated(nodes) as system:
        client = system.client
        _apply(system, teams, max_running_jobs=0)
        found = {
            "Durable submissions a second": jobs / seconds(lambda: asyncio.run(_submit(system, _jobs(teams, jobs))))
        }
        found["Admissions a second"] = _admissions_per_s(system)
        found["A decision, p99 at most (ms)"], found["Deciding, for each job that ends (ms)"] = _churn(system)
        last = client.list_jobs(limit=1)[0].submission_id
        for what, call in {
            "A page of 100 queued jobs": partial(client.list_jobs, status="PENDING"),
            "A page of 100 virtual clusters": client.list_virtual_clusters,
            "A page of 100 nodes": client.list_nodes,
            "Why a job waits": partial(client.explain_job, last),
        }.items():
            found[f"{what} (ms)"] = 1000 * statistics.median(seconds(call) for _ in range(20))
        found["The server's RSS (MB)"] = system.server.memory_info().rss / 1e6
        found["From a crash to READY (s)"] = system.crash_and_restart()
        found["Jobs that are queued"] = jobs - len(system.ask_agent("GET", "/arrivals"))
    return found


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def run(sizes: tuple[int, int] = (1000, 10_000)) -> None:
    small, large = map(_measure, sizes)
    for what in large:
        figure(f"Simulated: {what}", _rounded(large[what]), f"a tenth the size: {_rounded(small[what])}")
