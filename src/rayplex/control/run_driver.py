"""What it takes to see any run through. Every step can be repeated by a new server."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.downloads import Downloads
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.core import runs
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import Cluster, ClusterStatus
from rayplex.core.errors import ForbiddenError, QuotaError, RayplexError
from rayplex.core.runs import Ending, Phase, Reason, Run
from rayplex.signals import Signal
from rayplex.store import tasks

STOPPED = Ending(Reason.STOPPED, "The run was stopped.")


def log_folder(run_uid: str) -> str:
    return f"runs/{run_uid}"


def log_key(run: Run, attempt: int) -> str:
    return f"{log_folder(run.uid)}/{attempt}.log"


class RunDriver(ABC):
    def __init__(
        self,
        run: Run,
        services: Services,
        clusters: Clusters,
        downloads: Downloads,
        turn: Signal,
        is_held_up: Callable[[Run], bool],
    ) -> None:
        """`turn` is notified whenever any run finishes, which may end what a queued one `is_held_up` by."""
        self.run = run
        self.changed = Signal()
        self.waiting_for: str | None = None
        self._services = services
        self._clusters = clusters
        self._downloads = downloads
        self._log_grew = Signal()
        self._turn = turn
        self._is_held_up = is_held_up
        self._saving = asyncio.Lock()

    @property
    def cluster(self) -> LiveCluster | None:
        return self._clusters.with_uid(self.run.cluster_uid)

    async def change(self, changed: Callable[[Run], Run], entry: Entry | None = None) -> None:
        async with self._saving:
            if (new := changed(self.run)) != self.run:
                await record(self._services.database, entry, tasks.put_run, new)
                has_moved, self.run = new.cluster_uid != self.run.cluster_uid, new
                self.changed.notify()
                self._log_grew.notify()
                if new.finished or has_moved:
                    self._turn.notify()

    async def stop(self, ending: Ending, entry: Entry | None) -> None:
        await self.change(lambda run: runs.ask_to_end(run, ending), entry)

    @abstractmethod
    async def drive(self) -> None:
        """Until it has finished and been cleaned up."""

    @property
    @abstractmethod
    def live_log(self) -> str | None:
        """The name of the attempt's log in the log store, until it has been archived."""

    async def until_more_log(self, timeout: float) -> None:
        await self._log_grew.wait(timeout)

    def message(self) -> str | None:
        waits = {
            Phase.QUEUED: "It waits for an earlier run.",
            Phase.SUSPENDED: "It is suspended; `rayplex task resume` starts it.",
        }
        return self.waiting_for or (waits.get(self.run.phase) if self.run.scheduled or self.run.suspend else None)

    async def _add_cluster(self) -> LiveCluster:
        run, spec = self.run, self.run.version.definition.managed
        assert spec is not None
        uid, name = str(run.cluster_uid), str(run.cluster)
        new = Cluster(uid, run.workspace, name, spec, ClusterStatus.CREATING, run_uid=run.uid)
        return await self._clusters.add(new, None)

    def _require_its_user(self) -> None:
        if not self._services.people.exists(user := self.run.user):
            raise ForbiddenError(f"It was to run as {user}, who has been deleted. Publish it again.")

    def _wait_because(self, error: RayplexError | None) -> None:
        hint = " `rayplex cluster cleanup` frees those of finished runs." * isinstance(error, QuotaError)
        self.waiting_for = f"{error}{hint}" if error else None

    def _can_proceed(self) -> bool:
        run = self.run
        waits = (run.phase is Phase.QUEUED and self._is_held_up(run)) or (run.phase is Phase.SUSPENDED and run.suspend)
        return run.ending is not None or not waits
