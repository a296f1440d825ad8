"""Ray Tune: a sweep in which ASHA stops the poor trials early."""

import tempfile

from ray import tune
from ray.tune.schedulers import ASHAScheduler


def objective(config: dict) -> None:
    for step in range(1, 21):
        tune.report({"score": step * config["rate"]})


with tempfile.TemporaryDirectory() as storage:
    results = tune.Tuner(
        objective,
        param_space={"rate": tune.grid_search([6, 5, 4, 3, 2, 1])},
        tune_config=tune.TuneConfig(metric="score", mode="max", scheduler=ASHAScheduler(max_t=20)),
        run_config=tune.RunConfig(storage_path=storage, verbose=0),
    ).fit()
print(f"The best rate is {results.get_best_result().config['rate']}")
