"""Creating, resizing and removing virtual clusters.

Only a raylet knows for sure whether it is idle, so each of these has two steps. A plan says how many nodes to take from
whom, and which will do. The agent then takes the tag off that many idle ones, or off none, and `settle` turns its
answer into a change or an error.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from rayplex.core.errors import BusyError, ConflictError, NotFoundError
from rayplex.core.names import PRIMARY, SEPARATOR, check_name, invalid
from rayplex.core.tree import Change, Kind, Tree, VirtualCluster, count_alive

ReplicaSets = Mapping[str, int]

MAX_DEPTH = 8


@dataclass(frozen=True)
class Activity:
    """What is known of the work in the cluster when a plan is made."""

    busy_nodes: Container[str] = ()
    """As last reported. It may be stale, so these nodes are tried last but not ruled out."""
    with_jobs: Container[str] = ()
    """The virtual clusters that have an unfinished job. Such a job may not hold a tag yet."""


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


def plan_create(
    tree: Tree, activity: Activity, name: str, parent_id: str | None, divisible: bool, wanted: ReplicaSets, now_ns: int
) -> Plan:
    check_name("virtual cluster id", name)
    _refuse_primary(name)
    parent = tree.get(PRIMARY if parent_id is None else parent_id)
    cluster = VirtualCluster(logical_id(name, parent.id), parent.id, Kind.LOGICAL, divisible, tree.free_tag(), now_ns)
    return _plan_new(tree, activity, cluster, parent, wanted)


def plan_job_cluster(
    tree: Tree, activity: Activity, parent: VirtualCluster, submission_id: str, wanted: ReplicaSets, now_ns: int
) -> Plan:
    cluster_id = f"{parent.id}{SEPARATOR}{submission_id}"
    cluster = VirtualCluster(cluster_id, parent.id, Kind.JOB, False, tree.free_tag(), now_ns)
    plan = _plan_new(tree, activity, cluster, parent, wanted)
    if not plan.takes:
        raise invalid("a job's replica sets must ask for at least one node.")
    return plan


def plan_update(
    tree: Tree,
    activity: Activity,
    cluster_id: str,
    divisible: bool | None,
    wanted: ReplicaSets,
    revision: int | None,
    now_ns: int,
) -> Plan:
    """`divisible` and `revision` are checked where they are given."""
    cluster = _logical(tree, cluster_id)
    if revision is not None and revision != cluster.revision:
        raise ConflictError(
            f"The revision ({revision}) is expired, the latest revision of the virtual cluster {cluster_id} is "
            f"{cluster.revision}",
            {"revision": cluster.revision},
        )
    if divisible is not None and divisible != cluster.divisible:
        raise ConflictError(
            f"The requested attributes are incompatible with virtual cluster {cluster_id}. It is "
            f"{'divisible' if cluster.divisible else 'indivisible'}, and that cannot be changed."
        )
    updated = replace(cluster, revision=max(now_ns, cluster.revision + 1))
    return _plan_resize(tree, activity, updated, count_alive(tree.members(cluster_id)), wanted)


def plan_remove(tree: Tree, activity: Activity, cluster_id: str) -> Plan:
    return plan_release(tree, activity, _logical(tree, cluster_id))


def plan_release(tree: Tree, activity: Activity, cluster: VirtualCluster) -> Plan:
    """Give all of a logical or job cluster back to its parent."""
    if children := tree.children(cluster.id):
        raise _in_use(cluster, f"It is divided into {', '.join(child.id for child in children)}.")
    if cluster.id in activity.with_jobs:
        raise _in_use(cluster, "It has an unfinished job.")
    held = count_alive(tree.undivided(cluster.id))
    return replace(_plan_resize(tree, activity, cluster, held, {}), removal=True)


def settle(tree: Tree, plan: Plan, idle: Sequence[Sequence[str]], work_waiting: bool = False) -> Change:
    """`idle` has the nodes found idle for each take; `work_waiting`, whether unplaced work asks for a removed tag."""
    cluster = plan.cluster
    found = [len(nodes) for nodes in idle]
    if plan.removal and (work_waiting or found != [take.count for take in plan.takes]):
        raise _in_use(cluster, "An actor, task or placement group is still there.")
    _require_enough(tree, plan, found)
    moved = [
        replace(tree.nodes[node_id], holder=take.target)
        for take, nodes in zip(plan.takes, idle, strict=True)
        for node_id in nodes
    ]
    # The request states the whole target, so it no longer waits for replacements; its parent now does.
    moved += [replace(node, holder=_parent_id(cluster)) for node in tree.undivided(cluster.id) if not node.alive]
    if plan.removal:
        return Change(f"{cluster.id} removed", drop_clusters=(cluster.id,), put_nodes=tuple(moved))
    cause = f"{cluster.id} {'updated' if cluster.id in tree.clusters else 'created'}"
    return Change(cause, put_clusters=(cluster,), put_nodes=tuple(moved))


def _plan_new(
    tree: Tree, activity: Activity, cluster: VirtualCluster, parent: VirtualCluster, wanted: ReplicaSets
) -> Plan:
    if cluster.id in tree.clusters:
        ending = tree.clusters[cluster.id].kind is Kind.JOB
        raise (BusyError if ending else ConflictError)(f"The virtual cluster {cluster.id} already exists.")
    if not parent.divisible:
        raise invalid(f"the parent {parent.id} is not divisible.")
    if cluster.kind is Kind.LOGICAL and cluster.id.count(SEPARATOR) >= MAX_DEPTH:
        raise invalid(f"logical clusters nest at most {MAX_DEPTH} deep.")
    return _plan_resize(tree, activity, cluster, {}, wanted)


def _plan_resize(
    tree: Tree, activity: Activity, cluster: VirtualCluster, held: ReplicaSets, wanted: ReplicaSets
) -> Plan:
    for node_type, count in wanted.items():
        check_name("node type", node_type)
        if count < 0:
            raise invalid(f"the count of {node_type} is {count}, and cannot be negative.")
        if count == 0 and not any(node.type == node_type for node in tree.nodes.values()):
            raise invalid(f"there is no node type {node_type}.")
    takes = []
    for node_type in sorted({*held, *wanted}):
        if growth := wanted.get(node_type, 0) - held.get(node_type, 0):
            source, target = (_parent_id(cluster), cluster.id) if growth > 0 else (cluster.id, _parent_id(cluster))
            ids = [node.id for node in tree.undivided(source) if node.alive and node.type == node_type]
            candidates = sorted(ids, key=lambda node_id: (node_id in activity.busy_nodes, node_id))
            takes.append(Take(source, target, node_type, abs(growth), tuple(candidates)))
    plan = Plan(cluster, tuple(takes))
    possible = _sparing_a_node_for_jobs(tree, activity, plan)
    if possible != [take.count for take in takes]:
        looks_idle = (sum(node_id not in activity.busy_nodes for node_id in take.candidates) for take in takes)
        _require_enough(tree, plan, list(map(min, possible, looks_idle)))
    return plan


def _sparing_a_node_for_jobs(tree: Tree, activity: Activity, plan: Plan) -> list[int]:
    """How many nodes each take can have if all are idle, given that a holder with jobs must be left at least one."""
    possible = [min(take.count, len(take.candidates)) for take in plan.takes]
    for holder in {take.source for take in plan.takes if take.source in activity.with_jobs}:
        giving = [index for index, take in enumerate(plan.takes) if take.source == holder and possible[index]]
        gained = sum(count for take, count in zip(plan.takes, possible, strict=True) if take.target == holder)
        held = sum(node.alive for node in tree.undivided(holder))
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
        return f"There is no node type {take.node_type}; the cluster has {', '.join(known) or 'no nodes'}."
    busy = len(take.candidates) - found
    return (
        f"That takes {take.count} of type {take.node_type}, and {take.source} has {found} undivided and idle"
        f"{f' ({busy} more in use)' if busy else ''}."
    )


def _logical(tree: Tree, cluster_id: str) -> VirtualCluster:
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


def _parent_id(cluster: VirtualCluster) -> str:
    return cluster.parent_id or PRIMARY


def _in_use(cluster: VirtualCluster, why: str) -> BusyError:
    return BusyError(f"The virtual cluster {cluster.id} can not be removed as it is still in use. {why}")
