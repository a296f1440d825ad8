"""What the status of a RayCluster or a pod means."""

from typing import Any

from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.mirror import is_going
from rayplex.core.clusters import ClusterStatus

GROUP_LABEL, NODE_TYPE_LABEL = "ray.io/group", "ray.io/node-type"
RAY_CONTAINER = "ray"


def condition(found: Object, kind: str) -> dict[str, Any]:
    return next((each for each in found.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def holds(found: Object, kind: str) -> bool:
    return condition(found, kind).get("status") == "True"


def waiting_for_the_operator(found: Object | None) -> str | None:
    return "Waiting for KubeRay's operator." if found and not found.get("status") else None


def cluster_status(found: Object) -> ClusterStatus:
    """From the conditions: `state` stays `ready` when the head dies, and `suspended` long after a resume."""
    suspend = found["spec"].get("suspend")
    if is_going(found):
        return ClusterStatus.DELETING
    if suspend and holds(found, "RayClusterSuspended"):
        return ClusterStatus.SUSPENDED
    if suspend or holds(found, "RayClusterSuspending"):
        return ClusterStatus.STOPPING
    if holds(found, "RayClusterProvisioned") and not holds(found, "RayClusterSuspended"):
        return ClusterStatus.READY if holds(found, "HeadPodReady") else ClusterStatus.UNHEALTHY
    return ClusterStatus.STARTING if "suspend" in found["spec"] else ClusterStatus.CREATING


def worker_counts(found: Object) -> tuple[int, int]:
    """Ready and desired. A status leaves out its zeros, and its desired count ignores a suspension."""
    reported, spec = found.get("status"), found["spec"]
    configured = sum(group.get("replicas", 0) for group in spec.get("workerGroupSpecs", ()))
    desired = reported.get("desiredWorkerReplicas", 0) if reported else configured
    return (reported or {}).get("readyWorkerReplicas", 0), 0 if spec.get("suspend") else desired


def ray_container(pod: Object) -> dict[str, Any]:
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == RAY_CONTAINER), {})


def is_running(pod: Object) -> bool:
    return "running" in ray_container(pod).get("state", {}) and pod["status"].get("phase") != "Failed"


def is_running_head(pod: Object) -> bool:
    return pod["metadata"]["labels"].get(NODE_TYPE_LABEL) == "head" and is_running(pod) and not is_going(pod)


def group_of(pod: Object) -> str | None:
    """None for a head or a submitter."""
    labels = pod["metadata"]["labels"]
    return labels.get(GROUP_LABEL) if labels.get(NODE_TYPE_LABEL) == "worker" else None
