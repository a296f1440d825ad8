"""An ordinary Ray program that prints the nodes its work ran on."""

import time

import ray


def here() -> str:
    return ray.get_runtime_context().get_node_id()[:8]


@ray.remote(scheduling_strategy="SPREAD")
def task() -> str:
    time.sleep(0.5)
    return here()


@ray.remote
class Actor:
    def where(self) -> str:
        return here()


ray.init()
actor = Actor.remote()
used = {here(), ray.get(actor.where.remote()), *ray.get([task.remote() for _ in range(16)])}
print(f"Saw {ray.cluster_resources()['CPU']:.0f} CPUs. Used nodes: {' '.join(sorted(used))}")
