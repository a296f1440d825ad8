"""Changes a RayCluster's numbers of workers so that the operator never has to choose a pod to delete.

It deletes any pods, busy or not, by which a group exceeds its replicas. So replicas go down only by the pods that are
named in the same patch, and a name stays until its pod has gone.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rayplex.backends.kuberay import status
from rayplex.backends.kuberay.api import Object
from rayplex.backends.kuberay.mirror import is_going


def changes(
    cluster: Object, pods: Sequence[Object], counts: Mapping[str, int], retired: Collection[str]
) -> dict[str, Any]:
    """By JSON pointer. `retired` names the pods whose nodes have been ended for being idle."""
    found: dict[str, Any] = {}
    for index, group in enumerate(cluster["spec"]["workerGroupSpecs"]):
        own = {each["metadata"]["name"]: each for each in pods if status.group_of(each) == group["groupName"]}
        named = own.keys() & group.get("scaleStrategy", {}).get("workersToDelete", ())
        count, replicas = counts.get(group["groupName"], 0), group["replicas"]
        spent = {name for name in own.keys() - named if name in retired or is_going(own[name])}
        staying = [name for name in own if name not in named and name not in spent]
        # A pod that has not started can hold no work.
        unstarted = [name for name in staying if own[name]["status"].get("phase") == "Pending"]
        spent.update(unstarted[::-1][: max(len(staying) - count, 0)])
        # Unless the operator cannot make them, there may be pods that we have not seen yet.
        is_at_risk = len(unstarted) < len(staying) and not status.holds(cluster, "ReplicaFailure")
        unseen = replicas - len(own.keys() - named) if is_at_risk else 0
        wanted = max(count, len(own.keys() - named - spent) + max(unseen, 0))
        if spent or wanted != replicas:
            found[f"/spec/workerGroupSpecs/{index}/replicas"] = wanted
            found[f"/spec/workerGroupSpecs/{index}/scaleStrategy"] = {"workersToDelete": sorted(named | spent)}
    return found
