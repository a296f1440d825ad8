"""Work that waits for room, and telling it from work that its virtual cluster can never run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rayplex.core.resources import Resources, Shape, fits
from rayplex.core.wording import amounts

Capacity = tuple[Resources, Mapping[str, str]]
"""A node's total resources, and its labels."""


@dataclass(frozen=True)
class Request:
    """A task or actor, which is one shape; or a placement group, which has a strategy and a shape for each bundle."""

    shapes: tuple[Shape, ...]
    strategy: str | None = None


@dataclass(frozen=True)
class Demand:
    """What one virtual cluster's work is waiting for."""

    pending: tuple[tuple[Request, int], ...] = ()
    requested: tuple[tuple[Shape, int], ...] = ()
    """Through `request_resources`: a size to have, whatever is in use."""


def why_never(request: Request, nodes: Sequence[Capacity]) -> str | None:
    """Why the request would not fit these nodes even if they were empty. None does not promise that it would."""
    fitting = [{index for index, node in enumerate(nodes) if shape.fits(*node)} for shape in request.shapes]
    for shape, candidates in zip(request.shapes, fitting, strict=True):
        if not candidates:
            what = "a placement group's bundle" if request.strategy else "it"
            most = {name: max((total.get(name, 0) for total, _ in nodes), default=0) for name in shape.resources}
            scarce = {name: amount for name, amount in most.items() if amount < shape.resources[name]}
            why = f"no node has more than {amounts(scarce)}" if scarce else "no node has all of that"
            return f"{what} needs {_describe(shape)}, and {why}"
    together: Counter[str] = Counter()
    for shape in request.shapes:
        together.update(shape.resources)
    needed = {name: round(amount, 4) for name, amount in together.items()}
    usable = set().union(*fitting)
    if request.strategy == "STRICT_SPREAD" and len(usable) < len(fitting):
        return f"a STRICT_SPREAD placement group needs {len(fitting)} nodes, and only {len(usable)} can take a bundle"
    if request.strategy == "STRICT_PACK" and not any(fits(needed, total) for total, _ in nodes):
        return f"a STRICT_PACK placement group needs {amounts(needed)} on one node, and none has that much"
    capacity = {name: sum(nodes[index][0].get(name, 0) for index in usable) for name in needed}
    if not fits(needed, capacity):
        return f"a placement group needs {amounts(needed)} in all, and its nodes have {amounts(capacity)}"
    return None


def _describe(shape: Shape) -> str:
    return " and ".join(filter(None, [amounts(shape.resources), *(f"label {rule}" for rule in shape.label_rules)]))
