"""Calls about published tasks that run as services."""

from collections.abc import Mapping
from typing import Any, Literal

from rayplex.client.models import Diagnostics
from rayplex.client.records import Record, build
from rayplex.client.tasks import TaskCalls


class Deployment(Record):
    name: str
    status: str
    message: str | None


class Service(Record):
    task: str
    name: str
    """Of its RayService."""
    version: int
    status: Literal["STARTING", "READY", "UPDATING", "UNHEALTHY", "DELETING"]
    message: str | None
    serving: bool
    """Whether any pod takes requests, as the old ones do during an update."""
    endpoint: str
    ready_endpoints: int
    deployments: list[Deployment]
    import_path: str
    route_prefix: str
    user: str
    deployed_ms: int

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Service":
        return build(cls, data, deployments=list(map(Deployment.parse, data["deployments"])))


class ServiceCalls(TaskCalls):
    def deploy_service(
        self, task: str, *, version: int | None = None, import_path: str | None = None, route_prefix: str | None = None
    ) -> Service:
        """Start the task's Serve application, or roll another version out. The default is the latest."""
        body = {"version": version, "import_path": import_path, "route_prefix": route_prefix}
        return Service.parse(self._http.call("PUT", f"{self._task(task)}/service", body=body))

    def get_service(self, task: str) -> Service:
        return Service.parse(self._http.call("GET", f"{self._task(task)}/service"))

    def list_services(self) -> list[Service]:
        return list(map(Service.parse, self._http.call("GET", f"{self._workspace}/services")))

    def delete_service(self, task: str) -> None:
        self._http.call("DELETE", f"{self._task(task)}/service")

    def get_service_diagnostics(self, task: str) -> Diagnostics:
        return Diagnostics.parse(self._http.call("GET", f"{self._task(task)}/service/diagnostics"))
