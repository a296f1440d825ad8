"""Makes the raylets' tags and drains match the stored tree.

The stored tree is the truth. After a crash at any point a node merely has another tag than it should, or none, and the
agent puts the right one on once the old one's work has left.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

from rayplex.control.agent_link import Connection
from rayplex.control.desk import Desk, Targets
from rayplex.core.errors import UnavailableError
from rayplex.core.resources import DrainOrder, DrainReport
from rayplex.core.scheduling.outcome import Outcome
from rayplex.signals import Signal

RETRY_S = 0.5


class Tagging:
    def __init__(self, desk: Desk, connection: Connection) -> None:
        self.changed = Signal()
        self._desk = desk
        self._board = desk.board
        self._connection = connection
        self._pending: Targets = {}
        self._left_alone: set[str] = set()
        self._lock = asyncio.Lock()
        self._due = Signal()
        self._is_due = False
        desk.listeners.append(self._note)

    def is_right(self, node_id: str) -> bool:
        target, report = self._desk.scheduler.drains.target_for(node_id), self._board.reports.get(node_id)
        if target is None or report is None:
            return target is None
        return target == (report.drain.order if report.drain else report.tag)

    def is_tagged(self, cluster_id: str) -> bool:
        tree = self._board.tree
        return all(
            each not in tree.nodes or tree.nodes[each].holder != cluster_id for each in self._pending_in(cluster_id)
        )

    @contextlib.asynccontextmanager
    async def leaving_alone(self, node_ids: Iterable[str]) -> AsyncIterator[None]:
        """For nodes whose tags someone else is about to take off. Afterwards they get whichever they should have."""
        nodes = set(node_ids)
        self._left_alone |= nodes
        try:
            if nodes & self._pending.keys():
                async with self._lock:
                    pass
            yield
        finally:
            self._left_alone -= nodes
            for node_id in nodes & self._board.reports.keys():
                self._board.reports[node_id] = replace(self._board.reports[node_id], tag=None)
            self._desk.now().board.outcome.recheck |= nodes

    async def run(self) -> None:
        while True:
            if not self._is_due:
                await self._due.wait(RETRY_S if self._pending else None)
            self._is_due = False
            await self.send()

    async def send(self) -> None:
        async with self._lock:
            # A target that has changed since it was stored comes again, with the next outcome.
            target_for = self._desk.scheduler.drains.target_for
            self._pending = {
                each: target
                for each, target in self._pending.items()
                if target == target_for(each) and not self.is_right(each)
            }
            sent = {
                each: target
                for each, target in self._pending.items()
                if target is not None and each not in self._left_alone
            }
            if sent and (connected := self._connection.now):
                with contextlib.suppress(UnavailableError):
                    for node_id in await connected.agent.assign(sent):
                        self._confirm(node_id, sent[node_id])
        self.changed.notify()

    def _pending_in(self, cluster_id: str) -> Iterable[str]:
        counts = self._board.tree.counts[cluster_id]
        if counts.own.total() < len(self._pending):
            return (node.id for node in self._board.tree.undivided(cluster_id) if node.id in self._pending)
        return self._pending

    def _note(self, _: Outcome, targets: Targets) -> None:
        if wrong := {node_id: target for node_id, target in targets.items() if not self.is_right(node_id)}:
            self._pending.update(wrong)
            self._is_due = True
            self._due.notify()

    def _confirm(self, node_id: str, target: int | DrainOrder) -> None:
        """The agent's next report may be a moment away."""
        if (report := self._board.reports.get(node_id)) is None:
            return
        if isinstance(target, int):
            self._board.reports[node_id] = replace(report, tag=target, drain=None)
        elif not (report.drain and report.drain.order == target):
            self._board.reports[node_id] = replace(report, tag=None, drain=DrainReport(target))
        if self.is_right(node_id):
            self._pending.pop(node_id, None)
        else:
            self._desk.now().board.outcome.recheck.add(node_id)
