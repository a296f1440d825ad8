"""Creating, resizing and removing virtual clusters at once, with idle nodes only.

Only a raylet knows for sure whether it is idle, so each of these has two steps. A plan says how many nodes to take from
whom, and which will do. The agent then takes the tag off that many idle ones, or off none, and `settle` turns its
answer into a change or an error.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rayplex.core import wording
from rayplex.core.errors import BusyError, ConflictError, NotFoundError
from rayplex.core.names import PRIMARY, SEPARATOR, check_name, invalid
from rayplex.core.policy import DEFAULT_POLICY, ReplicaSets, amend
from rayplex.core.tree import Change, Kind, Tree, VirtualCluster, count_alive

MAX_DEPTH = 8


@dataclass(frozen=True)
class Activity:
    """What is known of the work in the cluster when a plan is made."""

    busy_nodes: Container[str] = ()
    """As last reported. It may be stale, so these nodes are tried last but not ruled out."""
    with_jobs: Container[str] = ()
    """The virtual clusters in which a job runs. Such a job may not hold a tag yet."""
    with_queue: Container[str] = ()


@dataclass(frozen=True)
class Take:
    source: str
    target: str
    node_type: str
    count: int
    candidates: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    cluster: VirtualCluster
    takes: tuple[Take, ...]
    removal: bool = False


def logical_id(name: str, parent_id: str | None) -> str:
    return name if parent_id in (None, PRIMARY) else f"{parent_id}{SEPARATOR}{name}"


def new_cluster(
    parent: VirtualCluster, name: str, divisible: bool, settings: Mapping[str, Any], tag: int, now_ns: int
) -> VirtualCluster:
    check_name("virtual cluster id", name)
    _refuse_primary(name)
    cluster_id = logical_id(name, parent.id)
    if not parent.divisible:
        raise invalid(f"the parent {parent.id} is not divisible.")
    if cluster_id.count(SEPARATOR) >= MAX_DEPTH:
        raise invalid(f"logical clusters nest at most {MAX_DEPTH} deep.")
    policy = amend(DEFAULT_POLICY, settings, divisible)
    return VirtualCluster(cluster_id, parent.id, Kind.LOGICAL, divisible, tag, now_ns, policy)


def revised(
    cluster: VirtualCluster, divisible: bool | None, settings: Mapping[str, Any], revision: int | None, now_ns: int
) -> VirtualCluster:
    """`divisible` and `revision` are checked where they are given."""
    if revision is not None and revision != cluster.revision:
        raise ConflictError(
            f"The revision ({revision}) is expired, the latest revision of the virtual cluster {cluster.id} is "
            f"{cluster.revision}",
            {"revision": cluster.revision},
        )
    if divisible is not None and divisible != cluster.divisible:
        raise ConflictError(
            f"The requested attributes are incompatible with virtual cluster {cluster.id}. It is "
            f"{'divisible' if cluster.divisible else 'indivisible'}, and that cannot be changed.",
            {"setting": "divisible"},
        )
    policy = amend(cluster.policy, settings, cluster.divisible, cluster.kind is Kind.PRIMARY)
    return replace(cluster, revision=max(now_ns, cluster.revision + 1), policy=policy)


def plan_resize(tree: Tree, activity: Activity, cluster: VirtualCluster, wanted: ReplicaSets) -> Plan:
    """`cluster` is as it will be stored, and may be new."""
    held = tree.counts[cluster.id].size if cluster.id in tree.clusters else {}
    takes = []
    for node_type in sorted({*held, *wanted}):
        if growth := wanted.get(node_type, 0) - held.get(node_type, 0):
            source, target = (cluster.above, cluster.id) if growth > 0 else (cluster.id, cluster.above)
            ids = [node.id for node in tree.staying(source) if node.type == node_type]
            candidates = sorted(ids, key=lambda node_id: (node_id in activity.busy_nodes, node_id))
            takes.append(Take(source, target, node_type, abs(growth), tuple(candidates)))
    plan = Plan(cluster, tuple(takes))
    possible = _sparing_a_node_for_jobs(tree, activity, plan)
    if possible != [take.count for take in takes]:
        looks_idle = (sum(node_id not in activity.busy_nodes for node_id in take.candidates) for take in takes)
        _require_enough(tree, plan, list(map(min, possible, looks_idle)))
    return plan


def plan_release(tree: Tree, activity: Activity, cluster: VirtualCluster, going: Container[str] = ()) -> Plan:
    """Give all of a logical or job cluster back to its parent. The children that are `going` too do not count."""
    if children := [child.id for child in tree.children(cluster.id) if child.id not in going]:
        raise _in_use(cluster, f"It is divided into {', '.join(children[:10])}.")
    if cluster.id in activity.with_jobs or cluster.id in activity.with_queue:
        raise _in_use(cluster, "It has an unfinished job.")
    held = [node for node in tree.undivided(cluster.id) if node.alive]
    if any(node.drain for node in held):
        raise _in_use(cluster, "One of its nodes is draining.")
    takes = (
        Take(cluster.id, cluster.above, node_type, count, tuple(node.id for node in held if node.type == node_type))
        for node_type, count in count_alive(held).items()
    )
    return Plan(cluster, tuple(takes), removal=True)


def require_idle(tree: Tree, plan: Plan, idle: Sequence[Sequence[str]], work_waiting: bool = False) -> None:
    """`idle` has the nodes found idle for each take; `work_waiting`, whether unplaced work asks for a removed tag."""
    found = [len(nodes) for nodes in idle]
    if plan.removal and (work_waiting or found != [take.count for take in plan.takes]):
        raise _in_use(plan.cluster, "An actor, task or placement group is still there.")
    _require_enough(tree, plan, found)


def settle(tree: Tree, plan: Plan, idle: Sequence[Sequence[str]]) -> Change:
    """Of a resize."""
    require_idle(tree, plan, idle)
    moved = (
        replace(tree.nodes[node_id], holder=take.target)
        for take, nodes in zip(plan.takes, idle, strict=True)
        for node_id in nodes
    )
    cause = f"{plan.cluster.id} {'updated' if plan.cluster.id in tree.clusters else 'created'}"
    return Change(cause, put_clusters=(plan.cluster,), put_nodes=tuple(moved))


def _sparing_a_node_for_jobs(tree: Tree, activity: Activity, plan: Plan) -> list[int]:
    """How many nodes each take can have if all are idle, given that a holder with jobs must be left at least one."""
    possible = [min(take.count, len(take.candidates)) for take in plan.takes]
    for holder in {take.source for take in plan.takes if take.source in activity.with_jobs}:
        giving = [index for index, take in enumerate(plan.takes) if take.source == holder and possible[index]]
        gained = sum(count for take, count in zip(plan.takes, possible, strict=True) if take.target == holder)
        held = tree.counts[holder].own.total()
        if giving and held + gained == sum(possible[index] for index in giving):
            possible[giving[-1]] -= 1
    return possible


def _require_enough(tree: Tree, plan: Plan, found: Sequence[int]) -> None:
    # A shrink is judged first: it is the caller's own work that stands in its way.
    for growing, verb in ((False, "remove from"), (True, "add to")):
        takes = [pair for pair in zip(plan.takes, found, strict=True) if (pair[0].target == plan.cluster.id) == growing]
        if short := [_shortfall(tree, take, count) for take, count in takes if count < take.count]:
            raise BusyError(
                f"No enough nodes to {verb} the virtual cluster. {' '.join(short)}",
                {"replica_sets_to_recommend": {take.node_type: count for take, count in takes if count}},
            )


def _shortfall(tree: Tree, take: Take, found: int) -> str:
    known = sorted({node.type for node in tree.nodes.values()})
    if take.node_type not in known:
        return wording.no_such_type(take.node_type, known)
    busy = len(take.candidates) - found
    return (
        f"That takes {take.count} of type {take.node_type}, and {take.source} has {found} undivided and idle"
        f"{f' ({busy} more in use)' if busy else ''}."
    )


def logical(tree: Tree, cluster_id: str) -> VirtualCluster:
    if not cluster_id:
        raise invalid("the virtual cluster id is empty.")
    _refuse_primary(cluster_id)
    if cluster_id not in tree.clusters:
        raise NotFoundError(f"The logical cluster {cluster_id} does not exist.")
    if tree.clusters[cluster_id].kind is Kind.JOB:
        raise invalid(f"{cluster_id} is a job cluster, which ends by itself when its job and all its work are gone.")
    return tree.clusters[cluster_id]


def _refuse_primary(cluster_id: str) -> None:
    if cluster_id == PRIMARY:
        raise invalid(f"{PRIMARY} is the primary cluster, which cannot be created, updated or removed.")


def _in_use(cluster: VirtualCluster, why: str) -> BusyError:
    return BusyError(f"The virtual cluster {cluster.id} can not be removed as it is still in use. {why}")
