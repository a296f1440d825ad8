"""gRPC calls to Ray's processes, with its token and its cluster id."""

from typing import Any

import grpc
from ray._private.gcs_utils import create_gcs_channel
from ray._raylet import GcsClient
from ray.core.generated import gcs_service_pb2 as gcs
from ray.core.generated import gcs_service_pb2_grpc as services
from ray.core.generated.autoscaler_pb2_grpc import AutoscalerStateServiceStub

from rayplex.core.errors import UnavailableError

_TIMEOUT_S = 10


class Rpc:
    def __init__(self, gcs_address: str) -> None:
        self.gcs_address = gcs_address
        self.client = GcsClient(address=gcs_address)
        self.cluster_id: str = self.client.cluster_id.hex()
        self._channels: dict[str, Any] = {}
        channel = self.channel(gcs_address)
        self.nodes = services.NodeInfoGcsServiceStub(channel)
        self.resources = services.NodeResourceInfoGcsServiceStub(channel)
        self.actors = services.ActorInfoGcsServiceStub(channel)
        self.groups = services.PlacementGroupInfoGcsServiceStub(channel)
        self.tasks = services.TaskInfoGcsServiceStub(channel)
        self.jobs = services.JobInfoGcsServiceStub(channel)
        self.autoscaler = AutoscalerStateServiceStub(channel)
        self.kv = services.InternalKVGcsServiceStub(channel)

    def channel(self, address: str) -> Any:
        if address not in self._channels:
            self._channels[address] = create_gcs_channel(address, aio=True)
        return self._channels[address]

    async def hang_up(self, address: str) -> None:
        if channel := self._channels.pop(address, None):
            await channel.close()

    async def call(self, method: Any, request: Any, timeout: float = _TIMEOUT_S) -> Any:
        """Raises `UnavailableError` if Ray does not answer."""
        try:
            return await method(request, timeout=timeout, metadata=(("ray_cluster_id", self.cluster_id),))
        except grpc.RpcError as error:
            raise UnavailableError(f"Ray did not answer {type(request).__name__}: {error.details()}") from error

    async def kv_get(self, namespace: str, key: str) -> bytes:
        request = gcs.InternalKVGetRequest(namespace=namespace.encode(), key=key.encode())
        value: bytes = (await self.call(self.kv.InternalKVGet, request)).value
        return value

    async def kv_put(self, namespace: str, key: str, value: str) -> None:
        request = gcs.InternalKVPutRequest(
            namespace=namespace.encode(), key=key.encode(), value=value.encode(), overwrite=True
        )
        await self.call(self.kv.InternalKVPut, request)

    async def kv_delete(self, namespace: str, key: str, by_prefix: bool = False) -> None:
        request = gcs.InternalKVDelRequest(namespace=namespace.encode(), key=key.encode(), del_by_prefix=by_prefix)
        await self.call(self.kv.InternalKVDel, request)

    async def kv_under(self, namespace: str, prefix: str) -> dict[str, bytes]:
        request = gcs.InternalKVKeysRequest(namespace=namespace.encode(), prefix=prefix.encode())
        if not (keys := (await self.call(self.kv.InternalKVKeys, request)).results):
            return {}
        reply = await self.call(
            self.kv.InternalKVMultiGet, gcs.InternalKVMultiGetRequest(namespace=namespace.encode(), keys=keys)
        )
        return {each.key.decode(): each.value for each in reply.results}

    async def job_table(self, job_or_submission_id: str | None = None) -> list[Any]:
        """The GCS reads its whole table for this, however little is asked for."""
        request = gcs.GetAllJobInfoRequest(
            job_or_submission_id=job_or_submission_id,
            skip_submission_job_info_field=True,
            skip_is_running_tasks_field=True,
        )
        return list((await self.call(self.jobs.GetAllJobInfo, request)).job_info_list)

    async def actor_table(self, **filters: object) -> list[Any]:
        request = gcs.GetAllActorInfoRequest(show_dead_jobs=True, filters=gcs.GetAllActorInfoRequest.Filters(**filters))
        return list((await self.call(self.actors.GetAllActorInfo, request)).actor_table_data)

    async def group_table(self) -> list[Any]:
        reply = await self.call(self.groups.GetAllPlacementGroup, gcs.GetAllPlacementGroupRequest())
        return list(reply.placement_group_table_data)

    async def kill_actor(self, actor_id: bytes, may_restart: bool = False) -> None:
        request = gcs.KillActorViaGcsRequest(actor_id=actor_id, force_kill=True, no_restart=not may_restart)
        await self.call(self.actors.KillActorViaGcs, request)

    async def kill_named_actor(self, namespace: str, name: str) -> None:
        request = gcs.GetNamedActorInfoRequest(name=name, ray_namespace=namespace)
        if actor_id := (await self.call(self.actors.GetNamedActorInfo, request)).actor_table_data.actor_id:
            await self.kill_actor(actor_id)
