"""Runs Ray's log monitor, `python log_monitor.py NODE_ID SCRIPT ARGS`, and answers for it; see `last_words.py`."""

import json
import queue
import runpy
import sys
import threading
import time
from typing import Any

import ray._raylet

from rayplex.runtime.private.last_words import ANSWER, QUESTION


def _listen(gcs_address: str, questions: "queue.Queue[dict[str, Any]]") -> None:
    subscriber = ray._raylet.GcsErrorSubscriber(address=gcs_address)
    subscriber.subscribe()
    while True:
        _, error = subscriber.poll()
        if error and QUESTION in (error.get("type"), error.get("error_type")):
            questions.put(json.loads(error["error_message"]))


def _answer(monitor: Any, node_id: str, question: dict[str, Any]) -> None:
    if node_id in question["nodes"]:
        monitor.update_log_filenames()
        monitor.open_closed_files()
        deadline = time.monotonic() + 0.5
        while monitor.check_log_files_and_publish_updates():
            # A file that keeps growing must not hold the answer back for ever; the driver has stopped waiting by now.
            if time.monotonic() > deadline:
                return
        batch = {"ip": monitor.ip, "pid": ANSWER, "job": question["job"], "is_err": False, "lines": [node_id]}
        monitor.gcs_client.publish_logs({**batch, "actor_name": None, "task_name": None})


def main() -> None:
    del sys.argv[0]
    node_id = sys.argv.pop(0)
    questions: queue.Queue[dict[str, Any]] = queue.Queue()
    gcs_address = next(each.removeprefix("--gcs-address=") for each in sys.argv if each.startswith("--gcs-address="))
    threading.Thread(target=_listen, args=(gcs_address, questions), daemon=True).start()
    sleep = time.sleep

    def sleep_or_answer(seconds: float) -> None:
        """The monitor's loop sleeps whenever it has nothing to publish."""
        caller = sys._getframe(1)
        if caller.f_code.co_name != "run" or type(caller.f_locals.get("self")).__name__ != "LogMonitor":
            return sleep(seconds)
        try:
            return _answer(caller.f_locals["self"], node_id, questions.get(timeout=seconds))
        except queue.Empty:
            return None

    time.sleep = sleep_or_answer  # type: ignore[assignment]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
