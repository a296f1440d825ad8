"""The runs that are under way or still to be cleaned up after, each with the driver that sees it through."""

import asyncio
import uuid
from dataclasses import replace
from functools import partial

from rayplex.control.clock import now_ms
from rayplex.control.clusters import Clusters
from rayplex.control.downloads import Downloads
from rayplex.control.job_driver import JobDriver
from rayplex.control.loops import Background
from rayplex.control.packages import Packages
from rayplex.control.rayjob_driver import RayJobDriver
from rayplex.control.run_driver import RunDriver
from rayplex.control.services import Services
from rayplex.control.tasks import Tasks
from rayplex.core import runs
from rayplex.core.audit_log import Entry
from rayplex.core.runs import Phase, Run
from rayplex.core.tasks import Overlap, Task, Version
from rayplex.signals import Signal
from rayplex.store import tasks

MAX_UNFINISHED = 100
"""Runs of one task."""


class LiveRuns:
    def __init__(
        self, services: Services, clusters: Clusters, packages: Packages, published: Tasks, downloads: Downloads
    ) -> None:
        self.finished = Signal()
        """Notified when any run has, or has left a cluster."""
        self._services = services
        self._database = services.database
        self._clusters = clusters
        self._tasks = published
        self._downloads = downloads
        self._drivers: dict[str, RunDriver] = {}
        self._adopted = asyncio.Event()
        self._background = Background()
        clusters.before_deletion.append(self._until_done_with)
        downloads.needed_by.append(lambda owner, _: owner in self.clusters_in_use())
        packages.needed_by.append(
            lambda: (digest for each in self._unfinished() for digest in each.run.version.packages.values())
        )

    async def open(self) -> None:
        for run in await self._database.run(tasks.active_runs):
            self._drive(run)
        self._adopted.set()

    async def close(self) -> None:
        await self._background.close()

    def driver(self, uid: str) -> RunDriver | None:
        return self._drivers.get(uid)

    async def current(self, uid: str) -> Run | None:
        """None once its task has been deleted, or it has expired."""
        return self._drivers[uid].run if uid in self._drivers else await self._database.run(tasks.run_by_uid, uid)

    def of(self, workspace: str, task: str) -> list[RunDriver]:
        return [each for each in self._drivers.values() if (each.run.workspace, each.run.task) == (workspace, task)]

    def unfinished(self, workspace: str, task: str) -> list[RunDriver]:
        return [each for each in self.of(workspace, task) if not each.run.finished]

    def clusters_in_use(self) -> set[str | None]:
        """The uids of those of unfinished runs."""
        return {each.run.cluster_uid for each in self._unfinished()}

    async def add(self, task: Task, version: Version, user: str, entry: Entry | None, mark: str = "") -> Run:
        """With no `entry`, it is the schedule's. Its uid ends with `mark`."""
        run = runs.new_run(uuid.uuid4().hex[: 32 - len(mark)] + mark, task, version, user, entry is None, now_ms())
        run = replace(run, is_rayjob=run.managed and self._clusters.is_on_kubernetes(task.workspace))
        await self._tasks.save(replace(task, runs=run.number), entry, run)
        self._drive(run)
        return run

    def _unfinished(self) -> list[RunDriver]:
        return [each for each in self._drivers.values() if not each.run.finished]

    def _is_held_up(self, run: Run) -> bool:
        schedule = run.version.definition.schedule
        in_turn = run.scheduled and schedule is not None and schedule.overlap is not Overlap.ALLOW
        return in_turn and any(each.run.number < run.number for each in self.unfinished(run.workspace, run.task))

    def _drive(self, run: Run) -> None:
        kind = RayJobDriver if run.is_rayjob else JobDriver
        driver = self._drivers[run.uid] = kind(
            run, self._services, self._clusters, self._downloads, self.finished, self._is_held_up
        )
        self._background.persist(driver.drive).add_done_callback(lambda _: self._drivers.pop(run.uid))

    async def _until_done_with(self, cluster_uid: str) -> None:
        await self._adopted.wait()
        for driver in self._unfinished():
            await driver.changed.until(partial(_is_done_with, driver, cluster_uid))


def _is_done_with(driver: RunDriver, cluster_uid: str) -> bool:
    return driver.run.cluster_uid != cluster_uid or driver.run.phase not in (Phase.INITIALIZING, Phase.RUNNING)
