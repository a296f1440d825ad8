"""Who is charged for each node and each wait."""

from rayplex.core.jobs import Job
from rayplex.core.metering import IDLE, Account, Amounts, Meter, rates_of
from rayplex.core.names import PRIMARY
from rayplex.core.scheduling.board import Board
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.tree import Kind, Node


def meter_nodes(board: Board, meter: Meter, unseen_since_ms: int | None = None) -> None:
    """Nodes that have outlived the server were held since `unseen_since_ms`, but what they ran is not known."""
    for node_id in board.unmetered:
        node, report = board.tree.nodes.get(node_id), board.reports.get(node_id)
        if not (node and node.alive and report):
            meter.track(node_id, (), Amounts(), board.now_ms)
            continue
        accounts, rates = _accounts(board, node), rates_of(report)
        meter.track(node_id, accounts, rates, board.now_ms)
        if unseen_since_ms is not None:
            held = Amounts().plus(rates._replace(node_used=0, cpu_used=0, gpu_used=0), 1 / len(accounts))
            for account in accounts:
                meter.accrue(account, held, unseen_since_ms, board.now_ms)
    board.unmetered.clear()


def meter_wait(meter: Meter, job: Job, waited_ms: int, now_ms: int) -> None:
    node_type = max(job.terms.nodes, key=job.terms.nodes.__getitem__, default="")
    meter.add(
        Account(job.submitted_to, job.user, node_type), Amounts(jobs_started=1, queue_wait=waited_ms / 1000), now_ms
    )


def _accounts(board: Board, node: Node) -> list[Account]:
    holder = board.tree.clusters[node.holder]
    if holder.kind is Kind.JOB:
        job = board.job_in(holder.id)
        return [Account(holder.above, job.user if job else "", node.type)]
    if holder.id == PRIMARY and node.id not in board.nodes.busy:
        return [Account(IDLE, "", node.type)]
    lane = board.lanes.get(Party(holder.id, Part.SHARED))
    return [Account(holder.id, user, node.type) for user in (sorted(lane.users) if lane and lane.users else [""])]
