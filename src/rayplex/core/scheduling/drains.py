"""Sees drains through: what the agent is told, what it answers, deadlines, and cordons."""

from collections.abc import Mapping

from rayplex.core import wording
from rayplex.core.errors import NotFoundError
from rayplex.core.jobs import Job, Stop, StopCause, submission_id_of
from rayplex.core.names import PRIMARY
from rayplex.core.resources import DrainOrder, NodeReport
from rayplex.core.scheduling.board import Alarm, Board
from rayplex.core.scheduling.declaring import call_off, drain_out
from rayplex.core.scheduling.lanes import Part, Party
from rayplex.core.tree import DrainCause, Node

_REFUSED_MS = 5000
_RECHECK_MS = 500
_WHY = {
    DrainCause.RECLAIM: "was reclaimed",
    DrainCause.RESIZE: "was drained",
    DrainCause.CORDON: "was cordoned",
}


class Drains:
    def __init__(self, board: Board, cordons: Mapping[str, int | None]) -> None:
        self._board = board
        self.cordons = dict(cordons)
        """Machines, each with its deadline."""
        self._forced: dict[str, int] = {}

    def target_for(self, node_id: str) -> int | DrainOrder | None:
        """The tag that a live node should have, or how it should drain. A job's own nodes keep theirs while it runs."""
        node = self._board.tree.nodes.get(node_id)
        if node is None or not node.alive:
            return None
        drain = node.drain
        if drain is None or self._board.job_in(node.holder):
            return self._board.tree.tag_of(node)
        force, terminate = self._forced.get(node.id) == drain.began_ms, drain.cause is DrainCause.SCALE_IN
        return DrainOrder(drain.began_ms, drain.cause.if_idle, drain.deadline_ms, force, terminate)

    def observe(self, report: NodeReport) -> None:
        board, node = self._board, self._board.tree.nodes.get(report.id)
        if node is None or not node.alive:
            self._forced.pop(report.id, None)
            return
        answer = (
            report.drain if node.drain and report.drain and report.drain.order.began_ms == node.drain.began_ms else None
        )
        if node.drain and answer and answer.order.terminate == (node.drain.cause is DrainCause.SCALE_IN):
            if answer.refused and node.drain.cause.if_idle:
                board.keep([node.id], _REFUSED_MS)
                call_off(board, [node])
            elif answer.done and node.id not in board.nodes.vacant and not answer.order.terminate:
                self._forced.pop(node.id, None)
                if not node.drain.cause.if_idle:
                    board.note_node(node, "has drained.")
                board.hand_up([node], f"left {node.drain.leaves}: {node.drain.cause.value}")
        if report.machine in self.cordons:
            self._cordon(board.tree.nodes[report.id], self.cordons[report.machine])

    def cordon(self, machine: str, deadline_s: float | None) -> None:
        board = self._board
        nodes = self._nodes_of(machine)
        if not nodes and machine not in self.cordons:
            raise NotFoundError(f"No live node is on the machine {machine}. `rayplex node list` names the machines.")
        self.cordons[machine] = (
            self.cordons.get(machine) if deadline_s is None else board.now_ms + round(1000 * deadline_s)
        )
        board.outcome.cordons = dict(self.cordons)
        board.note(PRIMARY, f"The machine {machine} is cordoned.")
        for node in nodes:
            self._cordon(node, self.cordons[machine], anew=True)
        board.reshaped()

    def uncordon(self, machine: str) -> None:
        board = self._board
        if machine not in self.cordons:
            raise NotFoundError(f"The machine {machine} is not cordoned.")
        del self.cordons[machine]
        board.outcome.cordons = dict(self.cordons)
        board.note(PRIMARY, f"The machine {machine} is no longer cordoned.")
        nodes = self._nodes_of(machine)
        call_off(board, [node for node in nodes if node.drain and node.drain.cause is DrainCause.CORDON])
        board.reshaped()

    def deadline_has_come(self, node_id: str) -> None:
        """Jobs whose drivers are there get their grace period and are queued again. Then the rest is ended."""
        board, node = self._board, self._board.tree.nodes.get(node_id)
        if node is None or node.drain is None or node.drain.deadline_ms is None:
            return
        if board.now_ms < node.drain.deadline_ms:
            board.wake(Alarm.DEADLINE, node_id, node.drain.deadline_ms)
            return
        why = f"Node {node_id[:8]} {_WHY[node.drain.cause]}, and the deadline came"
        report = board.reports.get(node_id)
        if displaced := self._jobs_bound_to(node):
            for job in displaced:
                board.stop(job, Stop(StopCause.DISPLACED, f"{why} while the job still ran there."))
        elif report and report.drain and report.drain.order.began_ms == node.drain.began_ms and report.drain.occupants:
            if self._forced.get(node_id) != node.drain.began_ms:
                self._forced[node_id] = node.drain.began_ms
                board.outcome.recheck.add(node_id)
                for each in report.drain.occupants:
                    owner = board.jobs.get(submission_id_of(each.ray_submission_id or ""))
                    message = f"{why}: ending {wording.counted(each.count, each.kind)} there."
                    board.note(owner.submitted_to if owner else board.tree.named(node.holder), message, owner)
            return
        board.wake(Alarm.DEADLINE, node_id, board.now_ms + _RECHECK_MS)

    def _jobs_bound_to(self, node: Node) -> list[Job]:
        board = self._board
        if job := board.job_in(node.holder):
            return [job]
        lane = board.lanes.get(Party(node.holder, Part.SHARED))
        running = (board.jobs[each] for each in lane.running) if lane else ()
        return [job for job in running if job.progress.driver_node_id == node.id]

    def _nodes_of(self, machine: str) -> list[Node]:
        board = self._board
        return [board.tree.nodes[each.id] for each in board.reports.values() if each.machine == machine]

    def _cordon(self, node: Node, deadline_ms: int | None, anew: bool = False) -> None:
        cause = node.drain.cause if node.drain else None
        if cause not in (DrainCause.SCALE_IN, DrainCause.SURPLUS) and (anew or cause is not DrainCause.CORDON):
            drain_out(self._board, [node], DrainCause.CORDON, PRIMARY, deadline_ms)
