"""A workspace's defaults and quotas."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rayplex.core import wording
from rayplex.core.clusters import ClusterSpec, check_image
from rayplex.core.errors import QuotaError
from rayplex.core.names import check_label, invalid
from rayplex.core.policy import check_range

LOCAL, KUBERAY = "local", "kuberay"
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

    def amended(self, settings: Mapping[str, Any]) -> "Workspace":
        new = replace(self, **settings)
        check_label("workspace name", new.name)
        for name in ("cpu_image", "gpu_image"):
            check_image(name, getattr(new, name))
        for name in _QUOTAS:
            check_range(name, getattr(new, name) or 0, 0, 2**60)
        return new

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
