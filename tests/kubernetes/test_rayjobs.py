"""Runs as RayJobs on a real API server. There is no operator: each test writes the statuses itself."""

import io
import json
import subprocess
import zipfile

import httpx
import pytest

from rayplex.client import ClusterSpec, ForbiddenError, WorkerGroup
from tests.support.deployment import eventually
from tests.support.stand_in import make_cluster_of

pytestmark = pytest.mark.usefixtures("no_operator")


def started(site, objects, *flags, config=None):
    assert site.publish("Nightly_ETL", "print(1)", "--managed", *flags, config=config).returncode == 0
    run = site.client().run_task("Nightly_ETL")
    name = eventually(lambda: site.client().get_run(run.task, run.number).cluster)
    return eventually(lambda: objects.get("rayjobs", name))


def run_of(site):
    return site.client().get_run("Nightly_ETL")


def attempt(site, objects, job, cluster):
    make_cluster_of(objects, job, cluster)
    eventually(lambda: objects.get("rayclusters", cluster)["metadata"].get("finalizers") == ["rayplex/logs"])
    objects.set_status("rayjobs", job["metadata"]["name"], jobDeploymentStatus="Running", jobStatus="RUNNING")
    eventually(lambda: run_of(site).status == "RUNNING")


def end(objects, job, deployment, status, **more):
    objects.set_status("rayjobs", job["metadata"]["name"], jobDeploymentStatus=deployment, jobStatus=status, **more)


def test_a_run_is_a_rayjob_with_the_default_cleanup_and_follows_it(site, objects):
    job = started(site, objects, "--min-workers", 0, "--max-workers", 3)
    spec, name = job["spec"], job["metadata"]["name"]
    (group,) = spec["rayClusterSpec"]["workerGroupSpecs"]
    assert (spec["shutdownAfterJobFinishes"], spec["ttlSecondsAfterFinished"]) == (True, 1800)
    assert (spec["submissionMode"], spec["entrypoint"]) == ("K8sJobMode", "python main.py")
    assert (spec["rayClusterSpec"]["enableInTreeAutoscaling"], group["replicas"], group["maxReplicas"]) == (True, 0, 3)

    attempt(site, objects, job, "first")
    found = site.client(name).get_cluster()
    assert (found.type, found.status, found.task_status) == ("rayjob-managed", "READY", "RUNNING")
    end(objects, job, "Complete", "SUCCEEDED")

    assert site.client().wait_for_run("Nightly_ETL", timeout=30).status == "SUCCEEDED"
    assert run_of(site).cleanup_ms == run_of(site).ended_ms + 1_800_000
    objects.delete("rayclusters", "first")
    eventually(lambda: not site.client().list_clusters())
    assert (objects.names("rayjobs"), objects.names("secrets")) == ([name], [])
    site.client().delete_task("Nightly_ETL")
    eventually(lambda: not objects.list("rayjobs"))


def test_the_users_configuration_reaches_the_rayjob_and_nothing_is_added(site, objects):
    config = {
        "backoffLimit": 2,
        "activeDeadlineSeconds": 60,
        "preRunningDeadlineSeconds": 30,
        "submitterConfig": {"backoffLimit": 5},
        "deletionStrategy": {
            "deletionRules": [{"policy": "DeleteSelf", "condition": {"jobStatus": "FAILED", "ttlSeconds": 5}}]
        },
    }
    spec = started(site, objects, config=json.dumps(config))["spec"]

    assert {name: spec[name] for name in config} == config
    assert not spec.get("shutdownAfterJobFinishes")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("{submissionMode: SidecarMode, submitterConfig: {}}", "cannot be used in SidecarMode"),
        ("{submissionMode: InteractiveMode, backoffLimit: 1}", "cannot be used in InteractiveMode"),
        ("{ttlSecondsAfterFinished: 5}", "needs shutdownAfterJobFinishes"),
        ("{submitterPodTemplate: {spec: {hostNetwrok: true}}}", "hostNetwrok"),
    ],
)
def test_what_kuberay_would_reject_is_refused_at_publishing(site, config, cause):
    assert cause in site.publish("wrong", "print(1)", "--managed", config=config).stderr
    assert site.client().list_tasks() == []


def test_a_member_may_size_the_submitter_and_no_more(site):
    site.client().create_user(site.name, {site.name: "member"})
    member = site.client(token=site.client().create_token(site.name).token)
    (script := site.server.folder / "main.py").write_text("print(1)")

    def publish(spec):
        config = {"submitterPodTemplate": {"spec": spec}}
        member.publish_task("own", script, target=ClusterSpec([WorkerGroup("a", 1, 1)]), rayjob_config=config)

    publish({"containers": [{"resources": {"limits": {"cpu": "2"}}}]})
    with pytest.raises(ForbiddenError, match="Only a server admin"):
        publish({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]})


def test_the_package_url_is_signed_and_ends_with_the_run(site, objects):
    job = started(site, objects)
    url = json.loads(job["spec"]["runtimeEnvYAML"])["working_dir"]
    signature, _, until_ms, *_ = url.partition("/downloads/")[2].split("/")

    def fetch(url):
        return httpx.get(url, trust_env=False)

    assert zipfile.ZipFile(io.BytesIO(fetch(url).content)).read("package/main.py") == b"print(1)"
    assert fetch(url.replace(until_ms, "0")).status_code == fetch(url.replace(signature, "0")).status_code == 403
    site.rayplex("task", "stop", "Nightly_ETL")
    assert "expired" in fetch(url).text
    eventually(lambda: not objects.list("rayjobs"))


def test_secrets_and_shell_characters_stay_out_of_the_submitters_command(site, objects):
    site.client().set_secret("API_KEY", "the-value")
    value, entrypoint = 'a $HOME `id` $(id) $$ \\ "b"', "python -c 'print(\"$1; x\")' | cat"
    runtime_env = json.dumps({"env_vars": {"TEXT": value}})
    job = started(site, objects, "--secret", "API_KEY", "--entrypoint", entrypoint, "--runtime-env-json", runtime_env)

    assert "the-value" not in json.dumps(job)
    assert job["spec"]["entrypoint"] == "sh /etc/rayplex/entrypoint"
    quoted = json.dumps(json.dumps(json.loads(job["spec"]["runtimeEnvYAML"])))
    through_bash = subprocess.check_output(["bash", "-c", f"printf %s {quoted}"], text=True)
    assert json.loads(through_bash)["env_vars"] == {"TEXT": value}


def test_a_retry_is_a_new_attempt_and_a_deadline_is_final(site, objects):
    job = started(site, objects, config="backoffLimit: 3")
    attempt(site, objects, job, "first")
    end(objects, job, "Retrying", "FAILED", reason="AppFailed", message="It broke")
    objects.delete("rayclusters", "first")
    eventually(lambda: not objects.list("rayclusters"))
    eventually(lambda: (run_of(site).deployment_status, run_of(site).message) == ("Retrying", "It broke"))

    attempt(site, objects, job, "second")
    end(objects, job, "Failed", "RUNNING", reason="DeadlineExceeded")

    ended = site.client().wait_for_run("Nightly_ETL", timeout=30)
    assert (ended.status, ended.reason, ended.attempts) == ("FAILED", "DeadlineExceeded", 2)


def test_a_suspended_run_frees_its_quota_and_waits_for_room(site, objects):
    site.client().update_workspace(max_clusters=1)
    job = started(site, objects, config="suspend: true")
    name = job["metadata"]["name"]
    assert job["spec"]["suspend"]
    end(objects, job, "Suspended", None)
    eventually(lambda: run_of(site).deployment_status == "Suspended")
    site.rayplex("cluster", "create", "other")

    site.rayplex("task", "resume", "Nightly_ETL")
    eventually(lambda: "max_clusters 1" in run_of(site).message)
    site.rayplex("cluster", "delete", "other", "--yes", "--wait")

    eventually(lambda: objects.get("rayjobs", name)["spec"]["suspend"] is False)
    attempt(site, objects, job, "first")
    assert run_of(site).attempts == 1


def test_an_end_and_a_deletion_while_the_server_is_down_lose_no_result(site, objects):
    job = started(site, objects)
    attempt(site, objects, job, "first")
    site.server.crash()
    end(objects, job, "Complete", "SUCCEEDED")
    for plural, name in (("rayclusters", "first"), ("rayjobs", job["metadata"]["name"])):
        objects.delete(plural, name)
        assert objects.get(plural, name)

    site.server.start()

    assert site.client().wait_for_run("Nightly_ETL", timeout=30).status == "SUCCEEDED"
    eventually(lambda: not (objects.list("rayjobs") or objects.list("rayclusters") or site.client().list_clusters()))


def test_deleting_the_rayjob_stops_the_run(site, objects):
    job = started(site, objects)
    attempt(site, objects, job, "first")

    objects.delete("rayjobs", job["metadata"]["name"])

    ended = site.client().wait_for_run("Nightly_ETL", timeout=30)
    assert (ended.status, ended.message) == ("STOPPED", "Its RayJob was deleted.")


def test_orphans_are_found_and_cleaned_up(site, objects):
    job = started(site, objects, config="shutdownAfterJobFinishes: false")
    attempt(site, objects, job, "first")
    end(objects, job, "Complete", "SUCCEEDED")
    site.client().wait_for_run("Nightly_ETL", timeout=30)
    objects.delete("rayjobs", job["metadata"]["name"])
    # One that the database has never heard of, as after a restore from an older backup.
    meta = job["metadata"]
    about = json.dumps({**json.loads(meta["annotations"]["rayplex/run"]), "name": "forgotten", "run_uid": "f" * 32})
    unknown = {**meta, "labels": {**meta["labels"], "rayplex/owner": "f" * 32}, "annotations": {"rayplex/run": about}}
    make_cluster_of(objects, {**job, "metadata": unknown}, "forgotten-abcde")

    orphaned = ["Orphaned: its RayJob no longer exists"] * 2
    eventually(lambda: [each.task_status for each in site.client().list_clusters()] == orphaned)
    site.rayplex("cluster", "cleanup", "--orphans", "--wait")

    assert objects.list("rayclusters") == []
