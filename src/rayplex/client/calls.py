"""What every group of the client's calls has: the way to one cluster."""

import codecs
import copy
import time
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeVar

from rayplex.client.address import DEFAULT, Address, escape, find_address, find_token, is_own_server
from rayplex.client.transport import Transport, may_have_arrived
from rayplex.core.errors import InvalidError, NotFoundError, UnavailableError

RECONNECT_FOR_S = 30
"""How long following a log or waiting for an end waits for a server that has gone away to come back."""
_LONG_POLL_S = 30


_C = TypeVar("_C", bound="Calls")


class Calls:
    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        workspace: str | None = None,
        cluster: str | None = None,
        timeout: float = 30,
        headers: Mapping[str, str] | None = None,
        verify: bool | str = True,
    ) -> None:
        found = find_address(address)
        self.address = Address(
            found.server,
            workspace or found.workspace or DEFAULT,
            cluster or found.cluster or DEFAULT,
            found.virtual_cluster_id,
        )
        token = token or find_token(found.server)
        all_headers = {name.lower(): value for name, value in (headers or {}).items()}
        if token:
            all_headers["x-ray-authorization" if "authorization" in all_headers else "authorization"] = (
                f"Bearer {token}"
            )
        # The home's own server is on this machine, whatever name its certificate has.
        self._http = Transport(found.server, all_headers, False if is_own_server(found.server) else verify, timeout)
        self._aim(self.address)

    def of_cluster(self: _C, name: str, workspace: str | None = None) -> _C:
        """A client like this one, for another cluster."""
        other = copy.copy(self)
        other._aim(Address(self.address.server, workspace or self.address.workspace, name))
        return other

    def _aim(self, address: Address) -> None:
        self.address = address
        for name in (address.workspace or "", address.cluster or ""):
            if "/" in name or name in (".", ".."):
                raise InvalidError(
                    f"{name!r} is not the name of a workspace or cluster: use lowercase letters, digits and hyphens."
                )
        self._workspace = f"/workspaces/{escape(address.workspace or DEFAULT)}"
        self._cluster = f"{self._workspace}/clusters/{escape(address.cluster or DEFAULT)}"

    def _until_ended(self, path: str, end_field: str, timeout: float | None) -> Any:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        give_up_at = None
        while True:
            wait = round(max(0.0, min(_LONG_POLL_S, deadline - time.monotonic())), 3)
            try:
                found, give_up_at = self._http.call("GET", path, query={"wait": wait}, patience=wait), 0.0
            except UnavailableError as error:
                # A server that was never reached is not waited for.
                if give_up_at is None and not may_have_arrived(error):
                    raise
                give_up_at = give_up_at or min(time.monotonic() + RECONNECT_FOR_S, deadline)
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.2)
                continue
            if found[end_field] is not None:
                return found
            if time.monotonic() >= deadline:
                raise TimeoutError(f"It is still {found['status']} after {timeout} s: {found['message']}")

    def _stream_log(self, path: str, follow: bool) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        offset, give_up_at = 0, 0.0
        while True:
            try:
                for chunk in self._http.stream(path, {"offset": offset, "follow": follow}):
                    offset, give_up_at = offset + len(chunk), 0.0
                    if text := decoder.decode(chunk):
                        yield text
                return
            except UnavailableError:
                give_up_at = give_up_at or time.monotonic() + RECONNECT_FOR_S
                if not follow or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.2)

    def _needs_upload(self, name: str) -> bool:
        try:
            self._http.call("GET", f"{self._workspace}/packages/{escape(name)}")
        except NotFoundError:
            return True
        return False

    def _upload(self, name: str, content: IO[bytes]) -> None:
        self._http.call("PUT", f"{self._workspace}/packages/{escape(name)}", upload=content)
