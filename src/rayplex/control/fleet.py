"""Has the backend run as many workers as the scheduler wants, and replace those that die."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from rayplex.backends.contract import Backend
from rayplex.control.desk import Desk
from rayplex.core.clusters import Cluster
from rayplex.core.errors import RayplexError
from rayplex.core.resources import NodeReport
from rayplex.signals import Signal

FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 60.0
_REMEMBERED = 1000
"""As many dead nodes as Ray does."""

logger = logging.getLogger(__name__)


class Fleet:
    def __init__(self, backend: Backend, desk: Desk, record: Callable[[], Cluster | None]) -> None:
        """`record` gives the cluster while it is running, and None otherwise."""
        self.problem: str | None = None
        """Why the last worker could not start."""
        self._backend = backend
        self._desk = desk
        self._record = record
        self._due = Signal()
        self._asked_for: object = None
        self._pause_s = 0.0
        self._retired = deque[str](maxlen=_REMEMBERED)
        desk.listeners.append(lambda *_: self._due.notify())

    def note_deaths(self, cluster: Cluster) -> None:
        """Ray takes seconds to see what the backend knows at once."""
        reports = self._desk.board.reports
        if ended := [
            replace(reports[each], alive=False) for each in self._backend.ended_workers(cluster) if each in reports
        ]:
            self._desk.now().observe(ended, complete=False)

    def note_retirements(self, reports: Iterable[NodeReport]) -> None:
        self._retired.extend(each.hostname for each in reports if each.retired)

    async def run(self) -> None:
        while True:
            if (cluster := self._record()) is None:
                self._asked_for = None
                await self._due.wait(1)
                continue
            self.note_deaths(cluster)
            await self._desk.stored()
            try:
                self._asked_for = counts, dead, retired = self._wanted()
                # A host that has come back with a new node is no longer spare.
                retired = retired - {each.hostname for each in self._desk.board.reports.values()}
                await self._backend.add_workers(cluster, counts, dead, retired)
                failure = await self._until_a_change(cluster)
            except (RayplexError, OSError) as error:
                failure = str(error)
            if failure:
                logger.warning("Cluster %s: %s", cluster.name, failure)
                self.problem, self._pause_s = failure, min(max(2 * self._pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S)
                await asyncio.sleep(self._pause_s)
            elif all(self._desk.board.tree.alive[name] >= count for name, count in counts.items()):
                self.problem, self._pause_s = None, 0

    def _wanted(self) -> tuple[dict[str, int], set[str], set[str]]:
        dead = {node.id for node in self._desk.board.tree.dead()}
        return self._desk.scheduler.desired_workers(), dead, set(self._retired)

    async def _until_a_change(self, cluster: Cluster) -> str | None:
        ending = asyncio.create_task(self._backend.until_a_worker_ends(cluster))
        ending.add_done_callback(lambda _: self._due.notify())
        try:
            await self._due.until(
                lambda: ending.done() or self._record() != cluster or self._wanted() != self._asked_for
            )
            return ending.result() if ending.done() else None
        finally:
            ending.cancel()
