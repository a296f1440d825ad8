"""Calls about jobs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rayplex.client.address import escape
from rayplex.client.calls import Calls
from rayplex.client.models import Audit, Event, Job, Leftover, Why
from rayplex.core.errors import InvalidError, NotFoundError


class JobCalls(Calls):
    def submit_job(
        self,
        entrypoint: str,
        *,
        virtual_cluster_id: str | None = None,
        replica_sets: Mapping[str, int] | None = None,
        cpus: float | None = None,
        gpus: float | None = None,
        memory: int | None = None,
        priority: int | None = None,
        time_limit_s: float | None = None,
        grace_period_s: float | None = None,
        max_retries: int | None = None,
        hold: bool = False,
        secrets: Sequence[str] = (),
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
            from rayplex.client.packaging import Uploader

            runtime_env = Uploader(self._needs_upload, self._upload, runtime_env).runtime_env()
        body = {
            "entrypoint": entrypoint,
            "virtual_cluster_id": bound or virtual_cluster_id,
            "replica_sets": replica_sets,
            "cpus": cpus,
            "gpus": gpus,
            "memory": memory,
            "priority": priority,
            "time_limit_s": time_limit_s,
            "grace_period_s": grace_period_s,
            "max_retries": max_retries,
            "hold": hold,
            "secrets": secrets,
            "submission_id": submission_id,
            "runtime_env": runtime_env,
            "metadata": metadata,
            "entrypoint_num_cpus": entrypoint_num_cpus,
            "entrypoint_num_gpus": entrypoint_num_gpus,
            "entrypoint_memory": entrypoint_memory,
            "entrypoint_resources": entrypoint_resources,
            "entrypoint_label_selector": entrypoint_label_selector,
        }
        return Job.parse(self._http.create(f"{self._cluster}/jobs", body, idempotency_key))

    def get_job(self, job_id: str) -> Job:
        return Job.parse(self._http.call("GET", self._job(job_id)))

    def wait_for_job(self, job_id: str, timeout: float | None = None) -> Job:
        """The job once it has finished, however it did. Raises `TimeoutError` after `timeout` seconds."""
        return Job.parse(self._until_ended(self._job(job_id), "end_time", timeout))

    def list_jobs(
        self,
        *,
        virtual_cluster_id: str | None = None,
        status: str | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> list[Job]:
        """The newest first. For the next page, give the last job's id as `before`."""
        scope = virtual_cluster_id or self.address.virtual_cluster_id
        query = {"virtual_cluster_id": scope, "status": status, "before": before, "limit": limit}
        return list(map(Job.parse, self._http.call("GET", f"{self._cluster}/jobs", query=query)))

    def explain_job(self, job_id: str) -> Why:
        return Why.parse(self._http.call("GET", f"{self._job(job_id)}/why"))

    def list_job_events(self, job_id: str, *, limit: int = 100) -> list[Event]:
        """The latest, in the order in which they happened."""
        return list(map(Event.parse, self._http.call("GET", f"{self._job(job_id)}/events", query={"limit": limit})))

    def change_job(self, job_id: str, *, held: bool | None = None, priority: int | None = None) -> Job:
        """Hold or release a queued job, or give an unfinished one another priority."""
        return Job.parse(self._http.call("PATCH", self._job(job_id), body={"held": held, "priority": priority}))

    def stop_job(self, job_id: str) -> bool:
        """Whether it was still unfinished. It ends a moment later."""
        return bool(self._http.call("POST", f"{self._job(job_id)}/stop")["stopped"])

    def delete_job(self, job_id: str) -> None:
        """A queued job is cancelled; a running one has to be stopped first."""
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
        if follow:
            self.get_job(job_id)
        return self._stream_log(f"{self._job(job_id)}/log", follow)

    def _job(self, job_id: str) -> str:
        if not job_id or "/" in job_id:
            raise NotFoundError(f"Job {job_id!r} does not exist.")
        return f"{self._cluster}/jobs/{escape(job_id)}"
