"""The picture of a cluster's tree, and one virtual cluster in it."""

from collections import Counter
from functools import partial

from starlette.responses import RedirectResponse, Response

from rayplex.console.routing import CLUSTER, WORKSPACE, page
from rayplex.console.visit import PAGE_ROWS, Visit
from rayplex.core.clusters import ClusterStatus
from rayplex.core.errors import refusal
from rayplex.core.names import PRIMARY
from rayplex.core.policy import settings_of
from rayplex.core.scheduling.picture import Branch, Look, picture
from rayplex.core.tree import Kind, VirtualCluster

VIRTUAL_CLUSTER = CLUSTER + "/virtual-clusters/{virtual_cluster}"
_MOST_TILES = 64
"""More nodes than this are drawn small."""
_MOST_PARTS = 48
"""The children on one page of a picture."""
_MOST_EVENTS = 30


@page(WORKSPACE + "/virtual-clusters")
async def choose_virtual_clusters(visit: Visit) -> Response:
    return in_a_cluster(visit, "virtual_clusters", "Virtual clusters")


@page(CLUSTER + "/virtual-clusters")
async def virtual_clusters(visit: Visit) -> Response:
    return visit.render("virtual_clusters/tree.html", **_picture(visit, PRIMARY))


@page(VIRTUAL_CLUSTER)
async def virtual_cluster(visit: Visit) -> Response:
    cluster, rights, shown = visit.cluster, visit.rights, named_virtual_cluster(visit)
    events = None
    if rights.sees_into(shown.id):
        events = await cluster.accounting.events_of_virtual_cluster(rights, shown.id, _MOST_EVENTS)
    nodes = cluster.partition.nodes(rights, shown.id, visit.skipped() + PAGE_ROWS + 1)
    return visit.render(
        "virtual_clusters/details.html",
        rows=visit.rows(each for each in nodes if not (cluster.record.halting and each.state == "dead")),
        settings=settings_of(shown.policy),
        events=events,
        **_picture(visit, shown.id),
    )


def in_a_cluster(visit: Visit, page_name: str, title: str) -> Response:
    """The way to a page that is about one cluster, for a link that names none."""
    found = [each.record for each in visit.plane.clusters.all(visit.workspace)]
    if not found:
        return visit.render("no_cluster.html", title=title)
    best = min(found, key=lambda each: (bool(each.run_uid), each.halting, each.name != "default"))
    return RedirectResponse(visit.url(page_name, cluster=best.name), 303)


def named_virtual_cluster(visit: Visit) -> VirtualCluster:
    found = visit.cluster.partition.tree.get(visit.names["virtual_cluster"])
    if found.kind is Kind.JOB:
        visit.rights.require_sight(found.id)
    return found


def hues(visit: Visit) -> dict[str, int]:
    """By tag, so that neighbours differ and a colour outlasts a resize."""
    logical = (each for each in visit.cluster.partition.tree.clusters.values() if each.kind is Kind.LOGICAL)
    return {each.id: index for index, each in enumerate(sorted(logical, key=lambda each: each.tag))}


def why_not_administered(visit: Visit, cluster_id: str) -> str | None:
    cluster = visit.cluster
    return refusal(lambda: cluster.partition.require_control(visit.rights, cluster_id)) or (
        None if cluster.connection.now else "The cluster is not running."
    )


def _picture(visit: Visit, cluster_id: str) -> dict[str, object]:
    cluster, board = visit.cluster, visit.cluster.desk.board
    # The nodes of a cluster that was stopped have not died, and are not missed.
    is_stopped = cluster.record.halting
    root = picture(board, cluster_id, set(visit.rights.hidden()), with_the_dead=not is_stopped)
    looks, states = root.looks(), Counter[str]()
    for look, count in looks.items():
        states[look.state] += count
    return {
        "root": root,
        "parts": visit.rows(root.children, _MOST_PARTS, "parts"),
        "tree": board.tree,
        "is_stopped": is_stopped,
        "small": looks.total() > _MOST_TILES,
        "alike": _alike,
        "states": states,
        "borrowed": sum(count for look, count in looks.items() if look.borrowed),
        "queued": {each: count for each, count in board.queued_for.items() if visit.rights.sees_into(each)},
        "hues": hues(visit),
        "health": None if cluster.status is ClusterStatus.READY else cluster.health(),
        "why_not": partial(why_not_administered, visit),
    }


def _alike(branch: Branch) -> list[tuple[Look, int]]:
    """Its tiles, counted by how they look when they are small."""
    counts = Counter[Look]()
    for look, count in Counter(each.look for each in branch.tiles).items():
        counts[look._replace(load=round(look.load, -1))] += count
    return sorted(counts.items())
