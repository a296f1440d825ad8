"""Nodes as an admin lists them: who has each, and what keeps it there."""

from collections.abc import Collection
from dataclasses import dataclass

from rayplex.core import wording
from rayplex.core.jobs import submission_id_of
from rayplex.core.names import PRIMARY
from rayplex.core.resources import Occupant
from rayplex.core.scheduling.board import Board
from rayplex.core.tree import DrainCause, Node


@dataclass(frozen=True)
class NodeState:
    node_id: str
    machine: str
    type: str
    holder: str
    state: str
    """idle, busy, reserved, draining, cordoned, stopping or dead."""
    reason: str
    deadline_ms: int | None


def node_state(board: Board, node: Node) -> NodeState:
    report = board.reports.get(node.id)
    state, reason = _state(board, node)
    machine = report.machine if report else node.hostname
    return NodeState(
        node.id, machine, node.type, node.holder, state, reason, node.drain.deadline_ms if node.drain else None
    )


def without_a_node(board: Board, cordoned: Collection[str]) -> list[NodeState]:
    absent = set(cordoned) - {each.machine for each in board.reports.values()} if cordoned else ()
    return [NodeState("", machine, "", PRIMARY, "cordoned", "It has no node now.", None) for machine in sorted(absent)]


def _state(board: Board, node: Node) -> tuple[str, str]:
    if not node.alive:
        return "dead", ""
    if node.drain is None:
        return ("busy", _busy(board, node)) if node.id in board.nodes.busy else ("idle", _why_kept(board, node))
    if node.drain.cause is DrainCause.SCALE_IN:
        return "stopping", "It is idle, and no longer needed."
    if node.drain.cause is DrainCause.WANTED:
        return "reserved", "For a waiting job."
    if node.id in board.nodes.vacant:
        return "cordoned", ""
    if job := board.job_in(node.holder):
        return "draining", f"Waiting for job {job.submission_id} to end."
    report = board.reports.get(node.id)
    occupants = report.drain.occupants if report and report.drain else ()
    return "draining", f"Waiting for {'; '.join(map(_describe, occupants)) or 'its raylet'}."


def _busy(board: Board, node: Node) -> str:
    if node.holder in board.ending:
        return "Its job has ended; see `rayplex job leftovers`."
    residents = board.reports[node.id].residents
    return f"Drivers, actors and bundles: {residents}." if residents else ""


def _why_kept(board: Board, node: Node) -> str:
    """What stands between an idle node and being given back or stopped."""
    holder, report = board.tree.clusters[node.holder], board.reports.get(node.id)
    group = board.capacity.types[node.type].group if node.type in board.capacity.types else None
    since_ms = board.nodes.idle(node.holder, node.type).get(node.id)
    if holder.id == PRIMARY:
        if group is None or group.most == group.count:
            return ""
        if board.tree.counts[PRIMARY].size[node.type] <= group.count:
            return f"Within the minimum of {group.count} workers."
        if report and report.has_objects:
            return "It stores an object that is still in use."
    elif not holder.policy.elastic or board.tree.borrowed(holder.id, node.type) <= 0:
        return f"Guaranteed to {holder.id}."
    if since_ms is None:
        return "Running jobs count on it."
    left = wording.duration(max(round(holder.policy.idle_timeout_s - (board.now_ms - since_ms) / 1000), 0))
    return f"It is {'stopped' if holder.id == PRIMARY else 'given back'} if it stays idle for {left} more."


def _describe(occupant: Occupant) -> str:
    owner = f" of job {submission_id_of(occupant.ray_submission_id)}" if occupant.ray_submission_id else ""
    return f"{wording.counted(occupant.count, occupant.kind)}{owner}"
