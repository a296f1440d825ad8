"""What an admin decides for one virtual cluster: how large it is, and how its jobs queue."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from rayplex.core.errors import InvalidError
from rayplex.core.names import check_name, invalid

ReplicaSets = Mapping[str, int]

MAX_PRIORITY = 1000
MAX_SECONDS = 366 * 86400
MAX_COUNT = 10**6

_RANGES: Mapping[str, tuple[float, float]] = {
    "max_nodes": (0, MAX_COUNT),
    "weight": (0.001, 1000),
    "idle_timeout_s": (0, MAX_SECONDS),
    "reclaim_deadline_s": (0, MAX_SECONDS),
    "max_running_jobs": (0, MAX_COUNT),
    "default_cpus": (0, MAX_COUNT),
    "default_gpus": (0, MAX_COUNT),
    "default_memory": (0, 2**60),
    "default_time_limit_s": (1, MAX_SECONDS),
    "grace_period_s": (0, 86400),
    "max_priority": (-MAX_PRIORITY, MAX_PRIORITY),
    "ageing_s": (1, MAX_SECONDS),
}
_SIZE = ("min_replica_sets", "max_replica_sets", "max_nodes")


@dataclass(frozen=True)
class Policy:
    min_replica_sets: ReplicaSets = field(default_factory=dict)
    """What it is guaranteed. Unless it is elastic, that is also all it holds."""
    max_replica_sets: ReplicaSets | None = None
    max_nodes: int | None = None
    weight: float = 1.0
    idle_timeout_s: float = 60.0
    reclaim_deadline_s: float = 900.0
    max_running_jobs: int | None = None
    default_replica_sets: ReplicaSets | None = None
    default_cpus: float | None = None
    default_gpus: float | None = None
    default_memory: int | None = None
    default_time_limit_s: float | None = None
    grace_period_s: float = 30.0
    max_priority: int | None = None
    ageing_s: float = 3600.0
    preemption: bool = False
    users: list[str] | None = None
    """Who may use it and see its jobs. None leaves that to its parent."""
    leads: list[str] = field(default_factory=list)

    @property
    def elastic(self) -> bool:
        return self.max_replica_sets is not None or self.max_nodes is not None

    def least(self, node_type: str) -> int:
        return self.min_replica_sets.get(node_type, 0)

    def most(self, node_type: str) -> int:
        least = self.least(node_type)
        if self.max_replica_sets is not None:
            return self.max_replica_sets.get(node_type, least)
        return least if self.max_nodes is None else self.max_nodes


DEFAULT_POLICY = Policy()
SETTINGS = tuple(each.name for each in fields(Policy))


def settings_of(policy: Policy) -> dict[str, Any]:
    """Those that differ from the default."""
    return {name: value for name, value in vars(policy).items() if value != getattr(DEFAULT_POLICY, name)}


def amend(policy: Policy, settings: Mapping[str, Any], divisible: bool, primary: bool = False) -> Policy:
    """A setting of None goes back to its default. An error's `details` name the setting at fault."""
    values = {name: getattr(DEFAULT_POLICY, name) if value is None else value for name, value in settings.items()}
    amended = replace(policy, **values)
    for name, value in settings_of(amended).items():
        try:
            _check(amended, name, value, divisible, primary)
        except InvalidError as error:
            raise InvalidError(str(error), {"setting": name}) from error
    return replace(amended, min_replica_sets=without_zeros(amended.min_replica_sets))


def check_replica_sets(replica_sets: ReplicaSets) -> None:
    for node_type, count in replica_sets.items():
        check_name("node type", node_type)
        if count < 0:
            raise invalid(f"the count of {node_type} is {count}, and cannot be negative.")
        check_range(f"the count of {node_type}", count, 0, MAX_COUNT)


def check_range(what: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most or math.isnan(value):
        raise invalid(f"{what} must be from {least} to {most}, not {value}.")


def without_zeros(replica_sets: ReplicaSets) -> dict[str, int]:
    return {node_type: count for node_type, count in sorted(replica_sets.items()) if count > 0}


def _check(policy: Policy, name: str, value: Any, divisible: bool, primary: bool) -> None:
    if name in _RANGES:
        check_range(name, value, *_RANGES[name])
    elif name.endswith("replica_sets"):
        check_replica_sets(value)
    if primary and name in (*_SIZE, "weight", "users", "leads"):
        raise invalid(f"the primary has every worker, so it takes no {name}.")
    if name == "default_replica_sets" and not (divisible and any(value.values())):
        raise invalid("default_replica_sets is for a divisible cluster, and must ask for at least one node.")
    if name in ("default_cpus", "default_gpus", "default_memory") and divisible and not primary:
        raise invalid(f"{name} is for an indivisible cluster; a divisible one takes default_replica_sets.")
    if name == "max_nodes" and value < sum(policy.min_replica_sets.values()):
        raise invalid(f"max_nodes is {value}, below the minimum of {sum(policy.min_replica_sets.values())} nodes.")
    if name == "max_replica_sets":
        for node_type, most in value.items():
            if most < policy.least(node_type):
                raise invalid(f"the maximum of {node_type} is {most}, below its minimum of {policy.least(node_type)}.")
