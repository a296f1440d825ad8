"""The fields that describe a cluster, in the form of a Standalone one and in that of a RayJob-managed task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rayplex.console.forms import Form, amounts
from rayplex.console.visit import Visit
from rayplex.core import quantities
from rayplex.core.clusters import DEFAULT_GROUP, ClusterSpec, WorkerGroup, check_spec

NEW_SPEC = ClusterSpec([DEFAULT_GROUP])
_FIELDS: dict[str, Callable[[str], Any]] = {
    "ray_version": str,
    "image": str,
    "head_cpus": quantities.cpus,
    "head_memory": quantities.size,
    "idle_suspend_s": quantities.seconds,
}


def read_spec(visit: Visit) -> ClusterSpec:
    """Each value is tried alone in a spec that is otherwise valid, which finds the field at fault."""
    form, backend = visit.form, visit.plane.clusters.backend_of(visit.workspace)

    def check(**changes: Any) -> None:
        check_spec(spec := replace(NEW_SPEC, **changes))
        backend.resolve(spec)

    def read(name: str) -> Any:
        return form.optional(name, _FIELDS[name], lambda value: check(**{name: value}))

    groups: dict[str, WorkerGroup] = {}
    for key in form.texts("groups"):
        group = _read_group(form, key, lambda group: check(worker_groups=[group]))
        if groups.setdefault(group.name, group) is not group:
            form.fault(f"{key}.name", "Another worker group has this name.")
    return ClusterSpec(list(groups.values()), **{name: read(name) for name in _FIELDS})


def _read_group(form: Form, key: str, check: Callable[[WorkerGroup], None]) -> WorkerGroup:
    group = replace(DEFAULT_GROUP, count=0)

    def take(field: str, setting: str, parse: Callable[[str], Any], required: bool = True) -> None:
        nonlocal group
        if required and not form.text(f"{key}.{field}"):
            form.fault(f"{key}.{field}", "This is required.")
        group = form.optional(f"{key}.{field}", lambda text: replace(group, **{setting: parse(text)}), check) or group

    def with_gpus(text: str) -> dict[str, float]:
        return {**group.resources, **({"GPU": gpus} if (gpus := quantities.whole_number(text)) else {})}

    take("name", "name", str)
    take("cpus", "cpus", quantities.cpus)
    take("memory", "memory", quantities.size, required=False)
    take("resources", "resources", lambda text: amounts(text, quantities.number), required=False)
    take("gpus", "resources", with_gpus, required=False)
    if form.flag(f"{key}.autoscaling"):
        take("least", "count", quantities.whole_number)
        take("most", "max_count", quantities.whole_number)
    else:
        take("count", "count", quantities.whole_number)
    return group
