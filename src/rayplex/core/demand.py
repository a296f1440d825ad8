"""Telling work that is waiting its turn from work that its virtual cluster can never run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rayplex.core.resources import LabelRule, Resources, Shape, fits

Capacity = tuple[Resources, Mapping[str, str]]
"""A node's total resources, and its labels."""


@dataclass(frozen=True)
class Request:
    """A task or actor, which is one shape; or a placement group, which has a strategy and a shape for each bundle."""

    shapes: tuple[Shape, ...]
    strategy: str | None = None


def parse_selector(selector: Mapping[str, str]) -> tuple[LabelRule, ...]:
    """Ray's `value`, `!value`, `in(a, b)` and `!in(a, b)`."""

    def rule(key: str, text: str) -> LabelRule:
        wanted = text.removeprefix("!")
        values = wanted[3:-1].split(",") if wanted.startswith("in(") else [wanted]
        return LabelRule(key, tuple(value.strip() for value in values), negated=text.startswith("!"))

    return tuple(rule(key, text) for key, text in selector.items())


def why_never(request: Request, nodes: Sequence[Capacity]) -> str | None:
    """Why the request would not fit these nodes even if they were empty. None does not promise that it would."""
    fitting = [{index for index, node in enumerate(nodes) if shape.fits(*node)} for shape in request.shapes]
    for shape, candidates in zip(request.shapes, fitting, strict=True):
        if not candidates:
            what = "a placement group's bundle" if request.strategy else "it"
            most = {name: max((total.get(name, 0) for total, _ in nodes), default=0) for name in shape.resources}
            lacking = {name: amount for name, amount in most.items() if amount < shape.resources[name]}
            why = f"no node has more than {_amounts(lacking)}" if lacking else "no node has all of that"
            return f"{what} needs {_describe(shape)}, and {why}"
    together: Counter[str] = Counter()
    for shape in request.shapes:
        together.update(shape.resources)
    needed = {name: round(amount, 4) for name, amount in together.items()}
    usable = set().union(*fitting)
    if request.strategy == "STRICT_SPREAD" and len(usable) < len(fitting):
        return f"a STRICT_SPREAD placement group needs {len(fitting)} nodes, and only {len(usable)} can take a bundle"
    if request.strategy == "STRICT_PACK" and not any(fits(needed, total) for total, _ in nodes):
        return f"a STRICT_PACK placement group needs {_amounts(needed)} on one node, and none has that much"
    capacity = {name: sum(nodes[index][0].get(name, 0) for index in usable) for name in needed}
    if not fits(needed, capacity):
        return f"a placement group needs {_amounts(needed)} in all, and its nodes have {_amounts(capacity)}"
    return None


def _describe(shape: Shape) -> str:
    return " and ".join(filter(None, [_amounts(shape.resources), *(f"label {rule}" for rule in shape.label_rules)]))


def _amounts(resources: Resources) -> str:
    return ", ".join(f"{amount:.12g} {name}" for name, amount in sorted(resources.items()))
