"""What the fence costs a running job, and what an installed Rayplex costs every Python."""

import subprocess

from benchmarks.drivers import compare_workloads
from benchmarks.environments import bin_folder
from benchmarks.measuring import compare, seconds


def run() -> None:
    def python_start(name: str) -> float:
        return 1000 * seconds(lambda: subprocess.run([bin_folder(name) / "python", "-c", "pass"], check=True))

    compare(
        "Start of Python", "without Rayplex", lambda: python_start("rayplex"), lambda: python_start("stock"), 200, "ms"
    )

    compare_workloads({"a": 2}, [("2,000 tasks", "tasks", 3, 30), ("3,000 actor calls", "actor_calls", 3, 40)])
