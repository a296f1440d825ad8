"""Running published tasks as services."""

import asyncio
import uuid
from dataclasses import replace
from functools import partial

from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.rayservices import RayServices
from rayplex.control import diagnostics
from rayplex.control.clock import now_ms
from rayplex.control.clusters import Clusters
from rayplex.control.desk import METER_EVERY_MS
from rayplex.control.downloads import NO_DATE, Downloads
from rayplex.control.loops import Background
from rayplex.control.packages import Packages
from rayplex.control.recording import record
from rayplex.control.service_usage import ServiceUsage
from rayplex.control.services import Services
from rayplex.control.tasks import Tasks
from rayplex.control.workspaces import Workspaces
from rayplex.core import serving
from rayplex.core.access import Role, User
from rayplex.core.audit_log import Entry
from rayplex.core.errors import ConflictError, NotFoundError, RayplexError
from rayplex.core.serving import Service, ServiceHealth
from rayplex.core.tasks import Task
from rayplex.signals import Signal
from rayplex.store import serving as stored

RETRY_S = 2.0

Key = tuple[str, str]
"""A workspace and a task."""


class Serving:
    def __init__(
        self,
        services: Services,
        workspaces: Workspaces,
        clusters: Clusters,
        packages: Packages,
        tasks: Tasks,
        downloads: Downloads,
    ) -> None:
        self._database = services.database
        self._workspaces = workspaces
        self._clusters = clusters
        self._tasks = tasks
        self._downloads = downloads
        self._all: dict[Key, Service] = {}
        self._problems: dict[Key, str] = {}
        self._background = Background()
        packages.needed_by.append(lambda: (digest for each in self._all.values() for digest in each.digests))
        downloads.needed_by.append(
            lambda owner, digest: any(each.uid == owner and digest in each.digests for each in self._all.values())
        )
        clusters.others.append(lambda name: {each.uid: each.resources for each in self._in(name)})
        tasks.before_deletion.append(self._require_none)

    async def open(self) -> None:
        for service in await self._database.run(stored.load_all):
            self._put(service)

    async def close(self) -> None:
        await self._background.close()

    def visible(self, user: User, workspace: str) -> list[Service]:
        return self._in(self._workspaces.get(workspace, user).name)

    def get(self, user: User, workspace: str, task: str) -> Service:
        self._workspaces.get(workspace, user)
        if (found := self._all.get((workspace, task))) is None:
            raise NotFoundError(f"The task {task} has no service. `rayplex service deploy {task}` starts one.")
        return found

    def has(self, task: Task) -> bool:
        return (task.workspace, task.name) in self._all

    def require_control(self, user: User, task: Task) -> None:
        self._tasks.require_control(user, task)
        if not self._clusters.is_on_kubernetes(task.workspace):
            raise ConflictError(f"A service is a RayService, and the workspace {task.workspace} is not on Kubernetes.")
        if self.has(task) and self._all[task.workspace, task.name].removing:
            raise ConflictError(f"The service of {task.name} is being deleted.")

    def health(self, service: Service) -> ServiceHealth:
        found = self._backend(service).health(service)
        return replace(found, message=self._problems.get((service.workspace, service.task), found.message))

    async def diagnose(self, service: Service) -> diagnostics.Diagnostics:
        return diagnostics.of([], await self._backend(service).logs(service))

    async def deploy(
        self, user: User, workspace: str, name: str, number: int | None, import_path: str | None, prefix: str | None
    ) -> Service:
        """Of the task's version `number`, or its latest. What is None stays as it was deployed before."""
        user.require(Role.MEMBER, workspace)
        async with self._workspaces.changing(workspace), self._tasks.changing(workspace):
            task, old = self._tasks.get(user, workspace, name), self._all.get((workspace, name))
            self.require_control(user, task)
            new = serving.deployed(old, uuid.uuid4().hex, task, number, import_path, prefix, user.name, now_ms())
            new = replace(new, resources=self._clusters.within_quotas(workspace, new.uid, new.resources, managed=True))
            await self._backend(new).check(new, await self._payload(new))
            return await self._save(new, user.did("service.deploy", workspace, name, version=new.version.number))

    async def remove(self, user: User, workspace: str, name: str) -> None:
        user.require(Role.MEMBER, workspace)
        async with self._tasks.changing(workspace):
            self._tasks.require_control(user, self._tasks.get(user, workspace, name))
            service = replace(self.get(user, workspace, name), removing=True)
            await self._save(service, user.did("service.delete", workspace, name))

    def _in(self, workspace: str) -> list[Service]:
        return [self._all[key] for key in sorted(self._all) if key[0] == workspace]

    def _require_none(self, workspace: str, task: str) -> None:
        if (workspace, task) in self._all:
            raise ConflictError(f"The task {task} runs as a service. `rayplex service delete {task}` ends that.")

    def _backend(self, service: Service) -> RayServices:
        return self._workspaces.kubernetes(service.workspace).rayservices

    def _signal(self, service: Service) -> Signal:
        return self._workspaces.kubernetes(service.workspace).namespace.signal(service.uid)

    async def _payload(self, service: Service) -> Payload:
        """A URL with a date would have to be replaced, and that would restart the application."""
        workspace = self._workspaces.get(service.workspace)
        return await self._downloads.payload(
            workspace, service.uid, service.task, service.user, service.version, NO_DATE
        )

    async def _save(self, service: Service, entry: Entry) -> Service:
        await record(self._database, entry, stored.put, service)
        self._put(service)
        return service

    def _put(self, service: Service) -> None:
        if (key := (service.workspace, service.task)) not in self._all:
            self._background.persist(partial(self._reconcile, key))
        self._all[key] = service
        self._signal(service).notify()

    async def _reconcile(self, key: Key) -> None:
        backend, signal = self._backend(self._all[key]), self._signal(self._all[key])
        usage = ServiceUsage(self._database)

        def is_due() -> bool:
            backend.note_status(service := self._all[key])
            usage.note(service, backend.workers(service))
            return service.removing or backend.is_behind(service) or bool(backend.spent_secrets(service))

        while True:
            await signal.until(is_due, METER_EVERY_MS / 1000)
            try:
                await usage.store(self._all[key])
                if (service := self._all[key]).removing:
                    await backend.remove(service)
                    break
                if backend.is_behind(service):
                    await backend.apply(service, await self._payload(service))
                await backend.remove_spent_secrets(service)
                self._problems.pop(key, None)
            except RayplexError as error:
                self._problems[key] = str(error)
                await asyncio.sleep(RETRY_S)
        await self._database.run(stored.remove, service)
        del self._all[key]
        self._problems.pop(key, None)
