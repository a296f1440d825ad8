"""What jobs and virtual clusters leave behind in Ray, and ending it."""

import asyncio
import json
from collections.abc import Collection
from typing import Any

from ray.core.generated import gcs_pb2
from ray.core.generated import gcs_service_pb2 as gcs

from rayplex.agent.private.cluster import UNPLACED_ACTOR_STATES
from rayplex.agent.private.owners import Owners
from rayplex.agent.private.rpc import Rpc
from rayplex.agent.private.submissions import SUPERVISOR_PREFIX
from rayplex.core.leftovers import Leftover
from rayplex.runtime.environment import membership_in
from rayplex.runtime.helpers import SERVE_CONTROLLER, SERVE_PROXY, is_helper
from rayplex.runtime.membership import KV_NAMESPACE, prefix_of, requests_key, tag_name


def actor_is_helper(actor: Any) -> bool:
    return is_helper(actor.function_descriptor.python_function_descriptor.module_name, actor.class_name)


def _nested_job(supervisor: Any, state: str) -> list[Leftover]:
    """A job that was submitted from inside another has that one's membership."""
    member = membership_in(json.loads(supervisor.serialized_runtime_env or "{}"))
    name = supervisor.name.removeprefix(SUPERVISOR_PREFIX)
    if member is None or member.ray_submission_id in (None, name):
        return []
    owner = (member.virtual_cluster_id, str(member.ray_submission_id))
    return [Leftover("job", supervisor.actor_id.hex(), name, "", "", state, *owner)]


class Tenants:
    def __init__(self, rpc: Rpc, owners: Owners) -> None:
        self._rpc = rpc
        self._owners = owners

    async def detached(self, with_groups: bool = True) -> list[Leftover]:
        """Of all jobs, finished or not. Data's and Train's helpers belong to the virtual cluster, and are left out."""
        states = ("ALIVE", *UNPLACED_ACTOR_STATES)
        actors = [
            (each, state) for state in states for each in await self._rpc.actor_table(state=state) if each.is_detached
        ]
        table = await self._rpc.group_table() if with_groups else []
        groups = [each for each in table if each.is_detached and each.state != each.REMOVED]
        owners = await self._owners.of([*(each.job_id for each, _ in actors), *(g.creator_job_id for g in groups)])
        found = []

        def add(kind: str, own_id: bytes, work: Any, job_id: bytes, class_name: str, state: str) -> None:
            if (member := owners[job_id].member) and member.ray_submission_id:
                namespace = work.ray_namespace.removeprefix(member.prefix)
                owner = (member.virtual_cluster_id, member.ray_submission_id)
                found.append(Leftover(kind, own_id.hex(), work.name, namespace, class_name, state, *owner))

        for actor, state in actors:
            if actor.class_name == "JobSupervisor":
                found += _nested_job(actor, state)
            elif not actor_is_helper(actor) or actor.class_name in (SERVE_CONTROLLER, SERVE_PROXY):
                add("actor", actor.actor_id, actor, actor.job_id, actor.class_name, state)
        for group in groups:
            state = gcs_pb2.PlacementGroupTableData.PlacementGroupState.Name(group.state)
            add("placement_group", group.placement_group_id, group, group.creator_job_id, "", state)
        return found

    async def reap(self, ray_submission_ids: Collection[str]) -> list[Leftover]:
        reaped: dict[str, Leftover] = {}
        # What is being reaped may be making more, as Serve's controller does; that goes first, and we look again.
        while left := [
            each
            for each in await self.detached()
            if each.ray_submission_id in ray_submission_ids and each.id not in reaped
        ]:
            for each in sorted(left, key=lambda each: (each.class_name != SERVE_CONTROLLER, each.kind)):
                await self._end(each)
                reaped[each.id] = each
        for controller in (each for each in reaped.values() if each.class_name == SERVE_CONTROLLER):
            await self._forget_serve(prefix_of(controller.virtual_cluster_id))
        return list(reaped.values())

    async def end_helpers(self, prefix: str) -> bool:
        """End the named actors whose namespace starts with `prefix`, and say whether there were any."""
        listed = await self._rpc.call(self._rpc.actors.ListNamedActors, gcs.ListNamedActorsRequest(all_namespaces=True))
        if own := [each for each in listed.named_actors_list if each.ray_namespace.startswith(prefix)]:
            await asyncio.gather(*(self._rpc.kill_named_actor(each.ray_namespace, each.name) for each in own))
            await self._forget_serve(prefix)
        return bool(own)

    async def forget_requests(self, tag: int) -> None:
        await self._rpc.kv_delete(KV_NAMESPACE, requests_key(tag_name(tag), ""), by_prefix=True)

    async def _end(self, leftover: Leftover) -> None:
        if leftover.kind != "placement_group":
            await self._rpc.kill_actor(bytes.fromhex(leftover.id))
        else:
            await self._rpc.remove_group(leftover.id)

    async def _forget_serve(self, prefix: str) -> None:
        """A later controller would bring the applications back from their checkpoints."""
        await self._rpc.kv_delete("serve", prefix, by_prefix=True)
