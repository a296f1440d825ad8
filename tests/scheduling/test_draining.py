"""Busy nodes change hands without failing work, or at a deadline."""

import json
import time

import pytest
import ray

from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually
from tests.support.probe import Resident, hear, heard, here, of_type, tell


def endless_backlog(options):
    """Returns when each node last finished a task. No task may fail."""

    @ray.remote(max_retries=0, **options)
    def short():
        time.sleep(0.05)
        return here(), time.time()

    pending, last = [], {}
    while pending or not heard("stop"):
        pending += [short.remote() for _ in range(0 if heard("stop") else 100 - len(pending))]
        done, pending = ray.wait(pending, num_returns=min(5, len(pending)))
        for node_id, moment in ray.get(done):
            last[node_id] = max(moment, last.get(node_id, 0))
        tell("used", list(last))
    return last


def start_backlog(plex, size, nodes_used, **options):
    plex.create("team", size)
    program = plex.start(endless_backlog, options, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
    eventually(lambda: len(program.hear("used")) == nodes_used)
    return program


def states(plex):
    return {each.node_id: each for each in plex.client.list_nodes()}


def cpus(plex):
    return plex.client.get_virtual_cluster(PRIMARY).resources_usage["CPU"]


@pytest.mark.parametrize(
    ("left", "nodes_used", "options"),
    [({"a": 1}, 3, {}), ({"a": 1, "b": 1}, 2, {"num_cpus": 0, "num_gpus": 1})],
    ids=["CPU tasks", "GPU tasks"],
)
def test_a_drain_ends_under_an_endless_backlog_and_fails_no_task(plex, left, nodes_used, options):
    program = start_backlog(plex, {"a": 1, "b": 2}, nodes_used, **options)
    before = plex.nodes("team")
    plex.rayplex("vcluster", "update", "--id", "team", "--replica-sets", json.dumps(left), "--drain")
    moved_at, gone = time.time(), before - plex.nodes("team")
    assert plex.client.get_virtual_cluster("team").replica_sets == left
    assert gone <= plex.nodes(PRIMARY)

    program.tell("stop")
    last = program.result()
    assert all(last[each] < moved_at for each in gone)
    eventually(lambda: cpus(plex) == "0.0 / 8.0")


def test_the_last_node_that_fits_a_backlog_goes_on_serving_it(plex):
    program = start_backlog(plex, {"a": 1, "b": 1}, 1, label_selector=of_type("b"))
    (node_b,) = plex.nodes("team", "b")
    plex.rayplex("vcluster", "drain", "team", "--node", node_b[:8], "--no-wait")
    eventually(lambda: "fits no other node" in states(plex)[node_b].reason)

    stopped_at = time.time()
    program.tell("stop")
    assert program.result()[node_b] > stopped_at
    eventually(lambda: node_b in plex.nodes(PRIMARY))


@pytest.mark.parametrize("victims", [["agent"], ["server", "agent"]])
def test_a_crash_in_the_middle_of_a_drain_leaves_the_resources_right(plex, victims):
    def true_resources():
        ray.init()
        return ray.cluster_resources(), ray.available_resources()["CPU"]

    def drains_with_a_plug():
        """A node that happens to have no queue of its own drains without one, and then there is nothing to repair."""
        plex.client.update_virtual_cluster("team", {"a": 1, "b": 1})
        eventually(lambda: {each.state for each in plex.client.list_nodes(virtual_cluster_id="team")} == {"busy"})
        plex.client.update_virtual_cluster("team", {"a": 1}, drain=True)
        eventually(lambda: agent.children() or plex.client.get_virtual_cluster("team").settled)
        return agent.children()

    program = start_backlog(plex, {"a": 1, "b": 1}, 2)
    agent = plex.process("agent")
    eventually(drains_with_a_plug)
    for victim in victims:
        plex.kill(plex.process(victim))
    plex.up()
    eventually(lambda: plex.client.get_virtual_cluster("team").settled)

    program.tell("stop")
    program.result()
    eventually(lambda: cpus(plex) == "0.0 / 8.0")
    total, free_cpus = plex.run_behind_rayplex(true_resources)
    assert (total["CPU"], free_cpus) == (8, 8)
    assert [name for name in total if name.startswith("rayplex_") and "_tag_" not in name] == []


def test_at_the_deadline_an_actor_restarts_on_a_node_that_stays_and_a_group_is_removed(plex):
    def keep_an_actor():
        actor = Resident.options(label_selector=of_type("b"), max_restarts=1, max_task_retries=-1).remote()
        beside = {"ray.io/node-id": ray.get(actor.where.remote())}
        group = ray.util.placement_group([{"disk": 1}] * 2, bundle_label_selector=[beside] * 2)
        assert group.wait(60)
        tell("placed", beside["ray.io/node-id"])
        hear("go")
        assert ray.util.placement_group_table(group)["state"] == "REMOVED"
        return ray.get(actor.where.remote())

    plex.create("team", {"a": 1, "b": 2})
    program = plex.start(keep_an_actor, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
    drained = plex.rayplex("vcluster", "drain", "team", "--node", program.hear("placed"), "--deadline", "2s")
    assert f"1 actor of job {program.id}" in drained.stderr
    assert f"2 bundles of job {program.id}" in drained.stderr
    program.tell("go")
    assert {program.result()} == plex.nodes("team", "b") != {program.hear("placed")}


def test_a_cordoned_machine_is_replaced_and_stays_cordoned_when_its_raylet_restarts(plex):
    def of_the_machine():
        return [each for each in states(plex).values() if each.machine == machine and each.state != "dead"]

    (member,) = plex.create("team", {"a": 1})
    machine = states(plex)[member].machine
    plex.rayplex("node", "cordon", machine)
    try:
        eventually(lambda: plex.nodes("team") - {member})
        plex.kill(plex.raylet(member))
        (restarted,) = eventually(lambda: [each for each in of_the_machine() if each.node_id not in ("", member)])
        assert restarted.state == "cordoned"
        job = plex.client.submit_job("true", replica_sets={"a": 1})
        assert job.queued
    finally:
        plex.rayplex("node", "uncordon", machine)
    assert plex.client.wait_for_job(job.submission_id, 60).driver_node_id == restarted.node_id


def test_ant_rays_calls_for_nodes_and_limits(plex):
    def post(path, **body):
        return plex.http("POST", f"/virtual_clusters/{path}", json={"virtualClusterId": "team", **body}).json()

    kept, removed = plex.create("team", {"a": 2})
    assert post("remove_nodes", nodesToRemove=[removed, "f" * 56])["data"]["nodesWithFailure"] == ["f" * 56]
    assert post("remove_nodes", nodesToRemove=[removed])["msg"] == "Virtual cluster successfully updated."
    assert plex.nodes("team") == {kept}

    limits = {"minReplicaSets": {"a": 1, "b": 1}, "maxReplicaSets": {"a": 2, "b": 1}, "maxNodes": 3}
    assert post("update_autoscaling_config", **limits)["msg"] == "Virtual cluster team's autoscaling config updated."
    fetched = plex.http("GET", "/virtual_clusters/autoscaling_config/team").json()
    assert (fetched["msg"], fetched["data"]) == ("Autoscaling config fetched.", {"virtualClusterId": "team", **limits})
    eventually(lambda: plex.client.get_virtual_cluster("team").replica_sets == limits["minReplicaSets"])
    assert not post("update_autoscaling_config", maxNodes=1)["result"]
