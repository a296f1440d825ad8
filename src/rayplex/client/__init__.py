"""The Python client. It needs neither Ray nor the server's libraries."""

from rayplex.client.client import Client
from rayplex.client.models import Cluster, Job, NodeInstance, ServerStatus, VirtualCluster
from rayplex.core.clusters import WorkerGroup
from rayplex.core.errors import (
    ConflictError,
    InvalidError,
    NotFoundError,
    RayplexError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
)

__all__ = [
    "Client",
    "Cluster",
    "ConflictError",
    "InvalidError",
    "Job",
    "NodeInstance",
    "NotFoundError",
    "RayplexError",
    "ServerStatus",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "VirtualCluster",
    "WorkerGroup",
]
