"""One namespace of a Kubernetes API server. Objects are plain JSON, and every change is guarded by the object's UID."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import aiohttp

from rayplex.backends.kuberay.connection import Connection, NameTaken, error_for
from rayplex.core.errors import ConflictError, NotFoundError, UnavailableError

Object = dict[str, Any]

PAGE = 500
WATCH_S, QUICK_S = 120, 5
_QUICK = {"timeout": aiohttp.ClientTimeout(total=QUICK_S), "patience_s": QUICK_S / 2}
"""For the checks that someone waits for, perhaps holding a lock."""
_STRICT = {"fieldValidation": "Strict"}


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


class Api:
    """Each call is safe to repeat, and is repeated if its answer is lost."""

    def __init__(self, namespace: str, connection: Connection) -> None:
        self.namespace = namespace
        self.connection = connection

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

    async def has(self, kind: Kind, name: str) -> bool:
        """Whoever's it is. This takes no right to `get`."""
        with self._naming_a_missing(kind):
            found = await self._call(
                "GET", self._path(kind), params={"fieldSelector": f"metadata.name={name}"}, **_QUICK
            )
        return bool(found["items"])

    async def watch(self, kind: Kind, version: str, **selectors: str) -> AsyncIterator[tuple[str, Object]]:
        options = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_S)}
        query = {**selectors, **options, "resourceVersion": version}
        # The API server ends a watch in time, so a longer silence is a dead connection. It need not send any bookmark.
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=1.1 * WATCH_S)
        async with self.connection.answer("GET", self._path(kind), params=query, timeout=timeout) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise error_for(event["object"]["code"], event["object"])
                yield event["type"], event["object"]

    async def create(self, kind: Kind, new: Mapping[str, Any]) -> Object:
        """`NameTaken` can also mean that an earlier try has arrived."""
        return await self._post(kind, new, params=_STRICT)

    async def accepts(self, kind: Kind, new: Mapping[str, Any]) -> bool:
        """Makes nothing. False if the name is taken, and raises if anything else is wrong."""
        with contextlib.suppress(NameTaken):
            return bool(await self._post(kind, new, params={**_STRICT, "dryRun": "All"}, **_QUICK))
        return False

    async def patch(self, kind: Kind, old: Object, changes: Mapping[str, Any], if_unchanged: bool = False) -> Object:
        """`changes` has new values by JSON pointer. `if_unchanged` raises `ConflictError` if `old` is out of date."""
        meta = old["metadata"]
        guards = {f"/metadata/{name}": meta[name] for name in ("uid", *["resourceVersion"] * if_unchanged)}
        steps = [{"op": "add", "path": path, "value": value} for path, value in {**changes, **guards}.items()]
        return await self._call(
            "PATCH",
            self._path(kind, meta["name"]),
            params=_STRICT,
            data=json.dumps(steps),
            headers={"content-type": "application/json-patch+json"},
        )

    async def delete(self, kind: Kind, old: Object) -> None:
        """Does nothing if the object has gone, even if another has its name."""
        options = {"preconditions": {"uid": old["metadata"]["uid"]}, "propagationPolicy": "Background"}
        with contextlib.suppress(NotFoundError, ConflictError):
            await self._call("DELETE", self._path(kind, old["metadata"]["name"]), json=options)

    async def log(self, pod: str, container: str, lines: int, size: int, previous: bool) -> str:
        """Its end. Kubernetes' own `limitBytes` would keep the beginning of those lines."""
        query, end = {"container": container, "tailLines": lines, "previous": str(previous).lower()}, b""
        # A kubelet that cannot be reached is a 500, and will not be back soon.
        async with self.connection.answer("GET", f"{self._path(PODS, pod)}/log", 0, params=query) as response:
            async for chunk in response.content.iter_any():
                end = (end + chunk)[-size:]
        return end.decode(errors="replace")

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

    async def _post(self, kind: Kind, new: Mapping[str, Any], **options: Any) -> Object:
        body = {"apiVersion": kind.version, "kind": kind.name, **new}
        with self._naming_a_missing(kind):
            return await self._call("POST", self._path(kind), json=body, **options)

    async def _call(self, method: str, path: str, **options: Any) -> Object:
        async with self.connection.answer(method, path, **options) as response:
            found: Object = await response.json()
            return found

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
