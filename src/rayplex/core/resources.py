"""Amounts of Ray resources, and what Ray reports of a node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Resources = Mapping[str, float]

_BYTE_RESOURCES = ("memory", "object_store_memory")


@dataclass(frozen=True)
class NodeReport:
    """A worker node as the agent last saw it. The resources leave out tags, addresses and bundles."""

    id: str
    type: str
    hostname: str
    alive: bool
    tag: int | None = None
    """None unless the node has exactly one tag, in full."""
    busy: bool = False
    total: Resources = field(default_factory=dict)
    available: Resources = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)


def fits(request: Resources, capacity: Resources) -> bool:
    return all(amount <= capacity.get(name, 0) for name, amount in request.items())


@dataclass(frozen=True)
class LabelRule:
    key: str
    values: tuple[str, ...]
    negated: bool = False

    def __str__(self) -> str:
        return f"{self.key} {'not ' if self.negated else ''}in ({', '.join(self.values)})"


@dataclass(frozen=True)
class Shape:
    """What one task, actor or bundle needs of a node."""

    resources: Resources
    label_rules: tuple[LabelRule, ...] = ()

    def fits(self, capacity: Resources, labels: Mapping[str, str]) -> bool:
        allowed = all((labels.get(rule.key) in rule.values) != rule.negated for rule in self.label_rules)
        return allowed and fits(self.resources, capacity)


def describe_usage(nodes: Iterable[NodeReport]) -> dict[str, str]:
    """Each resource as `used / total`."""
    total: dict[str, float] = {}
    used: dict[str, float] = {}
    for node in nodes:
        for name, amount in node.total.items():
            total[name] = total.get(name, 0.0) + amount
            used[name] = used.get(name, 0.0) + amount - node.available.get(name, 0.0)
    return {name: f"{_amount(name, used[name])} / {_amount(name, total[name])}" for name in sorted(total)}


def _amount(name: str, amount: float) -> str:
    if name not in _BYTE_RESOURCES:
        return str(round(amount, 4))
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if amount >= size:
            return f"{amount / size:.3f} {unit}"
    return f"{amount:.3f} B"
