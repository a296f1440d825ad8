"""Ray's own record of where a job's work ran."""

from typing import Any

from ray.core.generated import common_pb2
from ray.core.generated import gcs_service_pb2 as gcs

from rayplex.agent.private.owners import owner_of
from rayplex.agent.private.rpc import Rpc
from rayplex.agent.private.tenants import actor_is_helper
from rayplex.core.audit import Placement, RayRecord
from rayplex.core.errors import NotFoundError

MAX_TASKS = 100_000


async def read_record(rpc: Rpc, job_id: str, head_id: str) -> RayRecord:
    """`job_id` is one of our submission ids, or Ray's id for a driver that bypassed us."""
    jobs = [(job, owner_of(job)) for job in await rpc.job_table()]
    outsiders = [job for job, owner in jobs if owner.is_outsider]
    own = [job for job, owner in jobs if owner.member and owner.member.ray_submission_id == job_id]
    strangers = [job for job in outsiders if any(_overlap(job, each) for each in own)]
    own = own or [
        job for job in outsiders if job_id in (job.job_id.hex(), job.config.metadata.get("job_submission_id"))
    ]
    if not own:
        raise NotFoundError(f"Ray has no record of a driver for {job_id}.")
    groups, gaps = await rpc.group_table(), list[str]()
    return RayRecord(
        [each for job in own for each in await _placements(rpc, job, groups, head_id, gaps)],
        [each for job in strangers for each in await _placements(rpc, job, groups, head_id, [])],
        gaps,
    )


def _overlap(one: Any, other: Any) -> bool:
    return not any(
        first.is_dead and first.end_time < second.start_time for first, second in ((one, other), (other, one))
    )


async def _placements(rpc: Rpc, job: Any, groups: list[Any], head_id: str, gaps: list[str]) -> list[Placement]:
    request = gcs.GetTaskEventsRequest(limit=MAX_TASKS, filters={"job_filters": [{"job_id": job.job_id}]})
    events = await rpc.call(rpc.tasks.GetTaskEvents, request, timeout=45)
    actors = await rpc.actor_table(job_id=job.job_id)
    helpers = {actor.actor_id for actor in actors if actor_is_helper(actor)}
    bundles = [(group, bundle) for group in groups if group.creator_job_id == job.job_id for bundle in group.bundles]

    def placement(kind: str, name: str, node: bytes, at_ms: int, actor: bytes = b"", moved: bool = False) -> Placement:
        return Placement(
            kind, name, node.hex(), at_ms, job.job_id.hex(), actor in helpers and node.hex() == head_id, moved
        )

    found = [placement("driver", "", job.driver_address.node_id, job.start_time)]
    for event in events.events_by_task:
        times, task = event.state_updates.state_ts_ns, event.task_info
        started = times.get(common_pb2.RUNNING) or times.get(common_pb2.SUBMITTED_TO_WORKER)
        if started and task.type != common_pb2.DRIVER_TASK:
            found.append(
                placement("task", task.func_or_class_name, event.state_updates.node_id, started // 10**6, task.actor_id)
            )
    for actor in actors:
        if actor.start_time:
            found.append(
                placement(
                    "actor", actor.class_name, actor.node_id, actor.start_time, actor.actor_id, actor.num_restarts > 0
                )
            )
    for group, bundle in bundles:
        if placed_ms := group.placement_group_final_bundle_placement_timestamp_ms:
            name = group.name or group.placement_group_id.hex()
            found.append(placement("bundle", name, bundle.node_id, placed_ms, moved=group.stats.scheduling_attempt > 1))

    # This counts what the limit has cut off too.
    if lost := events.num_status_task_events_dropped:
        gaps.append(f"Ray has dropped its record of {lost} task attempts.")
    if nowhere := sum(not each.node_id for each in found):
        gaps.append(f"Ray no longer knows the node of {nowhere} tasks, actors or bundles.")
    if not job.is_dead:
        gaps.append("The driver is still running, and Ray's record of its tasks is about a second behind.")
    return [each for each in found if each.node_id]
