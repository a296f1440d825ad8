"""The resources that a file asks for, where they are written out."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from rayplex.core.checks.source import Source
from rayplex.core.demand import Request
from rayplex.core.resources import Shape

_OPTIONS = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
_MOST_WORKERS = 10_000


def find(source: Source) -> Iterator[tuple[int, Request]]:
    for call in source.calls_to("remote", "options", "deployment", "map", "map_batches", "flat_map", "filter"):
        given = source.keywords(call)
        # The keywords of `function.remote(...)` are the function's own arguments.
        if not source.name(call.func).endswith(".remote") or source.name(call.func) == "ray.remote":
            given = source.keywords(given["ray_actor_options"]) if "ray_actor_options" in given else given
            named = {resource: source.value(given.get(option)) for option, resource in _OPTIONS.items()}
            if amounts := {**_amounts(named), **_amounts(source.value(given.get("resources")))}:
                yield call.lineno, Request((Shape(amounts),))
    for call in source.calls_to("placement_group"):
        given = {**dict(zip(("bundles", "strategy"), call.args, strict=False)), **source.keywords(call)}
        bundles, strategy = (source.value(given.get(name)) for name in ("bundles", "strategy"))
        if isinstance(bundles, list) and bundles:
            shapes = tuple(Shape(_amounts(each)) for each in bundles)
            yield call.lineno, Request(shapes, strategy if isinstance(strategy, str) else "PACK")
    for call in source.calls_to("ScalingConfig"):
        yield from _train_workers(source, call)


def _train_workers(source: Source, call: ast.Call) -> Iterator[tuple[int, Request]]:
    given = {name: source.value(node) for name, node in source.keywords(call).items()}
    workers = given.get("num_workers", 1)
    each = _amounts(given.get("resources_per_worker")) or ({"GPU": 1} if given.get("use_gpu") is True else {"CPU": 1})
    if type(workers) is int and 0 < workers <= _MOST_WORKERS:
        yield call.lineno, Request((Shape(each),) * workers, "PACK")


def _amounts(value: Any) -> dict[str, float]:
    items = value.items() if isinstance(value, Mapping) else ()
    return {str(name): amount for name, amount in items if type(amount) in (int, float) and 0 < amount < 2**100}
