"""The control plane as a whole."""

from collections.abc import Mapping

from rayplex.backends.contract import Backend
from rayplex.backends.kuberay.backend import KubeRay
from rayplex.control import rayjob_upkeep
from rayplex.control.clock import now_ms
from rayplex.control.cluster_admin import ClusterAdmin
from rayplex.control.clusters import Clusters
from rayplex.control.dashboards import Dashboards
from rayplex.control.downloads import Downloads
from rayplex.control.expiry import Expiry
from rayplex.control.live_runs import LiveRuns
from rayplex.control.loops import Background
from rayplex.control.packages import Packages
from rayplex.control.run_logs import RunLogs
from rayplex.control.runs import Runs
from rayplex.control.services import Services
from rayplex.control.serving import Serving
from rayplex.control.sign_ins import SignIns
from rayplex.control.tasks import Tasks
from rayplex.control.timetable import Timetable
from rayplex.control.workspaces import Workspaces
from rayplex.store import accounts


class ControlPlane:
    def __init__(self, services: Services, backends: Mapping[str, Backend]) -> None:
        self.services = services
        self.people = services.people
        self.secrets = services.secrets
        self.workspaces = Workspaces(services, backends)
        self.clusters = Clusters(services, self.workspaces, backends)
        self.cluster_admin = ClusterAdmin(services, self.workspaces, self.clusters)
        self.packages = Packages(services, self.workspaces)
        self.downloads = Downloads(services)
        self.tasks = Tasks(services, self.workspaces, self.clusters, self.packages, self.downloads)
        self.live_runs = LiveRuns(services, self.clusters, self.packages, self.tasks, self.downloads)
        self.runs = Runs(services, self.clusters, self.packages, self.tasks, self.live_runs)
        self.run_logs = RunLogs(services, self.live_runs)
        self.serving = Serving(services, self.workspaces, self.clusters, self.packages, self.tasks, self.downloads)
        self.expiry = Expiry(services, self.packages)
        self.dashboards = Dashboards(self.people, self.clusters, services.dashboard_url)
        self._background = Background()
        self.packages.needed_by.append(
            lambda: (digest for each in self.clusters.all() for digest in each.jobs.packages())
        )

    async def open(self, home_token: str, namespace: str | None) -> None:
        """Load the stored state, and adopt what is under way. `namespace` is for the workspace `default`."""
        epoch = await self.services.database.run(accounts.begin_epoch, home_token, now_ms())
        self.sign_ins = SignIns(self.people, home_token)
        for part in (self.people, self.workspaces, self.tasks):
            await part.load()
        await self.clusters.open(epoch)
        await self.live_runs.open()
        await self.serving.open()
        if namespace:
            await self.workspaces.put_default_in(namespace)
        self.workspaces.keep_up_with(self._keep_up)
        self._background.persist(Timetable(self.tasks, self.live_runs, self._background).run)
        self._background.persist(self.expiry.run)

    async def close(self) -> None:
        await self._background.close()
        for part in (self.serving, self.live_runs, self.clusters, self.workspaces):
            await part.close()

    async def _keep_up(self, kubernetes: KubeRay) -> None:
        await rayjob_upkeep.keep_up(kubernetes.rayjobs, self.clusters, self.tasks, self.live_runs)
