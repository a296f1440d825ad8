"""All clusters, and what admins do with whole ones."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from typing import Any

from rayplex.backends.attached import AttachedBackend
from rayplex.backends.contract import Backend
from rayplex.backends.kuberay.backend import KubeRay
from rayplex.control import accounting, diagnostics
from rayplex.control.agent_link import AgentLink
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.cluster import LiveCluster
from rayplex.control.lifecycle import Lifecycle
from rayplex.control.loops import Background
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.control.workspaces import Workspaces
from rayplex.core.access import Role, User
from rayplex.core.audit_log import Entry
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
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.idempotency import digest_of
from rayplex.core.names import check_label, invalid
from rayplex.core.policy import check_range
from rayplex.core.scheduling import workers
from rayplex.core.tree import primary_cluster
from rayplex.core.usage_report import Query, UsageRow
from rayplex.core.workspaces import KUBERAY
from rayplex.store import clusters, schedules

_NOT_STANDALONE = {
    ClusterType.ATTACHED: "is an attached one, whose nodes Rayplex does not run; see `rayplex cluster detach`",
    ClusterType.MANAGED: "is RayJob-managed, and belongs to its run; see `rayplex cluster cleanup`",
}


class Clusters:
    def __init__(self, services: Services, workspaces: Workspaces, backends: Mapping[str, Backend]) -> None:
        self.before_deletion: list[Callable[[str], Awaitable[None]]] = []
        """Each is given a stopped cluster's uid, and returns when it no longer needs its jobs."""
        self.others: list[Callable[[str], Mapping[str, ClusterSpec]]] = []
        """Each gives what else counts toward a workspace's quotas, by uid."""
        self._services = services
        self._database = services.database
        self._workspaces = workspaces
        self._backends = backends
        self._epoch = 0
        self._all: dict[str, Lifecycle] = {}
        self._uids: dict[tuple[str, str], str] = {}
        self._background = Background()
        workspaces.contents.append(lambda name: [f"the cluster {each.record.name}" for each in self.all(name)])

    async def open(self, epoch: int) -> None:
        self._epoch = epoch
        for each in await self._database.run(clusters.load_all):
            await self._manage(each)

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._all.values()))

    def all(self, workspace: str | None = None) -> list[LiveCluster]:
        return [self._all[self._uids[key]].cluster for key in sorted(self._uids) if workspace in (None, key[0])]

    def with_uid(self, uid: str | None) -> LiveCluster | None:
        return self._all[uid].cluster if uid is not None and uid in self._all else None

    def find(self, workspace: str, name: str) -> LiveCluster | None:
        return self.with_uid(self._uids.get((workspace, name)))

    def get(self, user: User, workspace: str, name: str) -> LiveCluster:
        self._workspaces.get(workspace, user)
        if (found := self.find(workspace, name)) is None:
            raise NotFoundError(f"The cluster {name} does not exist in the workspace {workspace}.")
        return found

    def backend_of(self, workspace: str, managed: bool = False) -> Backend:
        if not self.is_on_kubernetes(workspace):
            return self._backends[self._workspaces.get(workspace).backend]
        return self.kubernetes(workspace).rayjobs if managed else self.kubernetes(workspace).standalone

    def is_on_kubernetes(self, workspace: str) -> bool:
        return self._workspaces.get(workspace).backend == KUBERAY

    def kubernetes(self, workspace: str) -> KubeRay:
        return self._workspaces.kubernetes(workspace)

    def notices(self, workspace: str, spec: ClusterSpec) -> list[str]:
        """The settings, its own or its workspace's, that have no effect on the backend."""
        return self.backend_of(workspace).not_honoured(
            replace(spec, image=self._workspaces.get(workspace).chosen_image(spec))
        )

    def resolved(self, workspace: str, spec: ClusterSpec, managed: bool = False) -> ClusterSpec:
        """Raises unless the workspace could start it when nothing else runs."""
        check_spec(spec)
        spec = self.backend_of(workspace, managed).resolve(spec)
        self._workspaces.get(workspace).check_quotas(spec, ())
        return spec

    async def create(
        self, user: User, workspace: str, name: str, spec: ClusterSpec, key: str | None = None
    ) -> LiveCluster:
        """The same `key`, name and spec again return the same cluster."""
        user.require(Role.ADMIN, workspace)
        uid = digest_of(key, user.name, workspace, name, spec) if key else uuid.uuid4().hex
        new = Cluster(uid, workspace, name, spec, ClusterStatus.CREATING)
        return await self.add(new, user.did("cluster.create", workspace, name, **asdict(spec)))

    async def add(self, new: Cluster, entry: Entry | None) -> LiveCluster:
        check_label("cluster name", new.name)
        async with self._workspaces.changing:
            if made_before := self.with_uid(new.uid):
                return made_before
            if await self.has_existed(new.uid):
                raise ConflictError(
                    f"The cluster {new.name} was made under that idempotency key, and has been deleted."
                )
            if self.find(new.workspace, new.name):
                raise ConflictError(f"The cluster {new.name} already exists in the workspace {new.workspace}.")
            new = replace(
                new, created_ms=now_ms(), spec=new.spec if new.attached else self._within_quotas(new, new.spec)
            )
            await self._backend_for(new).admit(new)
            return await self._store_new(new, entry)

    async def adopt(self, found: Cluster) -> None:
        """For a RayJob's cluster that has no record, as after a restore from an older backup."""
        async with self._workspaces.changing:
            if not (self.find(found.workspace, found.name) or await self.has_existed(found.uid)):
                await self._store_new(replace(found, created_ms=now_ms()), None)

    @asynccontextmanager
    async def room_for(self, cluster: LiveCluster) -> AsyncIterator[None]:
        """Raises unless the quotas let a suspended cluster run again. Resume it within this."""
        async with self._workspaces.changing:
            self._within_quotas(cluster.record, cluster.record.spec)
            yield

    def within_quotas(self, workspace: str, uid: str, spec: ClusterSpec, managed: bool) -> ClusterSpec:
        """Resolved. `uid` is of what is to have that spec."""
        spec = self.resolved(workspace, spec, managed)
        running = {each.record.uid: each.record.spec for each in self.all(workspace) if each.takes_room}
        for more in self.others:
            running.update(more(workspace))
        self._workspaces.get(workspace).check_quotas(spec, (each for key, each in running.items() if key != uid))
        return spec

    async def start(self, user: User, cluster: LiveCluster, groups: Sequence[WorkerGroup] | None = None) -> None:
        """Start whatever of it does not run, with other worker groups if those are given."""
        lifecycle = self._standalone(user, cluster)
        async with self._workspaces.changing:
            old = cluster.record
            if old.phase is ClusterStatus.STOPPING:
                raise ConflictError(f"The cluster {old.name} is STOPPING. Wait until it is SUSPENDED.")
            spec = replace(old.spec, worker_groups=old.spec.worker_groups if groups is None else groups)
            # After an upgrade of Ray, a backend that has only one version moves to it.
            spec = self._within_quotas(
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
        async with self._workspaces.changing:
            if not cluster.record.suspended:
                raise ConflictError(
                    f"The cluster {old.name} is {cluster.health().status.value}, and only a SUSPENDED one can be "
                    "edited. Stop it first; `rayplex cluster scale` changes its worker counts while it runs."
                )
            spec = self.resolved(old.workspace, spec)
            workers.check_guarantees(cluster.desk.board, spec.worker_groups)
            await lifecycle.change(
                user.did("cluster.edit", old.workspace, old.name, **asdict(spec)), "Edited", spec=spec
            )

    async def scale(
        self, user: User, cluster: LiveCluster, group: str | None, count: int, max_count: int | None
    ) -> None:
        lifecycle = self._standalone(user, cluster)
        async with self._workspaces.changing:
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
                (self.resolved(old.workspace, spec) if old.suspended else self._within_quotas(old, spec))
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
        await self.discard(
            cluster.record.uid, user.did("cluster.delete", cluster.record.workspace, cluster.record.name)
        )

    async def discard(self, uid: str | None, entry: Entry | None = None, wait: bool = False) -> None:
        if lifecycle := self._all.get(uid or ""):
            await lifecycle.change(entry, "Deleted" if entry else "Deleted with its run.", phase=ClusterStatus.DELETING)
            if wait:
                await lifecycle.until_deleted()

    async def discard_workers(self, uid: str | None) -> None:
        if lifecycle := self._all.get(uid or ""):
            spec = lifecycle.cluster.record.spec
            none = [replace(each, count=0, max_count=None) for each in spec.worker_groups]
            await lifecycle.change(
                None, "Its workers are deleted with its run.", spec=replace(spec, worker_groups=none)
            )

    async def set_prices(self, user: User, cluster: LiveCluster, changes: Mapping[str, float | None]) -> None:
        """None removes a price."""
        old = cluster.record
        user.require(Role.ADMIN, old.workspace)
        for node_type, price in changes.items():
            if node_type not in {*cluster.desk.board.capacity.known_types(), *old.prices}:
                raise invalid(f"there is no node type {node_type}.")
            check_range(f"the price of {node_type}", price or 0, 0, 10**9)
        async with self._workspaces.changing:
            prices = {name: price for name, price in {**cluster.record.prices, **changes}.items() if price is not None}
            await self._all[old.uid].change(
                user.did("cluster.price", old.workspace, old.name, to=changes), prices=prices
            )

    async def attach(self, user: User, workspace: str, name: str, agent: AgentAddress, dry_run: bool) -> Any:
        """Bring a running Ray cluster under control, and return a survey of its nodes."""
        # It has the server dial an address of the caller's choice.
        user.require_server_admin()
        self._workspaces.get(workspace)
        check_label("cluster name", name)
        link = AgentLink(agent, self._epoch)
        try:
            survey = await link.survey()
        finally:
            await link.close()
        for other in self.all():
            if other.connection.now and other.connection.now.ray.session == survey["ray_session"]:
                raise ConflictError(f"That Ray cluster is already under Rayplex, as {other.record.name}.")
        cluster = self.find(workspace, name)
        if cluster and (cluster.connection.now or not cluster.record.attached):
            raise ConflictError(f"There is already a cluster named {name}.")
        if not dry_run:
            new = Cluster(uuid.uuid4().hex, workspace, name, ClusterSpec(), ClusterStatus.SUSPENDED, attached=agent)
            cluster = cluster or await self.add(new, None)
            await self._all[cluster.record.uid].attach(
                agent, user.did("cluster.attach", workspace, name, agent=agent.url)
            )
        return survey

    async def detach(self, user: User, cluster: LiveCluster) -> None:
        old = cluster.record
        user.require(Role.ADMIN, old.workspace)
        if not old.attached:
            raise ConflictError(f"The cluster {old.name} was started by Rayplex, not attached.")
        await self._all[old.uid].detach(user.did("cluster.detach", old.workspace, old.name))

    async def diagnose(self, user: User, workspace: str, name: str) -> diagnostics.Diagnostics:
        """An admin also gets those of the last cluster that had the name."""
        if not self.find(workspace, name) and user.has(Role.ADMIN, workspace):
            uid = await self._database.run(clusters.last_deleted, workspace, name)
            if uid:
                return await self.diagnose_by_uid(user, uid)
        return await self.diagnose_by_uid(user, self.get(user, workspace, name).record.uid)

    async def diagnose_by_uid(self, user: User, uid: str) -> diagnostics.Diagnostics:
        if cluster := self.with_uid(uid):
            cluster.rights(user).require_whole_sight()
        return await diagnostics.read(
            self._services, uid, await cluster.backend.node_logs(cluster.record) if cluster else {}
        )

    async def usage(self, user: User, workspace: str, query: Query) -> list[UsageRow]:
        """Of all the clusters that the workspace has had."""
        user.require(Role.ADMIN, workspace)
        await asyncio.gather(*(each.desk.store_usage() for each in self.all(workspace)))
        return await accounting.report(
            self._database, await self._database.run(clusters.prices_by_uid, workspace), query
        )

    async def has_existed(self, uid: str) -> bool:
        return await self._database.run(clusters.has_existed, uid)

    def _standalone(self, user: User, cluster: LiveCluster, or_managed: bool = False) -> Lifecycle:
        found = cluster.record
        user.require(Role.ADMIN, found.workspace)
        if found.type in _NOT_STANDALONE and not (or_managed and found.type is ClusterType.MANAGED):
            raise ConflictError(f"The cluster {found.name} {_NOT_STANDALONE[found.type]}.")
        if found.phase is ClusterStatus.DELETING:
            raise ConflictError(f"The cluster {found.name} is being deleted.")
        return self._all[found.uid]

    def _within_quotas(self, cluster: Cluster, spec: ClusterSpec) -> ClusterSpec:
        return self.within_quotas(cluster.workspace, cluster.uid, spec, managed=bool(cluster.run_uid))

    def _backend_for(self, cluster: Cluster) -> Backend:
        return AttachedBackend() if cluster.attached else self.backend_of(cluster.workspace, bool(cluster.run_uid))

    async def _store_new(self, new: Cluster, entry: Entry | None) -> LiveCluster:
        await record(self._database, entry, clusters.add, new, primary_cluster(now_ns()))
        return await self._manage(new)

    async def _manage(self, stored: Cluster) -> LiveCluster:
        backend = self._backend_for(stored)
        cluster = LiveCluster(stored, await self._database.run(schedules.load, stored.uid), backend, self._services)
        cluster.open()
        self._all[stored.uid] = Lifecycle(cluster, self._services, self._epoch, self._forget)
        self._uids[stored.workspace, stored.name] = stored.uid
        return cluster

    async def _forget(self, cluster: LiveCluster) -> None:
        gone = cluster.record
        for done_with in self.before_deletion:
            await done_with(gone.uid)
        for job_uid in await self._database.run(clusters.job_uids, gone.uid):
            self._services.logs.remove(job_uid)
        await cluster.desk.store_usage()
        await self._database.run(clusters.remove, gone.uid, now_ms())
        del self._uids[gone.workspace, gone.name]
        self._background.spawn(self._all.pop(gone.uid).close())
        cluster.changed.notify()
