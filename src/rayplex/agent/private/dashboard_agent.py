"""Runs Ray's dashboard agent, `python dashboard_agent.py SCRIPT ARGS`, and tells it which node is its own."""

import functools
import os
import runpy
import sys

import ray
from ray.dashboard import consts
from ray.dashboard.modules.reporter import reporter_agent

from rayplex.runtime.forking.stub import CALLER

if __name__ == "__main__":
    del sys.argv[0]
    # Where nodes share a host it would connect to the head, and look for its node's job logs in the head's folder.
    folder = next(each.removeprefix("--temp-dir=") for each in sys.argv if each.startswith("--temp-dir="))
    ray.init = functools.partial(ray.init, _temp_dir=folder)
    # Forked, it is no child of the raylet that it reports on and watches, and it read this setting too early.
    raylet = reporter_agent.psutil.Process(int(os.environ.get(CALLER, os.getppid())))
    reporter_agent.ReporterAgent._get_raylet_proc = lambda _: raylet
    consts.PARENT_HEALTH_CHECK_BY_PIPE = consts.env_bool("RAY_enable_pipe_based_agent_to_parent_health_check", False)
    runpy.run_path(sys.argv[0], run_name="__main__")
