"""The Python client. It needs neither Ray nor the server's libraries."""

from typing import TYPE_CHECKING

from rayplex.client.client import Client
from rayplex.client.models import (
    Audit,
    Cluster,
    Diagnostics,
    Difference,
    Event,
    Finding,
    Holder,
    Impact,
    Job,
    Leftover,
    Node,
    NodeInstance,
    ServerStatus,
    SurveyedNode,
    VirtualCluster,
    Why,
)
from rayplex.client.retention import Retention
from rayplex.client.services import Deployment, Service
from rayplex.client.task_models import Binding, CheckFinding, CheckReport, Run, Schedule, Task
from rayplex.client.tenancy_models import AuditRecord, Secret, Token, User, Workspace
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    RayplexError,
    TooLargeError,
    TooManyRequestsError,
    UnauthorizedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from rayplex.core.usage_report import UsageRow
else:

    def __getattr__(name):
        # Its module would add a twentieth to the time of every command.
        if name != "UsageRow":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rayplex.core.usage_report import UsageRow

        return UsageRow


__all__ = [
    "Audit",
    "AuditRecord",
    "Binding",
    "CheckFinding",
    "CheckReport",
    "Client",
    "Cluster",
    "ClusterSpec",
    "ConflictError",
    "Deployment",
    "Diagnostics",
    "Difference",
    "Event",
    "Finding",
    "ForbiddenError",
    "Holder",
    "Impact",
    "InvalidError",
    "Job",
    "Leftover",
    "Node",
    "NodeInstance",
    "NotFoundError",
    "RayplexError",
    "Retention",
    "Run",
    "Schedule",
    "Secret",
    "ServerStatus",
    "Service",
    "SurveyedNode",
    "Task",
    "Token",
    "TooLargeError",
    "TooManyRequestsError",
    "UnauthorizedError",
    "UnavailableError",
    "UsageRow",
    "User",
    "VirtualCluster",
    "Why",
    "WorkerGroup",
    "Workspace",
]
