"""Runs as RayJobs on a real API server. There is no operator: each test writes the statuses itself."""

import io
import json
import shutil
import zipfile
from functools import partial

import httpx
import pytest

from rayplex.client import ClusterSpec, ForbiddenError, InvalidError, WorkerGroup
from tests.support.deployment import eventually
from tests.support.stand_in import conditions, make_cluster_of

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


def test_a_runtime_env_too_long_for_the_submitters_command_line_is_refused_at_publishing(site):
    (script := site.server.folder / "main.py").write_text("print(1)")
    quotes = {"env_vars": {"A": '"' * 40_000}}
    target = ClusterSpec([WorkerGroup("a", 1, 1)])
    publish = partial(site.client().publish_task, "long", script, target=target, runtime_env=quotes)

    with pytest.raises(InvalidError, match="Use submissionMode: HTTPMode"):
        publish()
    assert site.client().list_tasks() == []
    publish(rayjob_config={"submissionMode": "HTTPMode"})


def test_a_member_cannot_shape_the_submitters_pod_or_set_the_pods_own_variables(site):
    site.client().create_user(site.name, {site.name: "member"})
    member = site.client(token=site.client().create_token(site.name).token)
    (script := site.server.folder / "main.py").write_text("print(1)")
    publish = partial(member.publish_task, "own", script, target=ClusterSpec([WorkerGroup("a", 1, 1)]))

    with pytest.raises(ForbiddenError, match="Only a server admin"):
        publish(rayjob_config={"submitterPodTemplate": {"spec": {"hostNetwork": True}}})
    for name in ("NVIDIA_VISIBLE_DEVICES", "REDIS_USERNAME"):
        member.set_secret(name, "all")
        with pytest.raises(InvalidError, match=name):
            publish(secrets=[name])


def test_nothing_of_the_tasks_gets_the_autoscalers_rights(site, objects):
    site.client().update_workspace(pod_settings={"serviceAccountName": "trainer"})

    cluster = started(site, objects, "--max-workers", 1, "--image", "theirs")["spec"]["rayClusterSpec"]

    head = cluster["headGroupSpec"]["template"]["spec"]
    assert cluster["autoscalerOptions"]["image"] == f"rayproject/ray:{cluster['rayVersion']}"
    assert ("serviceAccountName" in head, head["automountServiceAccountToken"]) == (False, False)
    assert not head["containers"][0].get("volumeMounts")
    assert cluster["workerGroupSpecs"][0]["template"]["spec"]["serviceAccountName"] == "trainer"


def test_a_lost_head_fails_the_attempt_and_a_retry_is_a_new_rayjob(site, objects):
    def lose_the_head(job, cluster):
        attempt(site, objects, job, cluster)
        end(objects, job, "Running", "Failure")
        objects.set_status(
            "rayclusters", cluster, conditions=conditions(RayClusterProvisioned=True, HeadPodReady=False)
        )

    first = started(site, objects, config="backoffLimit: 1")
    lose_the_head(first, "first")
    eventually(
        lambda: objects.names("rayjobs") not in ([], [first["metadata"]["name"]]) and not objects.list("rayclusters")
    )
    (second,) = objects.list("rayjobs")
    assert second["spec"]["backoffLimit"] == 0
    lose_the_head(second, "second")

    ended = site.client().wait_for_run("Nightly_ETL", timeout=30)
    assert (ended.status, ended.attempts, "head of its cluster ended" in ended.message) == ("FAILED", 2, True)
    assert "could not copy the end of this log" in site.rayplex("task", "logs", "Nightly_ETL").stdout


def test_code_that_cannot_be_fetched_is_named_and_the_traceback_is_the_log(site, objects):
    job = started(site, objects)
    attempt(site, objects, job, "first")
    traceback = (
        "runtime_env setup failed\n  in download_remote_uri\nHTTPError: 404 for http://wrong/downloads/abc/a.zip\n"
    )

    end(objects, job, "Failed", "FAILED", reason="AppFailed", message=traceback)

    message = site.client().wait_for_run("Nightly_ETL", timeout=30).message
    assert "--server-url" in message
    assert "abc" not in message
    assert traceback in site.rayplex("task", "logs", "Nightly_ETL").stdout


def test_the_watches_go_on_with_another_kubeconfig(site, objects, kubernetes):
    job = started(site, objects)
    copy = shutil.copy(kubernetes.kubeconfig, site.server.folder / "another")

    site.server.rayplex("workspace", "update", site.name, "--kubeconfig", copy)

    attempt(site, objects, job, "first")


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
    entrypoint = "python -c 'print(\"$1; x\")' | cat"
    job = started(site, objects, "--secret", "API_KEY", "--entrypoint", entrypoint)

    assert "the-value" not in json.dumps(job)
    assert job["spec"]["entrypoint"] == "sh /etc/rayplex/entrypoint"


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
