"""What grows over thousands of real jobs: in our processes, and in Ray's beside stock Ray's.

`SOAK_JOBS=300,0` is a shorter run, with the number of jobs on Rayplex and on stock Ray.
"""

import contextlib
import os
import random
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks import starting
from benchmarks.measuring import figure
from benchmarks.systems import Peer, Rayplex, System

WARM_UP, STEP = 40, 40
_PROGRAMS = {"SUCCEEDED": "", "FAILED": "raise SystemExit(3)", "STOPPED": "import time; time.sleep(600)"}
_LATENCY = "Submit to first task, ms"

Reading = dict[str, float]


def _one_job(system: System, number: int) -> str:
    """A tenth fail. A tenth are stopped at any moment, from their submission until after their task."""
    chance = random.Random(number)
    (wanted,) = chance.choices(list(_PROGRAMS), [8, 1, 1])
    ours = isinstance(system, Rayplex)
    fields = {"replica_sets": {chance.choice("ab"): 1}} if ours else {}
    job_id = system.submit(starting.python(starting.TRIVIAL + _PROGRAMS[wanted]), **fields)
    if wanted == "STOPPED":
        time.sleep(chance.uniform(0, 2.5 if ours else 12))
        system.http("POST", f"/api/jobs/{job_id}/stop")
    job = system.until_ended(job_id, pause_s=0.1)
    if job["status"] != wanted:
        raise RuntimeError(f"{system.name}: job {job_id} is {job['status']}, not {wanted}: {job['message']}")
    return wanted


def _our_processes(processes: set[psutil.Process]) -> set[psutil.Process]:
    """The server, the agent, and each node's keeper and fork server. Its forks have its command, and are younger."""
    commands = {each: " ".join(each.cmdline()) for each in processes}
    keepers = [each for each, command in commands.items() if "keeper.py" in command]
    forks = ([each for each in keeper.children() if "forking.server" in commands[each]] for keeper in keepers)
    named = (
        each for each, command in commands.items() if "-m rayplex server" in command or "rayplex.agent " in command
    )
    return {*named, *keepers, *(min(each, key=psutil.Process.create_time) for each in forks)}


def _megabytes(folder: Path) -> float:
    return sum((Path(root) / name).lstat().st_size for root, _, names in os.walk(folder) for name in names) / 1e6


def _use_of(whose: str, processes: set[psutil.Process], folder: Path) -> Reading:
    return {
        f"{whose} memory (PSS), MB": sum(each.memory_full_info().pss for each in processes) / 1e6,
        f"{whose} open files": sum(each.num_fds() for each in processes),
        f"{whose} threads": sum(each.num_threads() for each in processes),
        f"{whose} processes": len(processes),
        f"{whose} disk, MB": _megabytes(folder),
    }


def _read(system: System) -> Reading:
    """At rest. Ray keeps idle workers for a moment, so this waits until no process has come or gone for a while."""
    processes: set[psutil.Process] = set()
    while True:
        before, processes = processes, {each for each in system.processes() if each.pid != os.getpid()}
        with contextlib.suppress(psutil.NoSuchProcess):
            if before == processes and isinstance(system, Rayplex):
                ours, home = _our_processes(processes), system.folder / "home"
                (rays,) = home.glob("clusters/*/ray")
                return {**_use_of("Our", ours, home), **_use_of("Ray's", processes - ours, rays.resolve())}
            if before == processes:
                return _use_of("Ray's", processes, system.folder)
        time.sleep(1.5)


def _soak(system: System, stops: list[int]) -> dict[int, Reading]:
    readings, outcomes, done = {}, Counter[str](), 0
    with ThreadPoolExecutor(4) as users:
        for stop in stops:
            outcomes.update(users.map(lambda number: _one_job(system, number), range(done, stop)))
            readings[stop], done = _read(system), stop
            if isinstance(system, Rayplex):
                samples = [starting.first_task(system, {"replica_sets": {"a": 1}}) for _ in range(5)]
                readings[stop][_LATENCY] = 1000 * statistics.median(samples)
            print(system.name, stop, {name: round(each, 1) for name, each in readings[stop].items()}, file=sys.stderr)
    figure(f"Jobs on {system.name}", ", ".join(f"{count} {status}" for status, count in outcomes.most_common()))
    return readings


def _growth(readings: dict[int, Reading], name: str) -> float:
    """For each 100 jobs, by least squares."""
    return 100 * statistics.linear_regression(list(readings), [each[name] for each in readings.values()]).slope


def run() -> None:
    our_jobs, their_jobs = map(int, os.environ.get("SOAK_JOBS", "2000,200").split(","))
    common = list(range(WARM_UP, their_jobs + 1, STEP))
    later = range(our_jobs, max(their_jobs, WARM_UP), -max(our_jobs // 10, STEP))
    with Rayplex() as system:
        ours = _soak(system, sorted({WARM_UP, *common, *later}))
    for name in ours[WARM_UP]:
        values = ", ".join(f"{each[name]:.0f}" for each in ours.values())
        growth = f"{_growth(ours, name):+.2f} for each 100"
        figure(f"{name}, after {', '.join(map(str, ours))} jobs", f"{values}; {growth}")
    if len(common) > 1:
        with Peer("stock") as stock:
            theirs = _soak(stock, common)
        for name in theirs[WARM_UP]:
            both = (f"{_growth({stop: each[stop] for stop in common}, name):+.2f}" for each in (ours, theirs))
            figure(f"{name}: growth for each 100 jobs, from job {WARM_UP} to {common[-1]}", *both)
