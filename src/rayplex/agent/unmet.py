"""Notices a job's requests that its virtual cluster can never meet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from rayplex.agent.pace import Pace
from rayplex.agent.private.cluster import RayCluster
from rayplex.agent.private.submissions import Submissions
from rayplex.agent.tags import Tags
from rayplex.agent.watch import Watch, untagged
from rayplex.core.demand import Capacity, Request, why_never
from rayplex.core.resources import TYPE_LABEL
from rayplex.runtime.membership import tag_name

RECHECK_S = 1.0

MayGet = Sequence[tuple[Capacity, int]]
"""The kinds of node that an elastic virtual cluster can grow to have, and how many of each."""


class Unmet:
    def __init__(self, ray: RayCluster, submissions: Submissions, tags: Tags, watch: Watch) -> None:
        self._ray = ray
        self._submissions = submissions
        self._tags = tags
        self._watch = watch
        self._jobs_by_tag: Counter[int] = Counter()

    @contextmanager
    def watching(self, submission_id: str, virtual_cluster_id: str, tag: int, may_get: MayGet) -> Iterator["JobWatch"]:
        self._jobs_by_tag[tag] += 1
        try:
            yield JobWatch(self, submission_id, virtual_cluster_id, tag, may_get)
        finally:
            self._jobs_by_tag[tag] -= 1

    async def reasons(self, submission_id: str, tag: int, may_get: MayGet) -> tuple[list[str], str | None]:
        """Why each such request of the job cannot be met, and the Ray job id of its latest driver."""

        @cache
        def nodes_now_or_later() -> list[Capacity]:
            nodes: list[Capacity] = [
                (self._tags.totals[each], self._tags.nodes[each].labels) for each in self._tags.members(tag)
            ]
            held = Counter(labels.get(TYPE_LABEL) for _, labels in nodes)
            for (resources, labels), count in may_get:
                nodes += [(resources, labels)] * min(count - held[labels.get(TYPE_LABEL)], 1000)
            return nodes

        def reason(request: Request) -> str | None:
            if not any(tag_name(tag) in shape.resources for shape in request.shapes):
                return None
            return why_never(untagged(request), nodes_now_or_later())

        demand = self._watch.waiting
        groups = {group_id: why for group_id, group in demand.groups.items() if (why := reason(group))}
        singles = [each for each, _ in demand.singles if reason(each)]
        if not (groups or singles):
            return [], None
        job_ids = [driver["id"] for driver in await self._submissions.drivers(submission_id)]
        own = {why for group_id, why in groups.items() if (await self._ray.group(group_id))[0] in job_ids}
        if singles and self._jobs_by_tag[tag] > 1:
            # Ray's demand says whose tag a request has, but not whose job it is.
            singles = [each for job_id in job_ids for each in await self._submissions.waiting(job_id)]
        return sorted(own | set(filter(None, map(reason, singles)))), next(reversed(job_ids), None)

    async def announce(self, ray_job_id: str, notice: str) -> None:
        await self._submissions.tell_driver(ray_job_id, notice)


class JobWatch:
    def __init__(self, unmet: Unmet, submission_id: str, virtual_cluster_id: str, tag: int, may_get: MayGet) -> None:
        self._unmet = unmet
        self._submission_id = submission_id
        self._virtual_cluster_id = virtual_cluster_id
        self._tag = tag
        self._may_get = may_get
        self._pace = Pace(RECHECK_S, first_after_s=RECHECK_S)
        self._notices: list[str] = []
        self._announced: set[str] = set()

    async def notices(self) -> list[str]:
        """What to add to the job's status message. Each also goes to its log, once."""
        if self._pace.due:
            with self._pace.asking():
                reasons, ray_job_id = await self._unmet.reasons(self._submission_id, self._tag, self._may_get)
            self._notices = [
                f"The virtual cluster {self._virtual_cluster_id} can never meet a request: {reason}. "
                "It waits until the cluster gets nodes that can."
                for reason in reasons[:5]
                if ray_job_id
            ]
            for notice in self._notices:
                if ray_job_id and notice not in self._announced:
                    self._announced.add(notice)
                    await self._unmet.announce(ray_job_id, notice)
        return self._notices
