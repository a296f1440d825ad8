"""HTTP to a process in a Ray cluster, directly or through Kubernetes' proxy."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from rayplex.backends.contract import Relayed
from rayplex.core.clusters import AgentAddress
from rayplex.core.errors import InvalidError, UnavailableError, error_for_status

SILENCE_LIMIT_S = 60
"""The agent's streams carry a heartbeat every few seconds, so one that is silent this long has gone."""
PATIENT = aiohttp.ClientTimeout(sock_connect=10)
TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=SILENCE_LIMIT_S)

Answer = tuple[int, str, AsyncIterator[bytes]]
"""A status, a content type and a body."""


class Link:
    def __init__(self, address: AgentAddress, peer: str, headers: Mapping[str, str]) -> None:
        """`peer` is what messages call the other end."""
        self._address, self._peer, self._closed = address, peer, False
        self._reading: set[aiohttp.ClientResponse] = set()
        if isinstance(address, Relayed):
            self._session, self._send, token_header = None, address.request, "x-ray-authorization"
        else:
            # Each running job holds a stream.
            self._session = session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, ssl=_tls(address)))
            self._send = lambda method, url, **options: session.request(method, URL(url, encoded=True), **options)
            token_header = "authorization"
        self._headers = {**headers, token_header: f"Bearer {address.token}"}

    async def close(self) -> None:
        self._closed = True
        # Closing the session alone would leave whoever reads a stream waiting for ever.
        for response in self._reading:
            response.content.set_exception(aiohttp.ClientConnectionError("the link was closed"))
        if self._session:
            await self._session.close()

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        async with self._request(method, path, **options) as response:
            return await response.json()

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, any_status: bool = False, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The path is already escaped."""
        if self._closed:
            raise UnavailableError(f"The link to {self._peer} has been closed.")
        options = {"headers": self._headers, "timeout": TIMEOUT, "allow_redirects": False, **options}
        try:
            async with self._send(method, self._address.url + path, **options) as response:
                if not (response.ok or any_status):
                    await self._raise_for(response)
                self._check(response)
                self._reading.add(response)
                try:
                    yield response
                finally:
                    self._reading.remove(response)
        except (aiohttp.ClientError, asyncio.TimeoutError) as error:
            cause = str(error) or type(error).__name__
            raise UnavailableError(f"{self._peer.capitalize()} did not answer: {cause}") from error

    def _check(self, response: aiohttp.ClientResponse) -> None:
        """Raises if the other end is not one to talk to."""

    async def _raise_for(self, response: aiohttp.ClientResponse) -> None:
        # Only Kubernetes refuses in JSON, and its 403 or 404 says nothing about the request that it was to pass on.
        if isinstance(self._address, Relayed) and response.content_type == "application/json":
            raise UnavailableError(f"Kubernetes did not reach {self._peer}: {(await response.json()).get('message')}")
        if response.status == 401:
            raise UnavailableError(f"{self._peer.capitalize()} refused the token.")
        raise error_for_status(response.status)(await response.text())


def _tls(address: AgentAddress) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cadata=address.ca_certificate) if address.ca_certificate else True
    except (ssl.SSLError, TypeError) as error:
        raise InvalidError("The CA certificate is not in PEM form.") from error
