"""Usage, by team and period."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.responses import Response

from rayplex.console.routing import WORKSPACE, page
from rayplex.console.visit import Visit
from rayplex.console.words import HUES
from rayplex.control.clock import now_ms
from rayplex.core.access import Role
from rayplex.core.metering import HOUR_MS, IDLE
from rayplex.core.usage_report import Period, Query, UsageRow, total_of

_SPANS = {
    Period.HOUR: ("24 hours", 24),
    Period.DAY: ("30 days", 30),
    Period.WEEK: ("12 weeks", 12),
    Period.MONTH: ("12 months", 12),
}
_GROUPS = {"virtual_cluster_id": "Team", "user": "User", "node_type": "Node type"}
_MEASURES = {
    "node_hours_held": "Node-hours held",
    "node_hours_used": "Node-hours used",
    "cpu_hours_used": "CPU-hours used",
    "gpu_hours_used": "GPU-hours used",
    "jobs_started": "Jobs started",
    "cost": "Cost",
}
_OTHERS = "(others)"


@dataclass(frozen=True)
class Chart:
    series: list[str]
    """The largest first, and what nobody used last."""
    columns: dict[int, Counter[str]]
    """By the start of their period."""
    top: float


@page(WORKSPACE + "/usage")
async def usage(visit: Visit) -> Response:
    plane, is_admin = visit.plane, visit.user.has(Role.ADMIN, visit.workspace)
    choices = [("", "All clusters")] * is_admin + [(each, each) for each in plane.clusters.names(visit.workspace)]
    if not choices:
        return visit.render("no_cluster.html", title="Usage")
    name = visit.choice("cluster", dict(choices))
    period = Period(visit.choice("period", (each.value for each in Period)))
    by, measure = visit.choice("by", _GROUPS), visit.choice("measure", _MEASURES)

    starts = _starts(period)
    query = Query(starts[0], now_ms() + HOUR_MS, [by], period)
    found, groups = await _report(visit, name, query), defaultdict[str, list[UsageRow]](list)
    for row in found:
        groups[getattr(row, by)].append(row)
    totals = [total_of(groups[each]) for each in sorted(groups)]
    return visit.render(
        "usage.html",
        chosen={"cluster": name, "period": period.value, "by": by, "measure": measure},
        clusters=choices,
        periods={each.value: f"Last {label}, by {each.value}" for each, (label, _) in _SPANS.items()},
        groups=_GROUPS,
        measures=_MEASURES,
        total=total_of(totals) if totals else None,
        rows=visit.rows(sorted(totals, key=lambda row: -(getattr(row, measure) or 0))),
        chart=chart_of(found, starts, by, measure),
    )


async def _report(visit: Visit, cluster_name: str, query: Query) -> list[UsageRow]:
    if not cluster_name:
        return await visit.plane.cluster_admin.usage(visit.user, visit.workspace, query)
    cluster = visit.plane.clusters.get(visit.user, visit.workspace, cluster_name)
    return await cluster.accounting.usage(cluster.rights(visit.user), query)


def _starts(period: Period) -> list[int]:
    starts, at_ms = list[int](), now_ms()
    for _ in range(_SPANS[period][1]):
        starts.append(period.start_of(at_ms - at_ms % period.step_ms))
        at_ms = starts[-1] - 1
    return starts[::-1]


def chart_of(rows: Sequence[UsageRow], starts: Sequence[int], by: str, measure: str) -> Chart:
    totals: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        totals[getattr(row, by)] += getattr(row, measure) or 0
    series = sorted((each for each in totals if totals[each]), key=lambda each: (each in (IDLE, ""), -totals[each]))
    series = series if len(series) <= HUES else [*series[: HUES - 1], _OTHERS]
    columns = {start: Counter[str]() for start in starts}
    for row in rows:
        if (amount := getattr(row, measure)) and row.period_start_ms in columns:
            columns[row.period_start_ms][name if (name := getattr(row, by)) in series else _OTHERS] += amount
    return Chart(series, columns, _round_up(max(each.total() for each in columns.values()) or 1))


def _round_up(highest: float) -> float:
    """To a top whose quarters are round numbers."""
    unit = 10.0 ** math.floor(math.log10(highest))
    return next(step * unit for step in (1, 1.2, 2, 4, 6, 8, 10) if step * unit >= highest)
