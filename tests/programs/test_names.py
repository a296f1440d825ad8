import json

import psutil
import ray

from tests.support.deployment import eventually, is_alive
from tests.support.probe import Resident, until


def own_a_cache():
    from ray.util import get_placement_group, list_named_actors, placement_group, placement_group_table

    ray.init(namespace="prod")
    try:
        group = get_placement_group("gang")
    except ValueError:
        group = placement_group([{"CPU": 0.5}], name="gang", lifetime="detached")
    assert group.wait(60)
    cache = Resident.options(name="cache", lifetime="detached", get_if_exists=True).remote()
    elsewhere = Resident.options(name="index", namespace="staging", lifetime="detached", get_if_exists=True).remote()
    ray.get(elsewhere.where.remote())
    from_a_task = ray.remote(
        lambda: [ray.get_actor("cache"), ray.get_actor("index", "staging"), ray.get_runtime_context().namespace]
    )
    assert ray.get(from_a_task.remote()) == [cache, elsewhere, "prod"]
    return {
        "ids": [cache._actor_id.hex(), group.id.hex()],
        "nodes": [ray.get(cache.where.remote()), placement_group_table(group)["bundles_to_node_id"][0]],
        "listed": [list_named_actors(), sorted(list_named_actors(all_namespaces=True), key=str)],
    }


def test_two_tenants_own_the_same_names_and_each_reaps_its_own(team):
    first = team.run(own_a_cache, submission_id="first")
    theirs = team.run(own_a_cache, submission_id="theirs", virtual_cluster_id="other")

    assert team.run(own_a_cache) == first
    assert not set(first["ids"]) & set(theirs["ids"])
    assert set(first["nodes"]) <= team.nodes
    assert set(theirs["nodes"]) <= team.plex.nodes("other")
    everywhere = [{"name": "cache", "namespace": "prod"}, {"name": "index", "namespace": "staging"}]
    assert first["listed"] == theirs["listed"] == [["cache"], everywhere]

    def leftovers():
        rows = json.loads(team.plex.rayplex("job", "leftovers", "--format", "json").stdout)
        return sorted((row["submission_id"], row["virtual_cluster_id"], row["namespace"], row["name"]) for row in rows)

    def of(*owner):
        return [(*owner, "prod", "cache"), (*owner, "prod", "gang"), (*owner, "staging", "index")]

    assert leftovers() == of("first", "team") + of("theirs", "other")
    team.client.delete_job("first")
    assert "placement_group  gang" in team.plex.rayplex("job", "reap", "first").stdout
    eventually(lambda: leftovers() == of("theirs", "other"))
    assert team.run(own_a_cache, virtual_cluster_id="other") == theirs
    assert "has not finished" in team.plex.rayplex("job", "reap", "neighbour", check=False).stderr


def test_a_job_submitted_from_inside_another_is_its_leftover(team):
    def submit_and_leave():
        from ray.job_submission import JobSubmissionClient

        client = JobSubmissionClient()
        nested = client.submit_job(
            entrypoint="echo $$ > $TEST_MAILBOX/pid; exec sleep 600",
            runtime_env={"env_vars": {"TEST_MAILBOX": __import__("os").environ["TEST_MAILBOX"]}},
        )
        until(lambda: client.get_job_status(nested) == "RUNNING")
        return nested

    program = team.start(submit_and_leave, submission_id="parent")
    nested, process = program.result(), psutil.Process(program.hear("pid"))
    assert [(each.submission_id, each.kind, each.name) for each in team.client.list_leftovers()] == [
        ("parent", "job", nested)
    ]
    team.client.reap_job("parent")
    eventually(lambda: not is_alive(process))
