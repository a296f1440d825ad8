"""An ordinary Ray program that prints the nodes its work ran on: `python where.py [SECONDS_PER_TASK]`."""

import sys
import time

import ray


def here() -> str:
    return ray.get_runtime_context().get_node_id()[:8]


@ray.remote(scheduling_strategy="SPREAD")
def task(seconds: float) -> str:
    time.sleep(seconds)
    return here()


@ray.remote
class Actor:
    def where(self) -> str:
        return here()


seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 0.05
ray.init()
actor = Actor.remote()
used = {here(), ray.get(actor.where.remote()), *ray.get([task.remote(seconds) for _ in range(16)])}
print(f"Saw {ray.cluster_resources()['CPU']:.0f} CPUs. Used nodes: {' '.join(sorted(used))}")
