"""Everything that one workspace can do on Kubernetes."""

import re

from rayplex.backends.kuberay import rayjob_spec
from rayplex.backends.kuberay.api import CLUSTERS, JOBS, SERVICES, Kind, Object
from rayplex.backends.kuberay.base import DEFAULT_MEMORY
from rayplex.backends.kuberay.namespace import Namespace, api_of
from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.backends.kuberay.rayservices import RayServices
from rayplex.backends.kuberay.standalone import StandaloneBackend
from rayplex.backends.kuberay.templates import Blueprint
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.errors import ForbiddenError, InvalidError, UnavailableError
from rayplex.core.ray_versions import installed_ray
from rayplex.core.workspaces import Workspace

PERMISSIONS = {
    **{
        f"{kind.plural}.{kind.group}": ("list", "watch", "create", "patch", "delete")
        for kind in (CLUSTERS, JOBS, SERVICES)
    },
    "pods": ("list", "watch"),
    "pods/log": ("get",),
    "events": ("list",),
    "secrets": ("get", "create", "delete"),
}
PERMISSIONS_FROM_OUTSIDE = {"pods/proxy": ("get", "create", "update")}


class KubeRay:
    def __init__(self, workspace: Workspace, key: bytes) -> None:
        self.namespace = Namespace(workspace)
        self.standalone = StandaloneBackend(self.namespace)
        self.rayjobs = RayJobBackend(self.namespace)
        self.rayservices = RayServices(self.namespace, key)


async def check(workspace: Workspace) -> str | None:
    """Raises unless its credentials, namespace and pod settings and KubeRay's CRDs will do. Returns its context."""
    api = api_of(workspace)
    try:
        if denied := await api.denied(
            {**PERMISSIONS, **({} if api.connection.in_cluster else PERMISSIONS_FROM_OUTSIDE)}
        ):
            raise ForbiddenError(
                f"The server's Kubernetes credentials lack these permissions in the namespace {api.namespace}: "
                f"{', '.join(denied)}."
            )
        for kind, spec in _samples(workspace).items():
            await api.accepts(kind, {"metadata": {"name": "rayplex-check"}, "spec": spec})
        return api.connection.context
    except InvalidError as error:
        if re.search(r'unknown field "[\w.]*\.authOptions', str(error)):
            raise UnavailableError(
                "KubeRay's CRDs are older than 1.6. `helm upgrade` leaves CRDs as they were, so apply them yourself."
            ) from error
        raise
    finally:
        await api.connection.close()


def _samples(workspace: Workspace) -> dict[Kind, Object]:
    """Between them, they have every kind of pod."""
    groups = [WorkerGroup(f"g{gpus}", 1, 1, {"GPU": gpus}, memory=DEFAULT_MEMORY) for gpus in (0, 1)]
    blueprint = Blueprint(workspace, ClusterSpec(groups, installed_ray(), None, 1, DEFAULT_MEMORY), {}, "check")
    return {
        CLUSTERS: blueprint.shared(),
        JOBS: rayjob_spec.build(blueprint, "check", "true", {}, {}),
        SERVICES: {"rayClusterConfig": blueprint.dedicated()},
    }
