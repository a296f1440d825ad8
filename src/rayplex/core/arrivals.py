"""Nodes joining and dying."""

from collections.abc import Iterable
from dataclasses import replace

from rayplex.core.names import PRIMARY
from rayplex.core.resources import NodeReport
from rayplex.core.tree import Change, DrainCause, Node, Tree


def observe(tree: Tree, reports: Iterable[NodeReport], complete: bool) -> Change:
    """Follow what Ray reports. If the reports are `complete`, a node that they leave out is dead.

    A new node goes to the primary, from where the scheduler hands it on, and ends the record of a dead one of its type.
    """
    reported = {report.id: report for report in reports}
    known = [tree.nodes[node_id] for node_id in reported if node_id in tree.nodes]
    unlisted = [node for node in tree.nodes.values() if node.id not in reported] if complete else []
    died = [node for node in (*unlisted, *(each for each in known if not reported[each.id].alive)) if node.alive]
    put = {node.id: replace(node, alive=False, drain=None) for node in died}
    # The same nodes come back when a cluster that was detached is attached again.
    put.update(
        {node.id: replace(node, alive=True) for node in known if complete and reported[node.id].alive > node.alive}
    )
    dropped = {node.id for node in unlisted if node.holder == PRIMARY}
    dropped |= {node.id for node in died if node.drain and node.drain.cause is DrainCause.SCALE_IN}

    if joined := [report for report in reported.values() if report.alive and report.id not in tree.nodes]:
        dead: dict[str, list[str]] = {}
        for node in sorted((*tree.dead(), *died), key=lambda node: node.holder == PRIMARY):
            if node.id not in dropped and not put.get(node.id, node).alive:
                dead.setdefault(node.type, []).append(node.id)
        for report in joined:
            if dead.get(report.type):
                dropped.add(dead[report.type].pop())
            put[report.id] = Node(report.id, report.type, report.hostname, PRIMARY)

    return Change(
        "nodes joined or died",
        put_nodes=tuple(node for node in put.values() if node.id not in dropped),
        drop_nodes=tuple(sorted(dropped)),
    )
