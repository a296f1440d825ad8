"""The client's operations."""

import codecs
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from rayplex.client.address import DEFAULT, Address, escape, find_address, find_token, is_own_server
from rayplex.client.models import Audit, Cluster, Job, Leftover, ServerStatus, SurveyedNode, VirtualCluster
from rayplex.client.transport import Transport
from rayplex.core.clusters import WorkerGroup
from rayplex.core.errors import InvalidError, NotFoundError, UnavailableError

RECONNECT_FOR_S = 30
"""How long following a log waits for a server that has gone away to come back."""
_LONG_POLL_S = 30


class Client:
    """A client of one cluster. Every method raises a subclass of `RayplexError` when the request fails.

    `address` is a server's address or a cluster endpoint. Without it and `token`, the client uses the variables that
    `rayplex env` prints, and failing those the server that `rayplex up` started.
    """

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        workspace: str | None = None,
        cluster: str | None = None,
        timeout: float = 30,
        headers: Mapping[str, str] | None = None,
        verify: bool | str = True,
    ) -> None:
        found = find_address(address)
        self.address = Address(
            found.server,
            workspace or found.workspace or DEFAULT,
            cluster or found.cluster or DEFAULT,
            found.virtual_cluster_id,
        )
        token = token or find_token(found.server)
        all_headers = {name.lower(): value for name, value in (headers or {}).items()}
        if token:
            all_headers["x-ray-authorization" if "authorization" in all_headers else "authorization"] = (
                f"Bearer {token}"
            )
        # The home's own server is on this machine, whatever name its certificate has.
        self._http = Transport(found.server, all_headers, False if is_own_server(found.server) else verify, timeout)
        self._workspace = f"/workspaces/{escape(self.address.workspace or DEFAULT)}"
        self._cluster = f"{self._workspace}/clusters/{escape(self.address.cluster or DEFAULT)}"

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

    def create_virtual_cluster(
        self, id: str, replica_sets: Mapping[str, int], *, divisible: bool = False, parent_id: str | None = None
    ) -> VirtualCluster:
        body = {"id": id, "replica_sets": replica_sets, "divisible": divisible, "parent_id": parent_id}
        return VirtualCluster.parse(self._http.call("POST", f"{self._cluster}/virtual-clusters", body=body))

    def update_virtual_cluster(
        self, id: str, replica_sets: Mapping[str, int], *, revision: int | None = None, divisible: bool | None = None
    ) -> VirtualCluster:
        """`replica_sets` is the whole target. With a `revision`, this fails if the cluster was updated since."""
        body = {"replica_sets": replica_sets, "revision": revision, "divisible": divisible}
        return VirtualCluster.parse(self._http.call("PUT", self._virtual_cluster(id), body=body))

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

    def submit_job(
        self,
        entrypoint: str,
        *,
        virtual_cluster_id: str | None = None,
        replica_sets: Mapping[str, int] | None = None,
        submission_id: str | None = None,
        runtime_env: Mapping[str, Any] | None = None,
        metadata: Mapping[str, str] | None = None,
        entrypoint_num_cpus: float | None = None,
        entrypoint_num_gpus: float | None = None,
        entrypoint_memory: int | None = None,
        entrypoint_resources: Mapping[str, float] | None = None,
        entrypoint_label_selector: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Job:
        """Local paths in `runtime_env` are uploaded. A call repeated with its `idempotency_key` makes no new job."""
        bound = self.address.virtual_cluster_id
        if bound and virtual_cluster_id not in (None, bound):
            raise InvalidError(f"The address is bound to the virtual cluster {bound}, not to {virtual_cluster_id}.")
        if runtime_env:
            from rayplex.client.packaging import upload_local_paths

            runtime_env = upload_local_paths(runtime_env, self._needs_upload, self._upload)
        body = {
            "entrypoint": entrypoint,
            "virtual_cluster_id": bound or virtual_cluster_id,
            "replica_sets": replica_sets,
            "submission_id": submission_id,
            "runtime_env": runtime_env,
            "metadata": metadata,
            "entrypoint_num_cpus": entrypoint_num_cpus,
            "entrypoint_num_gpus": entrypoint_num_gpus,
            "entrypoint_memory": entrypoint_memory,
            "entrypoint_resources": entrypoint_resources,
            "entrypoint_label_selector": entrypoint_label_selector,
        }
        headers = {"idempotency-key": idempotency_key} if idempotency_key else None
        return Job.parse(self._http.call("POST", f"{self._cluster}/jobs", body=body, headers=headers))

    def get_job(self, job_id: str) -> Job:
        return Job.parse(self._http.call("GET", self._job(job_id)))

    def wait_for_job(self, job_id: str, timeout: float | None = None) -> Job:
        """The job once it has finished, however it did. Raises `TimeoutError` after `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            wait = round(max(0.0, min(_LONG_POLL_S, deadline - time.monotonic())), 3)
            job = Job.parse(self._http.call("GET", self._job(job_id), query={"wait": wait}, patience=wait))
            if job.finished:
                return job
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Job {job_id} is still {job.status} after {timeout} s.")

    def list_jobs(self, *, virtual_cluster_id: str | None = None, limit: int = 100) -> list[Job]:
        """The newest first."""
        query = {"virtual_cluster_id": virtual_cluster_id or self.address.virtual_cluster_id, "limit": limit}
        return list(map(Job.parse, self._http.call("GET", f"{self._cluster}/jobs", query=query)))

    def stop_job(self, job_id: str) -> bool:
        """Whether it was still unfinished. It ends a moment later."""
        return bool(self._http.call("POST", f"{self._job(job_id)}/stop")["stopped"])

    def delete_job(self, job_id: str) -> None:
        self._http.call("DELETE", self._job(job_id))

    def audit_job(self, job_id: str) -> Audit:
        return Audit.parse(self._http.call("GET", f"{self._job(job_id)}/audit", patience=60))

    def list_leftovers(self) -> list[Leftover]:
        return list(map(Leftover.parse, self._http.call("GET", f"{self._cluster}/leftovers")))

    def reap_job(self, job_id: str) -> list[Leftover]:
        """End what a finished job left behind, and return that."""
        return list(map(Leftover.parse, self._http.call("POST", f"{self._job(job_id)}/reap")))

    def get_job_logs(self, job_id: str) -> str:
        return "".join(self.stream_job_logs(job_id, follow=False))

    def stream_job_logs(self, job_id: str, *, follow: bool = True) -> Iterator[str]:
        """The log in pieces. With `follow` it goes on until the job ends, also across a restart of the server."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        offset, give_up_at = 0, 0.0
        if follow:
            self.get_job(job_id)
        while True:
            try:
                for chunk in self._http.stream(f"{self._job(job_id)}/log", {"offset": offset, "follow": follow}):
                    offset, give_up_at = offset + len(chunk), 0.0
                    yield decoder.decode(chunk)
                return
            except UnavailableError:
                give_up_at = give_up_at or time.monotonic() + RECONNECT_FOR_S
                if not follow or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.2)

    def _virtual_cluster(self, id: str) -> str:
        return f"{self._cluster}/virtual-clusters/{escape(id)}"

    def _job(self, job_id: str) -> str:
        if not job_id or "/" in job_id:
            raise NotFoundError(f"Job {job_id!r} does not exist.")
        return f"{self._cluster}/jobs/{escape(job_id)}"

    def _needs_upload(self, name: str) -> bool:
        try:
            self._http.call("GET", f"{self._workspace}/packages/{escape(name)}")
        except NotFoundError:
            return True
        return False

    def _upload(self, name: str, content: IO[bytes]) -> None:
        self._http.call("PUT", f"{self._workspace}/packages/{escape(name)}", upload=content)
