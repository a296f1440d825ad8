"""Which nodes could change hands, found without a search."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Mapping

from rayplex.core.names import PRIMARY
from rayplex.core.resources import NodeReport
from rayplex.core.tree import DrainCause, Kind, Node, Tree


class NodeIndex:
    def __init__(self, tree: Tree, reports: Mapping[str, NodeReport]) -> None:
        self._tree = tree
        self._reports = reports
        self._idle: dict[str, dict[str, OrderedDict[str, int]]] = {}
        self._indexed: dict[str, Node] = {}
        self.busy: set[str] = set()
        self.busy_in: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.draining: dict[str, Node] = {}
        self.cordoned: Counter[str] = Counter()
        self.vacant: set[str] = set()
        """Draining nodes that no work can reach any more."""
        self.ready: defaultdict[str, dict[str, Node]] = defaultdict(dict)
        """The vacant nodes of the primary that are kept for a waiting job, by type."""
        self.pinned: dict[str, set[str]] = {}
        """By holder, nodes that its running jobs count on even while they are idle."""
        self.kept: set[str] = set()
        """Nodes that are not to be taken for idle just yet."""

    def idle(self, holder: str, node_type: str) -> OrderedDict[str, int]:
        """Since when each has been idle, the longest first."""
        return self._idle.get(holder, {}).get(node_type) or OrderedDict()

    def idle_types(self, holder: str) -> list[str]:
        return list(self._idle.get(holder, ()))

    def to_take(self, holder: str, node_type: str) -> Iterator[Node]:
        """The most recently used first, so that the others reach their timeout."""
        return (self._tree.nodes[node_id] for node_id in reversed(self.idle(holder, node_type)))

    def is_busy(self, holder: str) -> bool:
        return holder in self.busy_in

    def update(self, node_id: str, now_ms: int) -> None:
        old, node, report = self._indexed.pop(node_id, None), self._tree.nodes.get(node_id), self._reports.get(node_id)
        since_ms = self._remove(old, node if node and self._is_idle(node, report) else None) if old else None
        if not (node and node.alive and node.drain):
            self.vacant.discard(node_id)
        if node is None or not node.alive:
            return
        self._indexed[node_id] = node
        if report and report.busy and node_id not in self.vacant:
            self.busy.add(node_id)
            self.busy_in[node.holder][node.type] += 1
        if node.drain:
            self.draining[node_id] = node
            self.cordoned[node.type] += node.drain.cause is DrainCause.CORDON
            if node_id in self.vacant and node.holder == PRIMARY and node.drain.cause is DrainCause.WANTED:
                self.ready[node.type][node_id] = node
        elif since_ms is None and self._is_idle(node, report):
            self._idle.setdefault(node.holder, {}).setdefault(node.type, OrderedDict())[node_id] = now_ms

    def _is_idle(self, node: Node, report: NodeReport | None) -> bool:
        return (
            node.alive
            and node.drain is None
            and report is not None
            and not report.busy
            and self._tree.clusters[node.holder].kind is not Kind.JOB
            and node.id not in self.kept
            and node.id not in self.pinned.get(node.holder, ())
        )

    def _remove(self, old: Node, still_idle: Node | None) -> int | None:
        """A node that stays idle with one holder keeps its place; this returns since when."""
        if old.id in self.busy:
            self.busy.remove(old.id)
            self.busy_in[old.holder][old.type] -= 1
            if not self.busy_in[old.holder].total():
                del self.busy_in[old.holder]
        if old.drain:
            del self.draining[old.id]
            self.cordoned[old.type] -= old.drain.cause is DrainCause.CORDON
            self.ready[old.type].pop(old.id, None)
        idle = self.idle(old.holder, old.type)
        if old.id not in idle:
            return None
        if still_idle and still_idle.holder == old.holder:
            return idle[old.id]
        del idle[old.id]
        if not idle:
            del self._idle[old.holder][old.type]
            if not self._idle[old.holder]:
                del self._idle[old.holder]
        return None
