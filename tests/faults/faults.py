"""The faults. Each is a function that does its damage, and returns once whatever an admin must undo is undone."""

import contextlib
import errno
import json
import time

import psutil

from rayplex.client import ConflictError, UnavailableError
from tests.faults.supervised import insist
from tests.support.deployment import eventually

FAULTS = {}
ENDS_JOBS = set()
"""The faults under which a job that has no retries may fail."""


def fault(function):
    FAULTS[function.__name__] = function
    return function


def ends_jobs(function):
    ENDS_JOBS.add(function.__name__)
    return fault(function)


def part_of(arena, node, name):
    """A process of a node, by a part of its command."""

    def find():
        with contextlib.suppress(psutil.Error, FileNotFoundError, KeyError):
            return next((each for each in arena.process(node).children() if name in " ".join(each.cmdline()[:3])), None)

    return eventually(find)


def some_worker(arena, chance):
    """Usually the one where a job has worked last."""
    workers = {
        json.loads(each.read_text())["node_id"]: each.stem for each in arena.cluster_folder.glob("worker-*.json")
    }
    last = json.loads(arena.ledger.read_text().splitlines()[-1:][0]) if arena.ledger.stat().st_size else {}
    anyone, aimed = chance.choice(sorted(workers.values())), chance.random() < 0.8
    return workers.get(last.get("node"), anyone) if aimed else anyone


def fork_server(arena, node):
    """Its forks have the same command, and are younger."""
    found = (each for each in arena.process(node).children() if "forking.server" in " ".join(each.cmdline()))
    return min(found, key=psutil.Process.create_time)


def pause(process, seconds):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()
        time.sleep(seconds)
        process.resume()


@contextlib.contextmanager
def no_server(arena, end="kill"):
    arena.may_start.clear()
    getattr(arena.running, end)()
    arena.running.wait(60)
    yield
    arena.may_start.set()


@contextlib.contextmanager
def full_disk(arena):
    with (ballast := arena.home / "ballast").open("wb", buffering=0) as file:
        try:
            while file.write(bytes(2**20)):
                pass
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    yield
    ballast.unlink()


def start_the_head_again(arena):
    eventually(lambda: insist(arena.client.get_cluster).status == "UNHEALTHY")
    insist(arena.client.start_cluster, despite=(UnavailableError, ConflictError))
    arena.until_ready()


@fault
def kill_server(arena, chance):
    with no_server(arena):
        time.sleep(chance.uniform(0, 2))


@fault
def terminate_server(arena, chance):
    with no_server(arena, "terminate"):
        time.sleep(chance.uniform(0, 1))


@fault
def kill_agent(arena, _):
    arena.kill(arena.process("agent"))


@fault
def kill_server_and_agent(arena, chance):
    with no_server(arena):
        kill_agent(arena, chance)


@fault
def kill_fork_server(arena, chance):
    arena.kill(fork_server(arena, some_worker(arena, chance)))


@ends_jobs
def kill_raylet(arena, chance):
    arena.kill(part_of(arena, some_worker(arena, chance), "raylet/raylet"))


@ends_jobs
def kill_server_and_raylet(arena, chance):
    with no_server(arena):
        kill_raylet(arena, chance)


@ends_jobs
def kill_head(arena, chance):
    arena.kill(part_of(arena, "head", chance.choice(["gcs_server", "raylet/raylet", "dashboard.py"])))
    start_the_head_again(arena)


@fault
def pause_server(arena, chance):
    pause(psutil.Process(arena.running.pid), chance.uniform(1, 6))


@fault
def pause_agent(arena, chance):
    pause(arena.process("agent"), chance.uniform(1, 5))


@fault
def pause_fork_server(arena, chance):
    pause(fork_server(arena, some_worker(arena, chance)), chance.uniform(1, 4))


@ends_jobs
def pause_raylet(arena, chance):
    """The longer pause has Ray take it for dead."""
    pause(part_of(arena, some_worker(arena, chance), "raylet/raylet"), chance.choice([1, 4, 13]))


@fault
def pause_head(arena, chance):
    pause(part_of(arena, "head", chance.choice(["gcs_server", "dashboard.py"])), chance.uniform(1, 4))


@fault
def cut_link(arena, chance):
    arena.relay.passing.clear()
    time.sleep(chance.uniform(0.5, 3))
    if chance.random() < 0.7:
        arena.relay.hang_up()
    arena.relay.passing.set()


@fault
def fill_disk(arena, chance):
    with full_disk(arena):
        time.sleep(chance.uniform(1, 4))


@fault
def fill_disk_and_kill_agent(arena, chance):
    with full_disk(arena):
        kill_agent(arena, chance)
        time.sleep(chance.uniform(1, 3))


@ends_jobs
def fill_disk_and_kill_raylet(arena, chance):
    with full_disk(arena):
        kill_raylet(arena, chance)
        time.sleep(chance.uniform(1, 3))


@fault
def restart_postgresql(arena, chance):
    arena.postgres.stop(chance.choice(["fast", "immediate"]))
    time.sleep(chance.choice([0, 1, 6]))
    arena.postgres.start()
