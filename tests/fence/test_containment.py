"""A job's work runs on its virtual cluster's nodes, and it sees no others."""

import json
import os
import time

import pytest
import ray

from rayplex.core.names import PRIMARY
from tests.support.probe import Resident, hear, here, tell, until, where


def use_everything():
    from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    ray.init()
    first_group = placement_group([{"CPU": 1}] * 2, strategy="STRICT_SPREAD")
    seen = {"nodes": [node["NodeID"] for node in ray.nodes()], "cpus": ray.cluster_resources()["CPU"]}
    assert first_group.wait(30)
    spread = where.options(scheduling_strategy="SPREAD")

    @ray.remote(num_cpus=0)
    def nested():
        return [here(), *ray.get([spread.remote() for _ in range(4)])]

    in_group = where.options(scheduling_strategy=PlacementGroupSchedulingStrategy(first_group))
    actors = [Resident.options(scheduling_strategy="SPREAD").remote() for _ in range(2)]
    # A node that has a warm worker can get through many tasks before the other's has started.
    spread_over = set()
    until(lambda: spread_over.update(ray.get([spread.remote(0.05) for _ in range(12)])) or len(spread_over) > 1)
    used = {
        "driver": [here()],
        "tasks": list(spread_over),
        "zero-CPU tasks": ray.get([where.options(num_cpus=0, scheduling_strategy="SPREAD").remote() for _ in range(4)]),
        "nested tasks": ray.get(nested.remote()),
        "actors": ray.get([actor.where.remote() for actor in actors]),
        "bundles": [*placement_group_table(first_group)["bundles_to_node_id"].values(), ray.get(in_group.remote())],
    }
    read_back = [ray.nodes(), ray.cluster_resources(), ray.available_resources(), placement_group_table()]
    remove_placement_group(first_group)
    # An actor that names no resources holds no CPU, fenced or not.
    until(lambda: ray.available_resources().get("CPU") == seen["cpus"])
    tell("used", [used, seen, json.dumps(read_back)])
    hear("done")
    return [os.environ["VIRTUAL_CLUSTER_ID"], ray.get_runtime_context().virtual_cluster_id]


@pytest.mark.parametrize("kind", ["indivisible", "job cluster", "unnamed"])
def test_all_kinds_of_work_stay_inside(plex, kind):
    plex.create("team", {"a": 1, "b": 1}, divisible=kind == "job cluster")
    options = {
        "indivisible": {"virtual_cluster_id": "team"},
        "job cluster": {"virtual_cluster_id": "team", "replica_sets": {"a": 1, "b": 1}},
        "unnamed": {},
    }[kind]
    program = plex.start(use_everything, submission_id="j", **options)
    cluster_id = {"indivisible": "team", "job cluster": "team##j", "unnamed": PRIMARY}[kind]
    members = plex.nodes(cluster_id)

    used, seen, read_back = program.hear("used")
    program.tell("done")

    assert len(members) == 2
    assert [name for name, nodes in used.items() if not members.issuperset(nodes)] == []
    assert set(used["tasks"]) == set(used["bundles"]) == members
    head = json.loads((plex.cluster_folder / "head.json").read_text())["node_id"]
    assert set(seen["nodes"]) == members | {head}
    assert seen["cpus"] == 4
    assert "rayplex_tag" not in read_back
    assert program.result() == [cluster_id, cluster_id]


def test_a_task_cannot_move_its_children_to_another_tenant(plex):
    def impersonate(tag_guesses):
        ray.init()

        @ray.remote(num_cpus=0)
        def parent():
            return ray.get([where.options(scheduling_strategy="SPREAD").remote() for _ in range(4)])

        forged = {"VIRTUAL_CLUSTER_ID": "other", "RAYPLEX_MEMBERSHIP": tag_guesses, "PYTHONPATH": "/nowhere"}
        return ray.get(parent.options(runtime_env={"env_vars": forged}).remote())

    members = plex.create("team", {"a": 1})
    plex.create("other", {"a": 1, "b": 2})
    assert set(plex.run(impersonate, "{}", virtual_cluster_id="team")) == members


def test_a_flood_of_tasks_runs_two_at_a_time_and_a_neighbour_finishes(plex):
    def flood():
        ray.init()

        @ray.remote
        def span():
            began = time.time()
            tell("flooding")
            hear("neighbour finished")
            time.sleep(0.01)
            return began, time.time()

        return ray.get([span.remote() for _ in range(100)])

    def neighbour():
        return ray.get([where.remote() for _ in range(10)])

    plex.create("noisy", {"a": 1})
    quiet = plex.create("quiet", {"a": 1})
    noisy = plex.start(flood, virtual_cluster_id="noisy")
    noisy.hear("flooding")
    assert set(plex.run(neighbour, virtual_cluster_id="quiet")) == quiet
    noisy.tell("neighbour finished")

    spans = noisy.result()
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 2
