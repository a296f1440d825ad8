"""One namespace of a Kubernetes API server. Objects are plain JSON, and every change is guarded by the object's UID."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from rayplex.core.errors import ConflictError, ForbiddenError, NotFoundError, RayplexError, UnavailableError
from rayplex.core.names import invalid

Object = dict[str, Any]

PAGE = 500
WATCH_S, DRY_RUN_S = 300, 5
_CALL = aiohttp.ClientTimeout(total=30, sock_connect=10)
_DRY_RUN = aiohttp.ClientTimeout(total=DRY_RUN_S)
# The API server ends a watch in time, so a longer silence is a dead connection. It need not send any bookmark.
_WATCH = aiohttp.ClientTimeout(sock_connect=10, sock_read=WATCH_S + 30)


class Kind(NamedTuple):
    plural: str
    name: str
    group: str = ""

    @property
    def version(self) -> str:
        return f"{self.group}/v1".lstrip("/")


CLUSTERS = Kind("rayclusters", "RayCluster", "ray.io")
JOBS = Kind("rayjobs", "RayJob", "ray.io")
SERVICES = Kind("rayservices", "RayService", "ray.io")
PODS, EVENTS, SECRETS = Kind("pods", "Pod"), Kind("events", "Event"), Kind("secrets", "Secret")


class Expired(UnavailableError):
    """The API server no longer has the history from which a watch or a list was to go on."""


class Api:
    def __init__(self, namespace: str, kubeconfig: str | None, context: str | None) -> None:
        """With no `kubeconfig`, it uses the credentials of the pod that it runs in."""
        self.namespace = namespace
        self.context = context
        self._kubeconfig = kubeconfig
        self._client: Any = None
        self._connecting = asyncio.Lock()
        self._reading: set[aiohttp.ClientResponse] = set()

    @property
    def in_cluster(self) -> bool:
        return self._kubeconfig is None

    async def use(self, kubeconfig: str | None, context: str | None) -> None:
        if (kubeconfig, context) != (self._kubeconfig, self.context):
            self._kubeconfig, self.context = kubeconfig, context
            await self.close()

    async def close(self) -> None:
        client, self._client = self._client, None
        # Closing the session alone would leave whoever reads a stream waiting for ever.
        for response in self._reading:
            response.content.set_exception(aiohttp.ClientConnectionError("the connection was closed"))
        if client:
            await client.close()

    async def get(self, kind: Kind, name: str) -> Object | None:
        with contextlib.suppress(NotFoundError):
            return await self._call("GET", self._path(kind, name))
        return None

    async def list_all(self, kind: Kind, **selectors: str) -> tuple[list[Object], str]:
        """Also returns the version from which to watch."""
        found, after = list[Object](), dict[str, str]()
        while True:
            with self._naming_a_missing(kind):
                page = await self._call("GET", self._path(kind), params={**selectors, **after, "limit": PAGE})
            found += page["items"]
            if not page["metadata"].get("continue"):
                return found, page["metadata"]["resourceVersion"]
            after = {"continue": page["metadata"]["continue"]}

    async def watch(self, kind: Kind, version: str, **selectors: str) -> AsyncIterator[tuple[str, Object]]:
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_S)}
        query = {**selectors, **options, "resourceVersion": version}
        async with self._checked("GET", self._path(kind), params=query, timeout=_WATCH) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise _error(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    async def create(self, kind: Kind, new: Mapping[str, Any], dry_run: bool = False) -> Object:
        query = {"fieldValidation": "Strict", **({"dryRun": "All"} if dry_run else {})}
        body = {"apiVersion": kind.version, "kind": kind.name, **new}
        with self._naming_a_missing(kind):
            return await self._call(
                "POST", self._path(kind), params=query, json=body, **({"timeout": _DRY_RUN} if dry_run else {})
            )

    async def patch(self, kind: Kind, old: Object, changes: Mapping[str, Any], if_unchanged: bool = False) -> Object:
        """`changes` has new values by JSON pointer. `if_unchanged` raises `ConflictError` if `old` is out of date."""
        meta = old["metadata"]
        guards = {f"/metadata/{name}": meta[name] for name in ("uid", *["resourceVersion"] * if_unchanged)}
        steps = [{"op": "add", "path": path, "value": value} for path, value in {**changes, **guards}.items()]
        return await self._call(
            "PATCH",
            self._path(kind, meta["name"]),
            params={"fieldValidation": "Strict"},
            data=json.dumps(steps),
            headers={"content-type": "application/json-patch+json"},
        )

    async def delete(self, kind: Kind, old: Object) -> None:
        """Does nothing if the object has gone, even if another has its name."""
        options = {"preconditions": {"uid": old["metadata"]["uid"]}, "propagationPolicy": "Background"}
        with contextlib.suppress(NotFoundError, ConflictError):
            await self._call("DELETE", self._path(kind, old["metadata"]["name"]), json=options)

    async def log(self, pod: str, container: str, lines: int, previous: bool) -> str:
        query = {"container": container, "tailLines": lines, "previous": str(previous).lower(), "limitBytes": 2**20}
        async with self._checked("GET", f"{self._path(PODS, pod)}/log", params=query, timeout=_CALL) as response:
            return await response.text(errors="replace")

    async def denied(self, wanted: Mapping[str, Sequence[str]]) -> list[str]:
        """Those of the verbs, by `resource[.group][/subresource]`, that our credentials lack in the namespace."""

        async def allowed(what: str, verb: str) -> bool:
            name, _, subresource = what.partition("/")
            resource, _, group = name.partition(".")
            about = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
            review = {"spec": {"resourceAttributes": {**about, "namespace": self.namespace}}}
            answer = await self._call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", json=review)
            return bool(answer["status"]["allowed"])

        asked = [(what, verb) for what, verbs in wanted.items() for verb in verbs]
        answers = await asyncio.gather(*(allowed(*each) for each in asked))
        return [f"{verb} {what}" for (what, verb), answer in zip(asked, answers, strict=True) if not answer]

    def proxy_path(self, pod: str, port: int) -> str:
        return f"{self._path(PODS, f'{pod}:{port}')}/proxy"

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """As an HTTP session's, with our credentials. The path is already escaped."""
        client = await self._connect()
        settings, token = client.configuration, await client.configuration.get_api_key_with_prefix("BearerToken")
        async with client.rest_client.pool_manager.request(
            method,
            URL(settings.host.rstrip("/") + path, encoded=True),
            headers={**(headers or {}), **({"authorization": token} if token else {})},
            proxy=settings.proxy,
            server_hostname=settings.tls_server_name,
            **options,
        ) as response:
            if response.status == 401:
                # The token of a credential plug-in has a short life.
                await self._load(settings)
            self._reading.add(response)
            try:
                yield response
            finally:
                self._reading.remove(response)

    @contextlib.asynccontextmanager
    async def _checked(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            for tries_left in (1, 0):
                async with self.request(method, path, **options) as response:
                    if response.ok:
                        yield response
                        return
                    if not (response.status == 401 and tries_left):
                        raise _error(response.status, await message_in(response))
        except (aiohttp.ClientError, asyncio.TimeoutError) as error:
            raise UnavailableError(f"Kubernetes did not answer: {str(error) or 'timed out'}") from error

    async def _call(self, method: str, path: str, **options: Any) -> Object:
        async with self._checked(method, path, **{"timeout": _CALL, **options}) as response:
            found: Object = await response.json()
            return found

    async def _connect(self) -> Any:
        async with self._connecting:
            if self._client is None:
                # It takes half a second, in which the server would answer nobody.
                library = await asyncio.to_thread(import_module, "kubernetes_asyncio.client")
                settings = library.Configuration()
                # Each cluster, and each running job, holds a stream.
                settings.connection_pool_maxsize = 0
                await self._load(settings)
                self._client = library.ApiClient(settings)
        return self._client

    async def _load(self, settings: Any) -> None:
        from kubernetes_asyncio import config

        try:
            if self._kubeconfig is None:
                config.load_incluster_config(settings)
            else:
                # The library takes a missing file for an empty one.
                Path(self._kubeconfig).stat()
                loader = await config.load_kube_config(self._kubeconfig, self.context, settings, persist_config=False)
                self.context = loader.current_context["name"]  # type: ignore[index]
        except Exception as error:
            # Reading a kubeconfig can fail in any way, and the text of a parser's error quotes the file.
            cause = error if isinstance(error, config.ConfigException | OSError) else "it is not valid YAML."
            if self._kubeconfig is None:
                raise UnavailableError(f"The server is not in a pod, so it needs a kubeconfig: {cause}") from None
            raise UnavailableError(f"The server cannot use the kubeconfig {self._kubeconfig}: {cause}") from None

    def _path(self, kind: Kind, name: str = "") -> str:
        root = f"/apis/{kind.version}" if kind.group else "/api/v1"
        return f"{root}/namespaces/{self.namespace}/{kind.plural}/{name}".rstrip("/")

    @contextlib.contextmanager
    def _naming_a_missing(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except NotFoundError as error:
            if "namespaces" in str(error):
                raise UnavailableError(f"Kubernetes has no namespace {self.namespace}.") from error
            raise UnavailableError(
                f"Kubernetes lacks the CRD {kind.plural}.{kind.group}. Install KubeRay 1.6 or newer."
            ) from error


async def message_in(response: aiohttp.ClientResponse) -> str:
    is_status = response.content_type == "application/json"
    return str((await response.json()).get("message") if is_status else (await response.text()).strip())


def _error(status: int, message: str) -> RayplexError:
    if status in (400, 413, 422):
        return invalid(f"Kubernetes refuses it: {message}")
    if status == 401:
        return UnavailableError("Kubernetes does not accept the server's credentials.")
    kinds = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError, 410: Expired}
    return kinds.get(status, UnavailableError)(f"Kubernetes says: {message}")
