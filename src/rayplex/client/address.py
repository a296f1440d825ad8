"""Finds the server, the cluster and the token that a client is to use."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from rayplex.client.text_files import read_token
from rayplex.core.errors import InvalidError, UnavailableError
from rayplex.home import Home

DEFAULT = "default"

_ADDRESS = re.compile(
    r"(?P<server>https?://[^/\s?#]+(/[^\s?#]*?)??)(/w/(?P<workspace>[^/]+)/c/(?P<cluster>[^/]+)(/v/(?P<scope>[^/]+))?)?/*",
    re.IGNORECASE,
)


class Address(NamedTuple):
    """A server's address, or a cluster endpoint, which may be bound to a virtual cluster."""

    server: str
    workspace: str | None = None
    cluster: str | None = None
    virtual_cluster_id: str | None = None

    @classmethod
    def parse(cls, text: str, source: str = "The address") -> "Address":
        match = _ADDRESS.fullmatch(text.strip())
        if match is None:
            raise InvalidError(
                f"{source} {text!r} is not a Rayplex address; Ray's GCS and ray:// addresses will not do. "
                "Use the cluster endpoint, which `rayplex env` prints as RAY_ADDRESS."
            )
        parts = (match[name] for name in ("workspace", "cluster", "scope"))
        return cls(match["server"], *(unquote(part) if part else None for part in parts))

    @property
    def endpoint(self) -> str:
        bound = f"/v/{escape(self.virtual_cluster_id)}" if self.virtual_cluster_id else ""
        return f"{self.server}/w/{escape(self.workspace or DEFAULT)}/c/{escape(self.cluster or DEFAULT)}{bound}"


def escape(name: str) -> str:
    """For one segment of a path. Unescaped, the `##` in an id would start a fragment, and name the parent."""
    return quote(name, safe="", errors="replace")


def local_server(home: Home) -> str | None:
    """The address of the server that runs for `home`, if one does."""
    return json.loads(home.server_info.read_bytes())["address"] if home.server_is_running() else None


def find_address(explicit: str | None) -> Address:
    """An explicit address wins, then the environment's, then this machine's own server."""
    if explicit:
        return Address.parse(explicit)
    own, rays = os.environ.get("RAYPLEX_ADDRESS"), os.environ.get("RAY_ADDRESS")
    # `rayplex env` sets both, and then RAY_ADDRESS says more: the cluster, and perhaps a virtual cluster.
    if own and not (rays and rays.startswith(own.rstrip("/") + "/w/")):
        return Address.parse(own, "RAYPLEX_ADDRESS")
    if rays:
        return Address.parse(rays, "RAY_ADDRESS")
    return home_address(Home.current())


def home_address(home: Home) -> Address:
    server = local_server(home)
    if server is None:
        raise UnavailableError(f"No Rayplex server is running for {home.path}. Start one with `rayplex up`.")
    return Address(server)


def is_own_server(server: str) -> bool:
    return server.replace("//localhost:", "//127.0.0.1:") == local_server(Home.current())


def find_token(server: str) -> str | None:
    """The home's token goes to the home's own server only."""
    if token := os.environ.get("RAYPLEX_TOKEN"):
        return token.strip()
    if is_own_server(server):
        return Home.current().token.read_text().strip()
    if path := os.environ.get("RAY_AUTH_TOKEN_PATH"):
        return read_token(Path(path))
    return os.environ.get("RAY_AUTH_TOKEN", "").strip() or None
