"""Runs one of the two agents that a raylet starts: `python node_agents.py SCRIPT ARGS`."""

import asyncio
import functools
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

import ray
from ray._private import process_watcher

from rayplex.runtime.forking.stub import CALLER
from rayplex.runtime.imports import after_import
from rayplex.runtime.private.patching import around

MOST_JOB_LOGS = 100


def _tell_dashboard_agent_its_node() -> None:
    from ray.dashboard.modules.reporter import reporter_agent

    # Where nodes share a host it would connect to the head, and look for its node's job logs in the head's folder.
    folder = next(each.removeprefix("--temp-dir=") for each in sys.argv if each.startswith("--temp-dir="))
    ray.init = functools.partial(ray.init, _temp_dir=folder)
    # Forked, it is no child of the raylet that it reports on.
    raylet = reporter_agent.psutil.Process(int(os.environ.get(CALLER, os.getppid())))
    reporter_agent.ReporterAgent._get_raylet_proc = lambda _: raylet


def forget_past_jobs(agent_class: Any) -> None:
    """Each of our jobs has a runtime environment of its own, and Ray's agent keeps something of each for ever."""

    @around(agent_class, "unused_runtime_env_processor")
    def drop_lock(original: Callable[..., None], agent: Any, runtime_env: str) -> None:
        original(agent, runtime_env)
        agent._env_locks.pop(runtime_env, None)

    # Only an older Ray has this, with an open file for each job.
    if hasattr(agent_class, "get_or_create_logger"):

        @around(agent_class, "get_or_create_logger")
        def close_oldest_log(original: Callable[..., Any], agent: Any, *args: Any) -> Any:
            loggers = agent._per_job_logger_cache
            if len(loggers) > MOST_JOB_LOGS:
                oldest = loggers.pop(next(iter(loggers)))
                while oldest.handlers:
                    oldest.handlers.pop().close()
            return original(agent, *args)


if __name__ == "__main__":
    del sys.argv[0]
    # The keeper ends it with the raylet. Watching for that itself, it would put a crash report in every job's log.
    process_watcher.create_check_raylet_task = lambda *_, **__: asyncio.ensure_future(asyncio.Event().wait())
    if sys.argv[0].endswith("dashboard/agent.py"):
        _tell_dashboard_agent_its_node()
    else:
        after_import("runtime_env_agent", lambda: forget_past_jobs(sys.modules["runtime_env_agent"].RuntimeEnvAgent))
    runpy.run_path(sys.argv[0], run_name="__main__")
