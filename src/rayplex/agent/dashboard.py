"""The head's dashboard, which has Ray's own Jobs API."""

import os
import re
from collections.abc import AsyncIterable, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from aiohttp import web
from yarl import URL

from rayplex.core.errors import InvalidError, UnavailableError

RELAYED_STATUS = "x-dashboard-status"
_REFUSAL = re.compile(r"status code 4\d\d|HTTPRequestEntityTooLarge")
"""The dashboard answers 500 when its job agent refuses a request, or when a body is too large for either."""


class Dashboard:
    def __init__(self, address: str) -> None:
        token = os.environ.get("RAY_AUTH_TOKEN")
        headers = {"authorization": f"Bearer {token}"} if token else {}
        self._http = aiohttp.ClientSession(
            f"http://{address}", headers=headers, connector=aiohttp.TCPConnector(limit=0)
        )

    async def close(self) -> None:
        await self._http.close()

    async def has_package(self, name: str) -> bool:
        """Asking also keeps the package for ten more minutes."""
        return await self._request("GET", f"/api/packages/gcs/{quote(name)}") != 404

    async def put_package(self, name: str, content: bytes | AsyncIterable[bytes]) -> None:
        await self._request("PUT", f"/api/packages/gcs/{quote(name)}", data=content)

    async def submit(self, request: Mapping[str, Any]) -> None:
        await self._request("POST", "/api/jobs/", json=request)

    async def stop(self, submission_id: str) -> None:
        await self._request("POST", f"/api/jobs/{quote(submission_id)}/stop")

    async def relay(self, request: web.Request) -> web.StreamResponse:
        """A GET, as it streams. The messages of a job's log socket come as a plain body."""
        url, response = URL(request.raw_path.removeprefix("/dashboard"), encoded=True), web.StreamResponse()
        try:
            if url.path.endswith("/logs/tail"):
                async with self._http.ws_connect(url) as socket:
                    await response.prepare(request)
                    async for message in socket:
                        await response.write(str(message.data).encode())
            else:
                async with self._http.get(url, allow_redirects=False, timeout=aiohttp.ClientTimeout()) as answer:
                    response.headers["content-type"] = answer.headers.get("content-type", "text/plain")
                    response.headers[RELAYED_STATUS] = str(answer.status)
                    await response.prepare(request)
                    async for chunk in answer.content.iter_any():
                        await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError) as error:
            if not response.prepared:
                raise UnavailableError(f"Ray's dashboard did not answer: {error}") from error
        return response

    async def _request(self, method: str, path: str, **options: Any) -> int:
        try:
            async with self._http.request(method, path, **options) as response:
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UnavailableError(f"Ray's dashboard did not answer: {error}") from error
        if response.ok or response.status == 404:
            return response.status
        # The body is a traceback, and may be one inside another; the cause is on its last line.
        cause = text.strip().rstrip(".").strip().rpartition("\n")[2]
        refused = response.status < 500 or _REFUSAL.search(text)
        raise (InvalidError if refused else UnavailableError)(f"Ray refused the request: {cause}")
