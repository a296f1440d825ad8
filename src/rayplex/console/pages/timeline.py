"""The timeline of which job held which node."""

from starlette.responses import Response

from rayplex.console.pages.jobs import list_context
from rayplex.console.pages.virtual_clusters import hues
from rayplex.console.routing import CLUSTER, page
from rayplex.console.visit import PAGE_ROWS, Visit
from rayplex.control import timeline as history
from rayplex.control.clock import now_ms

_MINUTES = {"5 minutes": 5, "15 minutes": 15, "hour": 60, "6 hours": 360, "day": 1440, "week": 10_080}
_TICKS = 5


@page(CLUSTER + "/timeline")
async def timeline(visit: Visit) -> Response:
    last = visit.choice("last", _MINUTES, "hour")
    until_ms = now_ms()
    since_ms = max(until_ms - 60_000 * _MINUTES[last], visit.cluster.record.created_ms - 1)

    def place(span: history.Span) -> tuple[float, float]:
        """Its left edge and width, in percent. The briefest stays visible."""
        left, right = (
            max(at - since_ms, 0) / (until_ms - since_ms) for at in (span.from_ms, span.until_ms or until_ms)
        )
        return round(min(100 * left, 99.7), 2), round(max(100 * (right - left), 0.3), 2)

    database = visit.plane.services.database
    nodes = await history.timeline(database, visit.cluster, visit.rights, since_ms, visit.skipped(), PAGE_ROWS + 1)
    spans = [span for node in nodes[:PAGE_ROWS] for span in node.held]
    return visit.render(
        "jobs/timeline.html",
        rows=visit.rows_from(nodes),
        place=place,
        last=last,
        lengths=list(_MINUTES),
        ticks=[since_ms + (until_ms - since_ms) * step // (_TICKS - 1) for step in range(_TICKS)],
        holders=sorted({span.virtual_cluster_id for span in spans}),
        hues=hues(visit),
        cut_short=sum(len(node.held) for node in nodes) >= history.MOST_SPANS,
        **list_context(visit),
    )
