"""What `RAYPLEX_PRELOAD` gains. PyTorch is measured only after `make test-torch` has installed it."""

from functools import partial

from benchmarks.environments import bin_folder
from benchmarks.measuring import compare
from benchmarks.starting import first_task
from benchmarks.systems import Rayplex

_NODES = {"a": 1}


def run() -> None:
    for module, environment in (("ray.data", "rayplex"), ("torch", "torch")):
        if bin_folder(environment).exists():
            with Rayplex(_NODES, environment, module) as preloaded, Rayplex(_NODES, environment) as plain:
                ours, theirs = (partial(first_task, each, {}, module) for each in (preloaded, plain))
                compare(
                    f"Submit to first task, importing `{module}`, preloaded", "not preloaded", ours, theirs, pairs=3
                )
