import pytest
import ray

from tests.support.deployment import eventually
from tests.support.probe import Resident, hear, here, of_type, tell, until, where


def test_resources_labels_locality_and_affinity(team):
    def program(own_b, foreign):
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray.init()

        def run(**options):
            try:
                return ray.get(where.options(**options).remote(), timeout=60)
            except ray.exceptions.TaskUnschedulableError:
                return "unschedulable"

        def pinned(node_id, soft):
            return run(scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=soft))

        large = ray.remote(lambda: bytes(30_000_000)).options(label_selector=of_type("b")).remote()
        ray.wait([large], fetch_local=False)
        assigned = ray.remote(lambda: [ray.get_runtime_context().get_assigned_resources(), ray.get_gpu_ids()])
        missing = ray.NodeID.from_random().hex()
        return {
            "on b": [
                run(num_gpus=1),
                run(resources={"disk": 2}),
                run(label_selector={"ray.io/node-group": "!a"}),
                run(label_selector=of_type("c"), fallback_strategy=[{"label_selector": of_type("b")}]),
                pinned(own_b, soft=False),
                ray.get(ray.remote(lambda _: here()).remote(large)),
            ],
            "anywhere": [
                run(memory=2**28),
                run(scheduling_strategy="DEFAULT"),
                pinned(foreign, True),
                pinned(missing, True),
            ],
            "hard affinity": [pinned(foreign, soft=False), pinned(missing, soft=False)],
            "assigned": ray.get(assigned.options(num_gpus=1, memory=2**20).remote()),
            "GPUs": ray.cluster_resources()["GPU"],
        }

    seen = team.run(program, team.node("b"), team.node("b", "other"), entrypoint_label_selector=of_type("a"))

    assert seen["on b"] == [team.node("b")] * 6
    assert set(seen["anywhere"]) <= team.nodes
    assert seen["hard affinity"] == ["unschedulable"] * 2
    assert (seen["assigned"][0], len(seen["assigned"][1]), seen["GPUs"]) == (
        {"CPU": 1, "GPU": 1, "memory": 2**20},
        1,
        1,
    )


def test_placement_groups(team):
    def program():
        from ray.util import get_current_placement_group, placement_group, placement_group_table, remove_placement_group
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        ray.init()

        @ray.remote(num_cpus=0.5)
        def parent():
            def describe():
                group = get_current_placement_group()
                return [group and group.bundle_specs, ray.get_runtime_context().get_assigned_resources()]

            return [here(), ray.get(ray.remote(describe).options(num_cpus=0.5).remote())]

        seen = {}
        for strategy in ("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"):
            group = placement_group([{"CPU": 1}] * 2, strategy=strategy)
            ray.get(group.ready(), timeout=60)
            table = placement_group_table(group)
            within = [PlacementGroupSchedulingStrategy(group, index, index == 0) for index in range(2)]
            ran = ray.get([parent.options(scheduling_strategy=each).remote() for each in within])
            seen[strategy] = [[table["bundles_to_node_id"][index] for index in range(2)], ran, table["bundles"]]
            remove_placement_group(group)
            until(lambda: ray.available_resources().get("CPU") == 4)
        return seen

    seen = team.run(program)

    assert {strategy: len(set(nodes)) for strategy, (nodes, _, _) in seen.items()} == {
        "PACK": 1,
        "SPREAD": 2,
        "STRICT_PACK": 1,
        "STRICT_SPREAD": 2,
    }
    for nodes, ((first, captured), (second, free)), bundles in seen.values():
        assert [first, second] == nodes
        assert set(nodes) <= team.nodes
        assert (captured, free) == ([[{"CPU": 1}] * 2, {"CPU": 0.5}], [None, {"CPU": 0.5}])
        assert bundles == {"0": {"CPU": 1}, "1": {"CPU": 1}}


def test_the_placement_group_example(team):
    job_id, log = team.run_example("placement_group.py")
    assert "The gang ran on 2 nodes" in log
    assert team.check_nodes_used(job_id) == team.nodes


def test_after_a_node_dies_gangs_actors_and_objects_come_back_inside(team):
    def program():
        from ray.util import placement_group, placement_group_table

        ray.init()
        group = placement_group([{"CPU": 1}] * 2, strategy="STRICT_SPREAD")
        assert group.wait(60)
        actor = Resident.options(max_restarts=1, max_task_retries=1, resources={"disk": 1}, num_cpus=0).remote()
        large = ray.remote(lambda: (here(), bytes(5_000_000))).options(resources={"disk": 1}).remote()
        ray.wait([large], fetch_local=False)
        first = ray.get(actor.where.remote())
        tell("placed", first)
        until(lambda: placement_group_table(group)["stats"]["scheduling_state"] != "FINISHED")
        tell("lost")
        until(lambda: placement_group_table(group)["state"] == "CREATED")
        return [
            list(placement_group_table(group)["bundles_to_node_id"].values()),
            ray.get(actor.where.remote()),
            ray.get(large)[0],
        ]

    running = team.start(program, entrypoint_label_selector=of_type("a"))
    victim = running.hear("placed")
    team.plex.kill(team.plex.raylet(victim))
    running.hear("lost")
    team.plex.up()

    bundles, actor, rebuilt = running.result()
    assert set(bundles) == team.nodes
    assert actor == rebuilt == team.node("b") != victim
    team.check_nodes_used(running.id)


@pytest.mark.parametrize("alone", [True, False], ids=["alone", "beside another job"])
def test_requests_that_can_never_be_met_are_named(team, alone):
    def program():
        ray.init()
        keep = [
            where.options(num_cpus=3).remote(),
            Resident.options(num_gpus=2, num_cpus=0).remote(),
            ray.util.placement_group([{"CPU": 1}] * 3, strategy="STRICT_SPREAD"),
        ]
        hear("withdraw")
        ray.cancel(keep[0])
        ray.kill(keep[1])
        ray.util.remove_placement_group(keep[2])
        hear("end")

    def wait_its_turn():
        keep = [where.options(num_cpus=2).remote(600) for _ in range(3)]
        hear("never")
        return keep

    bystander = None if alone else team.start(wait_its_turn)
    running = team.start(program)
    reasons = [
        "it needs 3 CPU, and no node has more than 2 CPU",
        "it needs 2 GPU, and no node has more than 1 GPU",
        "a STRICT_SPREAD placement group needs 3 nodes, and only 2 can take a bundle",
    ]

    def message():
        return team.client.get_job(running.id).message

    eventually(lambda: all(f"team can never meet a request: {each}." in message() for each in reasons), timeout=30)
    eventually(lambda: [running.log().count(each) for each in reasons] == [1, 1, 1], timeout=30)
    assert alone or team.client.get_job(bystander.id).message == "Job is currently running."
    running.tell("withdraw")
    eventually(lambda: message() == "Job is currently running.", timeout=30)


def test_the_state_api_shows_a_job_its_own_cluster_without_tags(team):
    def program():
        from ray.util import state

        ray.init(namespace="mine")
        actor = Resident.options(name="one").remote()
        ray.get(actor.where.remote())
        actors = state.list_actors(
            filters=[("ray_namespace", "=", "mine"), ("state", "=", "ALIVE")], detail=True, limit=1
        )
        tasks = until(lambda: state.list_tasks(filters=[("name", "=", "Resident.where")], detail=True))
        return [
            [(each.name, each.ray_namespace) for each in actors],
            [node.node_id for node in state.list_nodes() if not node.is_head_node],
            {task.job_id for task in state.list_tasks(filters=[("name", "=", "where")], raise_on_missing_output=False)}
            & {hear("neighbour")}
            == set(),
            repr(
                [
                    actors,
                    tasks,
                    state.list_nodes(),
                    state.list_jobs(detail=True),
                    state.list_runtime_envs(),
                    ray.get_runtime_context().runtime_env,
                ]
            ),
        ]

    running = team.start(program)
    running.tell("neighbour", eventually(lambda: team.client.get_job("neighbour").job_id))
    actors, nodes, neighbour_is_hidden, everything = running.result()
    assert (actors, set(nodes), neighbour_is_hidden) == ([["one", "mine"]], team.nodes, True)
    assert "rayplex_tag" not in everything
    assert (running.id in everything, "neighbour-" in everything) == (True, False)
