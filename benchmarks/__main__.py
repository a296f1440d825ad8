"""`python -m benchmarks [SUITE...]` prints one Markdown table."""

import os
import subprocess
import sys
from importlib import import_module

from benchmarks import environments
from benchmarks.measuring import HEADING

SUITES = (
    "starting",
    "preloading",
    "control",
    "fence",
    "libraries",
    "neighbour",
    "moving",
    "sharing",
    "scale",
    "tasks",
    "failover",
    "console",
    "interfaces",
    "kubernetes",
)
_ISOLATED = "BENCHMARKS_ARE_ISOLATED"


def main(suites: list[str]) -> None:
    if unknown := set(suites) - set(SUITES):
        sys.exit(f"There is no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}.")
    if _ISOLATED not in os.environ:
        environments.install_all()
        # The peers call cloud metadata addresses as they start. In these namespaces there is only loopback, and every
        # process ends with the run.
        unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        unshare += ["--map-root-user"] if os.geteuid() else []
        inside = ["sh", "-c", 'ip link set lo up && "$@"', "sh", sys.executable, "-m", "benchmarks", *suites]
        sys.exit(subprocess.run([*unshare, *inside], env={**os.environ, _ISOLATED: "1"}).returncode)
    print(HEADING)
    for suite in suites or SUITES:
        import_module(f"benchmarks.{suite}").run()


main(sys.argv[1:])
