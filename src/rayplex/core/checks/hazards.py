"""Uses of Ray that fail or are deprecated. `tests/contracts/test_hazards.py` confirms each on the installed Ray."""

from collections.abc import Iterator
from typing import NamedTuple

from rayplex.core.checks import matchers
from rayplex.core.checks.source import Source
from rayplex.core.ray_versions import OLDEST


class Hazard(NamedTuple):
    rule: str
    since: tuple[int, ...]
    message: str
    replacement: str
    matches: matchers.Matcher


def find(source: Source) -> Iterator[tuple[int, Hazard]]:
    for hazard in HAZARDS:
        yield from ((line, hazard) for line in sorted({node.lineno for node in hazard.matches(source)}))


HAZARDS = (
    Hazard(
        "data-concurrency",
        OLDEST,
        "The `concurrency` argument is deprecated.",
        "Use `compute=ray.data.TaskPoolStrategy(size=n)`, or `ActorPoolStrategy` for a class.",
        matchers.keyword("concurrency", *matchers.TRANSFORMS),
    ),
    Hazard(
        "data-concurrency-cap",
        (2, 56),
        "`ConcurrencyCapBackpressurePolicy` is deprecated.",
        "Cap each transform with `compute=`.",
        matchers.mentions("ConcurrencyCapBackpressurePolicy", "ray.data"),
    ),
    Hazard(
        "data-to-torch",
        (2, 56),
        "`DataIterator.to_torch` is deprecated.",
        "Use `iter_torch_batches`.",
        matchers.to_torch,
    ),
    Hazard(
        "data-scheduling-strategy",
        (2, 57),
        "`DataContext.scheduling_strategy` is deprecated.",
        "Leave placement to Data, or use `label_selector`.",
        matchers.context_strategy,
    ),
    Hazard(
        "data-actor-locality",
        (2, 57),
        "`actor_locality_enabled` is deprecated.",
        "Remove it; Data decides locality itself.",
        matchers.execution_option("actor_locality_enabled"),
    ),
    Hazard(
        "data-exclude-resources",
        (2, 57),
        "`exclude_resources` is deprecated.",
        "Use `resource_limits` or `label_selector`.",
        matchers.execution_option("exclude_resources"),
    ),
    Hazard(
        "data-local-path",
        (2, 57),
        "`local://` paths are deprecated.",
        "Use storage that every node can reach.",
        matchers.local_paths,
    ),
    Hazard(
        "data-tfx",
        (2, 56),
        "`read_tfrecords` no longer takes `tfx_read_options`.",
        "Remove the argument.",
        matchers.keyword("tfx_read_options", "read_tfrecords"),
    ),
    Hazard(
        "data-autoscaler-v1",
        (2, 57),
        "Data's cluster autoscaler V1 has been removed.",
        "Remove the variable.",
        matchers.autoscaler_v1,
    ),
    Hazard(
        "data-numpy-pickle",
        (2, 57),
        "`read_numpy` refuses files with object arrays by default.",
        "Pass `allow_pickle`: True only for files that you trust.",
        matchers.without("allow_pickle", "read_numpy"),
    ),
    Hazard(
        "data-lance-create",
        (2, 57),
        "`write_lance` fails by default if the target exists.",
        "Pass `mode`: `SaveMode.OVERWRITE` or `APPEND` for a task that runs again.",
        matchers.without("mode", "write_lance"),
    ),
    Hazard(
        "data-gpu-batch-size",
        OLDEST,
        "`map_batches` with GPUs fails without a whole number as `batch_size`.",
        "Pass one, such as `batch_size=64`.",
        matchers.gpu_batches,
    ),
    Hazard(
        "data-async-function",
        OLDEST,
        "An async function cannot be a transform.",
        "Use a class with `async def __call__`.",
        matchers.async_functions,
    ),
    Hazard(
        "train-predictor",
        (2, 56),
        "Train's `Predictor` classes have been removed.",
        "Load the model in a class, and pass that to `map_batches`.",
        matchers.mentions("Predictor", "ray.train"),
    ),
    Hazard(
        "tune-report-in-trainable",
        OLDEST,
        "A `Trainable` class cannot report through `tune.report`.",
        "Return the metrics from `step`.",
        matchers.trainable_reports,
    ),
    Hazard(
        "tune-population-search",
        OLDEST,
        "PBT and PB2 cannot be used with a search algorithm.",
        "Remove `search_alg`, or use ASHA.",
        matchers.searched_populations,
    ),
    Hazard(
        "rllib-module-specs",
        (2, 57),
        "`rl_module_specs` must be a dict.",
        "Map each module id to its `RLModuleSpec`.",
        matchers.module_spec_lists,
    ),
    Hazard(
        "serve-http-location",
        (2, 57),
        "`location` in the HTTP options is deprecated.",
        "Pass `proxy_location` to `serve.start`.",
        matchers.http_option("location"),
    ),
    Hazard(
        "serve-http-num-cpus",
        (2, 57),
        "`num_cpus` in the HTTP options is refused.",
        "Remove it.",
        matchers.http_option("num_cpus"),
    ),
    Hazard(
        "core-async-is-canceled",
        OLDEST,
        "`is_canceled` raises in an async actor.",
        "Catch `asyncio.CancelledError` at an `await`.",
        matchers.async_cancellation,
    ),
)
