"""The clusters that exist: finding one, admitting a new one within its workspace's quotas, and letting one go."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

from sqlalchemy import Connection

from rayplex.backends.attached import AttachedBackend
from rayplex.backends.contract import Backend
from rayplex.backends.kuberay.backend import KubeRay
from rayplex.control import diagnostics
from rayplex.control.clock import now_ms, now_ns
from rayplex.control.cluster import LiveCluster
from rayplex.control.lifecycle import Lifecycle
from rayplex.control.loops import Background
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.control.workspaces import Workspaces
from rayplex.core.access import User
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import (
    Cluster,
    ClusterSpec,
    ClusterStatus,
    check_spec,
)
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.names import check_label
from rayplex.core.tree import primary_cluster
from rayplex.core.workspaces import KUBERAY
from rayplex.store import clusters, schedules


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
        self.epoch = 0
        self._all: dict[str, Lifecycle] = {}
        self._uids: dict[tuple[str, str], str] = {}
        self._background = Background()
        workspaces.contents.append(lambda name: [f"the cluster {each.record.name}" for each in self.all(name)])

    async def open(self, epoch: int) -> None:
        self.epoch = epoch
        for each in await self._database.run(clusters.load_all):
            self._manage(each, await self._database.run(schedules.load, each.uid))

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._all.values()))

    def all(self, workspace: str | None = None) -> list[LiveCluster]:
        return [
            self._all[self._uids[key]].cluster
            for key in sorted(each for each in self._uids if workspace in (None, each[0]))
        ]

    def names(self, workspace: str) -> list[str]:
        return sorted(name for within, name in self._uids if within == workspace)

    def with_uid(self, uid: str | None) -> LiveCluster | None:
        return self._all[uid].cluster if uid is not None and uid in self._all else None

    def find(self, workspace: str, name: str) -> LiveCluster | None:
        return self.with_uid(self._uids.get((workspace, name)))

    def get(self, user: User, workspace: str, name: str) -> LiveCluster:
        self._workspaces.get(workspace, user)
        if (found := self.find(workspace, name)) is None:
            raise NotFoundError(f"The cluster {name} does not exist in the workspace {workspace}.")
        return found

    def lifecycle(self, cluster: LiveCluster) -> Lifecycle:
        if (found := self._all.get(cluster.record.uid)) is None:
            raise NotFoundError(f"The cluster {cluster.record.name} has been deleted.")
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

    async def add(self, new: Cluster, entry: Entry | None) -> LiveCluster:
        check_label("cluster name", new.name)
        async with self._workspaces.changing(new.workspace):
            if made_before := self.with_uid(new.uid):
                return made_before
            if await self.has_existed(new.uid):
                raise ConflictError(
                    f"The cluster {new.name} was made under that idempotency key, and has been deleted."
                )
            if self.find(new.workspace, new.name):
                raise ConflictError(f"The cluster {new.name} already exists in the workspace {new.workspace}.")
            new = replace(new, created_ms=now_ms(), spec=new.spec if new.attached else self.fitted(new, new.spec))
            await self._backend_for(new).admit(new)
            return await self._store_new(new, entry)

    async def adopt(self, found: Cluster) -> None:
        """For a RayJob's cluster that has no record, as after a restore from an older backup."""
        async with self._workspaces.changing(found.workspace):
            if not (self.find(found.workspace, found.name) or await self.has_existed(found.uid)):
                await self._store_new(replace(found, created_ms=now_ms()), None)

    @asynccontextmanager
    async def room_for(self, cluster: LiveCluster) -> AsyncIterator[None]:
        """Raises unless the quotas let a suspended cluster run again. Resume it within this."""
        async with self._workspaces.changing(cluster.record.workspace):
            self.fitted(cluster.record, cluster.record.spec)
            yield

    def within_quotas(self, workspace: str, uid: str, spec: ClusterSpec, managed: bool) -> ClusterSpec:
        """Resolved. `uid` is of what is to have that spec."""
        spec = self.resolved(workspace, spec, managed)
        running = {each.record.uid: each.record.spec for each in self.all(workspace) if each.takes_room}
        for more in self.others:
            running.update(more(workspace))
        self._workspaces.get(workspace).check_quotas(spec, (each for key, each in running.items() if key != uid))
        return spec

    def fitted(self, cluster: Cluster, spec: ClusterSpec) -> ClusterSpec:
        """`spec`, resolved. Raises unless the quotas let `cluster` run with it."""
        return self.within_quotas(cluster.workspace, cluster.uid, spec, managed=bool(cluster.run_uid))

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

    async def diagnose(self, user: User, uid: str) -> diagnostics.Diagnostics:
        """If the cluster has gone, the caller decides who may see what is kept of it."""
        if cluster := self.with_uid(uid):
            cluster.rights(user).require_whole_sight()
        return await diagnostics.read(
            self._services, uid, await cluster.backend.node_logs(cluster.record) if cluster else {}
        )

    async def has_existed(self, uid: str) -> bool:
        return await self._database.run(clusters.has_existed, uid)

    def _backend_for(self, cluster: Cluster) -> Backend:
        return AttachedBackend() if cluster.attached else self.backend_of(cluster.workspace, bool(cluster.run_uid))

    async def _store_new(self, new: Cluster, entry: Entry | None) -> LiveCluster:
        def add_and_load(connection: Connection) -> schedules.Stored:
            """In one transaction, or a failure between the two would leave a cluster that nothing looks after."""
            clusters.add(connection, new, primary_cluster(now_ns()))
            return schedules.load(connection, new.uid)

        return self._manage(new, await record(self._database, entry, add_and_load))

    def _manage(self, stored: Cluster, schedule: schedules.Stored) -> LiveCluster:
        cluster = LiveCluster(stored, schedule, self._backend_for(stored), self._services)
        cluster.open()
        self._all[stored.uid] = Lifecycle(cluster, self._services, self.epoch, self._forget)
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
