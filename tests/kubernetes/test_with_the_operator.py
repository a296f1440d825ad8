"""What only KubeRay's own operator and real pods can show."""

import json
import os
import time
import zipfile

import httpx
import pytest

from rayplex.backends.kuberay.base import OPERATOR_TIMEOUT_S
from rayplex.core.ray_versions import installed_ray
from tests.support.deployment import eventually
from tests.support.workspaces import IMAGE, SMALL

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("operator"), pytest.mark.timeout(600)]

HEAD_ONLY = ("--managed", "--min-workers", 0, "--max-workers", 1, *SMALL)
ONE_WORKER = ("--managed", "--workers", 1, *SMALL)
AT_ONCE = "shutdownAfterJobFinishes: true, ttlSecondsAfterFinished: 0"
ECHO = """
import os, sys, library
print("\\n".join(f"line {n}" for n in range(20_000)))
print("GOT", sys.argv[1:], os.environ["TEXT"], os.environ["API_KEY"], library.NAME)
"""
SLEEP = "import time; print('BEGUN', flush=True); time.sleep(600)"
APPLICATION = """
from ray import serve
app = serve.deployment(name="Model")(lambda request: "version {}").bind()
"""


def log(site, name):
    return "".join(site.client().stream_run_logs(name, follow=False))


def until_nothing_is_left(site, objects):
    eventually(lambda: not (objects.list("rayclusters") or site.client().list_clusters()), 120)
    eventually(lambda: not (objects.list("pods", "ray.io/cluster") or objects.list("secrets")), 120)


@pytest.mark.parametrize("mode", ["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"])
def test_each_mode_runs_the_task_as_written_and_its_log_survives_a_ttl_of_0(site, objects, mode):
    site.client().set_secret("API_KEY", "the-value")
    with zipfile.ZipFile(archive := site.server.folder / "library.zip", "w") as library:
        library.writestr("library/__init__.py", "NAME = 'from-the-archive'")
    text = "a `id` $(id) $$ \\ é"
    flags = ("--entrypoint", "python main.py 'a b;' \"$((1+1))\"", "--secret", "API_KEY", "--archive", archive)
    runtime_env = ("--runtime-env-json", json.dumps({"env_vars": {"TEXT": text}}))
    site.publish("echo", ECHO, *HEAD_ONLY, *flags, *runtime_env, config=f"{{submissionMode: {mode}, {AT_ONCE}}}")

    site.rayplex("task", "run", "echo", "--wait")

    until_nothing_is_left(site, objects)
    assert log(site, "echo").count("\nline ") == 20_000
    assert log(site, "echo").endswith(f"GOT ['a b;', '2'] {text} the-value from-the-archive\n")


def test_the_autoscaler_adds_a_worker_and_the_log_outlives_delete_self_with_the_server_down(site, objects):
    source = (
        "import os, ray, time\n"
        "print('ON', ray.get(ray.remote(resources={'disk': 1})(lambda: os.uname().nodename).remote()), flush=True)\n"
        "time.sleep(5); print('TOKEN', os.path.exists('/var/run/secrets/kubernetes.io'))"
    )
    rules = "deletionStrategy: {deletionRules: [{policy: DeleteSelf, condition: {jobStatus: SUCCEEDED}}]}"
    site.publish("grow", source, *HEAD_ONLY, "--worker-resources", '{"disk": 2}', config=rules)
    site.client().run_task("grow")
    eventually(lambda: "-default-worker-" in log(site, "grow") or site.client().get_run("grow").finished, 200)
    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        link = site.client(site.client().get_run("grow").cluster).get_dashboard_link()
        assert "Ray Dashboard" in browser.get(link).text

    site.server.crash()
    eventually(lambda: "deletionTimestamp" in objects.list("rayjobs")[0]["metadata"], 120)
    site.server.start()

    assert site.client().wait_for_run("grow", timeout=60).status == "SUCCEEDED"
    until_nothing_is_left(site, objects)
    assert objects.list("rayjobs") == []
    assert log(site, "grow").endswith("TOKEN False\n")


def test_a_failure_is_retried_on_a_new_cluster(site):
    source = "import os, sys; print('ON', os.uname().nodename); sys.exit(3)"
    site.publish("flaky", source, *HEAD_ONLY, config="{backoffLimit: 1, submissionMode: HTTPMode}")

    ended = site.client().wait_for_run("flaky", site.client().run_task("flaky").number, 400)

    assert (ended.status, ended.reason, ended.attempts) == ("FAILED", "AppFailed", 2)
    assert len({line for line in log(site, "flaky").splitlines() if line.startswith("ON ")}) == 2


def test_a_lost_head_fails_the_run_and_the_job_is_not_run_again(site, objects):
    site.publish("once", SLEEP, *HEAD_ONLY, config="submissionMode: HTTPMode")
    site.client().run_task("once")
    eventually(lambda: "BEGUN" in log(site, "once"), 200)

    objects.delete("pods", objects.names("pods", "ray.io/node-type=head")[0])

    assert "head of its cluster ended" in site.client().wait_for_run("once", timeout=60).message
    until_nothing_is_left(site, objects)
    assert log(site, "once").count("BEGUN") == 1


def test_a_run_that_is_published_suspended_can_be_resumed_much_later(site):
    site.publish("later", "print('RAN')", *HEAD_ONLY, config="{suspend: true, submissionMode: HTTPMode}")
    created_ms = site.client().run_task("later").created_ms
    eventually(lambda: time.time() > created_ms / 1000 + OPERATOR_TIMEOUT_S + 2)

    site.rayplex("task", "resume", "later")

    assert site.client().wait_for_run("later", timeout=200).status == "SUCCEEDED"


def test_a_lost_submitter_is_retried_without_running_the_job_again_and_a_rule_deletes_the_workers(site, objects):
    rules = "deletionStrategy: {deletionRules: [{policy: DeleteWorkers, condition: {jobStatus: SUCCEEDED}}]}"
    site.publish(
        "once", SLEEP.replace("600", "20"), *ONE_WORKER, config=f"{{submitterConfig: {{backoffLimit: 1}}, {rules}}}"
    )
    site.client().run_task("once")
    eventually(lambda: "BEGUN" in log(site, "once"), 200)
    (first,) = objects.names("pods", "job-name")

    objects.delete("pods", first)

    ended = site.client().wait_for_run("once", timeout=200)
    assert (ended.status, ended.attempts, log(site, "once").count("BEGUN")) == ("SUCCEEDED", 1, 1)
    assert set(objects.names("pods", "job-name")) - {first}
    eventually(lambda: not objects.list("pods", "ray.io/node-type=worker"))
    found = site.client(ended.cluster).get_cluster()
    assert (found.status, found.desired_workers) == ("READY", 0)


def test_a_run_is_suspended_resumed_and_stopped(site, objects):
    site.publish("long", SLEEP, *HEAD_ONLY, config="submissionMode: InteractiveMode")
    site.client().run_task("long")
    eventually(lambda: "BEGUN" in log(site, "long"), 200)

    site.rayplex("task", "suspend", "long")
    eventually(lambda: site.client().get_run("long").deployment_status == "Suspended")
    assert objects.list("rayclusters") == []
    site.rayplex("task", "resume", "long")
    eventually(lambda: log(site, "long").count("BEGUN") == 2, 200)
    site.rayplex("task", "stop", "long")

    ended = site.client().get_run("long")
    assert (ended.status, ended.attempts, bool(ended.cleanup_ms)) == ("STOPPED", 2, True)
    assert objects.list("rayjobs")[0]["status"]["jobStatus"] == "STOPPED"
    site.rayplex("cluster", "cleanup", ended.cluster, "--wait")
    until_nothing_is_left(site, objects)


def test_a_run_that_gets_no_gpu_says_so_and_meets_its_deadline(site):
    flags = ("--worker-gpus", 64, *(("--image", IMAGE) if IMAGE else ()))
    site.publish("gpu", "print(1)", *ONE_WORKER, *flags, config=f"{{preRunningDeadlineSeconds: 8, {AT_ONCE}}}")
    site.client().run_task("gpu")

    eventually(lambda: "GPUs (64)" in (site.client().get_run("gpu").message or ""))
    assert site.client().wait_for_run("gpu", timeout=60).reason == "PreRunningDeadlineExceeded"
    assert "GPUs (64)" in site.client().get_run_diagnostics("gpu").diagnosis[0]


def test_a_wrong_ray_version_fails_a_run_and_a_cluster_with_both_versions(site):
    wrong = ("--ray-version", "2.56.0", "--image", IMAGE or f"rayproject/ray:{installed_ray()}")
    site.publish("old", "print(1)", *ONE_WORKER, *wrong)
    cause = f"The image has Ray {installed_ray()}, but the Ray version given is 2.56.0"

    assert cause in site.refused("task", "run", "old", "--wait")
    assert cause in site.refused("cluster", "create", "old", "--workers", 0, *SMALL, *wrong, "--wait")
    eventually(lambda: any(name.endswith("(previous)") for name in site.client("old").get_diagnostics().logs))


def test_an_image_that_cannot_be_pulled_and_a_head_that_is_too_small_are_diagnosed(site):
    site.rayplex("cluster", "create", "absent", "--workers", 0, *SMALL, "--image", "Not/A/Name")
    site.rayplex("cluster", "create", "tiny", "--workers", 0, *SMALL, "--head-memory", "256Mi")

    eventually(lambda: "cannot be pulled" in "".join(site.client("absent").get_diagnostics().diagnosis))
    eventually(lambda: "more than its memory" in "".join(site.client("tiny").get_diagnostics().diagnosis), 120)


def test_scaling_in_makes_no_new_pod_and_a_deleted_head_comes_back(site, objects):
    client = site.client("etl")
    site.rayplex("cluster", "create", "etl", "--workers", 2, *SMALL, "--wait")
    before = objects.names("pods")

    site.rayplex("cluster", "scale", "etl", "--workers", 1, "--wait")

    eventually(lambda: len(objects.names("pods")) == 2)
    assert client.list_nodes()[0].machine in objects.names("pods")
    made = {
        each["involvedObject"]["name"] for each in objects.list("events") if each["involvedObject"]["kind"] == "Pod"
    }
    assert made == set(before)

    objects.delete("pods", objects.names("pods", "ray.io/node-type=head")[0])
    eventually(lambda: client.get_cluster().status == "UNHEALTHY")
    eventually(lambda: client.get_cluster().status == "READY", 200)
    assert client.wait_for_job(client.submit_job("echo back").submission_id, 200).status == "SUCCEEDED"


@pytest.mark.skipif(not os.environ.get("RAYPLEX_TEST_REDIS"), reason="it needs a Redis that pods can reach")
def test_with_a_fault_tolerant_gcs_a_job_outlives_the_head(site, objects):
    redis = {"redisAddress": os.environ["RAYPLEX_TEST_REDIS"]}
    client = site.client("etl")
    client.update_workspace(pod_settings={"gcsFaultToleranceOptions": redis})
    site.rayplex("cluster", "create", "etl", "--workers", 1, *SMALL, "--wait")
    job = client.submit_job("while true; do date; sleep 1; done").submission_id
    eventually(lambda: client.get_job_logs(job).count("\n") > 2)

    objects.delete("pods", objects.names("pods", "ray.io/node-type=head")[0])
    eventually(lambda: client.get_cluster().status == "UNHEALTHY")
    eventually(lambda: client.get_cluster().status == "READY", 200)

    so_far = len(client.get_job_logs(job))
    eventually(lambda: len(client.get_job_logs(job)) > so_far + 200)
    assert client.get_job(job).status == "RUNNING"


def test_a_service_serves_and_rolls_new_code_out(site, objects):
    def answer():
        return objects.http.get(f"{objects.path('services', 'api-serve-svc')}:8000/proxy/v1").text

    site.publish("api", APPLICATION.format(1), *ONE_WORKER)
    site.rayplex("service", "deploy", "api", "--route-prefix", "/v1", "--wait")
    assert answer() == "version 1"

    site.publish("api", APPLICATION.format(2), *ONE_WORKER)
    assert "UPDATING" in site.rayplex("service", "deploy", "api", "--wait").stderr
    assert answer() == "version 2"

    site.publish("api", APPLICATION.format(3), *ONE_WORKER, "--workers", 2)
    assert "Moving to the new cluster" in site.rayplex("service", "deploy", "api", "--wait").stderr
    eventually(lambda: answer() == "version 3", 10)

    site.rayplex("service", "delete", "api", "--yes", "--wait")
    until_nothing_is_left(site, objects)
