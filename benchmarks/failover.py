"""How long submissions stop when the active server or PostgreSQL fails, and whether any is lost."""

import itertools
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from benchmarks.measuring import figure
from rayplex.client import Client, RayplexError
from tests.support.deployment import Deployment, eventually
from tests.support.postgres import FOLDERS, PostgresServer
from tests.support.relay import Relay
from tests.support.replica import TOKEN, Replica

NODES, REPEATS = 100, 5


class Submitter(threading.Thread):
    """Submits held jobs one after the other, and tries the other server after any failure."""

    def __init__(self, servers: list[Replica]) -> None:
        super().__init__(daemon=True)
        self.acknowledged: dict[str, float] = {}
        self.ending = threading.Event()
        self._servers = servers

    def run(self) -> None:
        for number in itertools.count():
            for turn in itertools.count():
                if self.ending.wait(0.02):
                    return
                with suppress(RayplexError):
                    client = Client(self._servers[turn % 2].address, TOKEN, timeout=0.25)
                    job = client.submit_job("sleep 0", hold=True, idempotency_key=str(number))
                    self.acknowledged[job.submission_id] = time.perf_counter()
                    break

    def pause_after(self, fault: Callable[[], object]) -> float:
        """The longest time between two acknowledgements."""
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > before + 10)
        first = len(self.acknowledged) - 1
        fault()
        after = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > after + 30)
        return max(later - earlier for earlier, later in itertools.pairwise(list(self.acknowledged.values())[first:]))


class Pair:
    """Two servers, each of which reaches PostgreSQL through a relay of its own."""

    def __init__(self, stack: ExitStack, pg_ctl: str) -> None:
        self.postgres = stack.enter_context(closing(PostgresServer(pg_ctl)))
        self._url = self.postgres.new_database()
        self._home = Deployment(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        self.relays = [stack.enter_context(closing(Relay(self.postgres.port))) for _ in range(2)]
        self.servers = [Replica(self._home, each.through(self._url)) for each in self.relays]
        stack.callback(lambda: [each.kill() for each in self.servers])

    def active(self) -> int:
        """Which it is, once the other stands by."""
        eventually(lambda: {each.probe("/readyz") for each in self.servers} == {200, 503})
        return [each.probe("/readyz") for each in self.servers].index(200)

    def replace(self, index: int) -> None:
        self.servers[index].kill()
        self.relays[index].passing.set()
        self.servers[index] = Replica(self._home, self.relays[index].through(self._url))


def run() -> None:
    if not (pg_ctl := shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *map(str, FOLDERS)]))):
        sys.exit("The suite failover needs PostgreSQL's pg_ctl.")
    with ExitStack() as stack:
        command = [sys.executable, "-m", "benchmarks.simulated_agent", str(NODES)]
        agent = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(agent.kill)
        pair = Pair(stack, pg_ctl)
        pair.servers[pair.active()].client.attach_cluster(f"http://127.0.0.1:{int(agent.stdout.readline())}", "token")
        (submitter := Submitter(pair.servers)).start()
        faults: dict[str, Callable[[int], object]] = {
            "The active server gets SIGTERM": lambda index: pair.servers[index].process.terminate(),
            "It is killed": lambda index: pair.servers[index].process.kill(),
            "It is frozen": lambda index: pair.servers[index].process.send_signal(signal.SIGSTOP),
            "It is cut off from PostgreSQL": lambda index: pair.relays[index].passing.clear(),
            "PostgreSQL crashes and is started again": lambda _: (
                pair.postgres.stop("immediate"),
                pair.postgres.start(),
            ),
        }
        for what, fault in faults.items():
            pauses = []
            for _ in range(REPEATS):
                index = pair.active()
                pauses.append(submitter.pause_after(lambda: fault(index)))  # noqa: B023
                pair.replace(1 - pair.active() if what.startswith("PostgreSQL") else index)
            figure(what, f"{statistics.median(pauses):.2f} s, at most {max(pauses):.2f} s")
        submitter.ending.set()
        submitter.join()
        stored = {each.submission_id for each in pair.servers[pair.active()].client.list_jobs(limit=100_000)}
        lost, extra = submitter.acknowledged.keys() - stored, stored - submitter.acknowledged.keys()
        figure(f"Of {len(submitter.acknowledged)} acknowledged jobs", f"{len(lost)} lost, {len(extra)} more stored")
