"""A published task's Serve application, run as a service."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from rayplex.core.clusters import ClusterSpec
from rayplex.core.errors import ConflictError
from rayplex.core.names import invalid, label_from
from rayplex.core.tasks import KEPT_VERSIONS, Task, Version

_MAX_NAME = 40
"""The operator adds to it for the names of its clusters and their Secrets."""


class ServiceStatus(str, Enum):
    STARTING = "STARTING"
    READY = "READY"
    UPDATING = "UPDATING"
    UNHEALTHY = "UNHEALTHY"
    DELETING = "DELETING"


@dataclass(frozen=True)
class Service:
    uid: str
    workspace: str
    task: str
    name: str
    """Of its RayService."""
    version: Version
    """A copy, so that publishing changes nothing until it is deployed."""
    resources: ClusterSpec
    import_path: str
    route_prefix: str
    user: str
    deployed_ms: int
    digests: Sequence[str]
    """Of its packages, and of the last deployments', whose pods may still run."""
    revision: int = 1
    removing: bool = False


@dataclass(frozen=True)
class Deployment:
    name: str
    status: str
    message: str | None


@dataclass(frozen=True)
class ServiceHealth:
    status: ServiceStatus
    message: str | None
    serving: bool
    """Whether any pod takes requests, as the old ones do during an update, also one that fails."""
    endpoint: str
    ready_endpoints: int
    deployments: Sequence[Deployment]


def deployed(
    old: Service | None,
    new_uid: str,
    task: Task,
    number: int | None,
    import_path: str | None,
    route_prefix: str | None,
    user: str,
    now_ms: int,
) -> Service:
    version = task.version(number)
    if (resources := version.definition.managed) is None:
        raise ConflictError(f"A service has a cluster of its own, so publish {task.name} with --managed.")
    import_path = import_path or (old.import_path if old else _default_import_path(version.definition.entrypoint))
    route_prefix = route_prefix or (old.route_prefix if old else "/")
    check_import_path(import_path)
    check_route_prefix(route_prefix)
    own = list(version.packages.values())
    earlier = [each for each in old.digests if each not in own][: KEPT_VERSIONS * len(own)] if old else []
    uid, revision = (old.uid, old.revision + 1) if old else (new_uid, 1)
    where = (uid, task.workspace, task.name, label_from(task.name, _MAX_NAME))
    return Service(*where, version, resources, import_path, route_prefix, user, now_ms, own + earlier, revision)


def _default_import_path(entrypoint: str) -> str:
    """`app` in the script that the entrypoint runs."""
    if not (found := re.fullmatch(r"python3? (?:\./)?([\w/]+)\.py", entrypoint)):
        raise invalid("give the application's import path, such as main:app.")
    return f"{found[1].replace('/', '.')}:app"


def check_import_path(import_path: str) -> None:
    if not re.fullmatch(r"\w+(\.\w+)*[:.]\w+", import_path):
        raise invalid(f"the import path must be like main:app, not {import_path[:100]!r}.")


def check_route_prefix(route_prefix: str) -> None:
    if not re.fullmatch(r"/|(/[\w.~-]+)+", route_prefix, re.ASCII):
        raise invalid(f"the route prefix must be like / or /v1/classify, not {route_prefix[:100]!r}.")
