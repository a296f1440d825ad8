"""How long users wait for work to start, through the Jobs API, and the memory that it takes."""

import contextlib
import io
import shlex
import socket
import time
import uuid
import zipfile
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks import chart
from benchmarks.measuring import Result, compare, seconds
from benchmarks.systems import Peer, Rayplex, System

_REPORT = "import socket; socket.create_connection(('127.0.0.1', {port})).sendall(str({value}).encode())"
_TASK = "import ray, {module}; ray.init(); ray.get(ray.remote(lambda: __import__('{module}') and 1).remote()); "
_ACTORS = (
    "import ray, time; ray.init(); began = time.perf_counter(); "
    "actors = [ray.remote(type('Actor', (), {{'ping': lambda self: 1}})).remote() for _ in range(20)]; "
    "ray.get([actor.ping.remote() for actor in actors]); "
)
TRIVIAL = _TASK.format(module="ray")

Placement = dict[str, object]


def python(source: str) -> str:
    return f"python -c {shlex.quote(source)}"


def _settle(system: System, job_id: str) -> None:
    """Let a job's processes end, so that they take no time from the next measurement."""
    system.wait(job_id)
    time.sleep(1)


def _until_report(
    system: System, program: str, value: str, fields: Placement, then: str = ""
) -> tuple[float, float, str]:
    """The seconds from submission to the program's report, the value that it reported, and the job's id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(120)
        entrypoint = python(program + _REPORT.format(port=listener.getsockname()[1], value=value) + then)
        began = time.perf_counter()
        job_id = system.submit(entrypoint, **fields)
        connection, _ = listener.accept()
        taken = time.perf_counter() - began
    with connection:
        return taken, float(connection.recv(100)), job_id


def first_task(system: System, fields: Placement, module: str = "ray") -> float:
    """The driver and its task both import `module`."""
    taken, _, job_id = _until_report(system, _TASK.format(module=module), "0", fields)
    _settle(system, job_id)
    return taken


def first_task_with_working_dir(system: System, fields: Placement) -> float:
    """A new package each time, uploaded beforehand."""
    name, content = f"_ray_pkg_{uuid.uuid4().hex}.zip", io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number in range(50):
            archive.writestr(f"project/module{number}.py", f"# {name}\n" * 100)
    system.http("PUT", f"/api/packages/gcs/{name}", content.getvalue())
    return first_task(system, {**fields, "runtime_env": {"working_dir": f"gcs://{name}"}})


def succeeded(system: System, fields: Placement, jobs: int = 1) -> float:
    def submit_and_wait() -> None:
        for job_id in [system.submit(python(TRIVIAL), **fields) for _ in range(jobs)]:
            system.wait(job_id)

    taken = seconds(submit_and_wait)
    time.sleep(1)
    return taken


def burst_of_job_clusters(system: System, _: Placement) -> float:
    """Each job asks for a node of its own, so at most four run at a time."""
    if not isinstance(system, Rayplex):
        return succeeded(system, {}, jobs=12)
    submit = partial(system.submit, python(TRIVIAL))
    taken = seconds(lambda: list(map(system.wait, [submit(replica_sets={node_type: 1}) for node_type in "ab" * 6])))
    time.sleep(1)
    return taken


def actors(system: System, fields: Placement) -> float:
    _, taken, job_id = _until_report(system, _ACTORS.format(), "time.perf_counter() - began", fields)
    _settle(system, job_id)
    return taken


def memory(system: System) -> float:
    total = 0
    for process in system.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e9


def memory_with_actors(system: System, fields: Placement) -> float:
    _, _, job_id = _until_report(system, _ACTORS.format(), "0", fields, then="; time.sleep(600)")
    used = memory(system)
    system.http("POST", f"/api/jobs/{job_id}/stop")
    time.sleep(2)
    return used


def _cold_starts(pairs: int) -> list[Result]:
    results = [
        Result("`rayplex up`, or `ray start` five times", "stock Ray", "s", [], []),
        Result("Memory (PSS), idle", "stock Ray", "GB", [], []),
        Result("Submit to first task, first job after start", "stock Ray", "s", [], []),
    ]
    for _ in range(pairs):
        for system, side in ((Rayplex(), "ours"), (Peer("stock"), "theirs")):
            began = time.perf_counter()
            with system:
                taken = time.perf_counter() - began
                time.sleep(3)
                for result, value in zip(results, (taken, memory(system), first_task(system, {})), strict=True):
                    getattr(result, side).append(value)
    print("\n".join(result.row() for result in results), flush=True)
    return results


def run() -> None:
    with Rayplex() as rayplex, Peer("stock") as stock:

        def against_stock(
            what: str, sample: Callable[..., float], fields: Placement, pairs: int, unit: str = "s"
        ) -> Result:
            ours, theirs = partial(sample, rayplex, fields), partial(sample, stock, {})
            return compare(what, "stock Ray", ours, theirs, pairs, unit, warm_up=0)

        first_task(rayplex, {}), first_task(stock, {})
        job_cluster: Placement = {"replica_sets": rayplex.nodes}
        against_stock("Submit to first task, job cluster", first_task, job_cluster, 7)
        against_stock("Submit to SUCCEEDED, job cluster", succeeded, job_cluster, 3)
        against_stock("20 new actors, job cluster", actors, job_cluster, 3)
        against_stock("A burst of 12 jobs, a job cluster each", burst_of_job_clusters, {}, 2)

        rayplex.http("POST", "/virtual_clusters", {"virtualClusterId": "team", "replicaSets": rayplex.nodes})
        team: Placement = {"virtual_cluster_id": "team"}
        results = [
            against_stock("Submit to first task", first_task, team, 7),
            against_stock("Submit to SUCCEEDED", succeeded, team, 3),
            against_stock("20 new actors", actors, team, 3),
            against_stock("A burst of 12 jobs", partial(succeeded, jobs=12), team, 2),
        ]
        against_stock("Submit to first task, with a `working_dir`", first_task_with_working_dir, team, 3)
        against_stock("Submit to first task, importing `ray.data`", partial(first_task, module="ray.data"), team, 3)
        against_stock("Memory (PSS) with 20 actors", memory_with_actors, team, 1, "GB")
        lists = (
            partial(seconds, partial(system.run, name, "job", "list"))
            for system, name in ((rayplex, "rayplex"), (stock, "ray"))
        )
        results.append(compare("`rayplex job list`, or `ray job list`", "stock Ray", *lists, pairs=10))
    chart.draw([*results, _cold_starts(pairs=2)[0]])
