import json

import ray

from tests.support.deployment import eventually
from tests.support.probe import Resident, hear, tell, where


def use_node(node_id):
    pinned = {"label_selector": {"ray.io/node-id": node_id}, "num_cpus": 0}
    ray.get([where.options(**pinned).remote(), Resident.options(**pinned).remote().where.remote()])
    return ray.get_runtime_context().get_job_id()


def test_the_audit_lists_every_kind_of_work(team):
    job_id, _ = team.run_example("placement_group.py")
    output = team.plex.rayplex("job", "audit", job_id).stdout
    assert output.endswith(f"All recorded work of job '{job_id}' ran inside team.\n")
    assert {(each.kind, each.holder) for each in team.client.audit_job(job_id).findings} == {
        ("driver", "team"),
        ("task", "team"),
        ("bundle", "team"),
    }


def test_the_audit_catches_a_job_whose_fence_was_switched_off(team):
    def escape(node_id):
        ray.init()
        del type(ray._private.worker.global_worker.core_worker).submit_task
        return ray.get(where.options(label_selector={"ray.io/node-id": node_id}, num_cpus=0).remote())

    foreign = team.node("a", "other")
    program = team.start(escape, foreign)
    assert program.result() == foreign

    done = team.plex.rayplex("job", "audit", program.id, "--format", "json", check=False)
    assert (done.returncode, done.stderr) == (1, f"Job '{program.id}' ran work outside team.\n")
    (audit,) = json.loads(done.stdout)
    outside = [
        (each["kind"], each["node_id"], each["holder"]) for each in audit["findings"] if each["verdict"] == "outside"
    ]
    assert outside == [("task", foreign, "other")]


def test_work_that_bypassed_rayplex_is_shown_as_such(team):
    def wait():
        ray.init()
        tell("running")
        hear("go")

    program = team.start(wait)
    program.hear("running")
    stranger = team.plex.run_behind_rayplex(use_node, team.node("a"))

    beside = team.client.audit_job(program.id)
    assert beside.verdict == "inside"
    assert {(each.kind, each.ray_job_id) for each in beside.findings if each.verdict == "bypassed"} == {
        ("task", stranger),
        ("actor", stranger),
    }
    assert "still running" in beside.gaps[0]
    assert team.client.audit_job(stranger).verdict == "bypassed"


def test_the_audit_says_when_there_is_no_record(team):
    job = team.client.submit_job("true", virtual_cluster_id="team")
    eventually(lambda: team.client.get_job(job.submission_id).finished)
    done = team.plex.rayplex("job", "audit", job.submission_id, check=False)
    assert done.returncode == 1
    assert "The record is cut short. Ray has no record of this job" in done.stdout
