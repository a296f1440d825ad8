"""What users do with runs, and the schedules that start them."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from rayplex.control import cron, diagnostics
from rayplex.control.clock import now_ms
from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.downloads import Downloads
from rayplex.control.job_driver import JobDriver
from rayplex.control.loops import Background
from rayplex.control.packages import Packages
from rayplex.control.rayjob_driver import RayJobDriver
from rayplex.control.recording import record
from rayplex.control.run_driver import STOPPED, RunDriver, log_folder, log_key
from rayplex.control.services import Services
from rayplex.control.tasks import Tasks, digests_of
from rayplex.core import runs
from rayplex.core.access import Role, User
from rayplex.core.audit_log import Entry
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.idempotency import digest_of
from rayplex.core.jobs import JobStatus
from rayplex.core.names import PRIMARY
from rayplex.core.rayjobs import config
from rayplex.core.runs import Ending, Phase, Reason, Run
from rayplex.core.tasks import Overlap, Task, Version
from rayplex.signals import Signal
from rayplex.store import tasks
from rayplex.store.logs import CHUNK_BYTES

MAX_UNFINISHED = 100
"""Runs of one task."""
_KEY_DIGITS = 20
"""The rest of a uid stays random, since the jobs of a deleted task's runs keep names that are made from it."""
_ARCHIVE_CHUNK_BYTES = 16 * CHUNK_BYTES


class Runs:
    def __init__(
        self, services: Services, clusters: Clusters, packages: Packages, published: Tasks, downloads: Downloads
    ) -> None:
        self._services = services
        self._database = services.database
        self._clusters = clusters
        self._packages = packages
        self._tasks = published
        self._drivers: dict[str, RunDriver] = {}
        self._downloads = downloads
        self.finished = Signal()
        """Notified when any run has, or has left a cluster."""
        self._adopted = asyncio.Event()
        self._background = Background()
        clusters.before_deletion.append(self._until_done_with)
        downloads.needed_by.append(lambda owner, _: owner in self.clusters_in_use())
        packages.needed_by.append(
            lambda: (digest for each in self.unfinished() for digest in each.run.version.packages.values())
        )

    async def open(self) -> None:
        for run in await self._database.run(tasks.active_runs):
            self._drive(run)
        self._adopted.set()
        self._background.persist(self._keep_schedules)

    async def close(self) -> None:
        await self._background.close()

    async def start(self, user: User, workspace: str, name: str, number: int | None, key: str | None = None) -> Run:
        """`number` is that of a version; the default is the latest. The same `key` again returns the same run."""
        user.require(Role.MEMBER, workspace)
        async with self._tasks.changing:
            task = self._tasks.get(user, workspace, name)
            mark = digest_of(key, user.name)[:_KEY_DIGITS] if key else ""
            if mark and (earlier := await self._database.run(tasks.run_by_uid_ending, task, mark)):
                if number not in (None, earlier.version.number):
                    raise ConflictError(f"The idempotency key was used for run {earlier.number}, of another version.")
                return earlier
            version = task.version(number)
            if binding := version.definition.binding:
                self._tasks.ready_target(binding).rights(user).require_use(binding.virtual_cluster_id or PRIMARY)
            elif version.definition.managed:
                self._clusters.resolved(workspace, version.definition.managed, managed=True)
            await self._services.secrets.require(
                self._services.people.named(version.user), workspace, version.definition.secrets, version.secret_owners
            )
            if len(self.unfinished(task)) >= MAX_UNFINISHED:
                raise ConflictError(f"The task {name} has {MAX_UNFINISHED} unfinished runs, which is the limit.")
            entry = user.did("task.run", workspace, name, run=task.runs + 1)
            return await self._add(task, version, user.name, entry, mark)

    async def newest(
        self, user: User, workspace: str, name: str | None, up_to: int | None, limit: int, skip: int = 0
    ) -> list[Run]:
        """`skip` also counts runs that the user cannot see."""
        user.require(Role.VIEWER, workspace)
        if name is not None:
            self._tasks.get(user, workspace, name)
        found, wanted = list[Run](), limit
        while len(found) < limit and (
            page := await self._database.run(tasks.newest_runs, workspace, name, up_to, skip, wanted)
        ):
            found += (each for each in page if self._shows(user, each))
            skip, wanted = skip + len(page), max(limit, 100)
        return found[:limit]

    async def get(self, user: User, workspace: str, name: str, number: int | None) -> Run:
        """With no `number`, the latest."""
        found = await self.newest(user, workspace, name, number, 1)
        if not found or number not in (None, found[0].number):
            raise NotFoundError(f"The task {name} has no run{f' {number}' if number else ''}.")
        return self._drivers[found[0].uid].run if found[0].uid in self._drivers else found[0]

    async def latest_statuses(
        self, user: User, workspace: str, of: Iterable[Task] | None = None
    ) -> dict[str, JobStatus]:
        """By task. The default is all of them."""
        of = self._tasks.all.values() if of is None else of
        latest = [(each.name, each.runs) for each in of if each.workspace == workspace]
        return {
            run.task: run.status
            for run in await self._database.run(tasks.runs_by_number, workspace, latest)
            if self._shows(user, run)
        }

    def clusters_in_use(self) -> set[str | None]:
        """The uids of those of unfinished runs."""
        return {each.run.cluster_uid for each in self.unfinished()}

    async def owner_of(self, cluster: LiveCluster) -> Run | None:
        """None for an orphan, and for a cluster that is not RayJob-managed."""
        uid = cluster.record.run_uid
        return await self._current(uid) if uid and not cluster.is_orphaned else None

    async def wait(self, run: Run, timeout: float) -> Run:
        if driver := self._drivers.get(run.uid):
            await driver.changed.until(lambda: driver.run.finished, timeout)
        return await self._current(run.uid) or run

    def message(self, run: Run) -> str | None:
        driver = self._drivers.get(run.uid)
        if run.ending or run.finished or driver is None:
            return run.ending.message if run.ending else None
        return driver.message()

    async def stop(self, user: User, run: Run) -> Run:
        self.require_control(user, run)
        if driver := self._drivers.get(run.uid):
            await driver.stop(STOPPED, user.did("run.stop", run.workspace, run.task, run=run.number))
        return driver.run if driver else run

    async def suspend(self, user: User, run: Run, suspend: bool) -> Run:
        self.require_control(user, run)
        if not run.managed:
            raise ConflictError("Only a run on a RayJob-managed cluster can be suspended.")
        if (driver := self._drivers.get(run.uid)) is None or driver.run.finished:
            raise ConflictError(f"Run {run.number} of {run.task} has finished.")
        config.check_suspendable(run.rayjob_config)
        entry = user.did("run.suspend" if suspend else "run.resume", run.workspace, run.task, run=run.number)
        await driver.change(partial(runs.ask_to_suspend, suspend=suspend), entry)
        return driver.run

    async def clean_up(self, user: User, cluster: LiveCluster) -> None:
        """Delete a RayJob-managed cluster now. Its run is stopped if it has not finished."""
        found = cluster.record
        user.require(Role.MEMBER, found.workspace)
        if not found.run_uid:
            raise ConflictError(f"The cluster {found.name} is not RayJob-managed; see `rayplex cluster delete`.")
        if run := await self.owner_of(cluster):
            self.require_control(user, run)
        else:
            user.require(Role.ADMIN, found.workspace)
        driver = self._drivers.get(found.run_uid)
        if driver and driver.run.cluster_uid == found.uid:
            await driver.stop(Ending(Reason.STOPPED, f"Its cluster was cleaned up by {user.name}."), None)
        await self._clusters.discard(found.uid, user.did("cluster.cleanup", found.workspace, found.name))
        if driver and driver.run.cluster_uid == found.uid:
            await driver.change(lambda run: replace(run, cleaned_up=True))

    async def delete_task(self, user: User, workspace: str, name: str) -> None:
        """With its runs and their logs. Clusters that are due for cleanup go now; any others become orphans."""
        async with self._tasks.changing:
            task = self._tasks.get(user, workspace, name)
            self._tasks.require_control(user, task)
            for check in self._tasks.before_deletion:
                check(workspace, name)
            if unfinished := self.unfinished(task):
                raise ConflictError(f"Run {unfinished[0].run.number} of {name} has not finished. Stop it first.")
            for driver in [
                each for each in self._drivers.values() if (each.run.workspace, each.run.task) == (workspace, name)
            ]:
                await self._clusters.discard(driver.run.cluster_uid if driver.run.deletions else None)
                await driver.change(lambda run: replace(run, cleaned_up=True))
            uids = await record(self._database, user.did("task.delete", workspace, name), tasks.remove, task)
            del self._tasks.all[workspace, name]
            self._tasks.changed.notify()
            await self._packages.collect(set(digests_of(task)))
        for uid in uids:
            await self._services.archive.remove(log_folder(uid))

    async def diagnose(self, user: User, run: Run) -> diagnostics.Diagnostics:
        """Of the cluster of its latest attempt."""
        if run.cluster_uid is None:
            raise NotFoundError(f"Run {run.number} of {run.task} has had no cluster.")
        if not (run.managed or self._clusters.with_uid(run.cluster_uid)):
            user.require(Role.ADMIN, run.workspace)
        return await self._clusters.diagnose_by_uid(user, run.cluster_uid)

    async def log(self, run: Run, offset: int, follow: bool) -> AsyncIterator[bytes]:
        """Of all its attempts, one after the other."""
        while True:
            driver = self._drivers.get(run.uid)
            run = driver.run if driver else run if run.finished else await self._current(run.uid) or run
            live = driver.live_log if driver else None
            if offset < sum(run.log_sizes):
                chunk = await self._archived(run, offset)
            else:
                chunk = self._services.logs.read(live, offset - sum(run.log_sizes)) if live else b""
            if chunk:
                offset += len(chunk)
                yield chunk
                await asyncio.sleep(0)
            elif follow and driver and not run.finished:
                await driver.until_more_log(1)
            else:
                return

    def log_size(self, run: Run) -> int:
        driver = self._drivers.get(run.uid)
        run, live = (driver.run, driver.live_log) if driver else (run, None)
        return sum(run.log_sizes) + (self._services.logs.size(live) if live else 0)

    async def _archived(self, run: Run, offset: int) -> bytes:
        for attempt, size in enumerate(run.log_sizes, 1):
            if offset < size:
                return await self._services.archive.read(
                    log_key(run, attempt), offset, min(offset + _ARCHIVE_CHUNK_BYTES, size)
                )
            offset -= size
        return b""

    async def _current(self, uid: str) -> Run | None:
        return self._drivers[uid].run if uid in self._drivers else await self._database.run(tasks.run_by_uid, uid)

    def _shows(self, user: User, run: Run) -> bool:
        owners = run.user, run.version.user
        return self._tasks.shows_work_on(user, run.workspace, run.version.definition.binding, owners)

    def require_control(self, user: User, run: Run) -> None:
        if user.name != run.user or not user.has(Role.MEMBER, run.workspace):
            self._tasks.require_control(user, self._tasks.all[run.workspace, run.task])

    def unfinished(self, task: Task | Run | None = None) -> list[RunDriver]:
        key = task and (task.workspace, task.name if isinstance(task, Task) else task.task)
        return [
            each
            for each in self._drivers.values()
            if not each.run.finished and key in (None, (each.run.workspace, each.run.task))
        ]

    def _is_held_up(self, run: Run) -> bool:
        schedule = run.version.definition.schedule
        in_turn = run.scheduled and schedule is not None and schedule.overlap is not Overlap.ALLOW
        return in_turn and any(each.run.number < run.number for each in self.unfinished(run))

    async def _add(self, task: Task, version: Version, user: str, entry: Entry | None, mark: str = "") -> Run:
        """With no `entry`, it is the schedule's. Its uid ends with `mark`."""
        run = runs.new_run(uuid.uuid4().hex[: 32 - len(mark)] + mark, task, version, user, entry is None, now_ms())
        run = replace(run, is_rayjob=run.managed and self._clusters.is_on_kubernetes(task.workspace))
        await self._save(replace(task, runs=run.number), run, entry)
        self._drive(run)
        return run

    async def _save(self, task: Task, run: Run | None, entry: Entry | None = None) -> None:
        def write(connection: Connection) -> None:
            tasks.put(connection, task)
            if run:
                tasks.put_run(connection, run)

        await record(self._database, entry, write)
        self._tasks.all[task.workspace, task.name] = task

    def _drive(self, run: Run) -> None:
        kind = RayJobDriver if run.is_rayjob else JobDriver
        driver = self._drivers[run.uid] = kind(
            run, self._services, self._clusters, self._downloads, self.finished, self._is_held_up
        )
        self._background.persist(driver.drive).add_done_callback(lambda _: self._drivers.pop(run.uid))

    async def _until_done_with(self, cluster_uid: str) -> None:
        await self._adopted.wait()
        for driver in self.unfinished():
            await driver.changed.until(partial(_is_done_with, driver, cluster_uid))

    async def _keep_schedules(self) -> None:
        """However many ticks were missed while the server was down, one run makes up for them."""
        while True:
            async with self._tasks.changing:
                for task in [
                    each for each in self._tasks.all.values() if each.next_run_ms and each.next_run_ms <= now_ms()
                ]:
                    await self._tick(task)
            due_ms = min(filter(None, (each.next_run_ms for each in self._tasks.all.values())), default=None)
            await self._tasks.changed.wait(None if due_ms is None else min(max(due_ms - now_ms(), 0) / 1000, 60))

    async def _tick(self, task: Task) -> None:
        schedule, earlier = task.latest.definition.schedule, self.unfinished(task)
        assert schedule is not None
        task = replace(task, next_run_ms=cron.next_after(schedule, now_ms()))
        if not runs.is_due(schedule.overlap, [each.run for each in earlier]) or len(earlier) >= MAX_UNFINISHED:
            return await self._save(task, None)
        for each in earlier if schedule.overlap is Overlap.REPLACE else ():
            await each.stop(Ending(Reason.STOPPED, f"It was replaced by run {task.runs + 1}."), None)
        await self._add(task, task.latest, task.latest.user, None)
        return None


def _is_done_with(driver: RunDriver, cluster_uid: str) -> bool:
    return driver.run.cluster_uid != cluster_uid or driver.run.phase not in (Phase.INITIALIZING, Phase.RUNNING)
