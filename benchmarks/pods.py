"""`python -m benchmarks.pods`: a job in a warm virtual cluster, and the same job as a RayJob, on real pods.

It needs KubeRay's operator, and takes the variables of `tests/support/kubernetes.py`.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.measuring import HEADING, compare
from tests.support.deployment import eventually
from tests.support.kubernetes import GIVEN, Kubernetes
from tests.support.workspaces import SMALL, Server

PAIRS = 3
# The pods may have other clocks, so the time is that at which the line arrives.
PROGRAM = "import ray\nray.init()\nprint(ray.get(ray.remote(lambda: 'FIRST TASK').remote()), flush=True)\n"


def run() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubernetes = stack.enter_context(Kubernetes(folder))
        objects, server = stack.enter_context(kubernetes.namespace()), Server(folder).start()
        stack.callback(server.crash)
        site = stack.enter_context(server.on_kubernetes(kubernetes.kubeconfig, objects.name))
        client = site.client()
        site.rayplex("cluster", "create", "default", "--workers", 1, *SMALL, "--wait")
        client.create_virtual_cluster("team", {"default": 1})
        site.publish("warm", PROGRAM, "--cluster", "default", "--virtual-cluster-id", "team")
        site.publish("rayjob", PROGRAM, "--managed", "--workers", 1, *SMALL, config="shutdownAfterJobFinishes: true")

        def until_first_task(task: str) -> float:
            began, number, log = time.perf_counter(), client.run_task(task).number, ""
            for piece in client.stream_run_logs(task, number):
                if "FIRST TASK" in (log := log + piece):
                    took = time.perf_counter() - began
                    client.wait_for_run(task, number)
                    eventually(lambda: len(objects.list("pods", "ray.io/cluster")) == 2, 120)
                    return took
            sys.exit(f"The run failed: {client.get_run(task, number).message}\n{log}")

        until_first_task("warm")
        print(HEADING)
        ours, theirs = (partial(until_first_task, task) for task in ("warm", "rayjob"))
        compare("Start of a run to its first task", "a RayJob", ours, theirs, PAIRS, warm_up=0)


if __name__ == "__main__":
    run() if GIVEN else sys.exit("Set RAYPLEX_TEST_KUBECONFIG.")
