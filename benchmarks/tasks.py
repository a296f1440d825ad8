"""Published tasks: a managed run beside stock Ray, publishing a large project, and long lists."""

import os
import statistics
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks import starting
from benchmarks.measuring import compare, figure, seconds
from benchmarks.systems import Peer, Rayplex
from rayplex.client import Binding

RUNS = 10_000
LOG_BYTES = 10**9


def _stock_run(script: Path) -> float:
    stock, began = Peer("stock", {"a": 1}), time.perf_counter()
    with stock:
        stock.run("ray", "job", "submit", "--working-dir", script.parent, "--", "python", script.name)
        return time.perf_counter() - began


def _managed_run(system: Rayplex) -> float:
    taken = seconds(lambda: system.run("rayplex", "task", "run", "managed", "--wait"))
    while system.client.list_clusters(type="rayjob-managed"):
        time.sleep(0.1)
    return taken


def _project(folder: Path) -> Path:
    """100 MB in 2,000 files: half of it data that does not compress, and half text."""
    folder.mkdir(exist_ok=True)
    (folder / "main.py").write_text(starting.TRIVIAL)
    for number in range(1000):
        (folder / f"{number}.bin").write_bytes(os.urandom(50_000))
        (folder / f"{number}.txt").write_text(os.urandom(25_000).hex())
    return folder


def _peak_mb(server: psutil.Process) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _publishing(system: Rayplex) -> None:
    server, first, again = psutil.Process(system.client.server_status().server_pid), [], []
    before_mb = _peak_mb(server)
    for _ in range(3):
        publish = partial(
            system.run, "rayplex", "task", "publish", "large", _project(system.folder / "large"), "--cluster=default"
        )
        first.append(seconds(publish))
        again.append(seconds(publish))
    ours, theirs = map(statistics.median, (again, first))
    figure("Publishing 100 MB again, unchanged", f"{ours:.2f} s", f"the first time: {theirs:.2f} s", theirs / ours)
    system.client.update_task("large", entrypoint=f"yes {'x' * 999} | head -c {LOG_BYTES}")
    system.client.wait_for_run("large", system.client.run_task("large").number)
    assert sum(map(len, system.client.stream_run_logs("large"))) > LOG_BYTES
    figure(
        "The server's peak RSS after that, and a run with a 1 GB log",
        f"{_peak_mb(server):.0f} MB",
        f"before: {before_mb:.0f} MB",
    )


def _lists(system: Rayplex, script: Path) -> None:
    """The runs are real records, of runs that were stopped while they were suspended."""
    client, spec = system.client, system.client.get_task("managed").resources
    for number in range(100):
        client.publish_task(f"task{number}", script, target=spec, rayjob_config={"suspend": True})
    for number in range(RUNS):
        client.stop_run(f"task{number % 100}", client.run_task(f"task{number % 100}").number)
    client.publish_task("bound", script, target=Binding("default"))
    for what, call in {
        "100 runs": client.list_runs,
        "one task's runs": partial(client.list_runs, "task7"),
        "100 tasks": client.list_tasks,
    }.items():
        figure(
            f"With {RUNS:,} runs, a list of {what}",
            f"{1000 * statistics.median(seconds(call) for _ in range(20)):.1f} ms",
        )


def run() -> None:
    with Rayplex({"a": 1}) as system:
        (script := system.folder / "small" / "main.py").parent.mkdir()
        script.write_text(starting.TRIVIAL)
        (config := system.folder / "rayjob.yaml").write_text("shutdownAfterJobFinishes: true")
        system.run("rayplex", "task", "publish", "managed", script, "--managed", "--rayjob-config", config)
        compare(
            "A managed run on one worker",
            "`ray start` twice and `ray job submit`",
            partial(_managed_run, system),
            partial(_stock_run, script),
            pairs=3,
            warm_up=0,
        )
        _publishing(system)
        _lists(system, script)
