"""Says plainly what is wrong with a cluster's pods, and what to do about it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rayplex.backends.kuberay import status
from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.mirror import is_going

VERSION_MISMATCH = "Ray version mismatch"
NO_OPERATOR = (
    "KubeRay's operator has not taken up the {kind}. Check that it runs, and watches the namespace {namespace}."
)
HOPELESS_RESTARTS = 3
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_NO_SUCH_IMAGE = re.compile(r"not found|does not exist|denied|unauthorized|manifest unknown", re.IGNORECASE)
_RESOURCES = {"nvidia.com/gpu": "GPUs", "cpu": "CPUs"}


class Problem(NamedTuple):
    text: str
    hopeless: bool = False
    """Waiting will not mend it."""
    lasting: bool = False
    """It is worth knowing of after the pod has gone."""


def problems(cluster: Object | None, pods: Sequence[Object]) -> list[Problem]:
    """Each once, however many pods have it, and the hopeless first."""
    found = [each for pod in pods for each in _of_pod(pod)]
    if cluster and status.holds(cluster, "ReplicaFailure"):
        cause = status.condition(cluster, "ReplicaFailure").get("message", "").rpartition("\n")[2]
        found.append(Problem(f"Kubernetes refuses its pods: {cause}"))
    return sorted(dict.fromkeys(found), key=lambda each: not each.hopeless)


def _of_pod(pod: Object) -> Iterator[Problem]:
    who, reported = _role(pod), pod.get("status", {})
    scheduled = status.condition(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        yield _unschedulable(who, pod, scheduled.get("message", "").partition(" preemption:")[0].rstrip(". "))
    if reported.get("reason") == "Evicted":
        yield Problem(f"{who} was evicted: {reported.get('message', '').strip()}", lasting=True)
    containers = {each["name"]: each for each in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])}
    for each in (*reported.get("initContainerStatuses", ()), *reported.get("containerStatuses", ())):
        if problem := _of_container(who, each, containers[each["name"]], is_going(pod)):
            yield problem


def _role(pod: Object) -> str:
    if group := status.group_of(pod):
        return f"A worker of the group {group}"
    return "The head" if status.NODE_TYPE_LABEL in pod["metadata"]["labels"] else "The submitter"


def _unschedulable(who: str, pod: Object, cause: str) -> Problem:
    wanted = pod["spec"]["containers"][0].get("resources", {}).get("requests", {})
    if short := [name for name in wanted if f"Insufficient {name}" in cause]:
        needs = " and ".join(f"{_RESOURCES.get(name, name)} ({_readable(wanted[name])})" for name in short)
        return Problem(f"{who} fits no Kubernetes node: none has enough free {needs}. Ask for less, or add nodes.")
    return Problem(f"{who} cannot be scheduled: {cause}. Check the workspace's pod settings against the nodes.")


def _of_container(who: str, seen: dict[str, Any], spec: Object, going: bool) -> Problem | None:
    waiting = seen["state"].get("waiting", {})
    ended = seen["state"].get("terminated") or seen.get("lastState", {}).get("terminated", {})
    reason, cause, last_words = waiting.get("reason"), waiting.get("message", ""), ended.get("message", "").strip()
    if reason in _PULL_FAILURES:
        hopeless = reason in _PULL_FAILURES[2:] or bool(_NO_SUCH_IMAGE.search(cause))
        advice = "Check its name, and the workspace's pull secrets"
        return Problem(
            f"The image {spec['image']} cannot be pulled. {advice}. Kubernetes says: {cause}", hopeless, True
        )
    if reason in ("CreateContainerConfigError", "CreateContainerError"):
        return Problem(f"{who} cannot start: {cause}")
    if mismatch := re.search(rf"{VERSION_MISMATCH}: (.*)", last_words):
        return Problem(mismatch[1], hopeless=True, lasting=True)
    is_down = not seen["ready"] and seen["restartCount"] >= HOPELESS_RESTARTS
    if ended.get("reason") == "OOMKilled":
        limit = spec.get("resources", {}).get("limits", {}).get("memory")
        most = f"its memory of {_readable(limit)}" if limit else "its node has"
        return Problem(f"{who} was killed for using more than {most}. Give it more.", is_down, True)
    line = last_words.rpartition("\n")[2] or ended.get("reason")
    if seen["name"] == "autoscaler" and seen["state"].get("terminated") and not going:
        # Nothing starts it again, and without it the cluster never counts as ready.
        return Problem(f"KubeRay's autoscaler has crashed: {line}", hopeless=True, lasting=True)
    if ended.get("exitCode") and not going and (reason == "CrashLoopBackOff" or is_down):
        return Problem(f"{who} keeps crashing, with exit code {ended['exitCode']}: {line}", is_down, True)
    return None


def _readable(quantity: str) -> str:
    """We give memory in bytes."""
    return f"{round(int(quantity) / 2**30, 2):g} GiB" if quantity.isdigit() and int(quantity) > 2**24 else quantity
