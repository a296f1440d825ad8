"""What a job leaves in Ray: detached work, and the record of where it ran."""

from rayplex.control.agent_link import Connection
from rayplex.control.clock import now_ms
from rayplex.control.desk import Desk
from rayplex.control.jobs import Jobs
from rayplex.core.access import Rights
from rayplex.core.audit import CLOCK_SLACK_MS, Audit, RayRecord, audit
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.core.jobs import submission_id_of
from rayplex.core.leftovers import Leftover
from rayplex.store import timeline
from rayplex.store.database import Database


class Aftermath:
    def __init__(self, cluster_uid: str, database: Database, connection: Connection, jobs: Jobs, desk: Desk) -> None:
        self._cluster_uid = cluster_uid
        self._database = database
        self._connection = connection
        self._jobs = jobs
        self._desk = desk

    async def leftovers(self, rights: Rights) -> list[Leftover]:
        detached = await (await self._connection.require()).agent.detached()
        unfinished = {job.attempt.ray_submission_id for job in self._jobs.running() if job.attempt}
        return [
            each
            for each in detached
            if each.ray_submission_id not in unfinished and rights.sees_into(each.virtual_cluster_id)
        ]

    async def reap(self, rights: Rights, submission_id: str) -> list[Leftover]:
        """End what a finished job left behind, even if its record has been deleted."""
        left = [
            each for each in await self.leftovers(rights) if submission_id_of(each.ray_submission_id) == submission_id
        ]
        if not (left and all(rights.administers(each.virtual_cluster_id) for each in left)):
            rights.require_control(job := await self._jobs.get(rights, submission_id))
            if not job.finished:
                raise ConflictError(f"Job {submission_id} has not finished. Stop it first.")
        await self._desk.stored(rights.did("job.reap", submission_id))
        return await (await self._connection.require()).agent.reap(list({each.ray_submission_id for each in left}))

    async def audit(self, rights: Rights, job_id: str) -> Audit:
        """`job_id` may also be Ray's id for a driver that bypassed Rayplex."""
        connected = await self._connection.require()
        try:
            job = await self._jobs.get(rights, job_id)
        except NotFoundError:
            if rights.sealed or rights.hidden():
                raise
            cluster_id, record = None, await connected.agent.record(job_id)
        else:
            cluster_id = job.virtual_cluster_id
            if job.attempt is None:
                return audit(cluster_id, RayRecord([], [], ["The job has not left the queue."]), ())
            try:
                record = await connected.agent.record(job.attempt.ray_submission_id)
            except NotFoundError:
                restarted = job.attempt.ray_session != connected.ray.session
                why = "Ray has been restarted since" if restarted else "the entrypoint has not called ray.init()"
                record = RayRecord([], [], [f"Ray has no record of this job: {why}."])
        placed = [*record.own, *record.strangers]
        since_ms = min((each.at_ms for each in placed), default=now_ms()) - CLOCK_SLACK_MS
        nodes = {each.node_id for each in placed}
        held = await self._database.run(timeline.holdings, self._cluster_uid, nodes, since_ms, None)
        return audit(cluster_id, record, held)
