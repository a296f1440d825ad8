"""A large server for the console to show: 200 clusters, 1,000 nodes and 10,000 runs, with simulated agents."""

import asyncio
import uuid
from dataclasses import replace

from sqlalchemy import Connection

from benchmarks.simulated import Simulated
from rayplex.client import Binding
from rayplex.control.run_driver import log_key
from rayplex.core.runs import Phase, Run, new_run
from rayplex.home import Home
from rayplex.store import tasks
from rayplex.store.database import Database

CLUSTERS, NODES, TEAMS, TASKS, RUNS_EACH, JOBS = 200, 1000, 20, 100, 100, 1000
LOG_BYTES = {1: 100 * 10**6, 2: 1000}
"""By the number of a run of the first task."""
_LINE = b"2027-01-01 00:00:00,000 INFO step 12345: loss 0.123456, accuracy 0.987654, 1234.5 samples a second.\n"


def furnish(system: Simulated) -> None:
    agent, client = system.start_agent(0), system.client
    for number in range(1, CLUSTERS):
        client.of_cluster(f"site-{number}").attach_cluster(agent, "token")
    team = {"divisible": True, "policy": {"min_replica_sets": {"a": 30}, "max_nodes": 45}}
    client.apply_virtual_clusters({f"team{number}": team for number in range(TEAMS)})
    for number in range(JOBS):
        client.submit_job("sleep 9999", virtual_cluster_id=f"team{number % TEAMS}", replica_sets={"a": 2})
    (script := system.folder / "main.py").write_text("import ray\n")
    for number in range(TASKS):
        client.publish_task(f"task-{number}", script, target=Binding("default"))

    # The runs are written straight to the store, as finished ones.
    system.server.kill()
    system.server.wait()
    home = Home(system.folder / "home")
    database = Database(home.database)
    for run in asyncio.run(database.run(_add_runs)):
        (path := home.archive / log_key(run, 1)).parent.mkdir(parents=True)
        path.write_bytes(_LINE * (run.log_sizes[0] // len(_LINE)))
    database.close()
    system.start()


def _add_runs(connection: Connection) -> list[Run]:
    """Returns those that are to have a log."""
    with_logs = []
    for task in tasks.load_all(connection):
        for count in range(RUNS_EACH):
            at_ms = task.latest.published_ms + count
            run = new_run(uuid.uuid4().hex, replace(task, runs=count), task.latest, "admin", False, at_ms)
            size = LOG_BYTES.get(run.number, 0) if task.name == "task-0" else 0
            run = replace(run, phase=Phase.COMPLETE, attempt=1, ended_ms=at_ms, log_sizes=[size])
            tasks.put_run(connection, run)
            with_logs += [run] if size else []
        tasks.put(connection, replace(task, runs=RUNS_EACH))
    return with_logs
