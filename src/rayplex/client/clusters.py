"""Calls about the server, the whole cluster, its nodes and its usage."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Literal

from rayplex.client.address import escape
from rayplex.client.calls import Calls
from rayplex.client.models import Cluster, Diagnostics, Impact, Node, ServerStatus, SurveyedNode
from rayplex.client.records import build
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.errors import NotFoundError

if TYPE_CHECKING:
    from rayplex.core.usage_report import UsageRow


class ClusterCalls(Calls):
    def server_status(self) -> ServerStatus:
        return ServerStatus.parse(self._http.call("GET", "/status"))

    def get_cluster(self) -> Cluster:
        return Cluster.parse(self._http.call("GET", self._cluster))

    def list_clusters(self, *, type: str | None = None) -> list[Cluster]:
        return list(map(Cluster.parse, self._http.call("GET", f"{self._workspace}/clusters", query={"type": type})))

    def create_cluster(self, spec: ClusterSpec, *, idempotency_key: str | None = None) -> Cluster:
        """A Standalone one, of this client's cluster name. A repeat with its `idempotency_key` returns it again."""
        body = {"name": self.address.cluster, "spec": asdict(spec)}
        return Cluster.parse(self._http.create(f"{self._workspace}/clusters", body, idempotency_key))

    def start_cluster(self, worker_groups: Sequence[WorkerGroup] | None = None) -> Cluster:
        """Start whatever of it does not run, with other worker groups if those are given."""
        body = None if worker_groups is None else {"worker_groups": list(map(asdict, worker_groups))}
        return Cluster.parse(self._http.call("POST", f"{self._cluster}/start", body=body))

    def get_impact(self) -> Impact:
        """What stopping or deleting it would hit."""
        return Impact.parse(self._http.call("GET", f"{self._cluster}/impact"))

    def stop_cluster(self, *, keep_queue: bool = False) -> Cluster:
        return Cluster.parse(self._http.call("POST", f"{self._cluster}/stop", query={"keep_queue": keep_queue}))

    def edit_cluster(self, spec: ClusterSpec) -> Cluster:
        """It must be SUSPENDED."""
        return Cluster.parse(self._http.call("PUT", f"{self._cluster}/spec", body=asdict(spec)))

    def scale_cluster(self, count: int, max_count: int | None = None, *, group: str | None = None) -> Cluster:
        body = {"group": group, "count": count, "max_count": max_count}
        return Cluster.parse(self._http.call("POST", f"{self._cluster}/scale", body=body))

    def delete_cluster(self) -> None:
        self._http.call("DELETE", self._cluster)

    def clean_up_cluster(self) -> None:
        """Delete a RayJob-managed one, and stop its run if that has not finished."""
        self._http.call("POST", f"{self._cluster}/cleanup")

    def watch_cluster(self) -> Iterator[Cluster]:
        """The cluster again and again, until it is no longer `in_transition` or has gone."""
        with contextlib.suppress(NotFoundError):
            while True:
                yield (cluster := self.get_cluster())
                if not cluster.in_transition:
                    return
                time.sleep(0.05)

    def get_diagnostics(self) -> Diagnostics:
        return Diagnostics.parse(self._http.call("GET", f"{self._cluster}/diagnostics"))

    def get_dashboard_link(self) -> str:
        """It signs a browser in to Ray's dashboard: once, and within a minute."""
        return str(self._http.call("POST", f"{self._cluster}/dashboard")["link"])

    def attach_cluster(
        self, agent_url: str, agent_token: str, *, ca_certificate: str | None = None, dry_run: bool = False
    ) -> list[SurveyedNode]:
        """Bring the Ray cluster beside that agent under Rayplex, under this client's cluster name."""
        body = {
            "agent_url": agent_url,
            "agent_token": agent_token,
            "ca_certificate": ca_certificate,
            "dry_run": dry_run,
        }
        return list(
            map(
                SurveyedNode.parse, self._http.call("POST", f"{self._cluster}/attach", body=body, patience=120)["nodes"]
            )
        )

    def detach_cluster(self) -> Cluster:
        return Cluster.parse(self._http.call("POST", f"{self._cluster}/detach"))

    def list_nodes(self, *, virtual_cluster_id: str | None = None, limit: int = 100) -> list[Node]:
        """Those that drain come first."""
        query = {"virtual_cluster_id": virtual_cluster_id, "limit": limit}
        return list(map(Node.parse, self._http.call("GET", f"{self._cluster}/nodes", query=query)))

    def cordon(self, machine: str, *, deadline_s: float | None = None) -> None:
        """Begin to drain a machine. Work that is still there after `deadline_s` is ended."""
        self._http.call("PUT", f"{self._cluster}/cordons/{escape(machine)}", body={"deadline_s": deadline_s})

    def uncordon(self, machine: str) -> None:
        self._http.call("DELETE", f"{self._cluster}/cordons/{escape(machine)}")

    def set_prices(self, prices: Mapping[str, float | None]) -> Cluster:
        """Of one node for one hour, by type. None removes a price, and other types keep theirs."""
        return Cluster.parse(self._http.call("PATCH", f"{self._cluster}/prices", body=prices))

    def get_usage(
        self,
        *,
        by: Sequence[Literal["virtual_cluster_id", "user", "node_type"]] = ("virtual_cluster_id",),
        period: Literal["hour", "day", "week", "month"] | None = None,
        since_ms: int | None = None,
        until_ms: int | None = None,
        all_clusters: bool = False,
    ) -> "list[UsageRow]":
        """`all_clusters` adds up the workspace's, also the RayJob-managed and the deleted, and its services."""
        from rayplex.core.usage_report import UsageRow

        query = {"by": by, "period": period, "since_ms": since_ms, "until_ms": until_ms}
        path = f"{self._workspace if all_clusters else self._cluster}/usage"
        return [build(UsageRow, row) for row in self._http.call("GET", path, query=query)]
