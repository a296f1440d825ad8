"""The tree of virtual clusters, and which of them holds each node.

A node names one holder, and a parent's nodes are by definition its own and its descendants'. So no node can be held
twice and no children can hold more than their parent. The tree changes only through `apply`, and a `Change` is also
exactly what the store writes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from rayplex.core.errors import NotFoundError
from rayplex.core.names import PRIMARY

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


@dataclass(frozen=True)
class Node:
    """A dead node stays with its holder until a new node of its type replaces it."""

    id: str
    type: str
    hostname: str
    holder: str
    alive: bool = True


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


class Tree:
    def __init__(self, clusters: Iterable[VirtualCluster], nodes: Iterable[Node] = ()) -> None:
        self.clusters: dict[str, VirtualCluster] = {}
        self.nodes: dict[str, Node] = {}
        self._children: dict[str | None, set[str]] = {}
        self._held: dict[str, dict[str, Node]] = {}
        self._tags: set[int] = set()
        self._newest_tag = 0
        self.apply(Change("loaded", put_clusters=tuple(clusters), put_nodes=tuple(nodes)))

    def get(self, cluster_id: str) -> VirtualCluster:
        if cluster_id not in self.clusters:
            raise NotFoundError(f"The virtual cluster {cluster_id} does not exist.")
        return self.clusters[cluster_id]

    def children(self, cluster_id: str) -> list[VirtualCluster]:
        return [self.clusters[child] for child in sorted(self._children.get(cluster_id, ()))]

    def walk(self, cluster_id: str = PRIMARY) -> Iterator[VirtualCluster]:
        """A cluster and its descendants, parents first."""
        yield self.clusters[cluster_id]
        for child in self.children(cluster_id):
            yield from self.walk(child.id)

    def undivided(self, cluster_id: str) -> list[Node]:
        """The nodes that a cluster holds itself, dead ones too."""
        return list(self._held.get(cluster_id, {}).values())

    def members(self, cluster_id: str) -> list[Node]:
        return [node for cluster in self.walk(cluster_id) for node in self.undivided(cluster.id)]

    def tag_of(self, node: Node) -> int:
        return self.clusters[node.holder].tag

    def free_tag(self) -> int:
        size = len(self._tags) + TAG_POOL_SLACK
        in_turn = ((self._newest_tag + step) % size for step in range(1, size + 1))
        return next(tag for tag in in_turn if tag not in self._tags)

    def apply(self, change: Change) -> None:
        for cluster in change.put_clusters:
            if cluster.id not in self.clusters:
                self._newest_tag = cluster.tag
            self.clusters[cluster.id] = cluster
            self._children.setdefault(cluster.parent_id, set()).add(cluster.id)
            self._tags.add(cluster.tag)
        for node_id in (*change.drop_nodes, *(node.id for node in change.put_nodes)):
            if old := self.nodes.pop(node_id, None):
                del self._held[old.holder][node_id]
        for node in change.put_nodes:
            self.nodes[node.id] = node
            self._held.setdefault(node.holder, {})[node.id] = node
        for cluster_id in change.drop_clusters:
            cluster = self.clusters.pop(cluster_id)
            self._children[cluster.parent_id].remove(cluster_id)
            self._children.pop(cluster_id, None)
            self._held.pop(cluster_id, None)
            self._tags.remove(cluster.tag)
