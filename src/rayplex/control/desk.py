"""Runs one cluster's scheduler: lets it decide, stores the outcome, and only then has it acted on.

All that has happened while one transaction was being written goes into the next, so a burst costs few flushes to disk.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence

from sqlalchemy import Connection as Transaction

from rayplex.control.clock import now_ms
from rayplex.control.statistics import Statistics
from rayplex.core.audit_log import Entry
from rayplex.core.clusters import WorkerGroup
from rayplex.core.errors import UnavailableError
from rayplex.core.metering import Amounts, Meter
from rayplex.core.resources import DrainOrder
from rayplex.core.scheduling import accounts
from rayplex.core.scheduling.outcome import Outcome
from rayplex.core.scheduling.scheduler import Scheduler
from rayplex.signals import Signal
from rayplex.store import schedules, usage
from rayplex.store.database import Database
from rayplex.store.failures import cause_of

METER_EVERY_MS = 30_000
RETRY_S = 1.0

Targets = dict[str, int | DrainOrder | None]
"""For each node to look at again, its tag or its drain as of the outcome."""

logger = logging.getLogger(__name__)


class Desk:
    def __init__(self, cluster_uid: str, stored: schedules.Stored, database: Database) -> None:
        self.scheduler = Scheduler(stored.tree, stored.unfinished, stored.uses, stored.cordons, now_ms())
        self.board = self.scheduler.board
        self.board.sealed = stored.sealed
        self.statistics = Statistics()
        self.changed = Signal()
        """An outcome has been stored."""
        self.listeners: list[Callable[[Outcome, Targets], None]] = []
        self._cluster_uid = cluster_uid
        self._database = database
        self._meter = Meter()
        self._unseen_since_ms = stored.metered_until_ms
        self._meter_due_ms = now_ms() + METER_EVERY_MS
        self._due = asyncio.Event()
        self._lock = asyncio.Lock()
        self._rounds_begun = self._rounds_done = 0
        self._failure: str | None = None

    def now(self) -> Scheduler:
        """The scheduler, for an event. A decision follows as soon as the caller yields."""
        self._due.set()
        return self.scheduler.at(now_ms())

    def for_request(self) -> Scheduler:
        if self._failure:
            raise UnavailableError(f"Nothing can be changed until the database can be written again: {self._failure}")
        return self.now()

    async def stored(self, entry: Entry | None = None) -> None:
        """Returns once all that has happened so far is on disk, along with `entry` in the audit log."""
        if entry:
            self.now().board.outcome.audit.append(entry)
        awaited = self._rounds_begun + self._due.is_set()
        await self.changed.until(lambda: self._rounds_done >= awaited or self._failure)
        if self._rounds_done < awaited:
            raise UnavailableError(
                f"The database cannot be written: {self._failure}. The request takes effect once it can."
            )

    async def store_usage(self) -> None:
        self._meter_due_ms = 0
        self.now()
        await self.stored()

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Nothing is decided meanwhile, and nobody else is in here."""
        try:
            async with self._lock:
                yield
        finally:
            self._due.set()

    def account_for_downtime(self, survivors: set[str]) -> None:
        """Call this after the first reports, with the nodes that were there before the server started."""
        newcomers, self.board.unmetered = self.board.unmetered - survivors, set(survivors)
        accounts.meter_nodes(self.board, self._meter, self._unseen_since_ms)
        self.board.unmetered, self._unseen_since_ms = newcomers, None

    def meter_pods(self, pods: Sequence[tuple[str, str, str]], groups: Sequence[WorkerGroup]) -> None:
        """For a cluster with no agent, which cannot tell what they use: the name, group and user of each worker."""
        held = {each.name: Amounts(1, cpu_held=each.ray_cpus, gpu_held=each.resources.get("GPU", 0)) for each in groups}
        running = {name: (user, group, held.get(group, Amounts(1))) for name, group, user in pods}
        self._meter.track_pods(running, now_ms())

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            deciding = self.board.ray_session and not self._lock.locked()
            wake_ms = min(filter(None, (self._meter_due_ms + 1, deciding and self.scheduler.next_alarm_ms)))
            alarm = loop.call_later((int(wake_ms) - now_ms() + 1) / 1000, self._due.set)
            try:
                await self._due.wait()
            finally:
                alarm.cancel()
            await self._round()
            await asyncio.sleep(0)

    async def _round(self) -> None:
        self._due.clear()
        self._rounds_begun += 1
        scheduler, began = self.scheduler.at(now_ms()), time.perf_counter()
        try:
            if not self._lock.locked():
                if scheduler.decide():
                    self._due.set()
                self.statistics.decisions.observe(time.perf_counter() - began)
        finally:
            # Also if the decision broke off: what it had changed by then must reach the disk.
            await self._store(scheduler.take_outcome())

    async def _store(self, outcome: Outcome) -> None:
        at_ms, targets = self.board.now_ms, {each: self.scheduler.drains.target_for(each) for each in outcome.recheck}
        accounts.meter_nodes(self.board, self._meter)
        for job, waited_ms in outcome.waits:
            accounts.meter_wait(self._meter, job, waited_ms, at_ms)
        totals = None
        if at_ms >= self._meter_due_ms:
            totals, self._meter_due_ms = self._meter.collect(at_ms), at_ms + METER_EVERY_MS

        def write(transaction: Transaction) -> None:
            schedules.write(transaction, self._cluster_uid, outcome, at_ms)
            if totals:
                usage.add(transaction, self._cluster_uid, totals, at_ms)

        while outcome.has_news or totals:
            try:
                await self._database.run(write)
                break
            except Exception as error:
                # Whatever it is: without this outcome, the next would acknowledge what is not on disk.
                self._failure = cause_of(error)
                logger.error("The database cannot be written: %s", self._failure)
                self.changed.notify()
                await asyncio.sleep(RETRY_S)
        self._failure, self._rounds_done = None, self._rounds_begun
        self.statistics.count(outcome)
        for listener in self.listeners:
            listener(outcome, targets)
        self.changed.notify()
