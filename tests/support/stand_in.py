"""Plays KubeRay's operator where there is none, by writing the status that the operator would. It starts no pods."""

import contextlib
import threading


def conditions(**holding):
    since = {"lastTransitionTime": "2026-01-01T00:00:00Z", "reason": "Test", "message": ""}
    return [{"type": kind, "status": str(bool(holds)), **since} for kind, holds in holding.items()]


def status_for(cluster):
    running = not cluster["spec"].get("suspend")
    workers = sum(group["replicas"] for group in cluster["spec"]["workerGroupSpecs"])
    return {
        "conditions": conditions(HeadPodReady=running, RayClusterProvisioned=running, RayClusterSuspended=not running),
        # Like the operator, this leaves out zeros, and counts desired workers also while suspended.
        "desiredWorkerReplicas": workers or None,
        "readyWorkerReplicas": workers * running or None,
    }


@contextlib.contextmanager
def writing_cluster_statuses(objects):
    done = threading.Event()

    def reconcile():
        while not done.wait(0.05):
            for cluster in objects.list("rayclusters"):
                status = status_for(cluster)
                if cluster.get("status") != {name: value for name, value in status.items() if value}:
                    objects.set_status("rayclusters", cluster["metadata"]["name"], **status)

    thread = threading.Thread(target=reconcile)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def make_cluster_of(objects, job, name):
    """As the operator does for each attempt of a RayJob."""
    meta = job["metadata"]
    owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": meta["name"], "uid": meta["uid"], "controller": True}
    metadata = {"name": name, "labels": meta["labels"], "annotations": meta["annotations"], "ownerReferences": [owner]}
    body = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata}
    cluster = objects.create("rayclusters", {**body, "spec": job["spec"]["rayClusterSpec"]})
    objects.set_status("rayclusters", name, **status_for(cluster))
    fresh = dict.fromkeys(("jobStatus", "reason", "message"))
    objects.set_status("rayjobs", meta["name"], jobDeploymentStatus="Initializing", rayClusterName=name, **fresh)


def make_pod_of(objects, cluster, name, status, group=None):
    """A head, or a worker of the `group`, with the status that a kubelet or the scheduler would write."""
    spec = cluster["spec"]
    groups = {each["groupName"]: each for each in spec["workerGroupSpecs"]}
    template = (groups[group] if group else spec["headGroupSpec"])["template"]
    role = {"ray.io/node-type": "worker" if group else "head", "ray.io/group": group or "headgroup"}
    metadata = {"name": name, "labels": {**template["metadata"]["labels"], **role}}
    objects.create("pods", {"metadata": metadata, "spec": template["spec"]})
    objects.set_status("pods", name, **status)


def report_service(objects, name, state, moving_to=None, message=""):
    """It serves. `state` is that of its newest application, on the cluster that it is `moving_to` if there is one."""
    newest = {"app": {"status": state, "message": message, "serveDeploymentStatuses": {"Model": {"status": "HEALTHY"}}}}
    old = {"app": {"status": "RUNNING"}}
    objects.set_status(
        "rayservices",
        name,
        conditions=conditions(Ready=True, UpgradeInProgress=moving_to),
        observedGeneration=objects.get("rayservices", name)["metadata"]["generation"],
        numServeEndpoints=2,
        activeServiceStatus={"rayClusterName": f"{name}-first", "applicationStatuses": old if moving_to else newest},
        pendingServiceStatus=moving_to and {"rayClusterName": moving_to, "applicationStatuses": newest},
    )
