"""What the agent and the node launcher check before they touch Ray."""

import socket
from importlib import metadata

from rayplex.core.errors import InvalidError, UnavailableError
from rayplex.core.ray_versions import check_ray_version


def require_ray() -> None:
    """Before anything imports Ray's private names, which another version may lack."""
    try:
        check_ray_version(metadata.version("ray"))
    except metadata.PackageNotFoundError:
        raise UnavailableError("Ray is not installed here. Install the cluster's version of ray[default].") from None


def require_reachable(gcs_address: str) -> None:
    """Ray's own client would try for minutes."""
    host, _, port = gcs_address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=10).close()
    except (ValueError, OverflowError):
        raise InvalidError(f"{gcs_address!r} is not the HOST:PORT of a Ray head.") from None
    except OSError as error:
        raise UnavailableError(f"No Ray head answers at {gcs_address}: {error.strerror or 'timed out'}.") from error
