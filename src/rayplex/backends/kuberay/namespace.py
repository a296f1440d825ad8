"""What one workspace has in its Kubernetes namespace, as the watches show it."""

import asyncio
import base64
import contextlib
import secrets
from collections.abc import Callable, Mapping
from weakref import WeakValueDictionary

from rayplex.backends.contract import Relayed
from rayplex.backends.kuberay import diagnosis, status
from rayplex.backends.kuberay.api import CLUSTERS, JOBS, PODS, QUICK_S, SECRETS, SERVICES, Api, Object
from rayplex.backends.kuberay.connection import Away, Connection, NameTaken
from rayplex.backends.kuberay.mirror import OWNER_LABEL, WORKSPACE_LABEL, Mirror, owner_of
from rayplex.backends.kuberay.templates import AGENT_TOKEN, RAY_TOKEN, secret_name
from rayplex.core.clusters import AgentAddress
from rayplex.core.errors import UnavailableError
from rayplex.core.workspaces import Workspace
from rayplex.signals import Signal

SYNC_TIMEOUT_S = 20
_REMEMBERED_PROBLEMS = 1000


def api_of(workspace: Workspace) -> Api:
    return Api(str(workspace.namespace), Connection(workspace.kubeconfig, workspace.kube_context))


class Namespace:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.api = api_of(workspace)
        self.changed = Signal()
        """Of anything but a pod."""
        self.clusters, self.jobs, self.services = (
            Mirror(self.api, kind, workspace.id, self._note) for kind in (CLUSTERS, JOBS, SERVICES)
        )
        self.pods = Mirror(self.api, PODS, workspace.id, self._tell_owner)
        self.pods.on_removal = self._remember_problem
        self._mirrors = (self.clusters, self.jobs, self.services, self.pods)
        self._signals: WeakValueDictionary[str, Signal] = WeakValueDictionary()
        self._past_problems: dict[str, diagnosis.Problem] = {}
        self._watching = [asyncio.create_task(each.run()) for each in self._mirrors]

    async def close(self) -> None:
        for task in self._watching:
            task.cancel()
        await asyncio.gather(*self._watching, return_exceptions=True)
        await self.api.connection.close()

    async def follow(self, workspace: Workspace) -> None:
        self.workspace = workspace
        await self.api.connection.use(workspace.kubeconfig, workspace.kube_context)

    @property
    def synced(self) -> bool:
        return all(each.synced for each in self._mirrors)

    @property
    def problem(self) -> str | None:
        """Why what it shows may be out of date."""
        waiting = None if self.synced else "Kubernetes has not answered yet."
        return next((each.problem for each in self._mirrors if each.problem), waiting)

    async def require_synced(self, owner: str) -> None:
        """Then it shows all that we have made for the owner."""
        if not await self.changed.until(lambda: self.synced, SYNC_TIMEOUT_S):
            raise Away(str(self.problem))
        for each in self._mirrors:
            await each.catch_up(owner)

    async def require_reachable(self) -> None:
        """For a caller that holds a lock, and so must not wait for an API server that is known to be away."""
        await self.changed.until(lambda: self.synced or any(each.problem for each in self._mirrors), QUICK_S)
        if self.problem:
            raise UnavailableError(self.problem)

    def signal(self, owner: str) -> Signal:
        """Notified when any of the owner's objects has changed."""
        return self._signals.setdefault(owner, Signal())

    async def until(self, owner: str, condition: Callable[[], object], timeout: float | None = None) -> bool:
        return await self.signal(owner).until(lambda: self.synced and condition(), timeout)

    def labels(self, owner: str) -> dict[str, str]:
        return {WORKSPACE_LABEL: self.workspace.id, OWNER_LABEL: owner, "app.kubernetes.io/managed-by": "rayplex"}

    def head(self, owner: str) -> Object | None:
        """The pod, while Ray's container in it runs."""
        return next((each for each in reversed(self.pods.of(owner)) if status.is_running_head(each)), None)

    def problems(self, owner: str, with_past: bool = False) -> list[diagnosis.Problem]:
        found = diagnosis.problems(self.clusters.one_of(owner), self.pods.of(owner))
        past = self._past_problems.get(owner) if with_past else None
        return [*found, past] if past and past not in found else found

    def hopeless_problem(self, owner: str, with_past: bool = False) -> str | None:
        return next((each.text for each in self.problems(owner, with_past) if each.hopeless), None)

    def forget_problems(self, owner: str) -> None:
        self._past_problems.pop(owner, None)

    async def address(self, pod: Object, port: int, key: str) -> AgentAddress:
        """Of a port of a pod, with the token that is under `key` in its owner's Secret."""
        secret = await self.api.get(SECRETS, name := secret_name(owner_of(pod)))
        if secret is None:
            raise UnavailableError(f"The Secret {name} has been deleted. Stop the cluster and start it again.")
        token, ip = base64.b64decode(secret["data"][key]).decode(), pod["status"]["podIP"]
        if self.api.connection.in_cluster:
            return AgentAddress(f"http://{f'[{ip}]' if ':' in ip else ip}:{port}", token)
        return Relayed(self.api.proxy_path(pod["metadata"]["name"], port), token, request=self.api.connection.request)

    async def add_secret(self, owner: str, entries: Mapping[str, bytes]) -> None:
        """With new tokens, unless the owner has one."""
        tokens = {key: secrets.token_hex(32).encode() for key in (RAY_TOKEN, AGENT_TOKEN)}
        await self.put_secret({"name": secret_name(owner), "labels": self.labels(owner)}, {**tokens, **entries})

    async def put_secret(self, metadata: Object, entries: Mapping[str, bytes]) -> None:
        data = {key: base64.b64encode(value).decode() for key, value in entries.items()}
        with contextlib.suppress(NameTaken):
            await self.api.create(SECRETS, {"metadata": metadata, "data": data})

    async def remove_secret(self, owner: str, name: str | None = None) -> None:
        secret = await self.api.get(SECRETS, name or secret_name(owner))
        if secret and secret["metadata"].get("labels", {}).get(OWNER_LABEL) == owner:
            await self.api.delete(SECRETS, secret)

    def _note(self, owner: str | None) -> None:
        self.changed.notify()
        self._tell_owner(owner)

    def _tell_owner(self, owner: str | None) -> None:
        if owner is None:
            self.changed.notify()
        for signal in list(self._signals.values()) if owner is None else [self._signals.get(owner)]:
            if signal:
                signal.notify()

    def _remember_problem(self, pod: Object) -> None:
        """The operator deletes a pod that has failed within seconds."""
        if found := [each for each in diagnosis.problems(None, [pod]) if each.lasting]:
            self._past_problems[owner_of(pod)] = found[0]
            if len(self._past_problems) > _REMEMBERED_PROBLEMS:
                del self._past_problems[next(iter(self._past_problems))]
