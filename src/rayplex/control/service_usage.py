"""Counts the time for which a service holds its workers."""

from collections.abc import Mapping

from sqlalchemy import Connection

from rayplex.control.clock import now_ms, now_ns
from rayplex.core.clusters import Cluster, ClusterStatus
from rayplex.core.metering import Account, Amounts, Meter
from rayplex.core.serving import Service
from rayplex.core.tree import primary_cluster
from rayplex.store import clusters, usage
from rayplex.store.database import Database


class ServiceUsage:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._meter = Meter()

    def note(self, service: Service, workers: Mapping[str, tuple[str, Amounts]]) -> None:
        """`workers` has the group of each pod that runs, and what a second of it adds."""
        self._meter.track_pods({name: (service.user, *each) for name, each in workers.items()}, now_ms())

    async def store(self, service: Service) -> None:
        if totals := self._meter.collect(now_ms()):
            try:
                await self._database.run(_add, service, totals)
            except Exception:
                for (hour_ms, account), amounts in totals.items():
                    self._meter.add(account, amounts, hour_ms)
                raise


def _add(connection: Connection, service: Service, totals: Mapping[tuple[int, Account], Amounts]) -> None:
    """Usage belongs to a cluster's row. A service's is that of a deleted one, which counts for nothing else."""
    if not clusters.has_existed(connection, service.uid):
        name = f"service/{service.uid}"
        row = Cluster(service.uid, service.workspace, name, service.resources, ClusterStatus.DELETING, now_ms())
        clusters.add(connection, row, primary_cluster(now_ns()))
        clusters.remove(connection, service.uid, now_ms())
    usage.add(connection, service.uid, totals, now_ms())
