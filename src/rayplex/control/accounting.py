"""What one cluster's history says: usage and events."""

from collections.abc import Callable, Mapping, Sequence

from rayplex.control.desk import Desk
from rayplex.core import usage_report
from rayplex.core.access import Rights
from rayplex.core.jobs import Job
from rayplex.core.metering import DAY_MS, hour_of
from rayplex.core.scheduling.outcome import Event
from rayplex.core.usage_report import Query, UsageRow
from rayplex.store import schedules, usage
from rayplex.store.database import Database

_READ_AT_ONCE_MS = 10 * DAY_MS
"""Usage is kept for ever, and every change has to wait while some is read."""


class Accounting:
    def __init__(
        self, cluster_uid: str, database: Database, desk: Desk, prices: Callable[[], Mapping[str, float]]
    ) -> None:
        self._cluster_uid = cluster_uid
        self._database = database
        self._desk = desk
        self._prices = prices

    async def usage(self, rights: Rights, query: Query) -> list[UsageRow]:
        await self._desk.store_usage()
        hidden = [*rights.hidden(), *rights.sealed]
        return await report(self._database, {self._cluster_uid: self._prices()}, query, hidden)

    async def events_of_job(self, job: Job, limit: int) -> list[Event]:
        return await self._database.run(schedules.events_of_job, job.uid, limit)

    async def events_of_virtual_cluster(self, rights: Rights, cluster_id: str, limit: int) -> list[Event]:
        """Also of one that has been removed."""
        rights.require_sight(cluster_id)
        events = await self._database.run(schedules.events_of_virtual_cluster, self._cluster_uid, cluster_id, limit)
        if not events:
            self._desk.board.tree.get(cluster_id)
        return [each for each in events if each.at_ms * 10**6 >= rights.sealed.get(cluster_id, 0)]


async def report(
    database: Database, prices: Mapping[str, Mapping[str, float]], query: Query, hidden: Sequence[str] = ()
) -> list[UsageRow]:
    """`prices` are by the uids of the clusters to report on."""
    # Prices are by node type, whatever the report is by.
    fields = list(dict.fromkeys([*query.by, "cluster_uid", "node_type"]))
    uids, step_ms, totals = list(prices), query.period.step_ms if query.period else None, []
    recorded = await database.run(usage.hours, uids)
    since_ms, until_ms = max(hour_of(query.since_ms), recorded.start), min(query.until_ms, recorded.stop)
    for from_ms in range(since_ms, until_ms, _READ_AT_ONCE_MS):
        span = from_ms, min(from_ms + _READ_AT_ONCE_MS, until_ms)
        totals += await database.run(usage.totals, uids, *span, fields, step_ms, hidden)
    return usage_report.report(totals, query.by, query.period, prices)
