"""What one cluster's history says: usage and events."""

from collections.abc import Callable, Mapping, Sequence

from rayplex.control.desk import Desk
from rayplex.core import usage_report
from rayplex.core.jobs import Job
from rayplex.core.scheduling.outcome import Event
from rayplex.core.usage_report import Period, UsageRow
from rayplex.store import schedules, usage
from rayplex.store.database import Database


class Accounting:
    def __init__(
        self, cluster_uid: str, database: Database, desk: Desk, prices: Callable[[], Mapping[str, float]]
    ) -> None:
        self._cluster_uid = cluster_uid
        self._database = database
        self._desk = desk
        self._prices = prices

    async def usage(self, since_ms: int, until_ms: int, by: Sequence[str], period: Period | None) -> list[UsageRow]:
        await self._desk.store_usage()
        # Prices are by node type, whatever the report is by.
        fields, step_ms = list(dict.fromkeys([*by, "node_type"])), period.step_ms if period else None
        totals = await self._database.run(
            usage.totals, self._cluster_uid, usage_report.hour_of(since_ms), until_ms, fields, step_ms
        )
        return usage_report.report(totals, by, period, self._prices())

    async def events_of_job(self, job: Job, limit: int) -> list[Event]:
        return await self._database.run(schedules.events_of_job, job.uid, limit)

    async def events_of_virtual_cluster(self, cluster_id: str, limit: int) -> list[Event]:
        """Also of one that has been removed."""
        events = await self._database.run(schedules.events_of_virtual_cluster, self._cluster_uid, cluster_id, limit)
        if not events:
            self._desk.board.tree.get(cluster_id)
        return events
