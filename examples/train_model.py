"""Ray Train: two workers each read a shard of a dataset, and the first saves a checkpoint."""

import json
import tempfile
from pathlib import Path

import ray
from ray import train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer


def train_loop() -> None:
    rows = sum(len(batch["id"]) for batch in train.get_dataset_shard("train").iter_batches())
    metrics = {"rows": broadcast_from_rank_zero(rows), "workers": train.get_context().get_world_size()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.json").write_text(json.dumps(metrics))
        first = train.get_context().get_world_rank() == 0
        train.report(metrics, checkpoint=train.Checkpoint.from_directory(folder) if first else None)


# On several machines, this has to be storage that they share.
with tempfile.TemporaryDirectory() as storage:
    result = DataParallelTrainer(
        train_loop,
        scaling_config=train.ScalingConfig(num_workers=2),
        run_config=train.RunConfig(storage_path=storage),
        datasets={"train": ray.data.range(100)},
    ).fit()
    print(f"The checkpoint has {Path(result.checkpoint.path, 'model.json').read_text()}")
