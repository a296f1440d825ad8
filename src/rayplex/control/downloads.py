"""Signed URLs, by which pods fetch a task's packages with no token."""

import hashlib
import hmac
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from rayplex.backends.kuberay.payload import Payload
from rayplex.control.clock import now_ms
from rayplex.control.services import Services
from rayplex.core import runtime_envs
from rayplex.core.errors import ForbiddenError
from rayplex.core.nodes import LOOPBACK
from rayplex.core.tasks import Version
from rayplex.core.workspaces import KUBERAY, Workspace
from rayplex.store import package_contents

PATH = "/downloads"
NO_DATE = 0


class Downloads:
    def __init__(self, services: Services) -> None:
        self.needed_by: list[Callable[[str, str], bool]] = []
        """Each says whether an owner still needs a digest. A URL ends when none does."""
        self._services = services

    def server_url(self, workspace: Workspace) -> str:
        return (workspace.server_url or self._services.url_for_pods).rstrip("/")

    def notices(self, workspace: Workspace) -> list[str]:
        if workspace.backend != KUBERAY or urlsplit(url := self.server_url(workspace)).hostname != LOOPBACK:
            return []
        remedy = f"`rayplex workspace update {workspace.name} --server-url` sets another"
        return [f"Pods are to fetch the code from {url}, which they cannot reach; {remedy}."]

    async def payload(
        self, workspace: Workspace, owner: str, task: str, user: str, version: Version, until_ms: int
    ) -> Payload:
        def url(name: str, digest: str) -> str:
            signed = f"{owner}/{until_ms}/{digest}/{runtime_envs.delivered_name(name, digest)}"
            return f"{self.server_url(workspace)}{PATH}/{self._signature(signed)}/{signed}"

        definition, author = version.definition, self._services.people.named(version.user)
        urls = {name: url(name, digest) for name, digest in version.packages.items()}
        secrets = await self._services.secrets.values(author, workspace.name, definition.secrets, version.secret_owners)
        return Payload(task, user, runtime_envs.with_uris(definition.job_request().runtime_env, urls), secrets)

    def open(self, signature: str, signed: str) -> Path | Iterator[bytes]:
        if not hmac.compare_digest(signature.encode(errors="replace"), self._signature(signed).encode()):
            raise ForbiddenError("The URL's signature is wrong.")
        owner, until_ms, digest, name = signed.split("/")
        if NO_DATE < int(until_ms) < now_ms() or not any(needs(owner, digest) for needs in self.needed_by):
            raise ForbiddenError("The URL has expired.")
        path = self._services.packages.path(digest)
        # Ray takes the top folder off a zip file that it downloads.
        return package_contents.in_one_folder(path) if name.endswith(".zip") else path

    def _signature(self, signed: str) -> str:
        return hmac.new(self._services.signing_key, signed.encode(errors="replace"), hashlib.sha256).hexdigest()
