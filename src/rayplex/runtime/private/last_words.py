"""A driver that exits sleeps half a second, in case its workers' last lines are still on their way.

Here it asks instead. Each node's log monitor publishes what it has and then answers, on the same ordered channel. A
node that Rayplex did not start never answers, and the driver then waits as long as it would have.
"""

import json
import sys
import threading
import time
from typing import Any

import ray
from ray._private import worker

from . import identity

QUESTION = "rayplex_flush_logs"
ANSWER = "rayplex"
"""Stands where the pid of the lines' writer would."""
_NOBODY = ray.JobID.from_int(2**32 - 2)
"""Questions travel as errors of this job, so that no driver prints them."""

_unanswered: set[str] = set()
_all_answered = threading.Event()


class _Time:
    """The `time` module, as `ray.shutdown` sees it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)

    def sleep(self, seconds: float) -> None:
        if (
            sys._getframe(1).f_code.co_name == "shutdown"
            and identity.current()
            and hasattr(worker.global_worker, "logger_thread")
        ):
            _wait_for_logs(seconds)
        else:
            time.sleep(seconds)


def install() -> None:
    worker.time = _Time()


def note_answer(lines: dict[str, Any]) -> None:
    if lines["job"] == worker.global_worker.current_job_id.hex():
        _unanswered.difference_update(lines["lines"])
        if not _unanswered:
            _all_answered.set()


def _wait_for_logs(seconds: float) -> None:
    driver = worker.global_worker
    _unanswered.update(ray._private.state.total_resources_per_node())
    question = json.dumps({"job": driver.current_job_id.hex(), "nodes": list(_unanswered)})
    driver.core_worker.push_error(_NOBODY, QUESTION, question, time.time())
    _all_answered.wait(seconds)
