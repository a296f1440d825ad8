"""A virtual cluster's settings, as flags and as the keys of a tree file."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import click

from rayplex.cli.base import REPLICA_SETS, Decorator, Parsed, stack
from rayplex.core import quantities

_DEFAULT = object()


class Setting(NamedTuple):
    field: str
    """Its name in the API."""
    parse: Callable[[str], Any] | None
    """None for replica sets."""
    help: str


def names(text: str) -> list[str]:
    return sorted({each.strip() for each in text.split(",")} - {""})


SETTINGS = {
    "replica_sets": Setting("min_replica_sets", None, "The nodes that it is guaranteed."),
    "max_replica_sets": Setting("max_replica_sets", None, "Let it borrow nodes, up to these in all."),
    "max_nodes": Setting("max_nodes", quantities.whole_number, "Let it borrow nodes, up to this many in all."),
    "weight": Setting("weight", quantities.number, "Its share of spare nodes beside its siblings'. Default: 1."),
    "idle_timeout": Setting("idle_timeout_s", quantities.seconds, "When idle nodes are given back. Default: 60s."),
    "reclaim_deadline": Setting(
        "reclaim_deadline_s", quantities.seconds, "How long its work may stay on a reclaimed node. Default: 15m."
    ),
    "max_running_jobs": Setting("max_running_jobs", quantities.whole_number, "Further jobs wait."),
    "default_replica_sets": Setting("default_replica_sets", None, "For jobs that ask for none."),
    "default_cpus": Setting("default_cpus", quantities.cpus, "For jobs that declare none."),
    "default_gpus": Setting("default_gpus", quantities.number, "For jobs that declare none."),
    "default_memory": Setting("default_memory", quantities.size, "For jobs that declare none."),
    "default_time_limit": Setting("default_time_limit_s", quantities.seconds, "For jobs that set none."),
    "grace_period": Setting(
        "grace_period_s", quantities.seconds, "From SIGTERM to SIGKILL for its jobs. Default: 30s."
    ),
    "max_priority": Setting("max_priority", quantities.whole_number, "The highest priority that its jobs may have."),
    "ageing": Setting("ageing_s", quantities.seconds, "Waiting this long raises a job's priority by 1. Default: 1h."),
    "preemption": Setting("preemption", quantities.yes_or_no, "Let jobs preempt those of a lower priority."),
    "users": Setting("users", names, "Only these users, with commas, may use it and see its jobs."),
    "leads": Setting("leads", names, "These users administer it."),
}


class OrDefault(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, parse: Callable[[str], object] | None) -> None:
        self._inner = Parsed(parse) if parse else REPLICA_SETS
        self.name = self._inner.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        return _DEFAULT if value.lower() == "default" else self._inner.convert(value, param, ctx)


def options(*left_out: str) -> Decorator:
    return stack(
        *(
            click.option(f"--{name.replace('_', '-')}", each.field, type=OrDefault(each.parse), help=each.help)
            for name, each in SETTINGS.items()
            if name not in left_out
        )
    )


def policy_from(flags: Mapping[str, object]) -> dict[str, object]:
    return {field: None if value is _DEFAULT else value for field, value in flags.items() if value is not None}


def name_of(field: object) -> str:
    return next((name for name, each in SETTINGS.items() if each.field == field), str(field))
