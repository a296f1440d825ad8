"""The queue, on real Ray and through the commands."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import ray

from tests.support.deployment import eventually
from tests.support.probe import hear, tell, where


def hold_on():
    tell("running")
    hear("go")


def test_a_queued_job_says_why_outlives_the_server_and_gets_its_nodes(plex):
    def use_both():
        ray.init()
        return [node["NodeID"] for node in ray.nodes() if node["Resources"].get("CPU")] + [ray.get(where.remote())]

    members = plex.create("pool", {"a": 2}, divisible=True)
    first = plex.start(hold_on, virtual_cluster_id="pool", replica_sets={"a": 1}, time_limit_s=600)
    gang = plex.start(use_both, virtual_cluster_id="pool", replica_sets={"a": 2})
    plex.kill(plex.process("server"))
    plex.up()

    seen_by_ray = plex.http("GET", f"/api/jobs/{gang.id}").json()
    assert seen_by_ray["status"] == "PENDING"
    assert seen_by_ray["message"] == "Queued for nodes: it needs 2 of type a, and lacks 1 of type a."
    why = plex.rayplex("job", "why", gang.id).stdout
    assert all(part in why for part in ("Place: 1 of 1", "Estimated start: by 2", "Lacks: 1 a", f"job {first.id}"))
    assert seen_by_ray["message"] in plex.rayplex("job", "list", "--status", "pending").stdout

    first.tell("go")
    assert set(gang.result()) == members
    events = json.loads(plex.rayplex("job", "events", gang.id, "--format", "json").stdout)
    assert [each["message"].split()[0] for each in events] == ["Submitted", "Started", "Succeeded."]


def test_priority_hold_and_delete_decide_what_starts(plex, tmp_path):
    def submit(name, *flags):
        entrypoint = ("sh", "-c", f"echo {name} >> {tmp_path / 'order'}")
        plex.rayplex(
            "job", "submit", "--no-wait", "--virtual-cluster-id=team", "--job-id", name, *flags, "--", *entrypoint
        )

    plex.rayplex(
        "vcluster", "create", "--id=team", "--replica-sets", '{"a": 1}', "--default-cpus=2000m", "--max-priority=5"
    )
    blocker = plex.start(hold_on, virtual_cluster_id="team")
    submit("held", "--hold", "--priority=5")
    for name in ("lowered", "deleted", "plain"):
        submit(name)
    plex.ray(
        "job",
        "submit",
        "--no-wait",
        "--metadata-json",
        '{"virtual_cluster_id": "team", "priority": "3"}',
        "--",
        "sh",
        "-c",
        f"echo high >> {tmp_path / 'order'}",
    )
    plex.rayplex("job", "priority", "lowered", "-1")
    plex.ray("job", "delete", "deleted")
    assert "allows at most 5" in plex.rayplex("job", "priority", "plain", "6", check=False).stderr

    blocker.tell("go")
    plex.client.wait_for_job("lowered", 60)
    plex.rayplex("job", "release", "held")
    plex.client.wait_for_job("held", 60)
    assert (tmp_path / "order").read_text().split() == ["high", "plain", "lowered", "held"]


def test_a_job_that_can_never_fit_is_refused_with_the_shortfall(plex):
    plex.create("team", {"a": 2})
    refused = plex.rayplex("job", "submit", "--virtual-cluster-id=team", "--cpus=100", "--", "true", check=False)
    assert refused.stderr == "Error: The job asks for 100 CPU, and team can have 4 CPU: it is short of 96 CPU.\n"
    assert plex.client.list_jobs() == []


def test_the_grace_period_is_time_for_a_checkpoint_and_no_more(plex):
    def ignore_the_limit():
        import signal

        def checkpoint(*_):
            time.sleep(4)
            tell("saved")

        signal.signal(signal.SIGTERM, checkpoint)
        hear("never")

    plex.create("team", {"a": 1})
    program = plex.start(ignore_the_limit, virtual_cluster_id="team", time_limit_s=5, grace_period_s=6)
    ended = program.wait()
    assert (ended.status, ended.message) == ("FAILED", "The job reached its time limit of 5 s.")
    assert program.hear("saved")


def test_a_preempted_job_runs_again_and_its_record_says_why(plex):
    def run_twice():
        print("attempt")
        tell("running")
        hear("go")

    plex.create("pool", {"a": 1}, divisible=True, policy={"preemption": True, "default_replica_sets": {"a": 1}})
    low = plex.start(run_twice, virtual_cluster_id="pool")
    low.hear("running")
    urgent = plex.start(hold_on, virtual_cluster_id="pool", priority=1)
    urgent.hear("running")
    assert f"preempted by job {urgent.id}" in plex.client.get_job(low.id).message
    for each in (urgent, low):
        each.tell("go")
        each.result()
    assert (plex.client.get_job(low.id).attempts, low.log().count("attempt\n")) == (2, 2)


def test_many_short_jobs_into_two_slots_each_run_once(plex, tmp_path):
    def submit(number):
        note = f"echo {{}} {number} >> {tmp_path / 'runs'}"
        return plex.client.submit_job(f"{note.format('in')}; {note.format('out')}", virtual_cluster_id="team")

    plex.create("team", {"a": 1}, policy={"max_running_jobs": 2})
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(submit, range(120)))
    assert plex.client.stop_job(submit(120).submission_id)
    assert {plex.client.wait_for_job(job.submission_id, 60).status for job in jobs} == {"SUCCEEDED"}

    runs = [line.split() for line in (tmp_path / "runs").read_text().splitlines()]
    assert sorted(int(number) for word, number in runs if word == "in") == list(range(120))
    inside = 0
    for word, _ in runs:
        inside += 1 if word == "in" else -1
        assert inside <= 2
    eventually(lambda: plex.client.get_virtual_cluster("team").resources_usage["CPU"].startswith("0.0"))
