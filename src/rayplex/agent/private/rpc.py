"""gRPC calls to Ray's processes, with its token and its cluster id."""

import asyncio
from collections.abc import Container
from typing import Any

import grpc
from ray._private.gcs_utils import _GRPC_OPTIONS
from ray._private.grpc_utils import init_grpc_channel
from ray._raylet import GcsClient
from ray.core.generated import gcs_service_pb2 as gcs
from ray.core.generated import gcs_service_pb2_grpc as services
from ray.core.generated.autoscaler_pb2_grpc import AutoscalerStateServiceStub

from rayplex.core.errors import ConflictError, UnavailableError

_TIMEOUT_S = 10
_OK, _NOT_FOUND = 0, 17
"""Ray's status codes. A reply about something that is not there has its other fields empty."""


def open_channel(address: str) -> Any:
    # After an outage, gRPC would otherwise fail every call for up to two more minutes without trying.
    return init_grpc_channel(address, [*_GRPC_OPTIONS, ("grpc.max_reconnect_backoff_ms", 1000)], asynchronous=True)


class Rpc:
    def __init__(self, gcs_address: str) -> None:
        self.gcs_address = gcs_address
        self.client = GcsClient(address=gcs_address)
        self.cluster_id: str = self.client.cluster_id.hex()
        self._channels: dict[tuple[str, str], Any] = {}
        self._closing: set[asyncio.Task[None]] = set()
        channel = open_channel(gcs_address)
        self.nodes = services.NodeInfoGcsServiceStub(channel)
        self.resources = services.NodeResourceInfoGcsServiceStub(channel)
        self.actors = services.ActorInfoGcsServiceStub(channel)
        self.groups = services.PlacementGroupInfoGcsServiceStub(channel)
        self.tasks = services.TaskInfoGcsServiceStub(channel)
        self.jobs = services.JobInfoGcsServiceStub(channel)
        self.autoscaler = AutoscalerStateServiceStub(channel)
        self.kv = services.InternalKVGcsServiceStub(channel)

    def channel(self, node_id: str, address: str) -> Any:
        """Each node has its own, because a new node may get the address of a dead one."""
        if (node_id, address) not in self._channels:
            self._channels[node_id, address] = open_channel(address)
        return self._channels[node_id, address]

    def keep_channels(self, node_ids: Container[str]) -> None:
        """Close those to all other nodes."""

        async def close(channel: Any) -> None:
            # Closing cancels whoever is waiting for an answer, so their calls time out first.
            await asyncio.sleep(_TIMEOUT_S)
            await channel.close()

        for key in [each for each in self._channels if each[0] not in node_ids]:
            self._closing.add(task := asyncio.create_task(close(self._channels.pop(key))))
            task.add_done_callback(self._closing.discard)

    async def call(self, method: Any, request: Any, timeout: float = _TIMEOUT_S) -> Any:
        """Raises `UnavailableError` if Ray does not answer."""
        name = type(request).__name__
        try:
            reply = await method(request, timeout=timeout, metadata=(("ray_cluster_id", self.cluster_id),))
        except grpc.RpcError as error:
            raise UnavailableError(f"Ray did not answer {name}: {error.details()}") from error
        # The GCS reports its own failures inside a reply, which would otherwise read as "there is none".
        status = getattr(reply, "status", None)
        if isinstance(status, gcs.GcsStatus) and status.code not in (_OK, _NOT_FOUND):
            raise UnavailableError(f"Ray failed {name}: {status.message}")
        return reply

    async def require_same_cluster(self) -> None:
        try:
            reply = await self.nodes.GetClusterId(gcs.GetClusterIdRequest(), timeout=_TIMEOUT_S)
        except grpc.RpcError as error:
            raise UnavailableError(f"Ray's head does not answer: {error.details()}") from error
        if reply.cluster_id.hex() != self.cluster_id:
            raise ConflictError(f"Ray has been started anew at {self.gcs_address}. Start the agent again too.")

    async def kv_get(self, namespace: str, key: str) -> bytes:
        request = gcs.InternalKVGetRequest(namespace=namespace.encode(), key=key.encode())
        value: bytes = (await self.call(self.kv.InternalKVGet, request)).value
        return value

    async def kv_put(self, namespace: str, key: str, value: str, overwrite: bool = True) -> bool:
        """Whether the key is new."""
        request = gcs.InternalKVPutRequest(
            namespace=namespace.encode(), key=key.encode(), value=value.encode(), overwrite=overwrite
        )
        return bool((await self.call(self.kv.InternalKVPut, request)).added)

    async def kv_delete(self, namespace: str, key: str, by_prefix: bool = False) -> None:
        request = gcs.InternalKVDelRequest(namespace=namespace.encode(), key=key.encode(), del_by_prefix=by_prefix)
        await self.call(self.kv.InternalKVDel, request)

    async def kv_under(self, namespace: str, prefix: str) -> dict[str, bytes]:
        """The GCS looks at every key for this, and keeps one for each job that was ever submitted."""
        request = gcs.InternalKVKeysRequest(namespace=namespace.encode(), prefix=prefix.encode())
        if not (keys := (await self.call(self.kv.InternalKVKeys, request)).results):
            return {}
        reply = await self.call(
            self.kv.InternalKVMultiGet, gcs.InternalKVMultiGetRequest(namespace=namespace.encode(), keys=keys)
        )
        return {each.key.decode(): each.value for each in reply.results}

    async def job_table(self, job_or_submission_id: str | None = None) -> list[Any]:
        """The GCS reads its record of every driver that ever ran for this, however little is asked for."""
        request = gcs.GetAllJobInfoRequest(
            job_or_submission_id=job_or_submission_id,
            skip_submission_job_info_field=True,
            skip_is_running_tasks_field=True,
        )
        return list((await self.call(self.jobs.GetAllJobInfo, request)).job_info_list)

    async def actor_table(self, **filters: object) -> list[Any]:
        # With `show_dead_jobs`, the GCS would decode up to 100,000 dead actors from storage, and give the same answer.
        request = gcs.GetAllActorInfoRequest(filters=gcs.GetAllActorInfoRequest.Filters(**filters))
        return list((await self.call(self.actors.GetAllActorInfo, request)).actor_table_data)

    async def group(self, group_id: str) -> Any:
        request = gcs.GetPlacementGroupRequest(placement_group_id=bytes.fromhex(group_id))
        return (await self.call(self.groups.GetPlacementGroup, request)).placement_group_table_data

    async def remove_group(self, group_id: str) -> None:
        request = gcs.RemovePlacementGroupRequest(placement_group_id=bytes.fromhex(group_id))
        await self.call(self.groups.RemovePlacementGroup, request)

    async def group_table(self) -> list[Any]:
        """Every placement group that ever was."""
        reply = await self.call(self.groups.GetAllPlacementGroup, gcs.GetAllPlacementGroupRequest())
        return list(reply.placement_group_table_data)

    async def kill_actor(self, actor_id: bytes, may_restart: bool = False) -> None:
        request = gcs.KillActorViaGcsRequest(actor_id=actor_id, force_kill=True, no_restart=not may_restart)
        await self.call(self.actors.KillActorViaGcs, request)

    async def kill_named_actor(self, namespace: str, name: str) -> bool:
        """Whether there was one."""
        request = gcs.GetNamedActorInfoRequest(name=name, ray_namespace=namespace)
        if actor_id := (await self.call(self.actors.GetNamedActorInfo, request)).actor_table_data.actor_id:
            await self.kill_actor(actor_id)
        return bool(actor_id)
