"""Notices a job's requests that its virtual cluster can never meet."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rayplex.agent.private.cluster import RayCluster
from rayplex.agent.private.submissions import Submissions
from rayplex.agent.tags import Tags
from rayplex.agent.watch import Watch
from rayplex.core.demand import Request, why_never
from rayplex.runtime.membership import tag_name, without_tags

RECHECK_S = 1.0


class Unmet:
    def __init__(self, ray: RayCluster, submissions: Submissions, tags: Tags, watch: Watch) -> None:
        self._ray = ray
        self._submissions = submissions
        self._tags = tags
        self._watch = watch
        self._jobs_by_tag: Counter[int] = Counter()

    @contextmanager
    def watching(self, submission_id: str, virtual_cluster_id: str, tag: int) -> Iterator["JobWatch"]:
        self._jobs_by_tag[tag] += 1
        try:
            yield JobWatch(self, submission_id, virtual_cluster_id, tag)
        finally:
            self._jobs_by_tag[tag] -= 1

    async def reasons(self, submission_id: str, tag: int) -> tuple[list[str], str | None]:
        """Why each such request of the job cannot be met, and the Ray job id of its latest driver."""
        nodes = [(self._tags.totals[each], self._tags.nodes[each].labels) for each in self._tags.members(tag)]

        def reason(request: Request) -> str | None:
            if not any(tag_name(tag) in shape.resources for shape in request.shapes):
                return None
            shapes = tuple(replace(shape, resources=without_tags(shape.resources)) for shape in request.shapes)
            return why_never(replace(request, shapes=shapes), nodes)

        demand = self._watch.demand
        groups = {group_id: why for group_id, group in demand.groups.items() if (why := reason(group))}
        singles = [each for each in demand.singles if reason(each)]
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
    def __init__(self, unmet: Unmet, submission_id: str, virtual_cluster_id: str, tag: int) -> None:
        self._unmet = unmet
        self._submission_id = submission_id
        self._virtual_cluster_id = virtual_cluster_id
        self._tag = tag
        self._next_check = time.monotonic() + RECHECK_S
        self._notices: list[str] = []
        self._announced: set[str] = set()

    async def notices(self) -> list[str]:
        """What to add to the job's status message. Each also goes to its log, once."""
        if time.monotonic() >= self._next_check:
            reasons, ray_job_id = await self._unmet.reasons(self._submission_id, self._tag)
            self._next_check = time.monotonic() + RECHECK_S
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
