"""HTTP to a Kubernetes API server: with credentials that are kept fresh, and patience for what will pass."""

import asyncio
import contextlib
import io
import random
import re
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
from yarl import URL

from rayplex.backends.kuberay import credentials
from rayplex.backends.kuberay.credentials import Credentials
from rayplex.core.errors import ConflictError, ForbiddenError, NotFoundError, RayplexError, UnavailableError
from rayplex.core.names import invalid

PATIENCE_S, FIRST_PAUSE_S = 10, 0.1
PLUGIN_S = 20
_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
_LONGEST_LINE = 4 * 2**20
"""A watch has an object on each line."""
_TOO_LARGE = re.compile("etcdserver: request is too large|trying to send message larger than max")


class Away(UnavailableError):
    """The API server is down or overloaded. What it was asked may or may not have been done."""


class Expired(UnavailableError):
    """The API server no longer has the history from which a watch or a list was to go on."""


class NameTaken(ConflictError):
    """Unlike other conflicts, this one is no race that another try could win."""


class Connection:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        """With no `kubeconfig`, it uses the credentials of the pod that it runs in."""
        self.context = context
        self._kubeconfig = kubeconfig
        self._loading: asyncio.Task[Credentials] | None = None
        self._session: aiohttp.ClientSession | None = None
        self._reading: set[aiohttp.ClientResponse] = set()

    @property
    def in_cluster(self) -> bool:
        return self._kubeconfig is None

    async def use(self, kubeconfig: str | None, context: str | None) -> None:
        if (kubeconfig, context) != (self._kubeconfig, self.context):
            self._kubeconfig, self.context = kubeconfig, context
            await self.close()

    async def close(self) -> None:
        session, self._session, self._loading = self._session, None, None
        # Closing the session alone would leave whoever reads a stream waiting for ever.
        for response in self._reading:
            response.content.set_exception(aiohttp.ClientConnectionError("the connection was closed"))
        if session:
            await session.close()

    @contextlib.asynccontextmanager
    async def request(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """As an HTTP session's, with our credentials. The path is already escaped."""
        response = await self._send(method, path, **options)
        if response.status == 401 and not isinstance(options.get("data"), io.IOBase):
            response.close()
            response = await self._send(method, path, **options)
        self._reading.add(response)
        try:
            async with response:
                yield response
        finally:
            self._reading.remove(response)

    @contextlib.asynccontextmanager
    async def answer(
        self, method: str, path: str, patience_s: float = PATIENCE_S, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful one, for a request that is safe to repeat. No try begins after `patience_s`."""
        deadline, pause_s, options = time.monotonic() + patience_s, FIRST_PAUSE_S, {"timeout": _TIMEOUT, **options}
        while True:
            is_answered, wait_s = False, pause_s
            try:
                async with self.request(method, path, **options) as response:
                    if is_answered := response.ok:
                        yield response
                        return
                    error = error_for(response.status, await _status_in(response))
                    if (asked := response.headers.get("retry-after", "")).isdecimal():
                        wait_s = max(pause_s, int(asked))
                # Admitting a new object updates its namespace's ResourceQuota, and that can lose a race.
                may_pass = isinstance(error, Away) or (method == "POST" and type(error) is ConflictError)
            except (aiohttp.ClientError, asyncio.TimeoutError) as cause:
                error = Away(f"Kubernetes did not answer: {str(cause) or 'timed out'}")
                # Whoever has the wrong address should hear so at once.
                may_pass = not (is_answered or isinstance(cause, aiohttp.ClientConnectorError))
            if not may_pass or time.monotonic() + wait_s > deadline:
                raise error
            await asyncio.sleep(wait_s + random.uniform(0, FIRST_PAUSE_S))
            pause_s *= 2

    async def _send(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **options: Any
    ) -> aiohttp.ClientResponse:
        loading, ours = await self._credentials()
        if self._session is None:
            # Each cluster, and each running job, holds a stream. A pod's HTTPS_PROXY is not for its own API server.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), trust_env=not self.in_cluster, read_bufsize=_LONGEST_LINE // 2
            )
        url, headers = URL(ours.url + path, encoded=True), {**(headers or {}), **ours.headers}
        try:
            response = await self._session.request(method, url, headers=headers, **ours.options, **options)
        except aiohttp.ClientConnectorError:
            # The files may have a new address or CA by now. A plug-in is too dear to run at each try.
            if not ours.from_plugin:
                self._drop(loading)
            raise
        if response.status == 401:
            self._drop(loading)
        return response

    async def _credentials(self) -> tuple[asyncio.Task[Credentials], Credentials]:
        """However many requests need new ones, they are loaded once."""
        old = self._loading
        if old and old.done() and (old.exception() or old.result().expires <= time.time()):
            self._drop(old)
        self._loading = loading = self._loading or asyncio.create_task(credentials.load(self._kubeconfig, self.context))
        if not loading.done() and not (await asyncio.wait([loading], timeout=PLUGIN_S))[0]:
            raise UnavailableError(
                f"The credential plug-in of the kubeconfig {self._kubeconfig} has not finished within {PLUGIN_S} s. "
                "The server needs one that asks no questions."
            )
        found = loading.result()
        if loading is not self._loading and self._session is None:
            raise aiohttp.ClientConnectionError("the connection was closed")
        self.context = self.context or found.context
        return loading, found

    def _drop(self, loading: asyncio.Task[Credentials]) -> None:
        if self._loading is loading:
            self._loading = None


async def _status_in(response: aiohttp.ClientResponse) -> Mapping[str, Any]:
    """A load balancer or a proxy in front of the API server answers in its own way."""
    with contextlib.suppress(aiohttp.ContentTypeError, ValueError):
        if isinstance(found := await response.json(), dict) and "message" in found:
            return found
    return {"message": f"{response.status} {response.reason}"}


def error_for(code: int, status: Mapping[str, Any]) -> RayplexError:
    """`status` is Kubernetes' Status object."""
    message = str(status.get("message"))
    if code in (400, 413, 422) or _TOO_LARGE.search(message):
        return invalid(f"Kubernetes refuses it: {message}")
    if code == 401:
        return UnavailableError("Kubernetes does not accept the server's credentials.")
    conflict = NameTaken if status.get("reason") == "AlreadyExists" else ConflictError
    kinds = {403: ForbiddenError, 404: NotFoundError, 409: conflict, 410: Expired, 429: Away}
    return kinds.get(code, Away if code >= 500 else UnavailableError)(f"Kubernetes says: {message}")
