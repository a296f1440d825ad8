"""`python -m benchmarks [SUITE...]` prints one Markdown table."""

import sys
from importlib import import_module

from benchmarks import environments
from benchmarks.isolation import is_isolated, run_isolated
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
    "soak",
)


def main(suites: list[str]) -> None:
    if unknown := set(suites) - set(SUITES):
        sys.exit(f"There is no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}.")
    if not is_isolated():
        environments.install_all()
        # The peers call cloud metadata addresses as they start.
        sys.exit(run_isolated("benchmarks", suites))
    print(HEADING)
    for suite in suites or SUITES:
        import_module(f"benchmarks.{suite}").run()


main(sys.argv[1:])
