"""A long-lived job that runs workloads on request, so that two systems can take turns with warm workers."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from benchmarks.measuring import compare
from benchmarks.systems import Peer, Rayplex, System

WORKLOADS = Path(__file__).with_name("workloads.py")


class Driver:
    def __init__(self, channel: IO[str]) -> None:
        self._channel = channel

    def time(self, workload: str) -> float:
        """What the function of that name in `workloads.py` returns."""
        print(workload, file=self._channel, flush=True)
        return float(self._channel.readline())


@contextmanager
def driver(system: System, **placement: object) -> Iterator[Driver]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        job_id = system.submit(f"python {WORKLOADS} {listener.getsockname()[1]}", **placement)
        connection, _ = listener.accept()
    try:
        with connection, connection.makefile("rw") as channel:
            yield Driver(channel)
    finally:
        system.wait(job_id)


def compare_workloads(nodes: dict[str, int], rows: Sequence[tuple[str, str, int, int]]) -> None:
    """Each row is its title, the workload, and how many pairs to warm up with and to measure."""
    with Rayplex(nodes) as rayplex, Peer("stock", nodes) as stock:
        rayplex.http("POST", "/virtual_clusters", {"virtualClusterId": "team", "replicaSets": nodes})
        with driver(rayplex, virtual_cluster_id="team") as fenced, driver(stock) as plain:
            for what, workload, warm_up, pairs in rows:
                ours, theirs = (partial(each.time, workload) for each in (fenced, plain))
                compare(what, "stock Ray", ours, theirs, pairs=pairs, warm_up=warm_up)
