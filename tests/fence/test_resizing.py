"""Work follows a resize, and a shrink never takes a node from under it."""

import concurrent.futures
import time

import pytest
import ray

from rayplex.client import ConflictError
from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually, refused
from tests.support.probe import Resident, hear, heard, here, of_type, tell, until, where


def test_waiting_tasks_actors_and_parked_groups_follow_a_new_node_type(plex):
    def wait_for_type_b():
        from ray.util.placement_group import placement_group, placement_group_table

        ray.init()
        task = where.options(label_selector=of_type("b"), num_cpus=0).remote()
        actor = Resident.options(label_selector=of_type("b"), num_cpus=0).remote()
        group = placement_group([{"CPU": 1}], bundle_label_selector=[of_type("b")])
        until(lambda: placement_group_table(group)["stats"]["scheduling_state"] == "INFEASIBLE")
        tell("parked")
        assert group.wait(60)
        until(lambda: ray.cluster_resources()["CPU"] == 4)
        return [*ray.get([task, actor.where.remote()]), *placement_group_table(group)["bundles_to_node_id"].values()]

    plex.create("team", {"a": 1})
    program = plex.start(wait_for_type_b, virtual_cluster_id="team")
    program.hear("parked")
    plex.client.update_virtual_cluster("team", {"a": 1, "b": 1})
    assert program.result() == [*plex.nodes("team", "b")] * 3


def test_a_group_that_needs_more_nodes_follows_a_growth(plex):
    def spread_over_two():
        from ray.util.placement_group import placement_group, placement_group_table

        ray.init()
        group = placement_group([{"CPU": 1}] * 2, strategy="STRICT_SPREAD")
        until(lambda: placement_group_table(group)["stats"]["scheduling_state"] in ("INFEASIBLE", "NO_RESOURCES"))
        tell("waiting")
        assert group.wait(60)
        return list(placement_group_table(group)["bundles_to_node_id"].values())

    plex.create("team", {"a": 1})
    program = plex.start(spread_over_two, virtual_cluster_id="team")
    program.hear("waiting")
    plex.client.update_virtual_cluster("team", {"a": 2})
    assert set(program.result()) == plex.nodes("team")


def occupy_type_b(occupant):
    from ray.util.placement_group import placement_group, remove_placement_group

    ray.init()
    if occupant == "zero-CPU actor":
        actor = Resident.options(label_selector=of_type("b"), num_cpus=0).remote()
        ray.get(actor.where.remote())
        tell("occupied")
        hear("leave")
        ray.kill(actor)
    elif occupant == "empty bundle":
        group = placement_group([{"CPU": 1}], bundle_label_selector=[of_type("b")])
        assert group.wait(60)
        tell("occupied")
        hear("leave")
        remove_placement_group(group)
    else:
        task = ray.remote(lambda: (tell("occupied"), hear("leave")))
        ray.get(task.options(label_selector=of_type("b"), num_cpus=0).remote())
    hear("shrunk")
    until(lambda: len(ray.nodes()) == 2)
    return ray.get([where.options(scheduling_strategy="SPREAD").remote() for _ in range(4)])


def shrinks(plex, replica_sets):
    try:
        return plex.client.update_virtual_cluster("team", replica_sets)
    except ConflictError:
        return None


@pytest.mark.parametrize("occupant", ["zero-CPU actor", "empty bundle", "zero-CPU task"])
def test_a_node_moves_only_once_its_work_has_left(plex, occupant):
    plex.create("team", {"a": 1, "b": 1})
    program = plex.start(occupy_type_b, occupant, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
    program.hear("occupied")
    before = plex.tree()

    assert refused(lambda: plex.client.update_virtual_cluster("team", {"a": 1})).startswith("No enough nodes to remove")
    assert refused(lambda: plex.client.update_virtual_cluster("team", {"b": 1})).startswith("No enough nodes to remove")
    assert plex.tree() == before

    program.tell("leave")
    eventually(lambda: shrinks(plex, {"a": 1}))
    program.tell("shrunk")
    assert set(program.result()) == plex.nodes("team")


def test_work_queued_on_the_last_node_that_fits_it_is_not_failed(plex):
    """Queued work holds no tag. Here a stranger's actor has the CPUs, so nothing of the team's holds one either."""

    def take_the_cpus(node_id):
        ray.init(namespace="stranger")
        pinned = {"ray.io/node-id": node_id}
        ray.get(
            Resident.options(num_cpus=2, label_selector=pinned, name="hog", lifetime="detached").remote().where.remote()
        )

    def evict_once_work_is_queued(leave):
        from ray.autoscaler.v2.sdk import get_cluster_resource_state

        ray.init(namespace="stranger")
        until(
            lambda: get_cluster_resource_state(ray._private.worker.global_worker.gcs_client).pending_resource_requests
        )
        if leave:
            ray.kill(ray.get_actor("hog"))

    def queue_on_type_b():
        return ray.get(where.options(label_selector=of_type("b"), max_retries=0).remote())

    plex.create("team", {"a": 1, "b": 1})
    (node_b,) = plex.nodes("team", "b")
    plex.run_behind_rayplex(take_the_cpus, node_b)
    try:
        program = plex.start(queue_on_type_b, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
        plex.run_behind_rayplex(evict_once_work_is_queued, False)
        assert refused(lambda: plex.client.update_virtual_cluster("team", {"a": 1})).startswith("No enough nodes")
    finally:
        plex.run_behind_rayplex(evict_once_work_is_queued, True)
    assert program.result() == node_b


def test_a_node_stays_while_a_waiting_group_fits_no_other(plex):
    def wait_for_a_gang():
        from ray.util.placement_group import placement_group

        ray.init()
        blocker = Resident.options(num_cpus=2, label_selector=of_type("a")).remote()
        ray.get(blocker.where.remote())
        group = placement_group([{"CPU": 2}, {"CPU": 2}], bundle_label_selector=[of_type("a"), of_type("b")])
        tell("waiting")
        hear("go")
        ray.kill(blocker)
        return group.wait(60)

    plex.create("team", {"a": 1, "b": 1})
    program = plex.start(wait_for_a_gang, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
    program.hear("waiting")
    assert refused(lambda: plex.client.update_virtual_cluster("team", {"a": 1})).startswith("No enough nodes to remove")
    program.tell("go")
    assert program.result() is True


def test_resizes_that_race_with_work_neither_fail_it_nor_let_it_out(plex):
    def run_bursts():
        ray.init()

        @ray.remote(max_retries=0, scheduling_strategy="SPREAD")
        def stamp():
            return here(), time.time()

        stamps = []
        while not heard("stop"):
            stamps += ray.get([stamp.remote() for _ in range(4)])
            for node_id, moment in stamps[-4:]:
                tell(f"ran on {node_id}", moment)
            time.sleep(0.05)
        return stamps

    plex.create("team", {"a": 1, "b": 1})
    plex.create("rest", {"b": 1})
    (node_b,) = plex.nodes("team", "b")
    program = plex.start(run_bursts, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
    away = []
    for _ in range(10):
        back = time.time()
        eventually(lambda: program.hear(f"ran on {node_b}") > back)  # noqa: B023
        eventually(lambda: shrinks(plex, {"a": 1}))
        left = time.time()
        (node_a,) = plex.nodes("team")
        eventually(lambda: program.hear(f"ran on {node_a}") > left + 0.2)  # noqa: B023
        away.append((left, time.time()))
        plex.client.update_virtual_cluster("team", {"a": 1, "b": 1})
    program.tell("stop")

    on_b = [moment for node_id, moment in program.result() if node_id == node_b]
    assert len(on_b) >= 10
    assert not [moment for moment in on_b for left, back in away if left < moment < back]


def test_a_job_cluster_lasts_until_its_detached_work_has_gone(plex):
    def leave_an_actor(placeable):
        ray.init(namespace="left")
        actor = Resident.options(name="behind", lifetime="detached", num_cpus=1 if placeable else 64).remote()
        if placeable:
            ray.get(actor.where.remote())

    for placeable in (True, False):
        plex.run(leave_an_actor, placeable, replica_sets={"a": 2}, submission_id=f"j{placeable}")
        assert refused(lambda: plex.create("team", {"a": 1})).startswith("No enough nodes to add")
        assert plex.cluster_ids() == [PRIMARY, f"{PRIMARY}##j{placeable}"]
        plex.client.reap_job(f"j{placeable}")
        eventually(lambda: plex.cluster_ids() == [PRIMARY])


def test_the_nodes_of_a_job_that_just_ended_can_be_had_at_once(plex):
    def use_a_task():
        return ray.get(where.remote())

    everything = plex.nodes()
    for _ in range(2):
        assert plex.run(use_a_task, replica_sets={"a": 2, "b": 2}) in everything
    assert plex.create("team", {"a": 2, "b": 2}) == everything


def test_of_two_racing_updates_one_wins(plex):
    revision = plex.client.create_virtual_cluster("team", {"a": 1}).revision
    targets = [{"a": 2}, {"b": 2}]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        calls = [pool.submit(plex.client.update_virtual_cluster, "team", each, revision=revision) for each in targets]
    (loser,) = (call for call in calls if call.exception())
    assert str(loser.exception()).startswith(f"The revision ({revision}) is expired")
    assert plex.client.get_virtual_cluster("team").replica_sets == targets[1 - calls.index(loser)]
