"""Calls about virtual clusters. A `policy` has settings by the names that `VirtualCluster.policy` shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from rayplex.client.address import escape
from rayplex.client.calls import Calls
from rayplex.client.models import Difference, Event, VirtualCluster


class VirtualClusterCalls(Calls):
    """A call that drains returns at once; the nodes have moved when the virtual cluster is `settled`."""

    def create_virtual_cluster(
        self,
        id: str,
        replica_sets: Mapping[str, int],
        *,
        divisible: bool = False,
        parent_id: str | None = None,
        policy: Mapping[str, Any] | None = None,
        drain: bool = False,
        deadline_s: float | None = None,
    ) -> VirtualCluster:
        """With `drain`, busy nodes may be taken too. Work that is still on one after `deadline_s` is ended."""
        sizing = {"replica_sets": replica_sets, "drain": drain, "deadline_s": deadline_s}
        body = {"id": id, "divisible": divisible, "parent_id": parent_id, "policy": policy or {}, **sizing}
        return VirtualCluster.parse(self._http.call("POST", f"{self._cluster}/virtual-clusters", body=body))

    def update_virtual_cluster(
        self,
        id: str,
        replica_sets: Mapping[str, int],
        *,
        revision: int | None = None,
        divisible: bool | None = None,
        drain: bool = False,
        deadline_s: float | None = None,
    ) -> VirtualCluster:
        """`replica_sets` is the whole target. With a `revision`, this fails if the cluster was updated since."""
        sizing = {"replica_sets": replica_sets, "drain": drain, "deadline_s": deadline_s}
        body = {"revision": revision, "divisible": divisible, **sizing}
        return VirtualCluster.parse(self._http.call("PUT", self._virtual_cluster(id), body=body))

    def configure_virtual_cluster(
        self, id: str, policy: Mapping[str, Any], *, revision: int | None = None, deadline_s: float | None = None
    ) -> VirtualCluster:
        """None puts a setting back to its default; those left out stay as they are."""
        body = {"policy": policy, "revision": revision, "deadline_s": deadline_s}
        return VirtualCluster.parse(self._http.call("PATCH", self._virtual_cluster(id), body=body))

    def drain_virtual_cluster(
        self, id: str, node_ids: Sequence[str] | None = None, *, deadline_s: float | None = None
    ) -> VirtualCluster:
        """Give these nodes, or all, back to the parent. The minimum shrinks to what is left."""
        body = {"node_ids": node_ids, "deadline_s": deadline_s}
        return VirtualCluster.parse(self._http.call("POST", f"{self._virtual_cluster(id)}/drain", body=body))

    def apply_virtual_clusters(
        self,
        virtual_clusters: Mapping[str, Mapping[str, Any]],
        *,
        primary: Mapping[str, Any] | None = None,
        dry_run: bool = False,
        deadline_s: float | None = None,
    ) -> list[Difference]:
        """Make these all the logical clusters. Each has `divisible`, a `policy` and its own `virtual_clusters`."""
        body = {
            "virtual_clusters": virtual_clusters,
            "primary": primary or {},
            "dry_run": dry_run,
            "deadline_s": deadline_s,
        }
        return list(map(Difference.parse, self._http.call("PUT", f"{self._cluster}/virtual-clusters", body=body)))

    def remove_virtual_cluster(self, id: str) -> None:
        self._http.call("DELETE", self._virtual_cluster(id))

    def get_virtual_cluster(self, id: str) -> VirtualCluster:
        return VirtualCluster.parse(self._http.call("GET", self._virtual_cluster(id)))

    def list_virtual_clusters(
        self, *, filters: Sequence[str] = (), limit: int = 100, detail: bool = False
    ) -> list[VirtualCluster]:
        """Each filter is `key=value` or `key!=value`, on `virtual_cluster_id` or `divisible`."""
        query = {"filter": filters, "limit": limit, "detail": detail}
        return list(map(VirtualCluster.parse, self._http.call("GET", f"{self._cluster}/virtual-clusters", query=query)))

    def list_virtual_cluster_events(self, id: str, *, limit: int = 100) -> list[Event]:
        """The latest, with those of its jobs, in the order in which they happened."""
        return list(
            map(Event.parse, self._http.call("GET", f"{self._virtual_cluster(id)}/events", query={"limit": limit}))
        )

    def _virtual_cluster(self, id: str) -> str:
        return f"{self._cluster}/virtual-clusters/{escape(id)}"
