"""What every group of the client's calls has: the way to one cluster."""

from collections.abc import Mapping

from rayplex.client.address import DEFAULT, Address, escape, find_address, find_token, is_own_server
from rayplex.client.transport import Transport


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
        self._workspace = f"/workspaces/{escape(self.address.workspace or DEFAULT)}"
        self._cluster = f"{self._workspace}/clusters/{escape(self.address.cluster or DEFAULT)}"
