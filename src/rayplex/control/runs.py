"""What users do with runs."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from rayplex.control import diagnostics
from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.live_runs import MAX_UNFINISHED, LiveRuns
from rayplex.control.packages import Packages
from rayplex.control.recording import record
from rayplex.control.run_driver import STOPPED, log_folder
from rayplex.control.services import Services
from rayplex.control.tasks import Tasks, digests_of
from rayplex.core import runs
from rayplex.core.access import Role, User
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.idempotency import digest_of
from rayplex.core.jobs import JobStatus
from rayplex.core.names import PRIMARY
from rayplex.core.rayjobs import config
from rayplex.core.runs import Ending, Reason, Run
from rayplex.core.tasks import Task
from rayplex.store import tasks

_KEY_DIGITS = 20
"""The rest of a uid stays random, since the jobs of a deleted task's runs keep names that are made from it."""


class Runs:
    def __init__(
        self, services: Services, clusters: Clusters, packages: Packages, published: Tasks, live: LiveRuns
    ) -> None:
        self._services = services
        self._database = services.database
        self._clusters = clusters
        self._packages = packages
        self._tasks = published
        self._live = live

    async def start(self, user: User, workspace: str, name: str, number: int | None, key: str | None = None) -> Run:
        """`number` is that of a version; the default is the latest. The same `key` again returns the same run."""
        user.require(Role.MEMBER, workspace)
        async with self._tasks.changing(workspace):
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
            if len(self._live.unfinished(workspace, name)) >= MAX_UNFINISHED:
                raise ConflictError(f"The task {name} has {MAX_UNFINISHED} unfinished runs, which is the limit.")
            entry = user.did("task.run", workspace, name, run=task.runs + 1)
            return await self._live.add(task, version, user.name, entry, mark)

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
        return driver.run if (driver := self._live.driver(found[0].uid)) else found[0]

    async def latest_statuses(
        self, user: User, workspace: str, of: Iterable[Task] | None = None
    ) -> dict[str, JobStatus]:
        """By task. The default is all of them."""
        of = self._tasks.all.values() if of is None else of
        names = [each.name for each in of if each.workspace == workspace]
        return {
            run.task: run.status
            for run in await self._database.run(tasks.latest_runs, workspace, names)
            if self._shows(user, run)
        }

    async def owner_of(self, cluster: LiveCluster) -> Run | None:
        """None for an orphan, and for a cluster that is not RayJob-managed."""
        uid = cluster.record.run_uid
        return await self._live.current(uid) if uid and not cluster.is_orphaned else None

    async def wait(self, run: Run, timeout: float) -> Run:
        if driver := self._live.driver(run.uid):
            await driver.changed.until(lambda: driver.run.finished, timeout)
        return await self._live.current(run.uid) or run

    def message(self, run: Run) -> str | None:
        driver = self._live.driver(run.uid)
        if run.ending or run.finished or driver is None:
            return run.ending.message if run.ending else None
        return driver.message()

    async def stop(self, user: User, run: Run) -> Run:
        self.require_control(user, run)
        if driver := self._live.driver(run.uid):
            await driver.stop(STOPPED, user.did("run.stop", run.workspace, run.task, run=run.number))
        return driver.run if driver else run

    async def suspend(self, user: User, run: Run, suspend: bool) -> Run:
        self.require_control(user, run)
        if not run.managed:
            raise ConflictError("Only a run on a RayJob-managed cluster can be suspended.")
        if (driver := self._live.driver(run.uid)) is None or driver.run.finished:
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
        driver = self._live.driver(found.run_uid)
        if driver and driver.run.cluster_uid == found.uid:
            await driver.stop(Ending(Reason.STOPPED, f"Its cluster was cleaned up by {user.name}."), None)
        await self._clusters.discard(found.uid, user.did("cluster.cleanup", found.workspace, found.name))
        if driver and driver.run.cluster_uid == found.uid:
            await driver.change(lambda run: replace(run, cleaned_up=True))

    async def delete_task(self, user: User, workspace: str, name: str) -> None:
        """With its runs and their logs. Clusters that are due for cleanup go now; any others become orphans."""
        async with self._tasks.changing(workspace):
            task = self._tasks.get(user, workspace, name)
            self._tasks.require_control(user, task)
            for check in self._tasks.before_deletion:
                check(workspace, name)
            if unfinished := self._live.unfinished(workspace, name):
                raise ConflictError(f"Run {unfinished[0].run.number} of {name} has not finished. Stop it first.")
            for driver in self._live.of(workspace, name):
                await self._clusters.discard(driver.run.cluster_uid if driver.run.deletions else None)
                await driver.change(lambda run: replace(run, cleaned_up=True))
            uids = await record(self._database, user.did("task.delete", workspace, name), tasks.remove, task)
            del self._tasks.all[workspace, name]
            self._tasks.changed.notify()
            await self._packages.collect({(workspace, each) for each in digests_of(task)})
        for uid in uids:
            await self._services.archive.remove(log_folder(uid))

    async def diagnose(self, user: User, run: Run) -> diagnostics.Diagnostics:
        """Of the cluster of its latest attempt."""
        if run.cluster_uid is None:
            raise NotFoundError(f"Run {run.number} of {run.task} has had no cluster.")
        if not (run.managed or self._clusters.with_uid(run.cluster_uid)):
            user.require(Role.ADMIN, run.workspace)
        return await self._clusters.diagnose(user, run.cluster_uid)

    def _shows(self, user: User, run: Run) -> bool:
        owners = run.user, run.version.user
        return self._tasks.shows_work_on(user, run.workspace, run.version.definition.binding, owners)

    def require_sight(self, user: User, run: Run) -> None:
        if not self._shows(user, run):
            raise NotFoundError(f"The task {run.task} has no run {run.number}.")

    def require_control(self, user: User, run: Run) -> None:
        if user.name != run.user or not user.has(Role.MEMBER, run.workspace):
            self._tasks.require_control(user, self._tasks.all[run.workspace, run.task])
