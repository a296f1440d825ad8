"""Usage as users ask for it: in hours, by some of an account's fields, for each period."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from enum import Enum
from operator import attrgetter
from typing import Any

from rayplex.core.metering import DAY_MS, HOUR_MS, Account, Amounts

HOURS = [f"{what}_hours_{how}" for what in ("node", "cpu", "gpu") for how in ("held", "used")]
_EPOCH = date(1970, 1, 1)


class Period(str, Enum):
    """In UTC. Weeks start on Monday."""

    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    @property
    def step_ms(self) -> int:
        """Totals of this length can be added up into such periods."""
        return HOUR_MS if self is Period.HOUR else DAY_MS

    def start_of(self, at_ms: int) -> int:
        day = _EPOCH + timedelta(milliseconds=at_ms)
        days_in = {Period.WEEK: day.weekday(), Period.MONTH: day.day - 1}.get(self, 0)
        return at_ms - days_in * DAY_MS


@dataclass(frozen=True)
class Query:
    since_ms: int
    until_ms: int
    by: Sequence[str]
    period: Period | None


@dataclass(frozen=True)
class UsageRow:
    """A field that the report is not by is None."""

    period_start_ms: int | None
    virtual_cluster_id: str | None
    user: str | None
    node_type: str | None
    node_hours_held: float
    node_hours_used: float
    cpu_hours_held: float
    cpu_hours_used: float
    gpu_hours_held: float
    gpu_hours_used: float
    jobs_started: int
    mean_wait_s: float | None
    cost: float | None
    """Of the nodes held, at today's prices; None if none of them has one."""


def report(
    totals: Iterable[tuple[int | None, Mapping[str, str], Amounts]],
    by: Sequence[str],
    period: Period | None,
    prices: Mapping[str, Mapping[str, float]],
) -> list[UsageRow]:
    sums: dict[tuple[int | None, str | None, str | None, str | None], tuple[Amounts, float | None]] = {}
    for at_ms, account, amounts in totals:
        cluster_id, user, node_type = (account[name] if name in by else None for name in Account._fields)
        key = period.start_of(at_ms) if period and at_ms is not None else None, cluster_id, user, node_type
        so_far, cost = sums.get(key, (None, None))
        if (price := prices[account["cluster_uid"]].get(account["node_type"])) is not None:
            cost = (cost or 0) + price * amounts.node_held / 3600
        sums[key] = so_far.plus(amounts) if so_far else amounts, cost
    return [
        _row(key, *sums[key]) for key in sorted(sums, key=lambda key: tuple(filter(lambda part: part is not None, key)))
    ]


def total_of(rows: Sequence[UsageRow]) -> UsageRow:
    """It has the period and the account of the first."""
    sums: dict[str, Any] = {name: sum(map(attrgetter(name), rows)) for name in (*HOURS, "jobs_started")}
    waited_s = sum(row.jobs_started * (row.mean_wait_s or 0) for row in rows)
    costs = [row.cost for row in rows if row.cost is not None]
    mean_wait_s = waited_s / sums["jobs_started"] if sums["jobs_started"] else None
    return replace(rows[0], **sums, mean_wait_s=mean_wait_s, cost=sum(costs) if costs else None)


def _row(key: tuple[int | None, str | None, str | None, str | None], amounts: Amounts, cost: float | None) -> UsageRow:
    held, used, cpus_held, cpus_used, gpus_held, gpus_used = (round(max(each, 0) / 3600, 6) for each in amounts[:6])
    started = round(amounts.jobs_started)
    mean_wait_s = round(amounts.queue_wait / started, 3) if started else None
    return UsageRow(
        *key, held, used, cpus_held, cpus_used, gpus_held, gpus_used, started, mean_wait_s, cost and round(cost, 6)
    )
