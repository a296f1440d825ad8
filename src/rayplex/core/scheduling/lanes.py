"""The jobs of one virtual cluster that compete for the same thing: whole nodes, or room on shared ones."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from rayplex.core.demand import Demand
from rayplex.core.jobs import Job
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import Resources, less
from rayplex.core.scheduling.ranking import Ranked


class Part(str, Enum):
    GANGS = "gangs"
    """Its jobs that each get a job cluster."""
    SHARED = "shared"
    """Its jobs that share its undivided nodes."""
    WHOLE = "whole"


class Party(NamedTuple):
    """One of those who share a virtual cluster's spare nodes: a lane of its own, or the whole of an elastic child."""

    cluster_id: str
    part: Part

    @classmethod
    def of(cls, job: Job) -> "Party":
        return cls(job.submitted_to, Part.GANGS if job.terms.nodes else Part.SHARED)


class _Queue:
    """One user's jobs of one priority. Only the first ages, or a backlog would outrank everyone else's new jobs."""

    def __init__(self, since_ms: int) -> None:
        self.order: Ranked[str] = Ranked()
        self.jobs: dict[str, Job] = {}
        self.since_ms = since_ms


class Lane:
    def __init__(self, party: Party) -> None:
        self.party = party
        self.cluster_id = party.cluster_id
        self.gangs = party.part is Part.GANGS
        self.since_ms: int | None = None
        """Since when it has waited for nodes without being served."""
        self.queued_nodes: Counter[str] = Counter()
        self.unfit: dict[str, dict[str, Job]] = {}
        """Jobs that are set aside because the cluster is too small for them at present, by what they ask for."""
        self.returning: dict[str, int] = {}
        """The priorities of jobs that are queued again and keep their place until their old job cluster has gone."""
        self.running: Ranked[str] = Ranked()
        """By when their time limits end them."""
        self.claimed: Resources = {}
        self.users: Counter[str] = Counter()
        self.demand = Demand()
        self.growth: list[ReplicaSets] = []
        """The nodes that its running work asks for, in portions that are of no use in part."""
        self.growth_due_ms = 0
        self._queues: dict[tuple[str, int], _Queue] = {}

    @property
    def has_queue(self) -> bool:
        return bool(self._queues)

    def must_let_one_return(self, rank: int) -> bool:
        return any(rank <= priority for priority in self.returning.values())

    def enqueue(self, job: Job) -> None:
        key = job.user, job.terms.priority
        queue = self._queues.get(key) or self._queues.setdefault(key, _Queue(job.queued_ms or 0))
        queue.order.put(job.submission_id, job.submitted_ns)
        queue.jobs[job.submission_id] = job
        self.queued_nodes.update(job.terms.nodes)

    def dequeue(self, job: Job, now_ms: int) -> None:
        key = job.user, job.terms.priority
        if (queue := self._queues.get(key)) and job.submission_id in queue.jobs:
            if next(iter(queue.order)) == job.submission_id:
                queue.since_ms = now_ms
            queue.order.discard(job.submission_id)
            del queue.jobs[job.submission_id]
            self.queued_nodes.subtract(job.terms.nodes)
            if not queue.jobs:
                del self._queues[key]
        elif self.is_unfit(job):
            del self.unfit[_ask_of(job)][job.submission_id]
            if not self.unfit[_ask_of(job)]:
                del self.unfit[_ask_of(job)]

    def set_aside(self, job: Job, now_ms: int) -> None:
        self.dequeue(job, now_ms)
        self.unfit.setdefault(_ask_of(job), {})[job.submission_id] = job

    def is_unfit(self, job: Job) -> bool:
        return bool(self.unfit) and job.submission_id in self.unfit.get(_ask_of(job), ())

    def run(self, job: Job, ends_ms: int | None) -> None:
        self.running.put(job.submission_id, math.inf if ends_ms is None else ends_ms)
        self.claimed = less(self.claimed, job.terms.need, -1)
        self.users[job.user] += 1

    def end(self, job: Job) -> None:
        self.running.discard(job.submission_id)
        self.claimed = less(self.claimed, job.terms.need) if self.running else {}
        self.users -= Counter([job.user])

    def in_order(
        self, now_ms: int, ageing_s: float, uses_of: Callable[[set[str]], Mapping[str, float]]
    ) -> Iterator[tuple[Job, int]]:
        """The queued jobs, each with its priority after ageing. `uses_of` gives users' recent use of the cluster."""

        def ranked(user: str, priority: int, queue: _Queue) -> Iterator[tuple[int, float, int, str, Job]]:
            rank, used = priority + int(max(now_ms - queue.since_ms, 0) / 1000 / ageing_s), uses.get(user, 0)
            for arrival, submission_id in queue.order.entries:
                yield -rank, used, arrival, submission_id, queue.jobs[submission_id]
                rank = priority

        users = {user for user, _ in self._queues}
        uses = uses_of(users) if len(users) > 1 else {}
        for entry in heapq.merge(*(ranked(*key, queue) for key, queue in self._queues.items())):
            yield entry[-1], -entry[0]


def _ask_of(job: Job) -> str:
    return repr((job.terms.need, job.request.driver))
