"""How large the cluster and each virtual cluster can become."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from rayplex.core import demand, wording
from rayplex.core.clusters import WorkerGroup
from rayplex.core.demand import Request, why_never
from rayplex.core.jobs import Terms
from rayplex.core.policy import ReplicaSets
from rayplex.core.resources import MACHINE_LABEL, NODE_LABEL, TYPE_LABEL, NodeReport, Resources, Shape, lacking
from rayplex.core.tree import Kind, Tree, VirtualCluster


@dataclass(frozen=True)
class NodeType:
    resources: Resources
    labels: Mapping[str, str]
    group: WorkerGroup | None = None
    """None where someone else starts the nodes."""

    @property
    def capacity(self) -> demand.Capacity:
        return self.resources, self.labels


def capacity_of(group: WorkerGroup, memory: int) -> demand.Capacity:
    return {"CPU": group.ray_cpus, "memory": group.memory or memory, **group.resources}, {TYPE_LABEL: group.name}


class Capacity:
    """`at_present` leaves out dead and cordoned nodes that nothing will replace."""

    def __init__(self, tree: Tree, cordoned: Mapping[str, int]) -> None:
        self._tree = tree
        self._cordoned = cordoned
        self.types: dict[str, NodeType] = {}

    def set_groups(self, groups: Iterable[WorkerGroup], memory: int) -> None:
        """`memory` is that of a worker whose group names none."""
        self.types = {group.name: NodeType(*capacity_of(group, memory), group) for group in groups}

    def learn(self, report: NodeReport) -> None:
        """Nodes of one type are taken to be alike."""
        known = self.types.get(report.type, NodeType({}, {}))
        if report.total and report.total != known.resources:
            labels = {key: value for key, value in report.labels.items() if key not in (NODE_LABEL, MACHINE_LABEL)}
            self.types[report.type] = replace(known, resources=report.total, labels=labels)

    def known_types(self) -> list[str]:
        return sorted({*self.types, *+self._tree.alive, *(node.type for node in self._tree.dead())})

    def resources_of(self, replica_sets: Mapping[str, float]) -> dict[str, float]:
        total: dict[str, float] = {}
        for node_type, count in replica_sets.items():
            for name, amount in self.types[node_type].resources.items() if node_type in self.types else ():
                total[name] = total.get(name, 0) + count * amount
        return total

    def startable(self, node_type: str) -> int:
        """How many more the backend may add."""
        group = self.types[node_type].group if node_type in self.types else None
        return max(group.most - self._tree.alive[node_type], 0) if group else 0

    def whole(self, node_type: str, at_present: bool = False) -> int:
        count = self._tree.alive[node_type] + self.startable(node_type)
        if at_present:
            return count - self._cordoned.get(node_type, 0)
        started_by_us = any(each.group for each in self.types.values())
        return count if started_by_us else count + sum(node.type == node_type for node in self._tree.dead())

    def for_jobs(self, cluster: VirtualCluster, node_type: str, at_present: bool = False) -> int:
        """The most that its own jobs could ever have, given its children's minimums."""
        least = cluster.policy.least(node_type)
        if cluster.kind is Kind.PRIMARY:
            reach = self.whole(node_type, at_present)
        elif cluster.policy.elastic:
            spare = self.for_jobs(self._tree.clusters[cluster.above], node_type, at_present)
            reach = min(cluster.policy.most(node_type), least + spare)
            if (max_nodes := cluster.policy.max_nodes) is not None:
                reach = min(reach, max_nodes - sum(cluster.policy.min_replica_sets.values()) + least)
        else:
            reach = self._tree.counts[cluster.id].size[node_type] if at_present else least
        return max(reach - self._tree.counts[cluster.id].guaranteed[node_type], 0)

    def reach(self, cluster: VirtualCluster, at_present: bool = False) -> Counter[str]:
        return +Counter({name: self.for_jobs(cluster, name, at_present) for name in self.types})

    def room_in_all(self, cluster: VirtualCluster) -> int | None:
        """How many more nodes `max_nodes` allows."""
        most = cluster.policy.max_nodes
        return None if most is None else most - self._tree.counts[cluster.id].size.total()

    def has_room(self, cluster: VirtualCluster, more: ReplicaSets) -> bool:
        size, in_all = self._tree.counts[cluster.id].size, self.room_in_all(cluster)
        within = all(size[name] + count <= cluster.policy.most(name) for name, count in more.items())
        return within and (in_all is None or sum(more.values()) <= in_all)

    def why_unfit(self, cluster: VirtualCluster, terms: Terms, driver: Shape, at_present: bool = False) -> str | None:
        """Why a job would not fit even if no other ran."""
        if terms.nodes:
            reach = Counter({name: self.for_jobs(cluster, name, at_present) for name in terms.nodes})
            reason = self._why_no_job_cluster(cluster, terms.nodes, reach)
        else:
            # A job that names no virtual cluster waits for the primary to get nodes back.
            whole = cluster.kind is Kind.PRIMARY and not at_present
            reach = (
                +Counter({name: self.whole(name) for name in self.types}) if whole else self.reach(cluster, at_present)
            )
            reason = self._why_no_room(cluster, terms.claim, reach)
        if reason is None and (driver.resources or driver.label_rules):
            members = [self.types[name].capacity for name in reach if name in self.types]
            of_a_type = tuple(rule for rule in driver.label_rules if rule.key not in (NODE_LABEL, MACHINE_LABEL))
            if never := why_never(Request((replace(driver, label_rules=of_a_type),)), members):
                return f"The entrypoint can never run in {cluster.id}: {never}."
        return reason

    def _why_no_job_cluster(self, cluster: VirtualCluster, nodes: ReplicaSets, reach: ReplicaSets) -> str | None:
        if short := lacking(nodes, reach):
            known = self.known_types()
            if unknown := [name for name in short if name not in known]:
                return wording.no_such_type(unknown[0], known)
            most = wording.nodes({name: reach[name] for name in short})
            return (
                f"The job asks for {wording.nodes(nodes)}, and {cluster.id} can have {most} for its jobs: "
                f"it is short of {wording.nodes(short)}."
            )
        mine = nodes
        for above in self._tree.path(cluster.id):
            if not above.policy.elastic:
                break
            beside = Counter(mine) + self._tree.counts[above.id].guaranteed
            needed = beside | Counter(above.policy.min_replica_sets)
            if above.policy.max_nodes is not None and needed.total() > above.policy.max_nodes:
                most_nodes = above.policy.max_nodes
                return f"The job would take {above.id} to {needed.total()} nodes, and its max_nodes is {most_nodes}."
            mine = needed - Counter(above.policy.min_replica_sets)
        return None

    def _why_no_room(self, cluster: VirtualCluster, claim: Resources, reach: Counter[str]) -> str | None:
        if not reach:
            return f"The virtual cluster {cluster.id} has no node for its jobs, and can get none."
        most = {name: self._most_of(name, reach, cluster.policy.max_nodes) for name in claim}
        if short := lacking(claim, most):
            return (
                f"The job asks for {wording.amounts(claim)}, and {cluster.id} can have "
                f"{wording.amounts({name: most[name] for name in short})}: it is short of {wording.amounts(short)}."
            )
        return None

    def _most_of(self, resource: str, reach: Counter[str], max_nodes: int | None) -> float:
        left, total = reach.total() if max_nodes is None else max_nodes, 0.0
        for each, count in sorted(
            ((self.types[t].resources.get(resource, 0), n) for t, n in reach.items()), reverse=True
        ):
            total += each * min(count, left)
            left -= min(count, left)
        return total
