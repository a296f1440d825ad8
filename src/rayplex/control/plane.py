"""The control plane as a whole: who is asking, and which cluster they mean."""

import asyncio
import uuid
from collections.abc import AsyncIterable, Sequence

from rayplex.backends.contract import Backend
from rayplex.control.clock import now_ns
from rayplex.control.cluster import ManagedCluster
from rayplex.control.supervision import Stores
from rayplex.core.clusters import Cluster, WorkerGroup, check_groups
from rayplex.core.errors import NotFoundError, UnauthorizedError
from rayplex.core.names import check_name
from rayplex.core.runtime_envs import check_package_name
from rayplex.core.tree import primary_cluster
from rayplex.store import accounts, clusters, trees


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
        self._check_workspace(workspace)
        async with self._creating:
            if (workspace, name) not in self._clusters:
                check_name("cluster name", name)
                check_groups(groups, running=())
                record = Cluster(uuid.uuid4().hex, workspace, name, tuple(groups), suspended=True)
                await self._database.run(clusters.add, record, primary_cluster(now_ns()))
                await self._manage(record)
        cluster = self._clusters[workspace, name]
        await cluster.start(groups)
        return cluster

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
        tree = await self._database.run(trees.load, record.uid)
        cluster = ManagedCluster(record, tree, self._backend, self._stores, self._epoch)
        await cluster.open()
        self._clusters[record.workspace, record.name] = cluster
