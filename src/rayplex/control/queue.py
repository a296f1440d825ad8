"""A cluster's unfinished jobs, as one user may see them."""

from collections.abc import Iterator

from rayplex.core.access import Rights
from rayplex.core.jobs import Job
from rayplex.core.scheduling.board import Board


def waiting(board: Board, rights: Rights, cluster_id: str | None) -> Iterator[tuple[int | None, Job]]:
    """Each queue in the order in which it starts, with each job's place. Then those with none, such as the held."""
    placed = set()
    for queued_for in sorted(each for each in board.queued_for if cluster_id in (None, each)):
        for lane in board.lanes_of(queued_for):
            for place, (job, _) in enumerate(board.in_order(lane), 1):
                placed.add(job.uid)
                if _shows(rights, job, cluster_id):
                    yield place, job
    for job in board.jobs.values():
        if job.queued and job.uid not in placed and _shows(rights, job, cluster_id):
            yield None, job


def running(board: Board, rights: Rights, cluster_id: str | None) -> list[Job]:
    """The newest first."""
    started = (board.jobs[each] for lane in board.lanes.values() for _, each in lane.running.entries)
    return sorted((job for job in started if _shows(rights, job, cluster_id)), key=lambda job: -job.submitted_ns)


def _shows(rights: Rights, job: Job, cluster_id: str | None) -> bool:
    return cluster_id in (None, job.submitted_to) and rights.sees_job(job)
