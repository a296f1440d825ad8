"""What admins do with whole clusters."""

import asyncio
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from rayplex.control import accounting, diagnostics
from rayplex.control.agent_link import AgentLink
from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.lifecycle import Lifecycle
from rayplex.control.services import Services
from rayplex.control.workspaces import Workspaces
from rayplex.core.access import Role, User
from rayplex.core.clusters import (
    AgentAddress,
    Cluster,
    ClusterSpec,
    ClusterStatus,
    ClusterType,
    WorkerGroup,
    check_live_change,
    check_spec,
)
from rayplex.core.errors import ConflictError
from rayplex.core.idempotency import digest_of
from rayplex.core.names import check_label, invalid
from rayplex.core.policy import check_range
from rayplex.core.scheduling import workers
from rayplex.core.usage_report import Query, UsageRow
from rayplex.store import clusters

_NOT_STANDALONE = {
    ClusterType.ATTACHED: "is an attached one, whose nodes Rayplex does not run; see `rayplex cluster detach`",
    ClusterType.MANAGED: "is RayJob-managed, and belongs to its run; see `rayplex cluster cleanup`",
}


class ClusterAdmin:
    def __init__(self, services: Services, workspaces: Workspaces, clusters: Clusters) -> None:
        self._database = services.database
        self._workspaces = workspaces
        self._clusters = clusters

    async def create(
        self, user: User, workspace: str, name: str, spec: ClusterSpec, key: str | None = None
    ) -> LiveCluster:
        """The same `key`, name and spec again return the same cluster."""
        user.require(Role.ADMIN, workspace)
        uid = digest_of(key, user.name, workspace, name, spec) if key else uuid.uuid4().hex
        new = Cluster(uid, workspace, name, spec, ClusterStatus.CREATING)
        return await self._clusters.add(new, user.did("cluster.create", workspace, name, **asdict(spec)))

    async def start(self, user: User, cluster: LiveCluster, groups: Sequence[WorkerGroup] | None = None) -> None:
        """Start whatever of it does not run, with other worker groups if those are given."""
        lifecycle = self._standalone(user, cluster)
        async with self._workspaces.changing(cluster.record.workspace):
            old = cluster.record
            if old.phase is ClusterStatus.STOPPING:
                raise ConflictError(f"The cluster {old.name} is STOPPING. Wait until it is SUSPENDED.")
            spec = replace(old.spec, worker_groups=old.spec.worker_groups if groups is None else groups)
            # After an upgrade of Ray, a backend that has only one version moves to it.
            spec = self._clusters.fitted(
                old, replace(spec, ray_version=cluster.backend.fixed_ray_version or spec.ray_version)
            )
            if not (old.suspended or cluster.backend.head_has_ended(old)):
                check_live_change(old.spec, spec)
            entry = user.did(
                "cluster.start", old.workspace, old.name, worker_groups=groups and list(map(asdict, groups))
            )
            await lifecycle.change(
                entry, "Started", spec=spec, phase=old.phase if old.starting else ClusterStatus.STARTING
            )

    async def stop(self, user: User, cluster: LiveCluster, keep_queue: bool) -> None:
        """With `keep_queue`, which is for stopping the whole server, a RayJob-managed one is stopped too."""
        lifecycle = self._standalone(user, cluster, or_managed=keep_queue)
        await lifecycle.stop(user.did("cluster.stop", cluster.record.workspace, cluster.record.name), keep_queue)

    async def edit(self, user: User, cluster: LiveCluster, spec: ClusterSpec) -> None:
        lifecycle, old = self._standalone(user, cluster), cluster.record
        async with self._workspaces.changing(cluster.record.workspace):
            if not cluster.record.suspended:
                raise ConflictError(
                    f"The cluster {old.name} is {cluster.status.value}, and only a SUSPENDED one can be "
                    "edited. Stop it first; `rayplex cluster scale` changes its worker counts while it runs."
                )
            spec = self._clusters.resolved(old.workspace, spec)
            workers.check_guarantees(cluster.desk.board, spec.worker_groups)
            await lifecycle.change(
                user.did("cluster.edit", old.workspace, old.name, **asdict(spec)), "Edited", spec=spec
            )

    async def scale(
        self, user: User, cluster: LiveCluster, group: str | None, count: int, max_count: int | None
    ) -> None:
        lifecycle = self._standalone(user, cluster)
        async with self._workspaces.changing(cluster.record.workspace):
            old = cluster.record
            names = [each.name for each in old.spec.worker_groups]
            if (group := group or (names[0] if len(names) == 1 else None)) not in names:
                raise invalid(f"the group must be one of {', '.join(names)}.")
            groups = [
                replace(each, count=count, max_count=max_count) if each.name == group else each
                for each in old.spec.worker_groups
            ]
            spec = replace(old.spec, worker_groups=groups)
            grows = spec.most_workers > old.spec.most_workers
            check_spec(spec)
            spec = (
                (self._clusters.resolved(old.workspace, spec) if old.suspended else self._clusters.fitted(old, spec))
                if grows
                else spec
            )
            workers.check_guarantees(cluster.desk.board, groups)
            entry = user.did("cluster.scale", old.workspace, old.name, group=group, count=count, max_count=max_count)
            await lifecycle.change(entry, "Scaled", spec=spec)

    async def delete(self, user: User, cluster: LiveCluster) -> None:
        user.require(Role.ADMIN, cluster.record.workspace)
        if not (
            cluster.record.phase is ClusterStatus.DELETING or (cluster.record.attached and cluster.record.suspended)
        ):
            self._standalone(user, cluster)
        await self._clusters.discard(
            cluster.record.uid, user.did("cluster.delete", cluster.record.workspace, cluster.record.name)
        )

    async def set_prices(self, user: User, cluster: LiveCluster, changes: Mapping[str, float | None]) -> None:
        """None removes a price."""
        old = cluster.record
        user.require(Role.ADMIN, old.workspace)
        for node_type, price in changes.items():
            if node_type not in {*cluster.desk.board.capacity.known_types(), *old.prices}:
                raise invalid(f"there is no node type {node_type}.")
            check_range(f"the price of {node_type}", price or 0, 0, 10**9)
        async with self._workspaces.changing(cluster.record.workspace):
            prices = {name: price for name, price in {**cluster.record.prices, **changes}.items() if price is not None}
            await self._clusters.lifecycle(cluster).change(
                user.did("cluster.price", old.workspace, old.name, to=changes), prices=prices
            )

    async def attach(self, user: User, workspace: str, name: str, agent: AgentAddress, dry_run: bool) -> Any:
        """Bring a running Ray cluster under control, and return a survey of its nodes."""
        # It has the server dial an address of the caller's choice.
        user.require_server_admin()
        self._workspaces.get(workspace)
        check_label("cluster name", name)
        link = AgentLink(agent, self._clusters.epoch)
        try:
            survey = await link.survey()
        finally:
            await link.close()
        for other in self._clusters.all():
            if other.connection.now and other.connection.now.ray.session == survey["ray_session"]:
                raise ConflictError(f"That Ray cluster is already under Rayplex, as {other.record.name}.")
        cluster = self._clusters.find(workspace, name)
        if cluster and (cluster.connection.now or not cluster.record.attached):
            raise ConflictError(f"There is already a cluster named {name}.")
        if not dry_run:
            new = Cluster(uuid.uuid4().hex, workspace, name, ClusterSpec(), ClusterStatus.SUSPENDED, attached=agent)
            cluster = cluster or await self._clusters.add(new, None)
            await self._clusters.lifecycle(cluster).attach(
                agent, user.did("cluster.attach", workspace, name, agent=agent.url)
            )
        return survey

    async def detach(self, user: User, cluster: LiveCluster) -> None:
        old = cluster.record
        user.require(Role.ADMIN, old.workspace)
        if not old.attached:
            raise ConflictError(f"The cluster {old.name} was started by Rayplex, not attached.")
        await self._clusters.lifecycle(cluster).detach(user.did("cluster.detach", old.workspace, old.name))

    async def diagnose(self, user: User, workspace: str, name: str) -> diagnostics.Diagnostics:
        """An admin also gets those of the last cluster that had the name."""
        if not self._clusters.find(workspace, name) and user.has(Role.ADMIN, workspace):
            uid = await self._database.run(clusters.last_deleted, workspace, name)
            if uid:
                return await self._clusters.diagnose(user, uid)
        return await self._clusters.diagnose(user, self._clusters.get(user, workspace, name).record.uid)

    async def usage(self, user: User, workspace: str, query: Query) -> list[UsageRow]:
        """Of all the clusters that the workspace has had."""
        user.require(Role.ADMIN, workspace)
        await asyncio.gather(*(each.desk.store_usage() for each in self._clusters.all(workspace)))
        return await accounting.report(
            self._database, await self._database.run(clusters.prices_by_uid, workspace), query
        )

    def _standalone(self, user: User, cluster: LiveCluster, or_managed: bool = False) -> Lifecycle:
        found = cluster.record
        user.require(Role.ADMIN, found.workspace)
        if found.type in _NOT_STANDALONE and not (or_managed and found.type is ClusterType.MANAGED):
            raise ConflictError(f"The cluster {found.name} {_NOT_STANDALONE[found.type]}.")
        if found.phase is ClusterStatus.DELETING:
            raise ConflictError(f"The cluster {found.name} is being deleted.")
        return self._clusters.lifecycle(cluster)
