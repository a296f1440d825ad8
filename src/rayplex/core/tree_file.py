"""A whole tree of logical clusters as someone wants it, and how that differs from the one there is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rayplex.core import plans
from rayplex.core.errors import RayplexError
from rayplex.core.names import PRIMARY, SEPARATOR, invalid
from rayplex.core.policy import SETTINGS, settings_of
from rayplex.core.tree import Kind, Tree, VirtualCluster


@dataclass(frozen=True)
class Wanted:
    """A setting that is left out has its default."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    divisible: bool = False
    children: Mapping[str, "Wanted"] = field(default_factory=dict)


@dataclass(frozen=True)
class Difference:
    action: str
    """create, update or remove."""
    virtual_cluster_id: str
    before: Mapping[str, Any]
    after: Mapping[str, Any]


@dataclass(frozen=True)
class Target:
    changed: Sequence[VirtualCluster]
    """Parents first."""
    removed: Sequence[VirtualCluster]
    """Children first."""

    def differences(self, tree: Tree) -> list[Difference]:
        found = [Difference("remove", each.id, settings_of(each.policy), {}) for each in self.removed]
        for new in self.changed:
            if old := tree.clusters.get(new.id):
                names = [name for name in SETTINGS if getattr(old.policy, name) != getattr(new.policy, name)]
                before, after = ({name: getattr(each.policy, name) for name in names} for each in (old, new))
                found.append(Difference("update", new.id, before, after))
            else:
                found.append(Difference("create", new.id, {}, {"divisible": new.divisible, **settings_of(new.policy)}))
        return found


def target(tree: Tree, primary: Wanted, now_ns: int) -> Target:
    """An error's `details` name the cluster at fault."""
    tags, changed, kept = tree.free_tags(), [], set()

    def visit(parent: VirtualCluster | None, name: str, wanted: Wanted) -> None:
        cluster_id = plans.logical_id(name, parent.id) if parent else PRIMARY
        old = tree.clusters.get(cluster_id)
        with blaming(cluster_id):
            if parent and (old is None or old.kind is not Kind.LOGICAL or SEPARATOR in name):
                new = plans.new_cluster(parent, name, wanted.divisible, wanted.settings, next(tags), now_ns)
                if old:
                    raise invalid(f"the id {cluster_id} is that of a job's cluster.")
            else:
                settings = {**dict.fromkeys(SETTINGS), **wanted.settings}
                new = plans.revised(tree.get(cluster_id), wanted.divisible, settings, None, now_ns)
        kept.add(cluster_id)
        if old is None or old.policy != new.policy:
            changed.append(new)
        for child_name, child in wanted.children.items():
            visit(new, child_name, child)

    visit(None, PRIMARY, primary)
    return Target(changed, [each for each in tree.walk() if each.kind is Kind.LOGICAL and each.id not in kept][::-1])


@contextmanager
def blaming(cluster_id: str) -> Iterator[None]:
    try:
        yield
    except RayplexError as error:
        error.details["virtual_cluster_id"] = cluster_id
        raise
