"""Each of these finds one use of Ray in a file, or returns a function that does."""

import ast
from collections.abc import Callable, Iterable, Iterator

from rayplex.core.checks.source import Source, last_part

Matcher = Callable[[Source], Iterable[ast.expr | ast.stmt]]
TRANSFORMS = ("map", "map_batches", "flat_map", "filter")


def keyword(name: str, *functions: str) -> Matcher:
    return lambda source: (
        found[name] for call in source.calls_to(*functions) if name in (found := source.keywords(call))
    )


def without(name: str, function: str) -> Matcher:
    return lambda source: (call for call in source.calls_to(function) if name not in source.keywords(call))


def mentions(ending: str, within: str) -> Matcher:
    def matches(source: Source) -> Iterator[ast.expr | ast.stmt]:
        named: list[tuple[ast.expr | ast.stmt, str]] = [*source.imports]
        named += ((node, source.name(node)) for node in source.nodes if isinstance(node, ast.Attribute))
        return (node for node, name in named if name.startswith(within) and name.endswith(ending))

    return matches


def execution_option(name: str) -> Matcher:
    def matches(source: Source) -> Iterator[ast.expr | ast.stmt]:
        yield from keyword(name, "ExecutionOptions")(source)
        yield from (
            target for target, _ in source.assignments() if isinstance(target, ast.Attribute) and target.attr == name
        )

    return matches


def context_strategy(source: Source) -> Iterator[ast.expr]:
    targets = (target for target, _ in source.assignments() if isinstance(target, ast.Attribute))
    return (
        each for each in targets if each.attr.startswith("scheduling_strategy") and "DataContext" in source.name(each)
    )


def to_torch(source: Source) -> Iterator[ast.expr]:
    iterators = (".iterator().to_torch", "get_dataset_shard().to_torch")
    return (call for call in source.calls_to("to_torch") if source.name(call.func).endswith(iterators))


def local_paths(source: Source) -> Iterator[ast.expr]:
    return (node for node in source.nodes if isinstance(node, ast.Constant) and str(node.value).startswith("local://"))


def autoscaler_v1(source: Source) -> Iterator[ast.expr]:
    variable = "RAY_DATA_CLUSTER_AUTOSCALER"
    values = [
        value
        for target, value in source.assignments()
        if isinstance(target, ast.Subscript) and source.value(target.slice) == variable
    ]
    values += filter(None, (source.keywords(node).get(variable) for node in source.nodes if isinstance(node, ast.Dict)))
    return (each for each in values if source.value(each) == "V1")


def gpu_batches(source: Source) -> Iterator[ast.expr]:
    for call in source.calls_to("map_batches"):
        gpus, size = (source.value(source.keywords(call).get(name)) for name in ("num_gpus", "batch_size"))
        if (
            type(gpus) in (int, float)
            and gpus > 0
            and size in (None, "auto")
            and all(each.arg for each in call.keywords)
        ):
            yield call


def async_functions(source: Source) -> Iterator[ast.expr]:
    names = {node.name for node in source.nodes if isinstance(node, ast.AsyncFunctionDef)}
    calls = (call for call in source.calls_to(*TRANSFORMS) if isinstance(call.func, ast.Attribute) and call.args)
    return (
        call for call in calls if source.name(call.args[0]) in names and source.name(call.func).startswith("ray.data.")
    )


def http_option(name: str) -> Matcher:
    def matches(source: Source) -> Iterator[ast.expr]:
        dicts = [source.keywords(call).get("http_options") for call in source.calls_to("start")]
        options = (source.keywords(each) for each in (*source.calls_to("HTTPOptions"), *filter(None, dicts)))
        return (each[name] for each in options if name in each and source.value(each[name]) != 0)

    return matches


def _calls_within(scopes: Iterable[ast.AST], wanted: Callable[[ast.Call], bool]) -> Iterator[ast.expr]:
    return (node for scope in scopes for node in ast.walk(scope) if isinstance(node, ast.Call) and wanted(node))


def async_cancellation(source: Source) -> Iterator[ast.expr]:
    scopes = (node for node in source.nodes if isinstance(node, ast.AsyncFunctionDef))
    return _calls_within(scopes, lambda call: source.name(call.func) == "ray.get_runtime_context().is_canceled")


def trainable_reports(source: Source) -> Iterator[ast.expr]:
    scopes = (
        node for node in source.nodes if isinstance(node, ast.ClassDef) and "Trainable" in map(last_part, node.bases)
    )
    return _calls_within(scopes, lambda call: source.name(call.func) == "ray.tune.report")


def searched_populations(source: Source) -> Iterator[ast.expr]:
    for given in map(source.keywords, source.calls_to("TuneConfig", "run")):
        if "scheduler" in given and source.name(given["scheduler"]).endswith(("PopulationBasedTraining()", "PB2()")):
            searcher = given.get("search_alg")
            if searcher and source.value(searcher) is not None and "BasicVariant" not in source.name(searcher):
                yield searcher


def module_spec_lists(source: Source) -> Iterator[ast.expr | ast.stmt]:
    given = keyword("rl_module_specs", "MultiRLModuleSpec")(source)
    return (each for each in given if isinstance(each, ast.expr) and source.name(each).endswith("RLModuleSpec()"))
