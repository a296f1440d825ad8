"""Everything that one workspace can do on Kubernetes."""

import contextlib

from rayplex.backends.kuberay.api import CLUSTERS, JOBS, SERVICES, Api
from rayplex.backends.kuberay.base import DEFAULT_MEMORY
from rayplex.backends.kuberay.namespace import Namespace
from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.backends.kuberay.rayservices import RayServices
from rayplex.backends.kuberay.standalone import StandaloneBackend
from rayplex.backends.kuberay.templates import Blueprint
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.errors import ConflictError, ForbiddenError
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
    api = Api(str(workspace.namespace), workspace.kubeconfig, workspace.kube_context)
    try:
        if denied := await api.denied({**PERMISSIONS, **({} if api.in_cluster else PERMISSIONS_FROM_OUTSIDE)}):
            raise ForbiddenError(
                f"The server's Kubernetes credentials lack these permissions in the namespace {api.namespace}: "
                f"{', '.join(denied)}."
            )
        for kind in (JOBS, SERVICES):
            await api.list_all(kind, fieldSelector="metadata.name=rayplex-check")
        groups = [WorkerGroup(f"g{gpus}", 1, 1, {"GPU": gpus}, memory=DEFAULT_MEMORY) for gpus in (0, 1)]
        blueprint = Blueprint(workspace, ClusterSpec(groups, installed_ray(), None, 1, DEFAULT_MEMORY), {}, "check")
        with contextlib.suppress(ConflictError):
            await api.create(CLUSTERS, {"metadata": {"name": "rayplex-check"}, "spec": blueprint.shared()}, True)
        return api.context
    finally:
        await api.close()
