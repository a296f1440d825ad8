"""Amounts of Ray resources, and what Ray reports of a node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Resources = Mapping[str, float]

MACHINE_LABEL = "rayplex/machine"
TYPE_LABEL, NODE_LABEL = "ray.io/node-group", "ray.io/node-id"

_BYTE_RESOURCES = ("memory", "object_store_memory")


@dataclass(frozen=True)
class Occupant:
    kind: str
    """A noun such as driver, task, actor or bundle."""
    count: int
    ray_submission_id: str | None = None


@dataclass(frozen=True)
class DrainOrder:
    began_ms: int
    """Tells this drain from an earlier one of the same node."""
    if_idle: bool = False
    """Try once, and disturb nothing."""
    deadline_ms: int | None = None
    force: bool = False
    """End what is still there."""
    terminate: bool = False
    """End the raylet too, unless it stores an object that is in use."""


@dataclass(frozen=True)
class DrainReport:
    order: DrainOrder
    done: bool = False
    refused: bool = False
    occupants: tuple[Occupant, ...] = ()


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
    residents: int = 0
    """Its actors and bundles, which a drain has to wait out."""
    has_objects: bool = False
    drain: DrainReport | None = None
    retired: bool = False
    """Whether it is dead because it was stopped for being idle."""

    @property
    def machine(self) -> str:
        """Unlike the id, this stays the same when the raylet restarts."""
        return self.labels.get(MACHINE_LABEL, self.hostname)


def fits(request: Resources, capacity: Resources) -> bool:
    return not lacking(request, capacity)


def lacking(request: Resources, capacity: Resources) -> dict[str, float]:
    """Ray counts in ten-thousandths, so anything less is an error of rounding."""
    short = ((name, amount - capacity.get(name, 0)) for name, amount in request.items() if amount)
    return {name: amount for name, amount in short if amount > 0.00005}


def less(resources: Resources, taken: Resources, times: float = 1) -> dict[str, float]:
    return {name: resources.get(name, 0) - times * taken.get(name, 0) for name in {*resources, *taken}}


@dataclass(frozen=True)
class LabelRule:
    key: str
    values: tuple[str, ...]
    negated: bool = False

    def __str__(self) -> str:
        return f"{self.key} {'not ' if self.negated else ''}in ({', '.join(self.values)})"


def parse_selector(selector: Mapping[str, str]) -> tuple[LabelRule, ...]:
    """Ray's `value`, `!value`, `in(a, b)` and `!in(a, b)`."""

    def rule(key: str, text: str) -> LabelRule:
        wanted = text.removeprefix("!")
        values = wanted[3:-1].split(",") if wanted.startswith("in(") else [wanted]
        return LabelRule(key, tuple(value.strip() for value in values), negated=text.startswith("!"))

    return tuple(rule(key, text) for key, text in selector.items())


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
