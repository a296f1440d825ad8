"""Uses of Ray that fail or are deprecated. `tests/contracts/test_hazards.py` confirms each on the installed Ray."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rayplex.core.checks.source import Source, last_part
from rayplex.core.ray_versions import OLDEST

Matcher = Callable[[Source], Iterable[ast.expr | ast.stmt]]
_TRANSFORMS = ("map", "map_batches", "flat_map", "filter")


class Hazard(NamedTuple):
    rule: str
    since: tuple[int, ...]
    message: str
    replacement: str
    matches: Matcher


def find(source: Source) -> Iterator[tuple[int, Hazard]]:
    for hazard in HAZARDS:
        yield from ((line, hazard) for line in sorted({node.lineno for node in hazard.matches(source)}))


def _keyword(keyword: str, *functions: str) -> Matcher:
    return lambda source: (
        found[keyword] for call in source.calls_to(*functions) if keyword in (found := source.keywords(call))
    )


def _without(keyword: str, function: str) -> Matcher:
    return lambda source: (call for call in source.calls_to(function) if keyword not in source.keywords(call))


def _mentions(ending: str, within: str) -> Matcher:
    def matches(source: Source) -> Iterator[ast.expr | ast.stmt]:
        named: list[tuple[ast.expr | ast.stmt, str]] = [*source.imports]
        named += ((node, source.name(node)) for node in source.nodes if isinstance(node, ast.Attribute))
        return (node for node, name in named if name.startswith(within) and name.endswith(ending))

    return matches


def _execution_option(name: str) -> Matcher:
    def matches(source: Source) -> Iterator[ast.expr | ast.stmt]:
        yield from _keyword(name, "ExecutionOptions")(source)
        yield from (
            target for target, _ in source.assignments() if isinstance(target, ast.Attribute) and target.attr == name
        )

    return matches


def _context_strategy(source: Source) -> Iterator[ast.expr]:
    targets = (target for target, _ in source.assignments() if isinstance(target, ast.Attribute))
    return (
        each for each in targets if each.attr.startswith("scheduling_strategy") and "DataContext" in source.name(each)
    )


def _to_torch(source: Source) -> Iterator[ast.expr]:
    iterators = (".iterator().to_torch", "get_dataset_shard().to_torch")
    return (call for call in source.calls_to("to_torch") if source.name(call.func).endswith(iterators))


def _local_paths(source: Source) -> Iterator[ast.expr]:
    return (node for node in source.nodes if isinstance(node, ast.Constant) and str(node.value).startswith("local://"))


def _autoscaler_v1(source: Source) -> Iterator[ast.expr]:
    variable = "RAY_DATA_CLUSTER_AUTOSCALER"
    values = [
        value
        for target, value in source.assignments()
        if isinstance(target, ast.Subscript) and source.value(target.slice) == variable
    ]
    values += filter(None, (source.keywords(node).get(variable) for node in source.nodes if isinstance(node, ast.Dict)))
    return (each for each in values if source.value(each) == "V1")


def _gpu_batches(source: Source) -> Iterator[ast.expr]:
    for call in source.calls_to("map_batches"):
        gpus, size = (source.value(source.keywords(call).get(name)) for name in ("num_gpus", "batch_size"))
        if (
            type(gpus) in (int, float)
            and gpus > 0
            and size in (None, "auto")
            and all(each.arg for each in call.keywords)
        ):
            yield call


def _async_functions(source: Source) -> Iterator[ast.expr]:
    names = {node.name for node in source.nodes if isinstance(node, ast.AsyncFunctionDef)}
    calls = (call for call in source.calls_to(*_TRANSFORMS) if isinstance(call.func, ast.Attribute) and call.args)
    return (
        call for call in calls if source.name(call.args[0]) in names and source.name(call.func).startswith("ray.data.")
    )


def _http_option(name: str) -> Matcher:
    def matches(source: Source) -> Iterator[ast.expr]:
        dicts = [source.keywords(call).get("http_options") for call in source.calls_to("start")]
        options = (source.keywords(each) for each in (*source.calls_to("HTTPOptions"), *filter(None, dicts)))
        return (each[name] for each in options if name in each and source.value(each[name]) != 0)

    return matches


def _calls_within(scopes: Iterable[ast.AST], wanted: Callable[[ast.Call], bool]) -> Iterator[ast.expr]:
    return (node for scope in scopes for node in ast.walk(scope) if isinstance(node, ast.Call) and wanted(node))


def _async_cancellation(source: Source) -> Iterator[ast.expr]:
    scopes = (node for node in source.nodes if isinstance(node, ast.AsyncFunctionDef))
    return _calls_within(scopes, lambda call: source.name(call.func) == "ray.get_runtime_context().is_canceled")


def _trainable_reports(source: Source) -> Iterator[ast.expr]:
    scopes = (
        node for node in source.nodes if isinstance(node, ast.ClassDef) and "Trainable" in map(last_part, node.bases)
    )
    return _calls_within(scopes, lambda call: source.name(call.func) == "ray.tune.report")


def _searched_populations(source: Source) -> Iterator[ast.expr]:
    for given in map(source.keywords, source.calls_to("TuneConfig", "run")):
        if "scheduler" in given and source.name(given["scheduler"]).endswith(("PopulationBasedTraining()", "PB2()")):
            searcher = given.get("search_alg")
            if searcher and source.value(searcher) is not None and "BasicVariant" not in source.name(searcher):
                yield searcher


def _module_spec_lists(source: Source) -> Iterator[ast.expr | ast.stmt]:
    given = _keyword("rl_module_specs", "MultiRLModuleSpec")(source)
    return (each for each in given if isinstance(each, ast.expr) and source.name(each).endswith("RLModuleSpec()"))


HAZARDS = (
    Hazard(
        "data-concurrency",
        OLDEST,
        "The `concurrency` argument is deprecated.",
        "Use `compute=ray.data.TaskPoolStrategy(size=n)`, or `ActorPoolStrategy` for a class.",
        _keyword("concurrency", *_TRANSFORMS),
    ),
    Hazard(
        "data-concurrency-cap",
        (2, 56),
        "`ConcurrencyCapBackpressurePolicy` is deprecated.",
        "Cap each transform with `compute=`.",
        _mentions("ConcurrencyCapBackpressurePolicy", "ray.data"),
    ),
    Hazard("data-to-torch", (2, 56), "`DataIterator.to_torch` is deprecated.", "Use `iter_torch_batches`.", _to_torch),
    Hazard(
        "data-scheduling-strategy",
        (2, 57),
        "`DataContext.scheduling_strategy` is deprecated.",
        "Leave placement to Data, or use `label_selector`.",
        _context_strategy,
    ),
    Hazard(
        "data-actor-locality",
        (2, 57),
        "`actor_locality_enabled` is deprecated.",
        "Remove it; Data decides locality itself.",
        _execution_option("actor_locality_enabled"),
    ),
    Hazard(
        "data-exclude-resources",
        (2, 57),
        "`exclude_resources` is deprecated.",
        "Use `resource_limits` or `label_selector`.",
        _execution_option("exclude_resources"),
    ),
    Hazard(
        "data-local-path",
        (2, 57),
        "`local://` paths are deprecated.",
        "Use storage that every node can reach.",
        _local_paths,
    ),
    Hazard(
        "data-tfx",
        (2, 56),
        "`read_tfrecords` no longer takes `tfx_read_options`.",
        "Remove the argument.",
        _keyword("tfx_read_options", "read_tfrecords"),
    ),
    Hazard(
        "data-autoscaler-v1",
        (2, 57),
        "Data's cluster autoscaler V1 has been removed.",
        "Remove the variable.",
        _autoscaler_v1,
    ),
    Hazard(
        "data-numpy-pickle",
        (2, 57),
        "`read_numpy` refuses files with object arrays by default.",
        "Pass `allow_pickle`: True only for files that you trust.",
        _without("allow_pickle", "read_numpy"),
    ),
    Hazard(
        "data-lance-create",
        (2, 57),
        "`write_lance` fails by default if the target exists.",
        "Pass `mode`: `SaveMode.OVERWRITE` or `APPEND` for a task that runs again.",
        _without("mode", "write_lance"),
    ),
    Hazard(
        "data-gpu-batch-size",
        OLDEST,
        "`map_batches` with GPUs fails without a whole number as `batch_size`.",
        "Pass one, such as `batch_size=64`.",
        _gpu_batches,
    ),
    Hazard(
        "data-async-function",
        OLDEST,
        "An async function cannot be a transform.",
        "Use a class with `async def __call__`.",
        _async_functions,
    ),
    Hazard(
        "train-predictor",
        (2, 56),
        "Train's `Predictor` classes have been removed.",
        "Load the model in a class, and pass that to `map_batches`.",
        _mentions("Predictor", "ray.train"),
    ),
    Hazard(
        "tune-report-in-trainable",
        OLDEST,
        "A `Trainable` class cannot report through `tune.report`.",
        "Return the metrics from `step`.",
        _trainable_reports,
    ),
    Hazard(
        "tune-population-search",
        OLDEST,
        "PBT and PB2 cannot be used with a search algorithm.",
        "Remove `search_alg`, or use ASHA.",
        _searched_populations,
    ),
    Hazard(
        "rllib-module-specs",
        (2, 57),
        "`rl_module_specs` must be a dict.",
        "Map each module id to its `RLModuleSpec`.",
        _module_spec_lists,
    ),
    Hazard(
        "serve-http-location",
        (2, 57),
        "`location` in the HTTP options is deprecated.",
        "Pass `proxy_location` to `serve.start`.",
        _http_option("location"),
    ),
    Hazard(
        "serve-http-num-cpus",
        (2, 57),
        "`num_cpus` in the HTTP options is refused.",
        "Remove it.",
        _http_option("num_cpus"),
    ),
    Hazard(
        "core-async-is-canceled",
        OLDEST,
        "`is_canceled` raises in an async actor.",
        "Catch `asyncio.CancelledError` at an `await`.",
        _async_cancellation,
    ),
)
