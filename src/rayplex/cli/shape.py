"""The flags that describe a cluster, for `rayplex cluster` and for a task's RayJob-managed one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import click

from rayplex.cli.base import JsonObject, Parsed, stack
from rayplex.client import ClusterSpec, WorkerGroup
from rayplex.core import quantities
from rayplex.core.clusters import DEFAULT_GROUP

_GROUP_KEYS: Mapping[str, Callable[[str], Any]] = {
    "name": str.strip,
    **dict.fromkeys(("workers", "min_workers", "max_workers", "gpus"), quantities.whole_number),
    "cpus": quantities.cpus,
    "memory": quantities.size,
}


def group(text: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, _, value in (part.partition("=") for part in text.split(",") if part.strip()):
        name = key.strip().lower().replace("-", "_")
        if name not in _GROUP_KEYS or name in found:
            raise ValueError(f"{key.strip()!r} is repeated, or not one of {', '.join(_GROUP_KEYS).replace('_', '-')}")
        try:
            found[name] = _GROUP_KEYS[name](value)
        except ValueError as error:
            raise ValueError(f"{key.strip()}: {error}") from None
    if "name" not in found:
        raise ValueError("it needs a name, as in name=gpu,workers=2,gpus=1")
    return found


count_options = stack(
    click.option("--workers", type=click.IntRange(0), help="A fixed number of workers."),
    click.option("--min-workers", type=click.IntRange(0), help="With --max-workers: autoscale, starting at this many."),
    click.option("--max-workers", type=click.IntRange(0)),
    click.option("--group", "group_name", help="The worker group, and so the node type, that is meant."),
)
options = stack(
    count_options,
    click.option("--worker-cpus", type=Parsed(quantities.cpus), help="Of each worker. Default: 2."),
    click.option("--worker-memory", type=Parsed(quantities.size), help="Of each worker, such as 4Gi."),
    click.option("--worker-gpus", type=Parsed(quantities.whole_number), help="Of each worker. Default: 0."),
    click.option("--worker-resources", type=JsonObject('{"disk": 4}'), help="Custom resources of each worker."),
    click.option(
        "--worker-group",
        "worker_groups",
        type=Parsed(group),
        multiple=True,
        help="One of several groups, such as name=gpu,min-workers=0,max-workers=2,cpus=8,gpus=1,memory=32Gi.",
    ),
    click.option("--remove-group", "removed_groups", multiple=True, help="A worker group to drop."),
    click.option("--head-cpus", type=Parsed(quantities.cpus), help="For Ray's own processes; jobs get none."),
    click.option("--head-memory", type=Parsed(quantities.size), help="Like --head-cpus, such as 4Gi."),
    click.option("--ray-version", help="Default: the server's."),
    click.option("--image", help="Default: the workspace's GPU image if a worker has GPUs, or else its CPU image."),
)


@dataclass(frozen=True)
class Shape:
    workers: int | None = None
    min_workers: int | None = None
    max_workers: int | None = None
    group_name: str | None = None
    worker_cpus: float | None = None
    worker_memory: int | None = None
    worker_gpus: int | None = None
    worker_resources: Mapping[str, float] | None = None
    worker_groups: Sequence[Mapping[str, Any]] = ()
    removed_groups: Sequence[str] = ()
    head_cpus: float | None = None
    head_memory: int | None = None
    ray_version: str | None = None
    image: str | None = None

    @classmethod
    def take_from(cls, flags: dict[str, Any]) -> "Shape":
        return cls(**{each.name: flags.pop(each.name) for each in fields(cls) if each.name in flags})

    def __bool__(self) -> bool:
        return self != Shape()

    def applied_to(self, base: ClusterSpec) -> ClusterSpec:
        """What is not given stays as it is in `base`."""
        groups = {each.name: each for each in base.worker_groups}
        for name in self.removed_groups:
            if groups.pop(name, None) is None:
                raise click.BadParameter(f"there is no worker group {name}.", param_hint="--remove-group")
        counts = {"workers": self.workers, "min_workers": self.min_workers, "max_workers": self.max_workers}
        amounts = {
            "cpus": self.worker_cpus,
            "memory": self.worker_memory,
            "gpus": self.worker_gpus,
            "resources": self.worker_resources,
        }
        plain = {name: value for name, value in {**counts, **amounts}.items() if value is not None}
        changes = list(self.worker_groups)
        if plain or self.group_name or not (groups or changes):
            changes.append({"name": self.group_in(list(groups)), **plain})
        if len({each["name"] for each in changes}) < len(changes):
            raise click.UsageError("A worker group is described twice.")
        for change in changes:
            groups[change["name"]] = _changed(
                groups.get(change["name"]) or replace(DEFAULT_GROUP, name=change["name"]), change
            )
        given = {
            name: value
            for name in ("head_cpus", "head_memory", "ray_version", "image")
            if (value := getattr(self, name)) is not None
        }
        return replace(base, worker_groups=list(groups.values()), **given)

    def group_in(self, names: Sequence[str]) -> str:
        if not self.group_name and len(names) > 1:
            raise click.UsageError(f"Say with --group which worker group is meant: {', '.join(names)}.")
        return self.group_name or next(iter(names), DEFAULT_GROUP.name)


def _changed(old: WorkerGroup, change: Mapping[str, Any]) -> WorkerGroup:
    count, most = old.count, old.max_count
    if "workers" in change:
        if change.keys() & {"min_workers", "max_workers"}:
            raise click.UsageError("Give either --workers, or --min-workers and --max-workers.")
        count, most = change["workers"], None
    elif change.keys() & {"min_workers", "max_workers"}:
        count, most = change.get("min_workers", 0 if most is None else count), change.get("max_workers", most)
        if most is None:
            raise click.UsageError("--min-workers needs --max-workers.")
        if count > most:
            raise click.UsageError(f"--min-workers is {count}, above --max-workers, which is {most}.")
    custom = change.get("resources", {name: amount for name, amount in old.resources.items() if name != "GPU"})
    gpus = change.get("gpus", old.resources.get("GPU"))
    resources = {**custom, **({"GPU": gpus} if gpus else {})}
    return WorkerGroup(old.name, count, change.get("cpus", old.cpus), resources, most, change.get("memory", old.memory))
