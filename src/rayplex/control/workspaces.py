"""Workspaces."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Collection, Coroutine, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rayplex.backends.kuberay.backend import KubeRay, check
from rayplex.control.locks import Locks
from rayplex.control.loops import Background
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.core.access import Role, User
from rayplex.core.errors import ConflictError, NotFoundError, RayplexError
from rayplex.core.names import invalid
from rayplex.core.workspaces import KUBERAY, Workspace
from rayplex.store import accounts

Upkeep = Callable[[KubeRay], Coroutine[None, None, None]]


class Workspaces:
    def __init__(self, services: Services, backends: Collection[str]) -> None:
        self.changing = Locks()
        """By name. Held while one gets or loses a cluster or task, so that quotas and emptiness can be relied on."""
        self.contents: list[Callable[[str], list[str]]] = []
        """Each names some of what a workspace has."""
        self._database = services.database
        self._people = services.people
        self._backends = [*backends, KUBERAY]
        self._key = services.signing_key
        self._kubernetes: dict[str, KubeRay] = {}
        self._upkeep: Upkeep | None = None
        self._upkeeping: dict[str, asyncio.Task[None]] = {}
        self._background = Background()
        self._all: dict[str, Workspace] = {}

    async def load(self) -> None:
        self._all = await self._database.run(accounts.workspaces)
        for each in self._all.values():
            self._connect(each)

    def keep_up_with(self, upkeep: Upkeep) -> None:
        """It runs for each workspace on Kubernetes, for as long as that exists."""
        self._upkeep = upkeep
        for each in self._all.values():
            self._connect(each)

    async def put_default_in(self, namespace: str) -> None:
        """Unless it is on Kubernetes already, or has something. What is wrong shows when it is used."""
        old = self._all[name := accounts.DEFAULT_WORKSPACE]
        if old.backend != KUBERAY and not any(named(name) for named in self.contents):
            new = old.amended({"backend": KUBERAY, "namespace": namespace, "id": _new_id(name)})
            await self._database.run(accounts.put_workspace, new)
            self._all[name] = new

    async def close(self) -> None:
        await self._background.close()
        await asyncio.gather(*(each.namespace.close() for each in self._kubernetes.values()))

    def kubernetes(self, name: str) -> KubeRay:
        return self._kubernetes[name]

    def visible(self, user: User) -> list[Workspace]:
        return [self._all[name] for name in sorted(self._all) if user.has(Role.VIEWER, name)]

    def get(self, name: str, user: User | None = None) -> Workspace:
        if user:
            user.require(Role.VIEWER, name)
        if name not in self._all:
            raise NotFoundError(f"The workspace {name} does not exist.")
        return self._all[name]

    async def create(self, user: User, name: str, settings: Mapping[str, Any]) -> Workspace:
        user.require_server_admin()
        async with self.changing(name):
            new = Workspace(name).amended(settings)
            if new.backend not in self._backends:
                raise invalid(f"the backend must be {' or '.join(self._backends)}, not {new.backend[:100]!r}.")
            if name in self._all:
                raise ConflictError(f"The workspace {name} already exists.")
            if new.backend == KUBERAY:
                new = await _checked(replace(new, id=_new_id(name)))
            await record(
                self._database, user.did("workspace.create", name, name, **settings), accounts.put_workspace, new
            )
            self._all[name] = new
            self._connect(new)
        return new

    async def update(self, user: User, name: str, settings: Mapping[str, Any]) -> Workspace:
        """Clusters that run go on as they are."""
        if all(each.endswith("_image") for each in settings):
            user.require(Role.ADMIN, name)
        else:
            user.require_server_admin()
        async with self.changing(name):
            new = self.get(name).amended(settings)
            if new.backend == KUBERAY and settings.keys() & {"kubeconfig", "kube_context", "pod_settings"}:
                is_moving = "kubeconfig" in settings and "kube_context" not in settings
                new = await _checked(replace(new, kube_context=None) if is_moving else new)
            await record(
                self._database, user.did("workspace.update", name, name, to=settings), accounts.put_workspace, new
            )
            self._all[name] = new
            if name in self._kubernetes:
                await self._kubernetes[name].namespace.follow(new)
        return new

    async def remove(self, user: User, name: str) -> None:
        """Its roles, secrets and packages go with it."""
        async with self.changing(name):
            self.require_removable(user, name)
            await self._people.store(user.did("workspace.delete", name, name), accounts.drop_workspace, name)
            del self._all[name]
            if kubernetes := self._kubernetes.pop(name, None):
                self._upkeeping.pop(name).cancel()
                with contextlib.suppress(RayplexError):
                    await kubernetes.rayjobs.prune({})
                await kubernetes.namespace.close()

    def require_removable(self, user: User, name: str) -> None:
        user.require_server_admin()
        if self.get(name).name == accounts.DEFAULT_WORKSPACE:
            raise ConflictError("The default workspace cannot be deleted.")
        if left := [each for named in self.contents for each in named(name)]:
            raise ConflictError(f"The workspace {name} still has {', '.join(left[:10])}. Delete those first.")

    def _connect(self, workspace: Workspace) -> None:
        if workspace.backend != KUBERAY:
            return
        if (name := workspace.name) not in self._kubernetes:
            self._kubernetes[name] = KubeRay(workspace, self._key)
        if self._upkeep:
            self._upkeeping[name] = self._background.persist(partial(self._upkeep, self._kubernetes[name]))


def _new_id(name: str) -> str:
    return f"{name}-{secrets.token_hex(4)}"


async def _checked(workspace: Workspace) -> Workspace:
    """It keeps the context that it has now, since the file's current one may later be another Kubernetes cluster."""
    return replace(workspace, kube_context=await check(workspace))
