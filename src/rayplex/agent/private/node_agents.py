"""Runs one of the two agents that a raylet starts: `python node_agents.py SCRIPT ARGS`."""

import asyncio
import functools
import os
import runpy
import sys

import ray
from ray._private import process_watcher

from rayplex.runtime.forking.stub import CALLER


def _tell_dashboard_agent_its_node() -> None:
    from ray.dashboard.modules.reporter import reporter_agent

    # Where nodes share a host it would connect to the head, and look for its node's job logs in the head's folder.
    folder = next(each.removeprefix("--temp-dir=") for each in sys.argv if each.startswith("--temp-dir="))
    ray.init = functools.partial(ray.init, _temp_dir=folder)
    # Forked, it is no child of the raylet that it reports on.
    raylet = reporter_agent.psutil.Process(int(os.environ.get(CALLER, os.getppid())))
    reporter_agent.ReporterAgent._get_raylet_proc = lambda _: raylet


if __name__ == "__main__":
    del sys.argv[0]
    # The keeper ends it with the raylet. Watching for that itself, it would put a crash report in every job's log.
    process_watcher.create_check_raylet_task = lambda *_, **__: asyncio.ensure_future(asyncio.Event().wait())
    if sys.argv[0].endswith("dashboard/agent.py"):
        _tell_dashboard_agent_its_node()
    runpy.run_path(sys.argv[0], run_name="__main__")
