"""`python job.py NAME KIND SECONDS LEDGER` is every job of the workload.

Each of its processes writes to the ledger where it runs, ten times a second, and so bears witness without Rayplex.
"""

import json
import os
import sys
import time

name, kind, seconds, ledger = sys.argv[1], sys.argv[2], float(sys.argv[3]), sys.argv[4]


def write(**fields):
    with open(ledger, "a") as file:  # noqa: PTH123
        file.write(json.dumps({"job": name, "pid": os.getpid(), "ms": time.time() * 1000, **fields}) + "\n")


write(attempt=json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]["job_submission_id"])
print("The job begins.", flush=True)

import ray  # noqa: E402
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy  # noqa: E402


def beat():
    write(node=ray.get_runtime_context().get_node_id())


def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        beat()
        time.sleep(0.1)


@ray.remote(max_restarts=-1, max_task_retries=-1)
class Worker:
    def work(self, seconds):
        work(seconds)


ray.init()
task = ray.remote(work)
if kind == "actor":
    actor = Worker.remote()
    pending = [actor.work.remote(seconds)]
elif kind == "group":
    strategy = PlacementGroupSchedulingStrategy(ray.util.placement_group([{"CPU": 1}]))
    pending = [task.options(scheduling_strategy=strategy).remote(seconds)]
else:
    pending = [task.remote(seconds / 2) for _ in range(4)]
lines = 0
while pending:
    beat()
    print(f"Line {lines}.", flush=True)
    lines += 1
    done, pending = ray.wait(pending, timeout=0.1)
    ray.get(done)
print(f"The job ends after {lines} lines.", flush=True)
sys.exit(3 if kind == "failing" else 0)
