"""The flags that describe a published task."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from rayplex.cli import shape
from rayplex.cli.base import FILE, stack
from rayplex.cli.job import placement_options, runtime_env_from, runtime_env_options, secret_option
from rayplex.client import Binding, ClusterSpec, Schedule, Task
from rayplex.client.tasks import TaskOptions

_CLEARED: dict[str, Any] = {"archives": [], "runtime-env": {}, "rayjob-config": {}, "secrets": [], "schedule": None}
_OF_THE_BINDING = ("virtual-cluster-id", "replica-sets")

target_options = stack(
    click.option("--cluster", "bound_to", help="Bind it to this READY Standalone cluster."),
    placement_options,
    click.option("--managed", is_flag=True, help="Give each run a cluster of its own, described by the flags below."),
    shape.options,
)
definition_options = stack(
    click.option("--entrypoint", help="Default: python FILE, or python main.py for a folder."),
    click.option("--archive", "archives", type=FILE, multiple=True, help="A zip or wheel file for the import path."),
    runtime_env_options,
    secret_option,
    click.option("--rayjob-config", type=FILE, help="RayJob fields, such as ttlSecondsAfterFinished, in YAML or JSON."),
    click.option("--schedule", help="A cron expression, such as '0 2 * * *'."),
    click.option("--timezone", help="Of the schedule, such as Europe/Paris. Default: UTC."),
    click.option(
        "--overlap",
        type=click.Choice(["skip", "queue", "replace", "allow"], case_sensitive=False),
        help="What the schedule does while a run is unfinished. Default: skip.",
    ),
    target_options,
)
clear_option = click.option(
    "--clear",
    type=click.Choice([*_CLEARED, *_OF_THE_BINDING], case_sensitive=False),
    multiple=True,
    help="Remove a setting.",
)


def options_from(flags: dict[str, Any], old: Task | None = None) -> TaskOptions:
    """Those that were given. `old` is the task that is being updated."""
    given: Any = {name.replace("-", "_"): _CLEARED[name] for name in flags.get("clear", ()) if name in _CLEARED}
    given.update({name: flags[name] for name in ("entrypoint", "archives", "secrets") if flags.get(name)})
    if (runtime_env := runtime_env_from(flags.get("runtime_env"), flags.get("runtime_env_json"))) is not None:
        given["runtime_env"] = runtime_env
    if flags.get("rayjob_config"):
        given["rayjob_config"] = _rayjob_config(flags["rayjob_config"])
    if timing := {
        name: flags[flag]
        for name, flag in (("cron", "schedule"), ("timezone",) * 2, ("overlap",) * 2)
        if flags.get(flag)
    }:
        if "cron" not in timing and not (old and old.schedule):
            raise click.UsageError("--timezone and --overlap need a --schedule.")
        given["schedule"] = replace(old.schedule, **timing) if old and old.schedule else Schedule(**timing)
    if target := _target(flags, old):
        given["target"] = target
    options: TaskOptions = given
    return options


def _target(flags: dict[str, Any], old: Task | None) -> Binding | ClusterSpec | None:
    cluster, within, nodes = (flags[name] for name in ("bound_to", "virtual_cluster_id", "replica_sets"))
    resources, was_managed = shape.Shape.take_from(flags), old is not None and old.cluster is None
    if flags["managed"] or (was_managed and not cluster and resources):
        if cluster or within or nodes:
            raise click.UsageError("--managed excludes --cluster, --virtual-cluster-id and --replica-sets.")
        return resources.applied_to(old.resources if old and was_managed and old.resources else ClusterSpec())
    if resources:
        raise click.UsageError("Resources and images need --managed: a bound task takes its cluster's.")
    cleared = set(flags.get("clear", ())) & set(_OF_THE_BINDING)
    if not (cluster or within or nodes or cleared):
        return None
    if not (name := cluster or (old and old.cluster)):
        raise click.UsageError("--virtual-cluster-id and --replica-sets need --cluster.")
    if old:
        within = within or (None if "virtual-cluster-id" in cleared else old.virtual_cluster_id)
        nodes = nodes or (None if "replica-sets" in cleared else old.replica_sets)
    return Binding(name, within, nodes, (old.cluster_uid or "") if old and not cluster else "")


def _rayjob_config(path: Path) -> dict[str, Any]:
    from rayplex.cli.yaml_file import read_yaml
    from rayplex.yaml_file import rayjob_fields

    return rayjob_fields(read_yaml(path))
