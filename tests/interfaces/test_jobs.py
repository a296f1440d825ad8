"""Jobs through stock Ray's clients, `rayplex job` and the Python client."""

import asyncio
import json

import pytest
from ray.job_submission import JobStatus, JobSubmissionClient

from rayplex.client import ConflictError
from rayplex.core.names import PRIMARY
from tests.support.deployment import eventually
from tests.support.wheels import make_wheel

SHOW_CLUSTER = "echo in=$VIRTUAL_CLUSTER_ID"


@pytest.fixture
def stock_client(plex):
    return lambda path="": JobSubmissionClient(plex.endpoint + path, headers={"authorization": f"Bearer {plex.token}"})


def tail(client, job_id):
    async def read():
        return "".join([text async for text in client.tail_job_logs(job_id)])

    return asyncio.run(read())


def test_the_stock_client_submits_follows_lists_and_deletes(plex, stock_client, tmp_path):
    (member,) = plex.create("team", {"a": 1})
    (tmp_path / "main.py").write_text(
        "import ray\nray.init()\nprint('héllo', ray.get_runtime_context().get_job_id())\n"
    )
    client = stock_client("/v/team")
    job_id = client.submit_job(
        entrypoint="python main.py", runtime_env={"working_dir": str(tmp_path)}, metadata={"k": "v"}
    )

    followed = tail(client, job_id)

    info = client.get_job_info(job_id)
    assert (info.status, info.driver_exit_code, info.driver_node_id) == (JobStatus.SUCCEEDED, 0, member)
    assert (info.metadata, list(info.runtime_env)) == ({"k": "v"}, ["working_dir"])
    assert f"héllo {info.job_id}\n" in followed
    assert client.get_job_logs(job_id) == client.get_job_logs(info.job_id) == followed
    assert client.list_jobs() == stock_client().list_jobs() == [info]
    assert stock_client("/v/other").list_jobs() == []
    assert client.stop_job(job_id) is False
    assert client.delete_job(job_id) is True
    with pytest.raises(RuntimeError, match=f"404: Job {job_id} does not exist"):
        client.get_job_info(job_id)


def test_placement_travels_as_fields_as_metadata_or_as_keywords(plex, stock_client):
    """ant-ray's client sends the fields, and stock Ray's the metadata; the keywords are ours."""
    plex.create("pool", {"a": 2, "b": 1}, divisible=True)
    client = stock_client()
    fields = {
        "submission_id": "1",
        "virtual_cluster_id": "pool",
        "replica_sets": {"a": 1},
        "runtime_env": {},
        "metadata": {},
    }
    assert plex.http("POST", "/api/jobs/", json={"entrypoint": SHOW_CLUSTER, **fields}).json() == {
        "job_id": "1",
        "submission_id": "1",
    }
    client.submit_job(
        entrypoint=SHOW_CLUSTER, submission_id="2", metadata={"virtual_cluster_id": "pool", "replica_sets": '{"a": 1}'}
    )
    client.submit_job(entrypoint=SHOW_CLUSTER, submission_id="3", virtual_cluster_id="pool", replica_sets={"b": 1})

    assert [f"in=pool##{n}\n" in tail(client, n) for n in "123"] == [True] * 3
    eventually(lambda: plex.cluster_ids() == [PRIMARY, "pool"])


def test_the_stock_commands(plex):
    plex.create("pool", {"a": 1}, divisible=True)
    placement = ["--virtual-cluster-id", "pool", "--replica-sets", '{"a": 1}']
    plex.ray(
        "job", "submit", *placement, "--submission-id", "j", "--no-wait", "--", "sh", "-c", f"{SHOW_CLUSTER}; sleep 600"
    )
    eventually(lambda: "in=pool##j" in plex.client.get_job_logs("j"))

    assert "in=pool##j" in plex.ray("job", "logs", "j").stdout
    assert "RUNNING" in plex.ray("job", "status", "j").stdout
    assert "submission_id='j'" in plex.ray("job", "list").stdout
    assert "Stop it before deleting" in plex.ray("job", "delete", "j", check=False).stderr
    plex.ray("job", "stop", "j")
    assert plex.client.get_job("j").status == "STOPPED"
    unknown = plex.ray("job", "submit", "--virtual-cluster-id", "nobody", "--", "true", check=False)
    assert (unknown.stderr.count("\n"), "nobody does not exist" in unknown.stderr) == (1, True)
    assert plex.ray("job", "submit", "--", "false", check=False).returncode == 1


def test_an_explicit_endpoint_wins_over_ray_address(plex):
    plex.create("team", {"a": 1}, divisible=True)
    plex.create("sub", {"a": 1}, parent_id="team")
    plex.create("other", {"a": 1})
    bound = json.loads(plex.rayplex("env", "--virtual-cluster-id", "other", "--format", "json").stdout)
    job = ["--", "sh", "-c", SHOW_CLUSTER]

    for program in ("ray", "rayplex"):
        assert "in=other\n" in plex.shell(program, "job", "submit", *job, **bound).stdout
        explicit = plex.shell(program, "job", "submit", "--address", f"{plex.endpoint}/v/team##sub", *job, **bound)
        assert "in=team##sub\n" in explicit.stdout


def test_rayplex_job_commands(plex, tmp_path):
    (tmp_path / "main.py").write_text("import os, sys\nprint(os.environ['GREETING'], sys.argv[1:])\nsys.exit(3)\n")
    (tmp_path / "env.yaml").write_bytes("env_vars:\r\n\r\n  GREETING: grüß\r\n".encode("utf-8-sig"))
    flags = ["--submission-id", "j", "--working-dir", tmp_path, "--runtime-env", tmp_path / "env.yaml"]

    done = plex.rayplex("job", "submit", *flags, "--", "python", "main.py", "--flag", "a b; $c", check=False)

    assert (done.returncode, done.stderr) == (1, "Job 'j' failed: its entrypoint exited with 3.\n")
    assert "grüß ['--flag', 'a b; $c']\n" in done.stdout
    assert plex.rayplex("job", "logs", "j").stdout in done.stdout
    assert "Status for job 'j': FAILED" in plex.rayplex("job", "status", "j").stdout
    (row,) = json.loads(plex.rayplex("job", "list", "--format", "json").stdout)
    assert (row["submission_id"], row["virtual_cluster_id"], row["driver_exit_code"]) == ("j", PRIMARY, 3)
    assert "already exists" in plex.rayplex("job", "submit", "--submission-id", "j", "--", "true", check=False).stderr
    plex.rayplex("job", "delete", "j")
    again = plex.rayplex("job", "submit", "--submission-id", "j", "--", "echo", "again").stdout
    assert again.endswith("Job 'j' succeeded\n")
    assert "grüß" not in again


def test_a_job_that_waits_for_its_entrypoints_cpus_can_be_stopped(plex, tmp_path):
    plex.create("team", {"a": 1})
    first = plex.client.submit_job("sleep 600", virtual_cluster_id="team", entrypoint_num_cpus=2)
    eventually(lambda: plex.client.get_job(first.submission_id).status == "RUNNING")
    plex.client.submit_job(f"touch {tmp_path}/ran", submission_id="j", virtual_cluster_id="team", entrypoint_num_cpus=1)

    assert plex.rayplex("job", "stop", "j").stdout == "Job 'j' was stopped\n"
    assert not (tmp_path / "ran").exists()


def test_a_long_log_arrives_whole(plex):
    job = plex.client.submit_job(
        "python -c \"import sys; sys.stdout.buffer.write('é'.encode() * 3_000_000 + b'\\xff.')\""
    )
    followed = "".join(plex.client.stream_job_logs(job.submission_id))
    assert "é" * 3_000_000 + "\ufffd." in followed
    assert plex.http("GET", f"/api/jobs/{job.submission_id}/logs").json() == {"logs": followed}


def test_a_submission_id_can_be_used_again_at_once(plex):
    for _ in range(2):
        plex.client.submit_job("true", submission_id="j", replica_sets={"a": 1})
        assert plex.client.wait_for_job("j", timeout=60).status == "SUCCEEDED"
        plex.client.delete_job("j")


def test_a_repeated_submission_makes_one_job(plex):
    first, second = (plex.client.submit_job("sleep 600", replica_sets={"a": 1}, idempotency_key="k") for _ in range(2))
    assert first.submission_id == second.submission_id
    assert len(plex.client.list_jobs()) == 1
    with pytest.raises(ConflictError, match="used for another job"):
        plex.client.submit_job("true", idempotency_key="k")


def test_a_rebuilt_wheel_is_not_mistaken_for_the_old_one(plex, stock_client, tmp_path):
    plex.create("team", {"a": 1})
    client = stock_client("/v/team")
    for build in ("first", "second"):
        wheel = make_wheel(tmp_path, f"print('{build} build')")
        job_id = client.submit_job(entrypoint="python -m lib", runtime_env={"py_modules": [str(wheel)]})
        assert f"{build} build" in tail(client, job_id)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"virtual_cluster_id": "nobody"}, 404, "nobody does not exist"),
        ({"replica_sets": {"a": 3}}, 409, "it is short of 1 of type a"),
        ({"replica_sets": {"a": 0.5}}, 400, "must be a whole number"),
        ({"replicasets": {"a": 1}}, 400, "replicasets is not a known key"),
        ({"runtime_env": {"working_dir": "gcs://_ray_pkg_0.zip"}}, 400, "has not been uploaded"),
    ],
)
def test_a_bad_submission_is_refused_and_leaves_nothing(plex, fields, status, cause):
    response = plex.http("POST", "/api/jobs/", json={"entrypoint": "true", **fields})
    assert response.status_code == status
    assert cause in response.text
    assert (plex.client.list_jobs(), plex.cluster_ids()) == ([], [PRIMARY])


def test_a_job_that_ray_refuses_fails_with_the_cause_and_frees_its_nodes(plex):
    job = plex.client.submit_job("true", replica_sets={"a": 1}, runtime_env={"pip": 5})
    ended = plex.client.wait_for_job(job.submission_id, timeout=60)
    assert ended.status == "FAILED"
    assert "runtime_env['pip'] must be" in ended.message
    assert "\n" not in ended.message
    eventually(lambda: plex.cluster_ids() == [PRIMARY])
