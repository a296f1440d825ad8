"""Standalone clusters on a real API server. There is no operator: each test writes the statuses itself."""

import base64
import io
import signal
import subprocess
import zipfile

import pytest

from tests.support.deployment import eventually
from tests.support.stand_in import conditions, make_pod_of, status_for

pytestmark = pytest.mark.usefixtures("no_operator")

POD_SETTINGS = """\ufeffNodeSelector: {pool: ray}\r
serviceAccountName: trainer\r
imagePullSecrets: [{name: registry}]\r
volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\r
volumeMounts: [{name: data, mountPath: /data}]\r
gpuWorkers:\r
  nodeSelector: {pool: gpu}\r
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]\r
gcsFaultToleranceOptions: {redisAddress: "redis:6379"}\r
"""


def created(site, objects, *flags, name="etl"):
    site.rayplex("cluster", "create", name, *flags)
    return eventually(lambda: objects.list("rayclusters", "rayplex/owner"))[0]


def ready(site, objects, *flags):
    cluster = created(site, objects, *flags)
    objects.set_status("rayclusters", "etl", **status_for(cluster))
    eventually(lambda: site.client("etl").get_cluster().status == "READY")
    return cluster


def container(**state):
    return {
        "containerStatuses": [{"name": "ray", "ready": False, "image": "i", "imageID": "", "restartCount": 0, **state}]
    }


def test_the_raycluster_has_what_was_asked_for(site, objects):
    (path := site.server.folder / "pods.yaml").write_text(POD_SETTINGS)
    site.server.rayplex("workspace", "update", site.name, "--pod-settings", path)

    cluster = created(site, objects, "--worker-gpus", 1, "--worker-cpus", "1500m", "--workers", 3, name="9lives")

    spec, secret = cluster["spec"], objects.list("secrets")[0]
    (group,) = spec["workerGroupSpecs"]
    head, worker = (each["template"]["spec"] for each in (spec["headGroupSpec"], group))
    assert (cluster["apiVersion"], cluster["metadata"]["name"], group["replicas"]) == ("ray.io/v1", "ray-9lives", 3)
    assert spec["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"
    assert spec["authOptions"] == {"mode": "token", "secretName": secret["metadata"]["name"]}
    assert spec["gcsFaultToleranceOptions"]["redisAddress"] == "redis:6379"
    assert worker["containers"][0]["image"] == f"rayproject/ray:{spec['rayVersion']}-gpu"
    assert worker["containers"][0]["resources"]["limits"] == {
        "cpu": "1500m",
        "memory": str(4 * 2**30),
        "nvidia.com/gpu": "1",
    }
    assert (head["nodeSelector"], worker["nodeSelector"]) == ({"pool": "ray"}, {"pool": "gpu"})
    assert ("tolerations" in head, worker["tolerations"][0]["key"]) == (False, "nvidia.com/gpu")
    assert (worker["serviceAccountName"], worker["imagePullSecrets"]) == ("trainer", [{"name": "registry"}])
    assert [each["mountPath"] for each in worker["containers"][0]["volumeMounts"]] == ["/data", "/etc/rayplex"]
    assert "agent_token" not in str(worker)


def test_the_mounted_runtime_needs_no_installed_rayplex(site, objects, other_python, tmp_path):
    created(site, objects)
    content = base64.b64decode(objects.list("secrets")[0]["data"]["runtime.zip"])
    zipfile.ZipFile(io.BytesIO(content)).extractall(tmp_path)

    modules = "rayplex.agent.pod, rayplex.agent.node, rayplex.agent.app, rayplex.runtime.forking.server"
    subprocess.run([other_python, "-c", f"import {modules}"], cwd=tmp_path, check=True)


def test_status_and_counts_follow_the_watch(site, objects):
    def seen():
        found = site.client("etl").get_cluster()
        return found.status, found.ready_workers, found.desired_workers

    created(site, objects, "--workers", 2)
    assert seen() == ("CREATING", 0, 2)
    both = conditions(HeadPodReady=True, RayClusterProvisioned=True)
    objects.set_status("rayclusters", "etl", conditions=both, readyWorkerReplicas=1, desiredWorkerReplicas=2)
    eventually(lambda: seen() == ("READY", 1, 2))
    headless = conditions(HeadPodReady=False, RayClusterProvisioned=True)
    objects.set_status("rayclusters", "etl", conditions=headless, state="ready", readyWorkerReplicas=None)
    eventually(lambda: seen() == ("UNHEALTHY", 0, 2))


def test_stop_is_suspend_and_start_writes_false(site, objects):
    ready(site, objects)
    site.rayplex("cluster", "stop", "etl")
    stopping = eventually(lambda: (found := objects.get("rayclusters", "etl"))["spec"].get("suspend") and found)
    assert site.client("etl").get_cluster().status == "STOPPING"
    objects.set_status("rayclusters", "etl", **status_for(stopping))
    eventually(lambda: site.client("etl").get_cluster().status == "SUSPENDED")

    site.rayplex("cluster", "edit", "etl", "--image", "example.com/ray:1")
    site.rayplex("cluster", "start", "etl")

    started = eventually(lambda: (found := objects.get("rayclusters", "etl"))["spec"]["suspend"] is False and found)
    assert started["metadata"]["uid"] == stopping["metadata"]["uid"]
    assert started["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] == "example.com/ray:1"
    assert site.client("etl").get_cluster().status == "STARTING"


def test_a_strangers_raycluster_is_left_alone(site, objects):
    ours = ready(site, objects)
    objects.delete("rayclusters", "etl")
    theirs = objects.create("rayclusters", {**ours, "metadata": {"name": "etl"}})
    eventually(lambda: "has been deleted" in (site.client("etl").get_cluster().message or ""))

    assert "not this workspace's" in site.refused("cluster", "start", "etl", "--wait")
    site.rayplex("cluster", "stop", "etl", "--wait")
    site.rayplex("cluster", "delete", "etl", "--yes", "--wait")
    assert "not this workspace's" in site.refused("cluster", "create", "etl")

    assert objects.get("rayclusters", "etl") == theirs
    assert objects.list("secrets") == []


def test_a_deletion_that_the_watch_missed_is_seen(site, objects, kubernetes):
    ready(site, objects)
    site.server.running.send_signal(signal.SIGSTOP)
    try:
        kubernetes.restart_api_server()
        objects.delete("rayclusters", "etl")
        kubernetes.restart_api_server()
    finally:
        site.server.running.send_signal(signal.SIGCONT)

    eventually(lambda: "has been deleted" in (site.client("etl").get_cluster().message or ""))


def test_a_missing_operator_is_named(site, objects):
    created(site, objects)
    assert "operator has not taken up the RayCluster" in site.client("etl").get_diagnostics().diagnosis[0]


def test_an_unsupported_ray_is_refused(site):
    assert "can fence jobs on Ray 2.55.1" in site.refused("cluster", "create", "old", "--ray-version", "2.53.0")


def unschedulable(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]}


def crashing(**ended):
    waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
    return container(state=waiting, lastState={"terminated": {"exitCode": 1, **ended}}, restartCount=3)


def test_each_kind_of_trouble_gets_a_plain_diagnosis(site, objects):
    troubles = {
        "none has enough free GPUs (2)": unschedulable("0/3 nodes are available: 3 Insufficient nvidia.com/gpu."),
        "cannot be scheduled: 0/3 nodes": unschedulable("0/3 nodes are available: 3 node(s) had untolerated taint."),
        "-gpu cannot be pulled": container(state={"waiting": {"reason": "ErrImagePull", "message": "not found"}}),
        "more than its memory of 4 GiB": crashing(reason="OOMKilled", exitCode=137),
        "keeps crashing, with exit code 1: no disk": crashing(message="starting\nno disk\n"),
        "The image has Ray 2.9.0": crashing(message="Ray version mismatch: The image has Ray 2.9.0, but"),
    }
    cluster = created(site, objects, "--worker-gpus", 2, "--workers", len(troubles))
    objects.set_status("rayclusters", "etl", conditions=conditions(HeadPodReady=False))
    for index, status in enumerate(troubles.values()):
        make_pod_of(objects, cluster, f"worker-{index}", status, "default")
    about = {"kind": "Pod", "name": "worker-0", "uid": objects.get("pods", "worker-0")["metadata"]["uid"]}
    event = {"involvedObject": {**about, "namespace": objects.name}, "reason": "FailedScheduling", "type": "Warning"}
    objects.create("events", {"metadata": {"name": "event"}, "message": "no room", **event})

    eventually(lambda: len(site.client("etl").get_diagnostics().diagnosis) == len(troubles))

    output = site.rayplex("cluster", "logs", "etl").stdout
    assert output.startswith("Diagnosis: ")
    assert [each for each in troubles if each not in output] == []
    assert "Warning Pod/worker-0 FailedScheduling: no room" in output
    assert eventually(lambda: site.client("etl").get_cluster().status == "UNHEALTHY")
    site.rayplex("cluster", "delete", "etl", "--yes", "--wait")
    assert "cannot be pulled" in site.rayplex("cluster", "logs", "etl").stdout
