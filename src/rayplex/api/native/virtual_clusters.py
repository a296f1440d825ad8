"""Virtual clusters, one at a time and as a whole tree."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from rayplex.api.requests import CLUSTER, Body, Deadline, Limit, MyRights, ReplicaSets, TheCluster
from rayplex.core.inventory import Filter
from rayplex.core.names import invalid
from rayplex.core.scheduling.outcome import Event
from rayplex.core.scheduling.resizing import Draining
from rayplex.core.tree_file import Difference, Wanted

router = APIRouter()

ALL = CLUSTER + "/virtual-clusters"


class Settings(Body):
    """A null puts a setting back to its default."""

    min_replica_sets: ReplicaSets | None = None
    max_replica_sets: ReplicaSets | None = None
    max_nodes: StrictInt | None = None
    weight: StrictFloat | None = None
    idle_timeout_s: StrictFloat | None = None
    reclaim_deadline_s: StrictFloat | None = None
    max_running_jobs: StrictInt | None = None
    default_replica_sets: ReplicaSets | None = None
    default_cpus: StrictFloat | None = None
    default_gpus: StrictFloat | None = None
    default_memory: StrictInt | None = None
    default_time_limit_s: StrictFloat | None = None
    grace_period_s: StrictFloat | None = None
    max_priority: StrictInt | None = None
    ageing_s: StrictFloat | None = None
    preemption: StrictBool | None = None
    users: list[str] | None = None
    leads: list[str] | None = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class Sizing(Body):
    replica_sets: ReplicaSets
    drain: StrictBool = False
    deadline_s: Deadline = None

    def draining(self) -> Draining | None:
        if self.deadline_s is not None and not self.drain:
            raise invalid("a deadline is for a drain, and none is asked for.")
        return Draining(self.deadline_s) if self.drain else None


class NewVirtualCluster(Sizing):
    id: str
    parent_id: str | None = None
    divisible: StrictBool = False
    policy: Settings = Settings()


class VirtualClusterUpdate(Sizing):
    divisible: StrictBool | None = None
    revision: int | None = None


class Configuration(Body):
    policy: Settings
    revision: int | None = None
    deadline_s: Deadline = None


class NodesToDrain(Body):
    node_ids: list[str] | None = None
    deadline_s: Deadline = None


class Branch(Body):
    divisible: StrictBool = False
    policy: Settings = Settings()
    virtual_clusters: dict[str, "Branch"] = Field(default_factory=dict)

    def wanted(self) -> Wanted:
        children = {name: child.wanted() for name, child in self.virtual_clusters.items()}
        return Wanted(self.policy.given(), self.divisible, children)


class WholeTree(Body):
    primary: Settings = Settings()
    virtual_clusters: dict[str, Branch]
    dry_run: StrictBool = False
    deadline_s: Deadline = None


class NodeInstance(BaseModel):
    hostname: str
    template_id: str
    is_dead: bool


class VirtualClusterModel(BaseModel):
    virtual_cluster_id: str
    divisible: bool
    divided_clusters: dict[str, str]
    replica_sets: dict[str, int]
    undivided_replica_sets: dict[str, int]
    resources_usage: dict[str, str]
    visible_node_instances: dict[str, NodeInstance] | None = None
    undivided_nodes: dict[str, NodeInstance] | None = None
    revision: int | None = None
    serve_address: str | None = None
    policy: dict[str, Any] | None = None
    shortfall: dict[str, int] | None = None
    draining: dict[str, int] | None = None


class EventModel(BaseModel):
    at_ms: int
    virtual_cluster_id: str
    submission_id: str | None
    message: str

    @classmethod
    def of(cls, event: Event) -> "EventModel":
        return cls(**event._asdict())


@router.get(ALL, response_model=list[VirtualClusterModel], response_model_exclude_none=True)
async def list_virtual_clusters(
    the: TheCluster,
    rights: MyRights,
    filters: Annotated[list[str], Query(alias="filter", default_factory=list, description="key=value or key!=value")],
    limit: Limit = 100,
    detail: bool = False,
) -> Any:
    return the.partition.listing(rights, [Filter.parse(text) for text in filters], limit, detail).rows


@router.post(ALL, status_code=201, response_model=VirtualClusterModel)
async def create_virtual_cluster(the: TheCluster, rights: MyRights, new: NewVirtualCluster) -> Any:
    """`replica_sets` is its minimum. With `drain`, busy nodes may be taken too, and arrive after the answer."""
    settings = new.policy.given()
    if settings.get("min_replica_sets", new.replica_sets) != new.replica_sets:
        raise invalid("replica_sets and policy.min_replica_sets differ.")
    created = await the.partition.create(
        rights, new.id, new.parent_id, new.divisible, new.replica_sets, settings, new.draining()
    )
    return the.partition.describe(rights, created.id)


@router.put(ALL)
async def apply_tree(the: TheCluster, rights: MyRights, tree: WholeTree) -> list[Difference]:
    """Create, update and remove logical clusters until they are these, or change nothing."""
    primary = Wanted(tree.primary.given(), True, {name: each.wanted() for name, each in tree.virtual_clusters.items()})
    return await the.partition.apply(rights, primary, tree.dry_run, tree.deadline_s)


@router.get(ALL + "/{cluster_id}/events")
async def list_virtual_cluster_events(
    the: TheCluster, rights: MyRights, cluster_id: str, limit: Limit = 100
) -> list[EventModel]:
    """The latest, in the order in which they happened."""
    return list(map(EventModel.of, await the.accounting.events_of_virtual_cluster(rights, cluster_id, limit)))


@router.post(ALL + "/{cluster_id}/drain", response_model=VirtualClusterModel)
async def drain_virtual_cluster(the: TheCluster, rights: MyRights, cluster_id: str, nodes: NodesToDrain) -> Any:
    """Give these nodes, or all, back to the parent as their work leaves. The minimum shrinks to what is left."""
    await the.partition.remove_nodes(rights, cluster_id, nodes.node_ids, Draining(nodes.deadline_s))
    return the.partition.describe(rights, cluster_id)


@router.get(ALL + "/{cluster_id:path}", response_model=VirtualClusterModel)
async def get_virtual_cluster(the: TheCluster, rights: MyRights, cluster_id: str) -> Any:
    return the.partition.describe(rights, cluster_id)


@router.put(ALL + "/{cluster_id:path}", response_model=VirtualClusterModel)
async def update_virtual_cluster(
    the: TheCluster, rights: MyRights, cluster_id: str, update: VirtualClusterUpdate
) -> Any:
    """`replica_sets` is the whole target. A `revision` or `divisible` that is given must match."""
    await the.partition.update(
        rights, cluster_id, update.divisible, update.replica_sets, update.revision, update.draining()
    )
    return the.partition.describe(rights, cluster_id)


@router.patch(ALL + "/{cluster_id:path}", response_model=VirtualClusterModel)
async def configure_virtual_cluster(the: TheCluster, rights: MyRights, cluster_id: str, change: Configuration) -> Any:
    """Settings that are left out stay as they are. A new minimum or maximum is reached as nodes drain."""
    await the.partition.configure(rights, cluster_id, change.policy.given(), change.revision, change.deadline_s)
    return the.partition.describe(rights, cluster_id)


@router.delete(ALL + "/{cluster_id:path}", status_code=204)
async def remove_virtual_cluster(the: TheCluster, rights: MyRights, cluster_id: str) -> None:
    await the.partition.remove(rights, cluster_id)
