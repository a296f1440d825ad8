"""The Python client. It needs neither Ray nor the server's libraries."""

from rayplex.client.client import Client
from rayplex.client.models import (
    Audit,
    Cluster,
    Finding,
    Job,
    Leftover,
    NodeInstance,
    ServerStatus,
    SurveyedNode,
    VirtualCluster,
)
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
    "Audit",
    "Client",
    "Cluster",
    "ConflictError",
    "Finding",
    "InvalidError",
    "Job",
    "Leftover",
    "NodeInstance",
    "NotFoundError",
    "RayplexError",
    "ServerStatus",
    "SurveyedNode",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "VirtualCluster",
    "WorkerGroup",
]
