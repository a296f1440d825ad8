from importlib.util import find_spec

import pytest
import ray

from tests.support.deployment import eventually
from tests.support.probe import here, until


def test_data_sizes_its_work_to_the_virtual_cluster(team):
    def program():
        from ray.data._internal.util import _estimate_available_parallelism

        class Stamp:
            def __call__(self, batch):
                return {**batch, "actor": [here()] * len(batch["id"])}

        rows = (
            ray.data.range(200)
            .map(lambda row: {**row, "task": here()})
            .map_batches(Stamp, compute=ray.data.ActorPoolStrategy(min_size=1, max_size=2))
            .random_shuffle()
            .sort("id")
            .take_all()
        )
        used = {row[key] for row in rows for key in ("task", "actor")}
        return [[row["id"] for row in rows], list(used), _estimate_available_parallelism()]

    ids, used, parallelism = team.run(program)
    assert (ids, parallelism) == (list(range(200)), 4)
    assert set(used) <= team.nodes


def test_a_finished_data_job_frees_its_job_cluster_and_its_helpers(team):
    def helpers():
        return [
            each["namespace"]
            for each in ray.util.list_named_actors(all_namespaces=True)
            if "##data" in each["namespace"]
        ]

    members = team.nodes
    team.client.remove_virtual_cluster("team")
    try:
        job_id, log = team.run_example("data_pipeline.py", None, replica_sets={"a": 1, "b": 1}, submission_id="data")
        assert f"The squares add up to {sum(n * n for n in range(1000))}" in log
        assert team.check_nodes_used(job_id) <= members
        on_the_head = {
            each.name
            for each in team.client.audit_job(job_id).findings
            if (each.verdict, each.kind) == ("helper", "actor")
        }
        assert {"_StatsActor", "_AutoscalingCoordinatorActor"} <= on_the_head
        eventually(lambda: team.plex.nodes() == members)
        assert team.plex.run_behind_rayplex(helpers) == []
    finally:
        team.plex.create("team", {"a": 1, "b": 1})


def test_the_train_example(team):
    job_id, log = team.run_example("train_model.py")
    assert 'The checkpoint has {"rows": 50, "workers": 2}' in log
    assert team.check_nodes_used(job_id) <= team.nodes


@pytest.mark.skipif(find_spec("torch") is None, reason="`make test-torch` runs this")
def test_train_with_torch(team, tmp_path):
    def program(storage):
        import tempfile
        from pathlib import Path

        import torch
        from ray import train
        from ray.train.torch import TorchTrainer, prepare_model

        def loop():
            model = prepare_model(torch.nn.Linear(1, 1, bias=False))
            optimiser = torch.optim.SGD(model.parameters(), lr=0.3)
            for _ in range(5):
                for batch in train.get_dataset_shard("train").iter_torch_batches(batch_size=8, dtypes=torch.float32):
                    x = batch["id"].reshape(-1, 1) / 64
                    optimiser.zero_grad()
                    torch.nn.functional.mse_loss(model(x), 3 * x).backward()
                    optimiser.step()
            nodes = [None, None]
            torch.distributed.all_gather_object(nodes, here())
            with tempfile.TemporaryDirectory() as folder:
                torch.save(model.module.state_dict(), Path(folder, "model.pt"))
                train.report({"nodes": nodes}, checkpoint=train.Checkpoint.from_directory(folder))

        scaling = train.ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD")
        result = TorchTrainer(
            loop,
            scaling_config=scaling,
            run_config=train.RunConfig(storage_path=storage),
            datasets={"train": ray.data.range(64)},
        ).fit()
        return [result.metrics["nodes"], torch.load(Path(result.checkpoint.path, "model.pt"))["weight"].item()]

    nodes, weight = team.run(program, str(tmp_path), runtime_env={"env_vars": {"GLOO_SOCKET_IFNAME": "lo"}})
    assert set(nodes) == team.nodes
    assert weight == pytest.approx(3, abs=0.3)


def test_the_tune_example(team):
    job_id, log = team.run_example("tune_sweep.py")
    assert "The best rate is 6" in log
    assert team.check_nodes_used(job_id) <= team.nodes


def test_tune_stops_trials_early_and_breeds_them_inside(team, tmp_path):
    def program(storage):
        from pathlib import Path

        from ray import tune
        from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining

        class Climber(tune.Trainable):
            score = 0

            def step(self):
                self.score += self.config["rate"]
                return {"score": self.score, "node": here()}

            def save_checkpoint(self, folder):
                Path(folder, "score").write_text(str(self.score))

            def load_checkpoint(self, folder):
                self.score = float(Path(folder, "score").read_text())

            def reset_config(self, config):
                self.score = 0
                return True

        def sweep(scheduler, **options):
            config = tune.TuneConfig(metric="score", mode="max", scheduler=scheduler, reuse_actors=True, **options)
            run = tune.RunConfig(storage_path=storage, stop={"training_iteration": 6}, verbose=0)
            results = tune.Tuner(
                Climber, param_space={"rate": tune.grid_search([100, 1])}, tune_config=config, run_config=run
            ).fit()
            return [[each.metrics[key] for key in ("training_iteration", "score", "node")] for each in results]

        stopped = sweep(ASHAScheduler(max_t=6, reduction_factor=2), max_concurrent_trials=1)
        bred = sweep(
            PopulationBasedTraining(
                "training_iteration", perturbation_interval=3, hyperparam_mutations={"rate": [1, 100]}, synch=True
            )
        )
        until(lambda: {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"})
        return [stopped, bred]

    stopped, bred = team.run(program, str(tmp_path))
    assert sorted(iterations for iterations, _, _ in stopped) == [1, 6]
    assert min(score for _, score, _ in bred) > 300
    assert {node for _, _, node in stopped + bred} <= team.nodes
