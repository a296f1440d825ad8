"""The tree of virtual clusters, and which of them holds each node.

A node names one holder, and a parent's nodes are by definition its own and its descendants'. So no node can be held
twice and no children can hold more than their parent. The tree changes only through `apply`, and a `Change` is also
exactly what the store writes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from rayplex.core.errors import NotFoundError
from rayplex.core.names import PRIMARY
from rayplex.core.policy import DEFAULT_POLICY, Policy

TAG_POOL_SLACK = 256
"""Ray never forgets a resource name, so tags are reused; this many spare ones keep each unused for a while first."""


class Kind(str, Enum):
    PRIMARY = "primary"
    LOGICAL = "logical"
    JOB = "job"


@dataclass(frozen=True)
class VirtualCluster:
    id: str
    parent_id: str | None
    kind: Kind
    divisible: bool
    tag: int
    revision: int
    policy: Policy = DEFAULT_POLICY

    @property
    def above(self) -> str:
        """Where its nodes go when they leave it. Those that leave the primary stay there, with no tag."""
        return self.parent_id or PRIMARY


class DrainCause(str, Enum):
    WANTED = "wanted"
    TIMED_OUT = "timed out"
    SCALE_IN = "scale-in"
    SURPLUS = "surplus"
    """The cluster has been scaled down, and the node is to be stopped once it is empty."""
    RECLAIM = "reclaim"
    RESIZE = "resize"
    CORDON = "cordon"

    @property
    def if_idle(self) -> bool:
        """Whether the drain is called off if the node turns out to be in use."""
        return self in (DrainCause.WANTED, DrainCause.TIMED_OUT, DrainCause.SCALE_IN)


@dataclass(frozen=True)
class Drain:
    cause: DrainCause
    leaves: str
    """The holder or one of its ancestors. The node no longer counts for that cluster or any below it."""
    began_ms: int
    deadline_ms: int | None = None


@dataclass(frozen=True)
class Node:
    """A dead node stays with its holder for as long as that lacks one of its type."""

    id: str
    type: str
    hostname: str
    holder: str
    alive: bool = True
    drain: Drain | None = None


@dataclass(frozen=True)
class Change:
    cause: str
    put_clusters: tuple[VirtualCluster, ...] = ()
    drop_clusters: tuple[str, ...] = ()
    put_nodes: tuple[Node, ...] = ()
    drop_nodes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any((self.put_clusters, self.drop_clusters, self.put_nodes, self.drop_nodes))


def primary_cluster(now_ns: int) -> VirtualCluster:
    return VirtualCluster(PRIMARY, None, Kind.PRIMARY, divisible=True, tag=0, revision=now_ns)


def count_alive(nodes: Iterable[Node]) -> dict[str, int]:
    """Replica sets: how many of `nodes` are alive, by type."""
    return dict(sorted(Counter(node.type for node in nodes if node.alive).items()))


class Counts:
    """A virtual cluster's live nodes by type, less those that are draining out of it."""

    __slots__ = ("guaranteed", "in_job_clusters", "own", "size")

    def __init__(self) -> None:
        self.size: Counter[str] = Counter()
        self.own: Counter[str] = Counter()
        self.in_job_clusters: Counter[str] = Counter()
        self.guaranteed: Counter[str] = Counter()
        """The minimums of its logical children, together."""


class Tree:
    def __init__(self, clusters: Iterable[VirtualCluster], nodes: Iterable[Node] = ()) -> None:
        self.clusters: dict[str, VirtualCluster] = {}
        self.nodes: dict[str, Node] = {}
        self.counts: defaultdict[str, Counts] = defaultdict(Counts)
        self.alive: Counter[str] = Counter()
        self._dead: dict[str, dict[str, Node]] = {}
        self._children: dict[str | None, set[str]] = {}
        self._held: dict[str, dict[str, Node]] = {}
        self._tagged: dict[int, str] = {}
        self._newest_tag = 0
        self._known_limits: dict[str, list[str]] | None = None
        self.apply(Change("loaded", put_clusters=tuple(clusters), put_nodes=tuple(nodes)))

    def get(self, cluster_id: str) -> VirtualCluster:
        if cluster_id not in self.clusters:
            raise NotFoundError(f"The virtual cluster {cluster_id} does not exist.")
        return self.clusters[cluster_id]

    def children(self, cluster_id: str) -> list[VirtualCluster]:
        return [self.clusters[child] for child in sorted(self._children.get(cluster_id, ()))]

    def walk(self, cluster_id: str = PRIMARY) -> Iterator[VirtualCluster]:
        """A cluster and its descendants, parents first."""
        left = [cluster_id]
        while left:
            yield self.clusters[each := left.pop()]
            if children := self._children.get(each):
                left += sorted(children, reverse=True)

    def path(self, cluster_id: str) -> Iterator[VirtualCluster]:
        """A cluster and its ancestors, the primary last."""
        cluster = self.clusters[cluster_id]
        yield cluster
        while cluster.parent_id is not None:
            cluster = self.clusters[cluster.parent_id]
            yield cluster

    def named(self, cluster_id: str) -> str:
        """The cluster that users know it by: a job cluster's parent, or else itself."""
        cluster = self.clusters[cluster_id]
        return cluster.above if cluster.kind is Kind.JOB else cluster.id

    def pool_of(self, cluster_id: str) -> str:
        """The nearest cluster of a fixed size. Nodes are borrowed and lent only within it."""
        return next(each.id for each in self.path(cluster_id) if not (each.policy.elastic or each.kind is Kind.JOB))

    def users_of(self, cluster_id: str) -> list[str] | None:
        """Those whom it is limited to, by itself or by the nearest ancestor; None if it is open to the workspace."""
        return self._limits().get(self.named(cluster_id))

    def limited(self) -> list[str]:
        return [each for each in self._limits() if each != PRIMARY]

    def undivided(self, cluster_id: str) -> list[Node]:
        """The nodes that a cluster holds itself, dead ones too."""
        return list(self._held.get(cluster_id, {}).values())

    def staying(self, cluster_id: str) -> list[Node]:
        """Its undivided nodes that are alive and not draining."""
        return [node for node in self._held.get(cluster_id, {}).values() if node.alive and not node.drain]

    def dead(self, cluster_id: str | None = None) -> list[Node]:
        """The dead among a cluster's undivided nodes, or all."""
        groups = self._dead.values() if cluster_id is None else [self._dead.get(cluster_id, {})]
        return [node for group in groups for node in group.values()]

    def members(self, cluster_id: str) -> list[Node]:
        return [node for cluster in self.walk(cluster_id) for node in self._held.get(cluster.id, {}).values()]

    def borrowed(self, cluster_id: str, node_type: str) -> int:
        """How many it holds above its minimum; negative if it is short."""
        return self.counts[cluster_id].size[node_type] - self.clusters[cluster_id].policy.least(node_type)

    def shortfall(self, cluster_id: str) -> dict[str, int]:
        cluster = self.clusters[cluster_id]
        # A job keeps a draining node until it ends, so that node needs no replacement.
        has = count_alive(self.undivided(cluster_id)) if cluster.kind is Kind.JOB else self.counts[cluster_id].size
        lacking = ((name, least - has.get(name, 0)) for name, least in cluster.policy.min_replica_sets.items())
        return {name: count for name, count in lacking if count > 0}

    def tag_of(self, node: Node) -> int:
        return self.clusters[node.holder].tag

    def with_tag(self, tag: int) -> str | None:
        return self._tagged.get(tag)

    def free_tags(self) -> Iterator[int]:
        size = len(self._tagged) + TAG_POOL_SLACK
        yield from (tag for step in range(size) if (tag := (self._newest_tag + 1 + step) % size) not in self._tagged)
        yield from (tag for tag in range(size, 2**31) if tag not in self._tagged)

    def free_tag(self) -> int:
        return next(self.free_tags())

    def apply(self, change: Change) -> None:
        dropped = (self.clusters[each] for each in change.drop_clusters if each in self.clusters)
        if any(each.kind is not Kind.JOB for each in (*change.put_clusters, *dropped)):
            self._known_limits = None
        for cluster in change.put_clusters:
            if old := self.clusters.get(cluster.id):
                self._count_minimum(old, -1)
            else:
                self._newest_tag = cluster.tag
            self.clusters[cluster.id] = cluster
            self._children.setdefault(cluster.parent_id, set()).add(cluster.id)
            self._tagged[cluster.tag] = cluster.id
            self._count_minimum(cluster, 1)
        for node_id in (*change.drop_nodes, *(node.id for node in change.put_nodes)):
            if gone := self.nodes.pop(node_id, None):
                del self._held[gone.holder][node_id]
                if gone.alive:
                    self._count(gone, -1)
                else:
                    del self._dead[gone.holder][node_id]
        for node in change.put_nodes:
            self.nodes[node.id] = self._held.setdefault(node.holder, {})[node.id] = node
            if node.alive:
                self._count(node, 1)
            else:
                self._dead.setdefault(node.holder, {})[node.id] = node
        for cluster_id in change.drop_clusters:
            cluster = self.clusters.pop(cluster_id)
            self._count_minimum(cluster, -1)
            self._children[cluster.parent_id].remove(cluster_id)
            for index in (self._children, self._held, self._dead, self.counts):
                index.pop(cluster_id, None)
            del self._tagged[cluster.tag]

    def _limits(self) -> dict[str, list[str]]:
        """Nearly every request of a member asks for these, and they change only with a logical cluster."""
        if self._known_limits is None:
            self._known_limits = {}
            for each in self.walk():
                users = self._known_limits.get(each.above) if each.policy.users is None else each.policy.users
                if users is not None and each.kind is not Kind.JOB:
                    self._known_limits[each.id] = users
        return self._known_limits

    def _count_minimum(self, cluster: VirtualCluster, sign: int) -> None:
        if cluster.kind is Kind.LOGICAL:
            for node_type, least in cluster.policy.min_replica_sets.items():
                self.counts[cluster.above].guaranteed[node_type] += sign * least

    def _count(self, node: Node, sign: int) -> None:
        self.alive[node.type] += sign
        holder, leaves = self.clusters[node.holder], node.drain.leaves if node.drain else None
        if leaves is None:
            self.counts[holder.id].own[node.type] += sign
            if holder.kind is Kind.JOB:
                self.counts[holder.above].in_job_clusters[node.type] += sign
        for cluster in self.path(holder.id):
            if leaves is None:
                self.counts[cluster.id].size[node.type] += sign
            elif cluster.id == leaves:
                leaves = None
