"""Each hazard of `rayplex task check` is real on the installed Ray exactly if the check reports it for that version."""

from importlib.util import find_spec

import pytest
import ray

from rayplex.core import checks
from rayplex.core.checks.hazards import HAZARDS

PRELUDE = "import os, ray, ray.data\nfrom ray import serve, tune\n"
SAMPLES = {
    "data-concurrency": ("ray.data.range(1).filter(bool, concurrency=1)", "concurrency`` is deprecated"),
    "data-concurrency-cap": (
        "from ray.data._internal.execution.backpressure_policy import ConcurrencyCapBackpressurePolicy as Cap\n"
        "print(Cap.__doc__)",
        "ConcurrencyCapBackpressurePolicy is deprecated",
    ),
    "data-to-torch": (
        "print(ray.data.DataIterator.to_torch.__doc__) or ray.data.range(1).iterator().to_torch()",
        "DEPRECATED",
    ),
    "data-scheduling-strategy": ("ray.data.DataContext.get_current().scheduling_strategy = 'SPREAD'", "is deprecated"),
    "data-actor-locality": ("ray.data.ExecutionOptions(actor_locality_enabled=False)", "is deprecated"),
    "data-exclude-resources": (
        "ray.data.ExecutionOptions(exclude_resources=ray.data.ExecutionResources(cpu=1))",
        "is deprecated",
    ),
    "data-local-path": ("ray.data.read_text('local:///dev/null')", "paths in Ray Data are deprecated"),
    "data-tfx": (
        "ray.data.read_tfrecords('x', tfx_read_options=None)",
        "unexpected keyword argument 'tfx_read_options'",
    ),
    "data-autoscaler-v1": (
        "os.environ['RAY_DATA_CLUSTER_AUTOSCALER'] = 'V1'\n"
        "try: ray.data.range(1).take()\nfinally: del os.environ['RAY_DATA_CLUSTER_AUTOSCALER']",
        "isn't a valid option",
    ),
    "data-numpy-pickle": (
        "import numpy\nnumpy.save(folder + '/a.npy', numpy.array([{}]))\nray.data.read_numpy(folder + '/a.npy').take()",
        "allow_pickle",
    ),
    "data-lance-create": ("for _ in range(2): ray.data.range(1).write_lance(folder + '/lance')", "already exists"),
    "data-gpu-batch-size": ("ray.data.range(1).map_batches(dict, num_gpus=1)", "must provide `batch_size`"),
    "data-async-function": ("async def same(batch): return batch\nray.data.range(1).map_batches(same).take()", "Error"),
    "train-predictor": ("from ray.train.predictor import Predictor", "ModuleNotFoundError"),
    "tune-report-in-trainable": (
        "class Model(tune.Trainable):\n"
        "    def step(self): return tune.report({'done': True}) or {'done': True}\nModel().train()",
        "meant to only be called inside a function",
    ),
    "tune-population-search": (
        "from ray.tune.schedulers import PopulationBasedTraining\n"
        "pbt = PopulationBasedTraining(hyperparam_mutations={'x': [1]}, metric='m', mode='max')\n"
        "class Search(tune.search.Searcher):\n    def suggest(self, _): return {}\n"
        "tune.run(lambda _: {}, scheduler=pbt, search_alg=Search('m', 'max'), storage_path=folder, verbose=0)",
        "Search algorithms cannot be used",
    ),
    "rllib-module-specs": (
        "from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec\n"
        "MultiRLModuleSpec(rl_module_specs=RLModuleSpec())",
        "must be a dict",
    ),
    "serve-http-location": ("serve.config.HTTPOptions(location='HeadOnly')", "`location` in HTTPOptions is deprecated"),
    "serve-http-num-cpus": ("serve.config.HTTPOptions(num_cpus=1)", "has been removed"),
    "core-async-is-canceled": (
        "@ray.remote\nclass Actor:\n    async def ask(self): return ray.get_runtime_context().is_canceled()\n"
        "ray.get(Actor.remote().ask.remote())",
        "not supported in an async actor",
    ),
}
NEEDS = {"data-lance-create": "lance", "rllib-module-specs": "gymnasium"}


def run_each(prelude, samples):
    """All that each sample prints, logs, warns of or raises."""
    import contextlib
    import io
    import logging
    import tempfile
    import traceback
    import warnings

    ray.init()
    exec(prelude, {})
    seen = {}
    for rule, source in samples.items():
        output = io.StringIO()
        logging.getLogger("ray.data").addHandler(logging.StreamHandler(output))
        with (
            warnings.catch_warnings(record=True) as caught,
            contextlib.redirect_stdout(output),
            tempfile.TemporaryDirectory() as folder,
        ):
            warnings.simplefilter("always")
            try:
                exec(prelude + source, {"folder": folder})
            except Exception as error:
                output.write("".join(traceback.format_exception_only(error)))
        seen[rule] = output.getvalue() + "\n".join(str(each.message) for each in caught)
    return seen


@pytest.fixture(scope="module")
def seen(shared):
    possible = {rule: source for rule, (source, _) in SAMPLES.items() if find_spec(NEEDS.get(rule, "ray"))}
    yield shared.run(run_each, PRELUDE, possible, replica_sets={"b": 1})
    shared.reset()


@pytest.mark.parametrize("rule", [each.rule for each in HAZARDS])
def test_a_hazard_is_reported_if_and_only_if_it_is_real(seen, rule):
    source, symptom = SAMPLES[rule]
    scan = checks.scan("sample.py", (PRELUDE + source).encode())
    assert [hazard.rule for _, hazard in scan.hazards] == [rule]
    if rule not in seen:
        pytest.skip(f"it needs {NEEDS[rule]}")
    assert (symptom in seen[rule]) == bool(list(scan.findings(ray.__version__, None))), seen[rule][-500:]
