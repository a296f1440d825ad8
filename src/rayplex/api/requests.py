"""What routes take from a request: the cluster that it addresses, and its body."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, Header, Query
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, ValidationError
from starlette.requests import HTTPConnection, Request

from rayplex.api.errors import invalid_fields
from rayplex.api.revocation import keep_while_allowed
from rayplex.control.cluster import LiveCluster
from rayplex.control.plane import ControlPlane
from rayplex.core.access import Rights, User
from rayplex.core.jobs import Job, JobRequest
from rayplex.core.names import invalid
from rayplex.core.policy import MAX_SECONDS

WORKSPACE = "/workspaces/{workspace}"
CLUSTER = WORKSPACE + "/clusters/{cluster}"

ReplicaSets = dict[str, StrictInt]
Limit = Annotated[int, Query(ge=0, le=100_000)]
IdempotencyKey = Annotated[
    str | None, Header(max_length=256, description="A repeat with the same key returns what the first request made.")
]
Deadline = Annotated[StrictFloat | None, Field(ge=0, le=MAX_SECONDS)]


async def _plane(connection: HTTPConnection) -> ControlPlane:
    plane: ControlPlane = connection.app.state.plane
    return plane


async def _caller(connection: HTTPConnection) -> User:
    user: User = connection.user
    return user


def cluster_of(connection: HTTPConnection) -> LiveCluster:
    plane: ControlPlane = connection.app.state.plane
    return plane.clusters.get(connection.user, connection.path_params["workspace"], connection.path_params["cluster"])


async def _cluster(connection: HTTPConnection, workspace: str, cluster: str) -> LiveCluster:
    """Its parameters are here for the OpenAPI description."""
    return cluster_of(connection)


async def _rights(connection: HTTPConnection) -> Rights:
    return cluster_of(connection).rights(connection.user)


async def _scope(connection: HTTPConnection) -> str | None:
    return connection.path_params.get("scope")


async def _followed_job(connection: HTTPConnection, job_id: str) -> Job:
    cluster = cluster_of(connection)
    job = await cluster.jobs.get(cluster.rights(connection.user), job_id, await _scope(connection))
    keep_while_allowed(connection.scope, lambda user: cluster.rights(user).require_sight_of(job))
    return job


Plane = Annotated[ControlPlane, Depends(_plane)]
Caller = Annotated[User, Depends(_caller)]
MyRights = Annotated[Rights, Depends(_rights)]
TheCluster = Annotated[LiveCluster, Depends(_cluster)]
BoundTo = Annotated[str | None, Depends(_scope)]
"""The virtual cluster of a `/v/` endpoint."""
FollowedJob = Annotated[Job, Depends(_followed_job)]
"""For an answer that lasts, and so has to end if its user loses sight of the job."""


class Body(BaseModel):
    """A misspelt key is refused, where ignoring it could empty a cluster or misplace a job."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class JobSubmission(Body):
    entrypoint: str = Field(max_length=100_000)
    submission_id: str | None = None
    virtual_cluster_id: str | None = None
    replica_sets: ReplicaSets | None = None
    cpus: StrictFloat | None = None
    gpus: StrictFloat | None = None
    memory: StrictInt | None = None
    priority: StrictInt | None = None
    time_limit_s: StrictFloat | None = None
    grace_period_s: StrictFloat | None = None
    max_retries: StrictInt | None = None
    hold: StrictBool | None = None
    secrets: list[str] | None = None
    runtime_env: dict[str, Any] | None = None
    metadata: dict[str, str] | None = None
    entrypoint_num_cpus: float | None = None
    entrypoint_num_gpus: float | None = None
    entrypoint_memory: int | None = None
    entrypoint_resources: dict[str, float] | None = None
    entrypoint_label_selector: dict[str, str] | None = None

    def request(self) -> JobRequest:
        return JobRequest(
            **{name: value for name in JobSubmission.model_fields if (value := getattr(self, name)) is not None}
        )


_B = TypeVar("_B", bound=BaseModel)


async def read_body(request: Request, model: type[_B]) -> _B:
    """Like Ray's dashboard, this reads JSON whatever the content type says."""
    try:
        return model.model_validate_json((await request.body()).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise invalid("the body is not UTF-8.") from error
    except ValidationError as error:
        raise invalid_fields(error.errors()) from error
