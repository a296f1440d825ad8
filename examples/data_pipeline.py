"""Ray Data: a map with tasks, one with an actor, and a shuffle."""

import ray


class Bucket:
    def __call__(self, batch: dict) -> dict:
        return {**batch, "bucket": batch["id"] % 2}


numbers = ray.data.range(1000).map(lambda row: {**row, "square": row["id"] ** 2})
bucketed = numbers.map_batches(Bucket, compute=ray.data.ActorPoolStrategy(size=1)).materialize()
sums = bucketed.groupby("bucket").sum("square").take_all()
print(f"The squares add up to {sum(row['sum(square)'] for row in sums)}")
