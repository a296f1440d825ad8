"""Sees a run through as a RayJob: makes it, follows its status, and saves each attempt's log before its pods may go."""

import contextlib
import uuid
from dataclasses import replace
from functools import partial

from rayplex.backends.kuberay.base import OPERATOR_TIMEOUT_S
from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.control import diagnostics
from rayplex.control.clock import now_ms
from rayplex.control.cluster import LiveCluster
from rayplex.control.head_link import head_of
from rayplex.control.rayjob_log import RayJobLog
from rayplex.control.run_driver import RunDriver, log_key
from rayplex.core.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    QuotaError,
    RayplexError,
    UnavailableError,
)
from rayplex.core.jobs import JobStatus
from rayplex.core.rayjobs import following
from rayplex.core.rayjobs.following import RayJobStatus
from rayplex.core.runs import Ending, Phase, Reason
from rayplex.signals import until_any

URLS_LAST_MS = 30 * 86_400_000
STOP_TIMEOUT_S = 30
RETRY_S = 1.0


class RayJobDriver(RunDriver):
    _log: RayJobLog | None = None
    _unanswered_since_ms: int | None = None

    @property
    def live_log(self) -> str | None:
        return self._log_name if len(self.run.log_sizes) < self.run.attempt else None

    def message(self) -> str | None:
        seen, cluster = self._seen(), self.cluster
        if self.waiting_for or not (seen and cluster) or self.run.phase is Phase.SUSPENDED:
            return super().message()
        if seen.job:
            return following.last_line(seen.message) or None
        starting = "Its job is being submitted." if seen.deployment == "Running" else "Its cluster is starting."
        return cluster.health().message or starting

    async def drive(self) -> None:
        try:
            while not self.run.finished:
                try:
                    await self._step()
                except RayplexError as error:
                    # Unless it is a quota, a conflict is a write that the operator's came before.
                    is_race = type(error) is ConflictError
                    self._wait_because(None if is_race else error)
                    await self.changed.wait(0.05 if is_race else RETRY_S)
        finally:
            if self._log:
                await self._log.close()
        for due_ms, _ in self.run.deletions[-1:]:
            await self.changed.until(lambda: self.run.cleaned_up, max(due_ms - now_ms(), 0) / 1000)
            await self.change(lambda run: replace(run, cleaned_up=True))

    @property
    def _backend(self) -> RayJobBackend:
        return self._clusters.kubernetes(self.run.workspace).rayjobs

    @property
    def _owner(self) -> str:
        return str(self.run.cluster_uid)

    @property
    def _log_name(self) -> str:
        return f"{self.run.uid}-{self.run.attempt}"

    def _seen(self) -> RayJobStatus | None:
        return self._backend.status_of(self._owner)

    async def _step(self) -> None:
        if self.run.phase is Phase.QUEUED:
            await until_any([self.changed, self._turn], self._can_proceed)
            return await self.change(partial(following.begun, new_uid=uuid.uuid4().hex))
        run, cluster, namespace = self.run, self.cluster, self._backend.namespace
        await namespace.require_synced(self._owner)
        if (seen := self._seen()) is None and not following.is_to_end(run) and (not cluster or cluster.record.starting):
            return await self._create()
        self.waiting_for = None
        if seen is None or (seen.going and not seen.finished) or cluster is None:
            return await self._abandon(run.ending if following.is_to_end(run) else following.DELETED)
        if following.has_attempt_ended(run, seen):
            return await self._close_attempt(seen)
        if (new := following.with_attempt(run, seen, now_ms())) != run:
            return await self.change(lambda run: following.with_attempt(run, seen, now_ms()))
        if following.is_to_end(new) and not seen.finished:
            return await self._stop(seen)
        await self.change(lambda run: following.followed(run, seen, now_ms()))
        if not self.run.finished:
            await self._assist(cluster, seen)
        return None

    async def _create(self) -> None:
        run = self.run
        try:
            cluster = self.cluster or await self._add_cluster()
            left = {"backoffLimit": following.retries_left(run)} if run.failures else {}
            config = {**run.rayjob_config, **left, "suspend": run.suspend}
            await self._backend.create(cluster.record, run.version.definition.entrypoint, config, await self._payload())
        except (QuotaError, UnavailableError):
            raise
        except RayplexError as error:
            await self._abandon(Ending(Reason.SUBMISSION_FAILED, str(error)))

    async def _payload(self) -> Payload:
        run = self.run
        workspace, until_ms = self._backend.namespace.workspace, now_ms() + URLS_LAST_MS
        self._require_its_user()
        return await self._downloads.payload(workspace, self._owner, run.task, run.user, run.version, until_ms)

    async def _assist(self, cluster: LiveCluster, seen: RayJobStatus) -> None:
        """Do what the operator leaves to us, and wait until something changes."""
        run, backend = self.run, self._backend
        signals = [backend.changes(cluster.record), self.changed]
        await backend.hold(self._owner, run.ray_cluster if self.live_log else None)
        if following.wants_suspension(run):
            await backend.set_field(self._owner, "suspend", True)
        elif seen.suspend and seen.phase is not Phase.SUSPENDING:
            async with self._clusters.room_for(cluster):
                await backend.resume(self._owner)
        if self._has_lost_its_head(seen):
            return await self._give_up_rayjob(seen)
        if seen.deployment == following.WAITING:
            await self._submit()
        if seen.job not in (None, JobStatus.PENDING) and self.live_log:
            self._attempts_log().follow()
        if problem := self._why_it_never_starts(seen):
            return await self._abandon(Ending(Reason.SUBMISSION_FAILED, problem))

        def has_news() -> bool:
            is_unheld = bool(self.live_log) and backend.is_unheld(self._owner, run.ray_cluster)
            is_doomed = self._has_lost_its_head(seen) or bool(self._why_it_never_starts(seen))
            return (self.run, self._seen()) != (run, seen) or is_unheld or is_doomed

        await until_any(signals, has_news, None if seen.deployment else RETRY_S)
        return None

    def _has_lost_its_head(self, seen: RayJobStatus) -> bool:
        is_open = self.live_log and not (seen.job and seen.job.finished) and not following.wants_suspension(self.run)
        return bool(is_open) and self._backend.has_lost_its_head(self._owner)

    async def _give_up_rayjob(self, seen: RayJobStatus) -> None:
        """The operator would wait five minutes for the head, and then not retry."""
        if not following.retries_left(self.run):
            return await self._abandon(following.HEAD_LOST)
        await self._close_attempt(seen)
        await self._clusters.discard(self._owner)
        return await self.change(partial(following.begun_again, new_uid=uuid.uuid4().hex))

    def _why_it_never_starts(self, seen: RayJobStatus) -> str | None:
        if seen.deployment:
            self._unanswered_since_ms = None
            return self._backend.hopeless_problem(self._owner) if seen.job in (None, JobStatus.PENDING) else None
        self._unanswered_since_ms = self._unanswered_since_ms or now_ms()
        late = now_ms() > self._unanswered_since_ms + 1000 * OPERATOR_TIMEOUT_S
        return self._backend.no_operator() if late and not self.run.ray_cluster else None

    async def _submit(self) -> None:
        """In InteractiveMode the operator only starts the cluster."""
        request, job_id = self.run.version.definition.job_request(), self.run.submission_id
        async with head_of(self._backend, self._owner) as head:
            if not await head.job(job_id):
                try:
                    given = {"submission_id": job_id, "runtime_env": (await self._payload()).runtime_env}
                    await head.submit({**request.entrypoint_fields(), "metadata": request.metadata, **given})
                except (InvalidError, ForbiddenError, NotFoundError) as error:
                    return await self.stop(Ending(Reason.SUBMISSION_FAILED, following.last_line(str(error))), None)
        return await self._backend.set_field(self._owner, "jobId", job_id)

    async def _stop(self, seen: RayJobStatus) -> None:
        """A job that ends by itself leaves its cluster to the cleanup policy. Any other goes with its RayJob."""
        if self.live_log and seen.job is not None and await self._stop_job():
            await self._backend.namespace.until(self._owner, lambda: self._has_left(seen), STOP_TIMEOUT_S)
        if not ((now := self._seen()) and now.finished):
            await self._abandon(self.run.ending)

    def _has_left(self, seen: RayJobStatus) -> bool:
        return (now := self._seen()) is None or now.going or now.phase is not seen.phase

    async def _stop_job(self) -> bool:
        with contextlib.suppress(RayplexError):
            async with head_of(self._backend, self._owner) as head:
                await head.stop(self.run.submission_id)
                return True
        return False

    async def _abandon(self, ending: Ending | None) -> None:
        """End the run, which the operator would not, and have its RayJob deleted."""
        await self.change(lambda run: replace(run, ending=ending))
        if self.live_log:
            await self._close_attempt(self._seen())
        await self._clusters.discard(self._owner)
        await self.change(lambda run: replace(following.ended(run, ending, now_ms()), cleaned_up=True))

    async def _close_attempt(self, seen: RayJobStatus | None) -> None:
        logs, name = self._services.logs, self._log_name
        self.waiting_for = "Its log is being archived."
        # If the operator has begun another attempt, the head that answers is not this one's.
        if seen is None or seen.ray_cluster in (None, self.run.ray_cluster):
            status = (seen and seen.job) or self.run.job_status
            if not (status and status.finished):
                # At a deadline or a suspension the operator changes only the status.
                await self._stop_job()
            await self._attempts_log().finish(has_run=status not in (None, JobStatus.PENDING))
        elif self._log:
            await self._log.close()
        if seen and seen.message.startswith("runtime_env setup failed"):
            # Such a job has no output, and its message is too long for a status.
            logs.append(name, f"{seen.message}\n".encode(errors="replace"))
        if size := logs.size(name):
            await self._services.archive.put(log_key(self.run, self.run.attempt), logs.path(name))
        if cluster := self.cluster:
            await diagnostics.keep(self._services, self._owner, await self._backend.node_logs(cluster.record))
        await self.change(lambda run: replace(run, log_sizes=(*run.log_sizes, size)))
        logs.remove(name)
        self._log = self.waiting_for = None

    def _attempts_log(self) -> RayJobLog:
        if self._log is None:
            logs, job_id = self._services.logs, self.run.submission_id
            self._log = RayJobLog(self._backend, self._owner, job_id, logs, self._log_name, self._log_grew)
        return self._log
