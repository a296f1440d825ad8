"""A gang of two workers, each on a node of its own."""

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


@ray.remote(num_cpus=1)
def node_id() -> str:
    return ray.get_runtime_context().get_node_id()


group = placement_group([{"CPU": 1}] * 2, strategy="STRICT_SPREAD")
in_bundle = [PlacementGroupSchedulingStrategy(group, index) for index in range(2)]
nodes = ray.get([node_id.options(scheduling_strategy=strategy).remote() for strategy in in_bundle])
print(f"The gang ran on {len(set(nodes))} nodes")
remove_placement_group(group)
