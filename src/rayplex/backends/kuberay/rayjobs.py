"""A run's RayJob, and the RayClusters that the operator makes for it.

The operator deletes both without asking. A finalizer on each keeps them, and so the pods, until the log has been saved.
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from rayplex.backends.contract import Observed, RunByOthers
from rayplex.backends.kuberay import diagnosis, rayjob_spec, status
from rayplex.backends.kuberay.api import JOBS, Object
from rayplex.backends.kuberay.base import OnKubernetes
from rayplex.backends.kuberay.mirror import Mirror, is_going, owner_of
from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.templates import ENTRYPOINT, RAY_TOKEN, Blueprint, secret_name
from rayplex.core.clusters import AgentAddress, Cluster, ClusterSpec, ClusterStatus, WorkerGroup
from rayplex.core.errors import NotFoundError
from rayplex.core.jobs import JobStatus
from rayplex.core.names import invalid
from rayplex.core.nodes import DASHBOARD_PORT
from rayplex.core.rayjobs.following import RayJobStatus

FINALIZER = "rayplex/logs"
_ABOUT = "rayplex/run"
_NO_SECOND_HEAD = "ray.io/disable-provisioned-head-restart"


class RayJobBackend(RunByOthers, OnKubernetes):
    """As a backend, it stands for the RayJob's cluster of the moment, which has no agent."""

    has_agent = False

    def resolve(self, spec: ClusterSpec) -> ClusterSpec:
        amounts = (amount for group in spec.worker_groups for amount in group.resources.values())
        if spec.autoscales and any(amount != int(amount) for amount in amounts):
            raise invalid("KubeRay's autoscaler takes only whole amounts of custom resources.")
        return super().resolve(spec)

    async def check(self, spec: ClusterSpec, entrypoint: str, config: Mapping[str, Any], payload: Payload) -> None:
        """Has Kubernetes look at the RayJob that a run would get."""
        cluster = Cluster("0" * 32, self.namespace.workspace.name, "rayplex-check", spec, ClusterStatus.CREATING)
        payload.check()
        await self.namespace.require_reachable()
        await self.namespace.api.accepts(JOBS, self._manifest(cluster, entrypoint, config, payload))

    async def create(self, cluster: Cluster, entrypoint: str, config: Mapping[str, Any], payload: Payload) -> None:
        payload.check()
        await self.namespace.add_secret(cluster.uid, {ENTRYPOINT: entrypoint.encode(), **payload.secret_entries()})
        await self.namespace.jobs.create(self._manifest(cluster, entrypoint, config, payload))

    def status_of(self, owner: str) -> RayJobStatus | None:
        found = self.namespace.jobs.one_of(owner)
        return _status(found) if found else None

    def has_lost_its_head(self, owner: str) -> bool:
        found = self.namespace.clusters.one_of(owner)
        is_down = found is not None and status.cluster_status(found) is ClusterStatus.UNHEALTHY
        return is_down and self.namespace.head(owner) is None

    def hopeless_problem(self, owner: str) -> str | None:
        return self.namespace.hopeless_problem(owner, with_past=True)

    def no_operator(self) -> str:
        return diagnosis.NO_OPERATOR.format(kind="RayJob", namespace=self.namespace.api.namespace)

    async def resume(self, owner: str) -> None:
        """In InteractiveMode, the id of the last attempt's job would pass for a new submission."""
        if (found := self.namespace.jobs.one_of(owner)) and found["spec"]["submissionMode"] == rayjob_spec.INTERACTIVE:
            await self.set_field(owner, "jobId", "")
        await self.set_field(owner, "suspend", False)

    async def set_field(self, owner: str, name: str, value: object) -> None:
        if (found := self.namespace.jobs.one_of(owner)) and found["spec"].get(name) != value:
            await self.namespace.jobs.patch(found, {f"/spec/{name}": value})

    async def hold(self, owner: str, ray_cluster: str | None) -> None:
        """Keep that RayCluster from being deleted, and let any other go."""
        for each in self.namespace.clusters.of(owner):
            await _set_finalizer(self.namespace.clusters, each, each["metadata"]["name"] == ray_cluster)

    def is_unheld(self, owner: str, ray_cluster: str | None) -> bool:
        found = (each for each in self.namespace.clusters.of(owner) if each["metadata"]["name"] == ray_cluster)
        return any(not (_is_held(each) or is_going(each)) for each in found)

    async def release(self, owner: str) -> None:
        await self.hold(owner, None)
        for each in self.namespace.jobs.of(owner):
            await _set_finalizer(self.namespace.jobs, each, False)

    def held(self) -> set[str]:
        """The owners."""
        found = (*self.namespace.jobs.all(), *self.namespace.clusters.all())
        return {owner_of(each) for each in found if _is_held(each)}

    def clusters_without(self, record: Callable[[str], object]) -> Iterator[Cluster]:
        """A record for each RayJob's cluster whose owner has none."""
        for each in self.namespace.clusters.all():
            if _ABOUT in each["metadata"].get("annotations", {}) and not (is_going(each) or record(owner_of(each))):
                about = _about(each)
                groups = [WorkerGroup(**group) for group in about["spec"].pop("worker_groups")]
                spec, workspace = ClusterSpec(groups, **about["spec"]), self.namespace.workspace.name
                yield Cluster(
                    owner_of(each), workspace, about["name"], spec, ClusterStatus.READY, run_uid=about["run_uid"]
                )

    async def prune(self, kept: Mapping[str, int]) -> None:
        """Delete finished RayJobs that have no cluster, but for the newest few. `kept` has how many, by task."""
        spent, left = filter(self._is_spent, self.namespace.jobs.all()), dict(kept)
        for each in sorted(spent, key=lambda each: each["metadata"]["creationTimestamp"], reverse=True):
            task = _about(each)["task"]
            left[task] = left.get(task, 0) - 1
            if left[task] < 0:
                await self.namespace.jobs.delete(each)

    async def reach_dashboard(self, owner: str) -> AgentAddress | None:
        head = self.namespace.head(owner)
        return await self.namespace.address(head, DASHBOARD_PORT, RAY_TOKEN) if head else None

    async def admit(self, cluster: Cluster) -> None:
        pass

    async def start(self, cluster: Cluster) -> None:
        """Its run makes the RayJob."""
        await self.namespace.until(cluster.uid, lambda: self.namespace.jobs.of(cluster.uid))

    def observe(self, cluster: Cluster) -> Observed:
        namespace = self.namespace
        job, found = namespace.jobs.one_of(cluster.uid), namespace.clusters.one_of(cluster.uid)
        if found:
            running = [each for each in namespace.pods.of(cluster.uid) if status.is_running(each)]
            user = _about(found)["user"]
            workers = [(each["metadata"]["name"], group, user) for each in running if (group := status.group_of(each))]
            return replace(self._observed(cluster.uid, found), orphaned=job is None, workers=workers)
        if namespace.synced and not cluster.starting and (job is None or self._is_spent(job)):
            return Observed(ClusterStatus.DELETING, None, 0, 0, gone=True)
        now = ClusterStatus.SUSPENDED if job and job["spec"].get("suspend") else ClusterStatus.CREATING
        return Observed(now, namespace.problem or status.waiting_for_the_operator(job), 0, 0)

    async def reach_agent(self, cluster: Cluster) -> AgentAddress | None:
        return None

    async def stop(self, cluster: Cluster) -> None:
        """A RayJob that has not finished would make its cluster again."""
        namespace, owner = self.namespace, cluster.uid
        await namespace.require_synced(owner)
        if (job := namespace.jobs.one_of(owner)) and not self._is_spent(job):
            await namespace.jobs.delete(job)
            await namespace.until(owner, lambda: not namespace.jobs.of(owner))
        await self.delete(cluster)

    def _is_spent(self, job: Object) -> bool:
        return _status(job).finished and not _is_held(job) and not self.namespace.clusters.of(owner_of(job))

    def _manifest(self, cluster: Cluster, entrypoint: str, config: Mapping[str, Any], payload: Payload) -> Object:
        labels, secret = self.namespace.labels(cluster.uid), secret_name(cluster.uid)
        blueprint = Blueprint(self.namespace.workspace, cluster.spec, labels, secret, env=payload.env(secret))
        about = {"task": payload.task, "user": payload.user, "run_uid": cluster.run_uid, "name": cluster.name}
        annotations = {_ABOUT: json.dumps({**about, "spec": asdict(cluster.spec)}), _NO_SECOND_HEAD: "true"}
        return {
            "metadata": {"name": cluster.name, "labels": labels, "annotations": annotations, "finalizers": [FINALIZER]},
            "spec": rayjob_spec.build(blueprint, cluster.name, entrypoint, config, payload.runtime_env),
        }


def _status(job: Object) -> RayJobStatus:
    reported = job.get("status", {})
    return RayJobStatus(
        reported.get("jobDeploymentStatus", ""),
        # The operator copies the `status` of whatever answers, which can be the error of a proxy.
        JobStatus.__members__.get(reported.get("jobStatus", "")),
        reported.get("reason", ""),
        reported.get("message", ""),
        reported.get("rayClusterName") or None,
        bool(job["spec"].get("suspend")),
        is_going(job),
    )


def _about(found: Object) -> Any:
    return json.loads(found["metadata"]["annotations"][_ABOUT])


def _is_held(found: Object) -> bool:
    return FINALIZER in found["metadata"].get("finalizers", ())


async def _set_finalizer(mirror: Mirror, found: Object, wanted: bool) -> None:
    """Raises `ConflictError` if the object has changed meanwhile."""
    if _is_held(found) != wanted and not (wanted and is_going(found)):
        others = [each for each in found["metadata"].get("finalizers", ()) if each != FINALIZER]
        with contextlib.suppress(NotFoundError):
            await mirror.patch(found, {"/metadata/finalizers": others + [FINALIZER] * wanted}, if_unchanged=True)
