"""What is the same for every cluster on Kubernetes, whoever makes its RayCluster."""

import re
from dataclasses import replace

from rayplex.backends.contract import Observed
from rayplex.backends.kuberay import evidence, status
from rayplex.backends.kuberay.api import CLUSTERS, Object
from rayplex.backends.kuberay.namespace import Namespace
from rayplex.core.clusters import Cluster, ClusterSpec, ClusterStatus
from rayplex.core.names import invalid
from rayplex.core.ray_versions import installed_ray, release_of
from rayplex.signals import Signal

DEFAULT_HEAD_CPUS, DEFAULT_MEMORY = 1, 4 * 2**30
OPERATOR_TIMEOUT_S, PODS_END_WITHIN_S = 30, 60
_WAITS = {
    ClusterStatus.UNHEALTHY: "The head's pod is not ready.",
    ClusterStatus.STOPPING: "Waiting for KubeRay's operator to delete its pods.",
    ClusterStatus.DELETING: "Waiting for Kubernetes to delete its RayCluster.",
}
_MAX_GROUP_NAME = 30
_FIRST_WITH_TOKENS = (2, 52)


class OnKubernetes:
    runs_images = True
    fixed_ray_version = None
    redial_s = 1.0

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        if release_of(spec.ray_version or installed_ray()) < _FIRST_WITH_TOKENS:
            raise invalid(f"Ray {spec.ray_version} has no token authentication, so any pod could run code on it.")
        for group in spec.worker_groups:
            if not re.fullmatch(rf"(?!headgroup$)[a-z0-9]([a-z0-9-]{{0,{_MAX_GROUP_NAME - 2}}}[a-z0-9])?", group.name):
                raise invalid(
                    f"the worker group {group.name} becomes part of its pods' names, so it must be at most "
                    f"{_MAX_GROUP_NAME} lowercase letters, digits and hyphens, and not headgroup."
                )
        return replace(
            spec,
            worker_groups=[replace(each, memory=each.memory or DEFAULT_MEMORY) for each in spec.worker_groups],
            ray_version=spec.ray_version or installed_ray(),
            head_cpus=spec.head_cpus or DEFAULT_HEAD_CPUS,
            head_memory=spec.head_memory or DEFAULT_MEMORY,
        )

    def not_honoured(self, spec: ClusterSpec) -> list[str]:
        return []

    def worker_memory(self, spec: ClusterSpec) -> int:
        return DEFAULT_MEMORY

    def ended_workers(self, cluster: Cluster) -> set[str]:
        """A raylet whose pod is deleted tells Ray itself."""
        return set()

    def changes(self, cluster: Cluster) -> Signal:
        return self.namespace.signal(cluster.uid)

    async def node_logs(self, cluster: Cluster) -> dict[str, str]:
        return await evidence.gather(self.namespace, cluster.uid)

    async def delete(self, cluster: Cluster) -> None:
        namespace = self.namespace
        await namespace.require_synced(cluster.uid)
        for each in namespace.clusters.of(cluster.uid):
            await namespace.clusters.delete(each)
        await namespace.until(cluster.uid, lambda: not namespace.clusters.of(cluster.uid))

        def has_pods() -> bool:
            owners = (
                owner
                for each in namespace.pods.of(cluster.uid)
                for owner in each["metadata"].get("ownerReferences", ())
            )
            return any(each["kind"] == CLUSTERS.name for each in owners)

        # The operator finds pods by their cluster's name, so a new cluster of that name would take these for its own.
        await namespace.until(cluster.uid, lambda: not has_pods(), PODS_END_WITHIN_S)
        await namespace.remove_secret(cluster.uid)

    def _observed(self, owner: str, found: Object) -> Observed:
        namespace, (ready, desired) = self.namespace, status.worker_counts(found)
        now = status.cluster_status(found)
        problems = (
            namespace.problems(owner, with_past=now is not ClusterStatus.READY)
            if now is not ClusterStatus.READY or ready < desired
            else []
        )
        waiting = status.waiting_for_the_operator(found) or _WAITS.get(now)
        message = namespace.problem or (problems[0].text if problems else waiting)
        return Observed(now, message, ready, desired, has_head=namespace.head(owner) is not None)
