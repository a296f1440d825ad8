"""A Standalone cluster as a RayCluster."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from rayplex.backends.contract import Observed
from rayplex.backends.kuberay import diagnosis, runtime_bundle, sizing, status
from rayplex.backends.kuberay.api import CLUSTERS, SERVICES, Object
from rayplex.backends.kuberay.base import OPERATOR_TIMEOUT_S, OnKubernetes
from rayplex.backends.kuberay.connection import Away, NameTaken
from rayplex.backends.kuberay.mirror import is_going
from rayplex.backends.kuberay.templates import AGENT_TOKEN, RUNTIME, SHAPE, Blueprint, digest, secret_name
from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec, ClusterStatus
from rayplex.core.errors import ConflictError, UnavailableError
from rayplex.core.nodes import AGENT_PORT
from rayplex.core.ray_versions import check_ray_version

START_TIMEOUT_S = 900
"""A GPU image can take ten minutes to pull."""
OUTAGE_S = 120
"""How long a start waits for an API server that is away, as one is during an upgrade."""


class StandaloneBackend(OnKubernetes):
    has_agent = adds_workers = restarts_head = True

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        spec = super().resolve(spec)
        check_ray_version(str(spec.ray_version))
        return spec

    async def admit(self, cluster: Cluster) -> None:
        await self.namespace.require_reachable()
        api, name = self.namespace.api, _object_name(cluster)
        if not await api.accepts(CLUSTERS, self._manifest(cluster)):
            raise self._name_is_taken(cluster)
        if await api.has(SERVICES, name):
            raise ConflictError(
                f"The namespace {api.namespace} has a RayService {name}, whose head would have the same address. "
                "Choose another name."
            )

    async def start(self, cluster: Cluster) -> None:
        deadline = time.monotonic() + OUTAGE_S
        while True:
            try:
                await self._bring_up(cluster)
                break
            except Away:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(1)
        await self._until_ready(cluster)

    def observe(self, cluster: Cluster) -> Observed:
        if found := self._object(cluster):
            return self._observed(cluster.uid, found)
        lost = f"Its RayCluster has been deleted. `rayplex cluster start {cluster.name}` makes it again."
        message = self.namespace.problem or (lost if cluster.phase is ClusterStatus.READY else None)
        return Observed(ClusterStatus.UNHEALTHY, message, 0, sum(each.count for each in cluster.spec.worker_groups))

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        namespace = self.namespace

        def listening() -> Object | None:
            head = namespace.head(cluster.uid)
            return head if head and status.ray_container(head)["ready"] else None

        await namespace.until(cluster.uid, lambda: listening() or not self._may_hold_jobs(cluster))
        return await namespace.address(head, AGENT_PORT, AGENT_TOKEN) if (head := listening()) else None

    async def add_workers(
        self, cluster: Cluster, counts: Mapping[str, int], dead: Collection[str], retired: Collection[str]
    ) -> None:
        await self._amend(
            cluster, lambda found: sizing.changes(found, self.namespace.pods.of(cluster.uid), counts, retired)
        )

    async def until_a_worker_ends(self, cluster: Cluster) -> str | None:
        """The operator replaces workers itself, but any change of a pod may change which ones are spare."""
        await self.changes(cluster).wait()
        return None

    def head_has_ended(self, cluster: Cluster) -> bool:
        found = self._object(cluster)
        is_ready = found is not None and status.cluster_status(found) is ClusterStatus.READY
        return self.namespace.synced and not is_ready and self.namespace.head(cluster.uid) is None

    async def stop(self, cluster: Cluster) -> None:
        namespace = self.namespace
        await namespace.require_synced(cluster.uid)

        def has_stopped() -> bool:
            found = self._object(cluster)
            # A suspension that has begun is always completed, so a start must not come before its end.
            settled = found is None or not found.get("status") or status.holds(found, "RayClusterSuspended")
            return settled and not namespace.pods.of(cluster.uid)

        if cluster.phase is ClusterStatus.DELETING:
            return await self.delete(cluster)
        if (found := self._object(cluster)) and not found["spec"].get("suspend"):
            await namespace.clusters.patch(found, {"/spec/suspend": True})
        await namespace.until(cluster.uid, has_stopped)
        return None

    def _object(self, cluster: Cluster) -> Object | None:
        return self.namespace.clusters.one_of(cluster.uid)

    def _may_hold_jobs(self, cluster: Cluster) -> bool:
        """With a fault-tolerant GCS, jobs go on while the head is replaced."""
        spec = (self._object(cluster) or {}).get("spec", {})
        outlives_its_head = "gcsFaultToleranceOptions" in spec and not spec.get("suspend")
        return outlives_its_head or self.namespace.head(cluster.uid) is not None

    def _manifest(self, cluster: Cluster) -> Object:
        labels = self.namespace.labels(cluster.uid)
        spec = Blueprint(self.namespace.workspace, cluster.spec, labels, secret_name(cluster.uid), [RUNTIME]).shared()
        metadata = {"name": _object_name(cluster), "labels": labels, "annotations": {SHAPE: _shape_of(spec)}}
        return {"metadata": metadata, "spec": spec}

    async def _bring_up(self, cluster: Cluster) -> None:
        namespace, wanted = self.namespace, self._manifest(cluster)
        await namespace.require_synced(cluster.uid)
        await namespace.until(cluster.uid, lambda: not any(map(is_going, namespace.clusters.of(cluster.uid))))
        found = self._object(cluster)
        reshaped = found and found["metadata"].get("annotations", {}).get(SHAPE) != _shape_of(wanted["spec"])
        if found and (found["spec"].get("suspend") or (reshaped and self.head_has_ended(cluster))):
            await self.stop(cluster)
            found = self._object(cluster)
        if found is None or found["spec"].get("suspend"):
            await self._launch(cluster, found, wanted)
        else:
            await self._amend(cluster, partial(_missing_groups, wanted))
            await self.add_workers(cluster, {each.name: each.count for each in cluster.spec.worker_groups}, (), ())

    async def _launch(self, cluster: Cluster, stopped: Object | None, wanted: Object) -> None:
        """No pod runs, so this is when it gets new tokens and this server's runtime."""
        namespace = self.namespace
        namespace.forget_problems(cluster.uid)
        await namespace.remove_secret(cluster.uid)
        await namespace.add_secret(cluster.uid, {RUNTIME: await asyncio.to_thread(runtime_bundle.build)})
        if stopped is None:
            try:
                await namespace.clusters.create(wanted)
            except NameTaken as error:
                raise self._name_is_taken(cluster) from error
        else:
            annotations = {**stopped["metadata"].get("annotations", {}), **wanted["metadata"]["annotations"]}
            # Were `suspend` only removed, the operator would keep the cluster suspended.
            changes = {"/spec": {**wanted["spec"], "suspend": False}, "/metadata/annotations": annotations}
            await namespace.clusters.patch(stopped, changes)

    async def _amend(self, cluster: Cluster, changes_for: Callable[[Object], Mapping[str, Any]]) -> None:
        """Of a RayCluster that runs. If it has changed meanwhile, if only by an earlier try, this looks again."""
        while (found := self._object(cluster)) and not found["spec"].get("suspend") and (changes := changes_for(found)):
            try:
                await self.namespace.clusters.patch(found, changes, if_unchanged=True)
                return
            except ConflictError:
                if self._object(cluster) is found:
                    await self.changes(cluster).wait(1)

    async def _until_ready(self, cluster: Cluster) -> None:
        namespace, uid = self.namespace, cluster.uid
        hopeless = partial(namespace.hopeless_problem, uid)

        def is_ready() -> bool:
            return self.observe(cluster).status is ClusterStatus.READY

        if not await namespace.until(uid, lambda: (self._object(cluster) or {}).get("status"), OPERATOR_TIMEOUT_S):
            raise UnavailableError(diagnosis.NO_OPERATOR.format(kind="RayCluster", namespace=namespace.api.namespace))
        await namespace.until(uid, lambda: is_ready() or hopeless() or not self._object(cluster), START_TIMEOUT_S)
        if not is_ready():
            late = f"Its pods were not ready within {START_TIMEOUT_S // 60} min."
            raise UnavailableError(hopeless() or self.observe(cluster).message or late)

    def _name_is_taken(self, cluster: Cluster) -> ConflictError:
        return ConflictError(
            f"The namespace {self.namespace.api.namespace} already has a RayCluster {_object_name(cluster)} "
            "that is not this workspace's. Choose another name."
        )


def _missing_groups(wanted: Object, found: Object) -> dict[str, Any]:
    groups = found["spec"]["workerGroupSpecs"]
    names = {each["groupName"] for each in groups}
    missing = [each for each in wanted["spec"]["workerGroupSpecs"] if each["groupName"] not in names]
    return {"/spec/workerGroupSpecs": groups + missing} if missing else {}


def _object_name(cluster: Cluster) -> str:
    """KubeRay ignores a RayCluster whose name starts with a digit."""
    return cluster.name if cluster.name[0].isalpha() else f"ray-{cluster.name}"


def _shape_of(spec: Object) -> str:
    groups = [{**each, "replicas": 0} for each in spec["workerGroupSpecs"]]
    return digest({**spec, "workerGroupSpecs": groups})
