"""A long-lived job that runs workloads on request, so that two systems can take turns with warm workers."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from benchmarks.systems import System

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
