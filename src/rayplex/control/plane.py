"""The control plane as a whole: who is asking, and which cluster they mean."""

import asyncio
import uuid
from collections.abc import AsyncIterable, Sequence
from typing import Any

from rayplex.backends.attached import AttachedBackend
from rayplex.backends.contract import Backend
from rayplex.control.agent_link import AgentLink
from rayplex.control.clock import now_ns
from rayplex.control.cluster import ManagedCluster
from rayplex.control.supervision import Stores
from rayplex.core.clusters import AgentAddress, Cluster, WorkerGroup, check_groups
from rayplex.core.errors import ConflictError, NotFoundError, UnauthorizedError
from rayplex.core.names import check_name
from rayplex.core.runtime_envs import check_package_name
from rayplex.core.tree import primary_cluster
from rayplex.store import accounts, clusters, schedules


class ControlPlane:
    def __init__(self, stores: Stores, backend: Backend) -> None:
        self._stores = stores
        self._database = stores.database
        self._backend = backend
        self._epoch = 0
        self._users: dict[str, str] = {}
        self._workspaces: set[str] = set()
        self._clusters: dict[tuple[str, str], ManagedCluster] = {}
        self._creating = asyncio.Lock()

    async def open(self, first_user_token: str) -> None:
        """Load the stored state, and adopt the clusters and jobs that still run."""
        self._epoch = await self._database.run(accounts.begin_epoch, first_user_token)
        self._users = await self._database.run(accounts.users_by_token_hash)
        self._workspaces = await self._database.run(accounts.workspaces)
        for record in await self._database.run(clusters.load_all):
            await self._manage(record)

    async def close(self) -> None:
        await asyncio.gather(*(cluster.close() for cluster in self._clusters.values()))

    def authenticate(self, token: str | None) -> str:
        """The name of the token's user."""
        if not token:
            raise UnauthorizedError("A token is required. `rayplex env` prints yours.")
        if user := self._users.get(accounts.token_hash(token)):
            return user
        raise UnauthorizedError("The token is not valid for this server. `rayplex env` prints yours.")

    def clusters(self) -> list[ManagedCluster]:
        return [self._clusters[key] for key in sorted(self._clusters)]

    def cluster(self, workspace: str, name: str) -> ManagedCluster:
        self._check_workspace(workspace)
        if (workspace, name) not in self._clusters:
            raise NotFoundError(f"The cluster {name} does not exist in the workspace {workspace}.")
        return self._clusters[workspace, name]

    async def start_cluster(self, workspace: str, name: str, groups: Sequence[WorkerGroup]) -> ManagedCluster:
        """Create the cluster if need be, and start whatever of it does not run."""
        check_groups(groups, running=())
        async with self._creating:
            cluster = await self._find_or_create(workspace, name, None)
        await cluster.start(groups)
        return cluster

    async def attach_cluster(self, workspace: str, name: str, agent: AgentAddress, dry_run: bool) -> Any:
        """Bring a running Ray cluster under control, and return a survey of its nodes."""
        self._check_workspace(workspace)
        check_name("cluster name", name)
        async with self._creating:
            link = AgentLink(agent, self._epoch)
            try:
                survey = await link.survey()
            finally:
                await link.close()
            for other in self._clusters.values():
                connected, record = other.connection.now, other.record
                if connected and connected.ray.session == survey["ray_session"]:
                    raise ConflictError(f"That Ray cluster is already under Rayplex, as {record.name}.")
                if (record.workspace, record.name) == (workspace, name) and (connected or not record.attached):
                    raise ConflictError(f"There is already a cluster named {name}.")
            if not dry_run:
                await (await self._find_or_create(workspace, name, agent)).attach(agent)
        return survey

    async def _find_or_create(self, workspace: str, name: str, agent: AgentAddress | None) -> ManagedCluster:
        self._check_workspace(workspace)
        if (workspace, name) not in self._clusters:
            check_name("cluster name", name)
            record = Cluster(uuid.uuid4().hex, workspace, name, (), suspended=True, attached=agent)
            await self._database.run(clusters.add, record, primary_cluster(now_ns()))
            await self._manage(record)
        return self._clusters[workspace, name]

    async def needs_upload(self, workspace: str, name: str) -> bool:
        """A wheel always does: its name says nothing of its content, which may have been rebuilt."""
        self._check_workspace(workspace)
        return name.endswith(".whl") or await self._stores.packages.digest(workspace, name) is None

    async def upload_package(self, workspace: str, name: str, content: AsyncIterable[bytes]) -> None:
        self._check_workspace(workspace)
        check_package_name(name)
        await self._stores.packages.put(workspace, name, content)

    def _check_workspace(self, workspace: str) -> None:
        if workspace not in self._workspaces:
            raise NotFoundError(f"The workspace {workspace} does not exist.")

    async def _manage(self, record: Cluster) -> None:
        stored = await self._database.run(schedules.load, record.uid)
        cluster = ManagedCluster(
            record, stored, AttachedBackend() if record.attached else self._backend, self._stores, self._epoch
        )
        cluster.open()
        self._clusters[record.workspace, record.name] = cluster
