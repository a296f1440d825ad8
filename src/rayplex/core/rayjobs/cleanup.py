"""What is deleted after a run, and when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import Any

from rayplex.core.rayjobs.reading import choice, keys, refusal, whole

DEFAULTS = {"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 1800}
FIELDS = (*DEFAULTS, "deletionStrategy")
_RULES = "deletionStrategy.deletionRules"
_CONDITIONS = {"jobStatus": ("SUCCEEDED", "FAILED"), "jobDeploymentStatus": ("Failed",)}
_LEGACY = {"onSuccess": "SUCCEEDED", "onFailure": "FAILED"}


class Deletion(str, Enum):
    """Each goes further than the one before."""

    NONE = "DeleteNone"
    WORKERS = "DeleteWorkers"
    CLUSTER = "DeleteCluster"
    SELF = "DeleteSelf"


@dataclass(frozen=True)
class Rule:
    deletion: Deletion
    ttl_s: int
    status: str | None = None
    """A job status, or `Failed` for the deployment's. None is any end."""


def rules_of(config: Mapping[str, Any], autoscaling: bool) -> list[Rule]:
    """Raises for whatever KubeRay would refuse."""
    shutdown, ttl_s = config.get("shutdownAfterJobFinishes", False), config.get("ttlSecondsAfterFinished", 0)
    if ttl_s and not shutdown:
        raise refusal("ttlSecondsAfterFinished", "needs shutdownAfterJobFinishes: true")
    if "deletionStrategy" not in config:
        return [Rule(Deletion.CLUSTER, ttl_s)] if shutdown else []
    strategy = keys("deletionStrategy", config["deletionStrategy"], ("deletionRules", *_LEGACY))
    if strategy.keys() == {"deletionRules"}:
        if shutdown:
            raise refusal(_RULES, "cannot be used with shutdownAfterJobFinishes: true")
        rules = _listed(strategy["deletionRules"])
    elif strategy.keys() == _LEGACY.keys():
        paths = {f"deletionStrategy.{name}": name for name in _LEGACY}
        rules = [
            Rule(_deletion(path, keys(path, strategy[name], ["policy"])), ttl_s, _LEGACY[name])
            for path, name in paths.items()
        ]
        if shutdown and any(rule.deletion is Deletion.NONE for rule in rules):
            raise refusal("deletionStrategy", "cannot have DeleteNone with shutdownAfterJobFinishes: true")
    else:
        raise refusal("deletionStrategy", "needs either deletionRules, or both onSuccess and onFailure")
    if autoscaling and any(rule.deletion is Deletion.WORKERS for rule in rules):
        raise refusal("deletionStrategy", "cannot have DeleteWorkers for a cluster that autoscales")
    return rules


def timetable(rules: Sequence[Rule], statuses: Sequence[str | None], ended_ms: int) -> list[tuple[int, Deletion]]:
    """`statuses` are the job's and the deployment's, as the run ended."""
    matching = (rule for rule in rules if rule.deletion is not Deletion.NONE and rule.status in (None, *statuses))
    return sorted((ended_ms + 1000 * rule.ttl_s, rule.deletion) for rule in matching)


def _deletion(path: str, rule: Mapping[str, Any]) -> Deletion:
    return Deletion(choice(f"{path}.policy", rule.get("policy"), [each.value for each in Deletion]))


def _listed(given: object) -> list[Rule]:
    if not isinstance(given, list) or not given:
        raise refusal(_RULES, "must be a list of at least one rule")
    rules: dict[tuple[str, int], Rule] = {}
    for index, each in enumerate(given):
        rule = keys(path := f"{_RULES}.{index}", each, ("policy", "condition"))
        condition = keys(f"{path}.condition", rule.get("condition"), (*_CONDITIONS, "ttlSeconds"))
        ttl_s = whole(f"{path}.condition.ttlSeconds", condition.pop("ttlSeconds", 0))
        if len(condition) != 1:
            raise refusal(f"{path}.condition", "needs exactly one of jobStatus and jobDeploymentStatus")
        ((kind, value),) = condition.items()
        status, deletion = choice(f"{path}.condition.{kind}", value, _CONDITIONS[kind]), _deletion(path, rule)
        if (key := (status, list(Deletion).index(deletion))) in rules:
            raise refusal(path, f"repeats {deletion.value} for {status}")
        rules[key] = Rule(deletion, ttl_s, status)
    for first, then in pairwise(rules[key] for key in sorted(rules) if rules[key].deletion is not Deletion.NONE):
        if first.status == then.status and first.ttl_s > then.ttl_s:
            raise refusal(_RULES, f"has {then.deletion.value} before {first.deletion.value} for {first.status}")
    return list(rules.values())
