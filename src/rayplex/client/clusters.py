"""Calls about the server, the whole cluster, its nodes and its usage."""

from collections.abc import Mapping, Sequence
from typing import Literal

from rayplex.client.address import escape
from rayplex.client.calls import Calls
from rayplex.client.models import Cluster, Node, ServerStatus, SurveyedNode, UsageRow
from rayplex.core.clusters import WorkerGroup


class ClusterCalls(Calls):
    def server_status(self) -> ServerStatus:
        return ServerStatus.parse(self._http.call("GET", "/status"))

    def get_cluster(self) -> Cluster:
        return Cluster.parse(self._http.call("GET", self._cluster))

    def start_cluster(self, worker_groups: Sequence[WorkerGroup]) -> Cluster:
        """Create the cluster if need be, and start whatever of it does not run. It is STARTING until that is done."""
        body = {"worker_groups": [vars(group) for group in worker_groups]}
        return Cluster.parse(self._http.call("PUT", self._cluster, body=body, patience=None))

    def stop_cluster(self) -> Cluster:
        return Cluster.parse(self._http.call("POST", f"{self._cluster}/stop", patience=60))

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
    ) -> list[UsageRow]:
        query = {"by": by, "period": period, "since_ms": since_ms, "until_ms": until_ms}
        return list(map(UsageRow.parse, self._http.call("GET", f"{self._cluster}/usage", query=query)))
