"""Whose a Ray job is."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from rayplex.agent.private.rpc import Rpc
from rayplex.runtime.membership import METADATA_KEY, Membership

MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Owner:
    member: Membership | None = None
    is_outsider: bool = False
    """Whether its driver is neither one of our jobs nor one of Ray's own processes."""


def owner_of(job: Any) -> Owner:
    if encoded := job.config.metadata.get(METADATA_KEY):
        return Owner(Membership.decode(encoded))
    return Owner(is_outsider=not job.config.ray_namespace.startswith("_ray_internal"))


class Owners:
    """A job's owner never changes, and looking one up costs the GCS its whole job table."""

    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc
        self._known: dict[bytes, Owner] = {}

    async def of(self, job_ids: Collection[bytes]) -> dict[bytes, Owner]:
        found = {each: self._known.get(each, Owner()) for each in job_ids}
        if missing := found.keys() - self._known.keys():
            jobs = await self._rpc.job_table(next(iter(missing)).hex() if len(missing) == 1 else None)
            learnt = {job.job_id: owner_of(job) for job in jobs if job.job_id in missing}
            if len(self._known) > MOST_REMEMBERED:
                self._known.clear()
            self._known.update(learnt)
            found.update(learnt)
        return found
