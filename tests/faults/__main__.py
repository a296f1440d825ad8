"""`python -m tests.faults` runs a mixed workload on real Ray, strikes it with faults, and checks the invariants.

The seed fixes the errands, the faults and their delays. What those meet still depends on the machine's timing.
"""

import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.isolation import is_isolated, run_isolated
from tests.faults import witnesses
from tests.faults.arena import Arena
from tests.faults.faults import ENDS_JOBS, FAULTS
from tests.faults.invariants import Invariants, check_outcome
from tests.faults.workload import ERRANDS, User


class Harness:
    def __init__(self, arena, seed):
        self._others_folders = set(Path("/tmp").glob("rpx*/owner"))
        arena.open()
        self._arena, self._seed = arena, seed
        self._invariants = Invariants(arena)
        self._users = ThreadPoolExecutor(len(ERRANDS))
        self._rounds, self._wrong_outcomes = 0, []
        self.outcomes, self.queued_again = Counter(), 0
        self._invariants.check([])

    def strike(self, count, names):
        """Every kind of fault comes once before any comes again."""
        chance, deck = random.Random(self._seed), []
        for _ in range(count):
            deck = deck or chance.sample(names, len(names))
            errands = dict.fromkeys(chance.choices(list(ERRANDS), list(ERRANDS.values()), k=3))
            self._round(errands, deck.pop())

    def crash_at_every_point(self, errands):
        """An errand is repeated until it gets through with no crash, as recovery reaches points of its own."""
        self._arena.crash_at_each_new_point()
        for errand in errands:
            before = None
            while before != (before := self._arena.points()):
                self._round([errand], None)

    def finish(self):
        assert not self._wrong_outcomes, f"Jobs went wrong in the rounds {self._wrong_outcomes}."
        self._invariants.check_nothing_is_lost()
        self._arena.may_start.clear()
        self._arena.rayplex("down")
        self._arena.stop_server()
        assert not (left := witnesses.other_processes()), f"`rayplex down` left {witnesses.describe(left)}"
        assert set(Path("/tmp").glob("rpx*/owner")) <= self._others_folders, "A cluster's folder is left in /tmp."

    def _round(self, errands, fault):
        self._rounds += 1
        chance, began = random.Random(f"{self._seed}/{self._rounds}"), time.monotonic()
        names = [each.__name__ for each in errands]
        print(f"{self._rounds:4} {fault or 'crash points'}: {', '.join(names)}", end=" ", flush=True)
        users = [User(self._arena, f"r{self._rounds}-{index}", random.Random(chance.random())) for index in range(3)]
        under_way = [self._users.submit(errand, user) for errand, user in zip(errands, users, strict=False)]
        if fault:
            self._wait_for_a_moment(chance, under_way)
            FAULTS[fault](self._arena, chance)
        ended = [job for each in under_way if (job := each.result())]
        bereaved = self._invariants.check(ended)
        for job in ended:
            # The cluster is none the worse for these, so the run goes on.
            try:
                check_outcome(job, fault in ENDS_JOBS and job.virtual_cluster_id in bereaved, "disk" in (fault or ""))
            except AssertionError as error:
                self._wrong_outcomes.append(self._rounds)
                print(f"\n{error}", flush=True)
        self.outcomes.update(each.status for each in ended)
        self.queued_again += sum(each.attempts > 1 for each in ended)
        print(f"({time.monotonic() - began:.1f} s)", flush=True)

    def _wait_for_a_moment(self, chance, under_way):
        """Among the first requests, as the jobs start, or while they run and end."""
        size, moment = (
            self._arena.ledger.stat().st_size,
            chance.choices(["asking", "starting", "running"], [1, 1, 3])[0],
        )
        while moment == "running" and self._arena.ledger.stat().st_size == size and not under_way[0].done():
            time.sleep(0.01)
        time.sleep(chance.uniform(0, {"asking": 0.05, "starting": 0.5, "running": 2.5}[moment]))


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--faults", default=200, show_default=True, help="How many.")
@click.option("--only", multiple=True, type=click.Choice(list(FAULTS)), help="A kind of fault. Default: all.")
@click.option("--postgresql", is_flag=True, help="Instead of SQLite.")
@click.option(
    "--points",
    multiple=True,
    type=click.Choice(["all", *(each.__name__ for each in ERRANDS)]),
    help="Then kill the server at every point between storing and acting that this errand reaches.",
)
def main(seed, faults, only, postgresql, points):
    if not is_isolated():
        sys.exit(run_isolated("tests.faults", sys.argv[1:]))
    folder = Path(tempfile.mkdtemp(prefix="rpxfaults"))
    arena = Arena(folder, postgresql)
    try:
        harness = Harness(arena, seed)
        harness.strike(faults, list(only) or [each for each in FAULTS if postgresql or "postgresql" not in each])
        harness.crash_at_every_point([each for each in ERRANDS if {"all", each.__name__} & set(points)])
        crashes = arena.points()
        harness.finish()
    except BaseException:
        arena.keep_evidence()
        print(f"\nThe logs, the ledger and a copy of the home are in {folder}.", flush=True)
        raise
    arena.close()
    shutil.rmtree(folder)
    print(*(f"Killed {each}" for each in crashes), sep="\n")
    outcomes = ", ".join(f"{count} {name}" for name, count in sorted(harness.outcomes.items()))
    print(f"The invariants held after {faults} faults and {len(crashes)} crash points.")
    print(f"Jobs and runs: {outcomes}; {harness.queued_again} of them were queued again.")


main()
