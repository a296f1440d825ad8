"""A workspace's defaults and quotas."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rayplex.core import pod_settings, wording
from rayplex.core.clusters import ClusterSpec, check_image
from rayplex.core.errors import QuotaError
from rayplex.core.names import check_label, invalid
from rayplex.core.policy import check_range

LOCAL, KUBERAY = "local", "kuberay"
_OF_KUBERNETES = ("namespace", "kubeconfig", "kube_context", "server_url", "pod_settings")
_QUOTAS = {"max_clusters": "clusters", "max_cpus": "CPU", "max_gpus": "GPU", "max_memory": "memory"}


@dataclass(frozen=True)
class Workspace:
    name: str
    backend: str = LOCAL
    cpu_image: str | None = None
    gpu_image: str | None = None
    max_clusters: int | None = None
    max_cpus: float | None = None
    max_gpus: int | None = None
    max_memory: int | None = None
    namespace: str | None = None
    kubeconfig: str | None = None
    """A path on the server's machine. With none, the server uses the credentials of its pod."""
    kube_context: str | None = None
    server_url: str | None = None
    """Where pods reach the server."""
    pod_settings: Mapping[str, Any] | None = None
    id: str = ""
    """On Kubernetes: the label of its objects, which no other workspace has, even on another server."""

    def amended(self, settings: Mapping[str, Any]) -> "Workspace":
        new = replace(self, **settings)
        check_label("workspace name", new.name)
        for name in ("cpu_image", "gpu_image"):
            check_image(name, getattr(new, name))
        for name in _QUOTAS:
            check_range(name, getattr(new, name) or 0, 0, 2**60)
        if new.backend != KUBERAY:
            if given := [name for name in _OF_KUBERNETES if getattr(new, name) is not None]:
                raise invalid(f"{given[0]} is for the {KUBERAY} backend.")
            return new
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", new.namespace or ""):
            raise invalid(f"the {KUBERAY} backend needs a namespace: lowercase letters, digits and hyphens.")
        if new.kubeconfig is not None and not re.fullmatch(r"/[^\0:]*", new.kubeconfig):
            raise invalid("kubeconfig must be the absolute path of one file on the server's machine.")
        if new.server_url is not None and not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./-]*)?", new.server_url):
            raise invalid(f"server_url must be like http://rayplex.rayplex.svc:8700, not {new.server_url[:100]!r}.")
        return replace(new, pod_settings=pod_settings.normalise(new.pod_settings or {}) or None)

    def chosen_image(self, spec: ClusterSpec) -> str | None:
        return spec.image or (self.gpu_image if spec.has_gpus else self.cpu_image)

    def image_for(self, spec: ClusterSpec) -> str:
        return self.chosen_image(spec) or f"rayproject/ray:{spec.ray_version}{'-gpu' * spec.has_gpus}"

    def check_quotas(self, spec: ClusterSpec, others: Iterable[ClusterSpec]) -> None:
        """Each running cluster counts at its largest, so that scaling never meets a quota."""
        if self.max_memory is not None and not all(group.memory for group in spec.worker_groups):
            raise invalid(f"the workspace {self.name} has a max_memory, so each worker group must name its memory.")
        wanted, used = _footprint(spec), sum(map(_footprint, others), Counter[str]())
        for name, resource in _QUOTAS.items():
            if (quota := getattr(self, name)) is not None and used[resource] + wanted[resource] > quota:
                needs, in_use = (
                    each[resource] if resource == "clusters" else wording.amounts({resource: each[resource]})
                    for each in (wanted, used)
                )
                raise QuotaError(
                    f"The workspace {self.name} has {name} {quota}. This takes {needs} at its largest, "
                    f"and running clusters have {in_use}."
                )


def _footprint(spec: ClusterSpec) -> Counter[str]:
    total: Any = Counter({"clusters": 1, "CPU": spec.head_cpus or 0, "memory": spec.head_memory or 0})
    for group in spec.worker_groups:
        each = {"CPU": group.cpus, "GPU": group.resources.get("GPU", 0), "memory": group.memory or 0}
        total.update({name: amount * group.most for name, amount in each.items()})
    return Counter(total)
