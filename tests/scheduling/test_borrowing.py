"""Elastic virtual clusters follow real Ray's demand."""

import time

import httpx
import pytest
import ray

from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually
from tests.support.probe import Resident, hear, heard, here, of_type, tell, until, where


def size(plex, cluster_id="team"):
    return plex.client.get_virtual_cluster(cluster_id).replica_sets


def ask_for(what):
    from ray.autoscaler.sdk import request_resources
    from ray.util.placement_group import placement_group

    ray.init()
    if what == "GPU task":
        held = ray.remote(num_gpus=1)(lambda: hear("go")).remote()
    elif what == "actors":
        held = [Resident.options(num_cpus=2, label_selector=of_type("a")).remote() for _ in range(2)]
        ray.get([each.where.remote() for each in held])
    elif what == "bundles":
        held = placement_group([{"CPU": 1}, {"GPU": 1}, {"GPU": 1}], strategy="STRICT_SPREAD")
        assert held.wait(90)
    else:
        request_resources(num_cpus=4)
    tell("asked")
    hear("go")


@pytest.mark.parametrize(
    ("what", "grown"),
    [("GPU task", {"a": 1, "b": 1}), ("actors", {"a": 2}), ("bundles", {"a": 1, "b": 2}), ("request", {"a": 2})],
)
def test_a_cluster_borrows_the_nodes_that_fit_and_gives_them_back(plex, what, grown):
    plex.create("team", {"a": 1}, policy={"max_nodes": 4, "idle_timeout_s": 1})
    program = plex.start(ask_for, what, virtual_cluster_id="team")
    program.hear("asked")
    eventually(lambda: size(plex) == grown)
    program.tell("go")
    program.result()
    eventually(lambda: size(plex) == {"a": 1})
    assert "can never meet" not in program.log()


def test_a_data_job_grows_from_one_node(plex):
    def pipeline():
        def slow(row):
            until(lambda: heard("go"))
            return {"node": here()}

        tell("started")
        return [row["node"] for row in ray.data.range(24, override_num_blocks=24).map(slow).take_all()]

    plex.create("team", {"a": 1}, policy={"max_nodes": 2})
    program = plex.start(pipeline, virtual_cluster_id="team")
    eventually(lambda: plex.client.get_virtual_cluster("team").resources_usage["CPU"] == "4.0 / 4.0", timeout=120)
    program.tell("go")
    assert set(program.result()) == plex.nodes("team")


def flood():
    @ray.remote(max_retries=0)
    def short():
        time.sleep(0.1)
        return here()

    pending, used = [], set()
    while not heard("stop"):
        pending += [short.remote() for _ in range(200 - len(pending))]
        done, pending = ray.wait(pending, num_returns=10)
        used.update(ray.get(done))
        tell("used", list(used))
    return list(used)


@pytest.mark.parametrize("borrower", ["team", None])
def test_a_flood_does_not_keep_a_sibling_from_its_share(plex, borrower):
    if borrower:
        plex.create("team", {"a": 1}, policy={"max_nodes": 4})
    plex.create("sibling", {}, divisible=True, policy={"max_nodes": 4})
    flooding = plex.start(flood, virtual_cluster_id=borrower, entrypoint_label_selector=of_type("a"))
    eventually(lambda: len(flooding.hear("used")) == 4)

    def use_a_task():
        return ray.get(where.remote())

    gang = plex.start(use_a_task, virtual_cluster_id="sibling", replica_sets={"b": 1})
    assert gang.result() in flooding.hear("used")
    flooding.tell("stop")
    flooding.result()
    assert {plex.client.audit_job(each.id).verdict for each in (gang, flooding)} == {"inside"}


def test_serve_replicas_move_before_their_node_is_reclaimed(plex):
    def deploy():
        from ray import serve

        @serve.deployment(ray_actor_options={"num_cpus": 0, "label_selector": of_type("b")})
        def replica():
            return here()

        serve.run(replica.bind())

    def answer():
        response = httpx.get(address, trust_env=False, timeout=30)
        assert response.status_code == 200, response.text
        return response.text

    address = plex.client.create_virtual_cluster("team", {"a": 1}, policy={"max_nodes": 3}).serve_address
    plex.run(deploy, virtual_cluster_id="team")
    (borrowed,) = plex.nodes("team", "b")
    assert answer() == borrowed

    plex.client.drain_virtual_cluster("team", [borrowed])
    eventually(lambda: answer() and borrowed in plex.nodes(PRIMARY), timeout=90)
    assert {answer()} == plex.nodes("team", "b")


def test_an_owner_gets_a_borrowed_node_back_at_the_deadline(plex):
    def stay():
        actors = [Resident.options(num_gpus=1).remote() for _ in range(2)]
        tell("placed", ray.get([each.where.remote() for each in actors]))
        hear("go")

    plex.create("team", {"a": 1}, policy={"max_nodes": 3, "reclaim_deadline_s": 3})
    program = plex.start(stay, virtual_cluster_id="team")
    borrowed = program.hear("placed")

    created = plex.rayplex("vcluster", "create", "--id", "owner", "--replica-sets", '{"b": 1}', "--drain")
    assert f"Waiting for 1 actor of job {program.id}" in created.stderr
    assert plex.nodes("owner") < set(borrowed)
    assert "reclaimed, and the deadline came: ending 1 actor" in plex.rayplex("job", "events", program.id).stdout
