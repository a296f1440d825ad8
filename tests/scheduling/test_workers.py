"""The local backend starts, stops and replaces real raylets."""

import json

import psutil
import ray

from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually, is_alive
from tests.support.probe import Resident, hear, here, of_type, tell, until


def test_a_dead_member_is_replaced_by_a_free_node_and_its_actor_restarts_there(plex):
    def keep_an_actor():
        actor = Resident.options(label_selector=of_type("b"), max_restarts=1, max_task_retries=-1).remote()
        tell("placed", first := ray.get(actor.where.remote()))
        hear("killed")
        return until(lambda: (now := ray.get(actor.where.remote())) != first and now)

    plex.create("team", {"a": 1, "b": 1})
    (spare,) = plex.nodes(PRIMARY, "b")
    program = plex.start(keep_an_actor, virtual_cluster_id="team", entrypoint_label_selector=of_type("a"))
    plex.kill(plex.raylet(program.hear("placed")))
    program.tell("killed")
    assert {program.result()} == plex.nodes("team", "b") == {spare}
    eventually(lambda: plex.nodes(PRIMARY, "b"))


def test_with_no_spare_a_new_node_is_started_and_the_job_retried(plex):
    def wait():
        ray.init()
        tell(f"on {here()}")
        hear("go")

    members = plex.create("team", {"a": 2})
    program = plex.start(wait, virtual_cluster_id="team", max_retries=1)
    victim = eventually(lambda: plex.client.get_job(program.id).driver_node_id)
    program.hear(f"on {victim}")
    plex.kill(plex.raylet(victim))

    eventually(lambda: plex.client.get_virtual_cluster("team").shortfall == {"a": 1})
    assert plex.client.get_virtual_cluster("team").visible_node_instances[victim].is_dead
    eventually(lambda: len(plex.nodes("team") - members) == 1)
    program.tell("go")
    program.result()
    assert "died while the job ran. This is retry 1 of 1." in plex.client.get_job(program.id).requeued_because
    assert victim not in plex.client.get_virtual_cluster("team").visible_node_instances


def test_workers_come_with_demand_and_leave_unless_they_store_an_object(new_home):
    def keep_an_object():
        made = ray.remote(lambda: bytes(10**6)).options(label_selector=of_type("b"), max_retries=0).remote()
        ray.wait([made], fetch_local=False)
        tell("stored")
        hear("go")
        size = len(ray.get(made))
        del made
        hear("gone")
        return size

    plex = new_home()
    plex.up("--nodes", "a=0:1,b=0:2")
    plex.rayplex("vcluster", "configure", PRIMARY, "--idle-timeout", "1")
    assert plex.nodes() == set()
    program = plex.start(keep_an_object, entrypoint_label_selector=of_type("a"))
    program.hear("stored")
    raylets = [plex.raylet(each) for each in plex.nodes()]
    assert plex.client.get_virtual_cluster(PRIMARY).replica_sets == {"a": 1, "b": 1}
    eventually(lambda: "It stores an object that is still in use." in plex.rayplex("node", "list").stdout)
    eventually(lambda: plex.client.get_usage(by=["node_type"])[-1].node_hours_held * 3600 > 8)

    program.tell("go")
    eventually(lambda: sum(map(is_alive, raylets)) == 1)
    program.tell("gone")
    assert program.result() == 10**6
    assert "Raylet is terminated" not in program.log()
    eventually(lambda: plex.client.list_nodes() == [] and not any(map(is_alive, raylets)))
    cluster = plex.client.get_cluster()
    assert (cluster.status, cluster.ready_workers, cluster.desired_workers) == ("READY", 0, 0)


def test_the_queue_and_jobs_with_retries_outlive_the_head(new_home):
    def wait():
        tell("running")
        hear("go")

    plex = new_home()
    plex.up("--nodes", "a=1")
    retried, queued = (plex.start(wait, replica_sets={"a": 1}, max_retries=1) for _ in range(2))
    retried.hear("running")
    plex.kill(psutil.Process(json.loads((plex.cluster_folder / "head.json").read_text())["essential_pids"][0]))
    eventually(lambda: plex.client.get_job(retried.id).queued)
    plex.up()
    for each in (retried, queued):
        each.tell("go")
        each.result()
    assert [plex.client.get_job(each.id).attempts for each in (retried, queued)] == [2, 1]
