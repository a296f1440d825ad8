"""Nodes joining and dying."""

from collections.abc import Iterable
from dataclasses import replace

from rayplex.core.names import PRIMARY
from rayplex.core.resources import NodeReport
from rayplex.core.tree import Change, Kind, Node, Tree

_REPLACED_FIRST = (Kind.LOGICAL, Kind.JOB, Kind.PRIMARY)


def observe(tree: Tree, reports: Iterable[NodeReport], complete: bool) -> Change:
    """Follow what Ray reports. If the reports are `complete`, a node that they leave out is dead.

    A new node takes the place of a dead one of its type, and otherwise goes to the primary. That is also how virtual
    clusters get their nodes back after the whole Ray cluster has been restarted.
    """
    reported = {report.id: report for report in reports}
    unlisted = [node for node in tree.nodes.values() if node.id not in reported] if complete else []
    dead_in_ray = [
        tree.nodes[report.id] for report in reported.values() if not report.alive and report.id in tree.nodes
    ]
    put = {node.id: replace(node, alive=False) for node in (*unlisted, *dead_in_ray) if node.alive}
    # The same nodes come back when a cluster that was detached is attached again.
    back = (tree.nodes[each.id] for each in reported.values() if complete and each.alive and each.id in tree.nodes)
    put.update({node.id: replace(node, alive=True) for node in back if not node.alive})
    dropped = {node.id for node in unlisted if node.holder == PRIMARY}

    if joined := [report for report in reported.values() if report.alive and report.id not in tree.nodes]:
        vacancies = _vacancies(tree, (node for node in tree.nodes.values() if not put.get(node.id, node).alive))
        for report in joined:
            vacancy = vacancies[report.type].pop() if vacancies.get(report.type) else None
            if vacancy:
                dropped.add(vacancy.id)
            put[report.id] = Node(report.id, report.type, report.hostname, vacancy.holder if vacancy else PRIMARY)

    return Change(
        "nodes joined or died",
        put_nodes=tuple(node for node in put.values() if node.id not in dropped),
        drop_nodes=tuple(sorted(dropped)),
    )


def _vacancies(tree: Tree, dead: Iterable[Node]) -> dict[str, list[Node]]:
    """Dead nodes by type, with the one to replace first at the end."""

    def turn(node: Node) -> tuple[int, str, str]:
        return _REPLACED_FIRST.index(tree.clusters[node.holder].kind), node.holder, node.id

    by_type: dict[str, list[Node]] = {}
    for node in sorted(dead, key=turn, reverse=True):
        by_type.setdefault(node.type, []).append(node)
    return by_type
