"""Virtual clusters as users list them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rayplex.core.names import invalid
from rayplex.core.policy import settings_of
from rayplex.core.resources import NodeReport, describe_usage
from rayplex.core.tree import Kind, Node, Tree, VirtualCluster, count_alive

Row = dict[str, Any]


@dataclass(frozen=True)
class Filter:
    key: str
    predicate: str
    value: str

    def __post_init__(self) -> None:
        if self.key.lower() not in ("virtual_cluster_id", "divisible"):
            raise invalid(f"cannot filter by {self.key!r}; use virtual_cluster_id or divisible.")
        if self.predicate not in ("=", "!="):
            raise invalid(f"a filter compares with = or !=, not {self.predicate!r}.")
        if self.key.lower() == "divisible" and self.value.lower() not in ("true", "false"):
            raise invalid(f"divisible is true or false, not {self.value!r}.")

    @classmethod
    def parse(cls, text: str) -> "Filter":
        key, found, value = text.partition("=")
        if not found or not value.strip():
            raise invalid(f"the filter {text!r} is not key=value or key!=value.")
        return cls(key.removesuffix("!").strip(), "!=" if key.endswith("!") else "=", value.strip())

    def accepts(self, cluster: VirtualCluster) -> bool:
        actual = str(cluster.divisible) if self.key.lower() == "divisible" else cluster.id
        return (actual.casefold() == self.value.casefold()) == (self.predicate == "=")


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    matched: int
    total: int


def listing(
    tree: Tree,
    reports: Mapping[str, NodeReport],
    filters: Sequence[Filter],
    limit: int,
    detail: bool,
    hidden: Container[str],
) -> Listing:
    """The job clusters of the `hidden` are left out, since their ids name jobs."""

    def matches(cluster: VirtualCluster) -> bool:
        return _shows(cluster, hidden) and (not filters or all(each.accepts(cluster) for each in filters))

    matched = {cluster.id for cluster in tree.clusters.values() if matches(cluster)}
    page = islice((cluster for cluster in tree.walk() if cluster.id in matched), min(limit, len(matched)))
    return Listing([describe(tree, reports, each, detail, hidden) for each in page], len(matched), len(tree.clusters))


def describe(
    tree: Tree, reports: Mapping[str, NodeReport], cluster: VirtualCluster, detail: bool, hidden: Container[str]
) -> Row:
    members = list(tree.nodes.values()) if cluster.parent_id is None else tree.members(cluster.id)
    undivided, children = tree.undivided(cluster.id), tree.children(cluster.id)
    row = {
        "virtual_cluster_id": cluster.id,
        "divisible": cluster.divisible,
        "divided_clusters": {
            child.id: "divisible" if child.divisible else "indivisible" for child in children if _shows(child, hidden)
        },
        "replica_sets": count_alive(members),
        "undivided_replica_sets": count_alive(undivided),
        "resources_usage": describe_usage(reports[node.id] for node in members if node.alive and node.id in reports),
    }
    if not detail:
        return row
    # A node lent to a job cluster stays visible in its parent; one given to a logical cluster does not.
    lent = [node for child in children if child.kind is Kind.JOB for node in tree.undivided(child.id)]
    return {
        **row,
        "visible_node_instances": _instances([*undivided, *lent]),
        "undivided_nodes": _instances(undivided),
        "revision": cluster.revision,
        "policy": settings_of(cluster.policy),
        "shortfall": tree.shortfall(cluster.id),
        "draining": count_alive(node for node in members if node.drain and leaves(tree, node, cluster.id)),
    }


def leaves(tree: Tree, node: Node, cluster_id: str) -> bool:
    """Whether a member of the cluster is draining out of it. Idle ones that change hands in an instant do not count."""
    drain = node.drain
    return bool(drain and not drain.cause.if_idle and any(each.id == drain.leaves for each in tree.path(cluster_id)))


def _shows(cluster: VirtualCluster, hidden: Container[str]) -> bool:
    return cluster.kind is not Kind.JOB or cluster.above not in hidden


def _instances(nodes: Iterable[Node]) -> dict[str, Row]:
    return {
        node.id: {"hostname": node.hostname, "template_id": node.type, "is_dead": not node.alive}
        for node in sorted(nodes, key=lambda node: (node.type, node.id))
    }
