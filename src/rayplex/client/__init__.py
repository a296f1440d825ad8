"""The Python client. It needs neither Ray nor the server's libraries."""

from rayplex.client.client import Client
from rayplex.client.models import (
    Audit,
    Cluster,
    Difference,
    Event,
    Finding,
    Holder,
    Job,
    Leftover,
    Node,
    NodeInstance,
    ServerStatus,
    SurveyedNode,
    UsageRow,
    VirtualCluster,
    Why,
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
    "Difference",
    "Event",
    "Finding",
    "Holder",
    "InvalidError",
    "Job",
    "Leftover",
    "Node",
    "NodeInstance",
    "NotFoundError",
    "RayplexError",
    "ServerStatus",
    "SurveyedNode",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UsageRow",
    "VirtualCluster",
    "Why",
    "WorkerGroup",
]
