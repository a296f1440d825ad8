"""What users do while the faults strike. They repeat every call that gets no answer, and note what was acknowledged."""

import contextlib
import shlex
import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rayplex.client import Binding, ClusterSpec, ConflictError, NotFoundError, UnavailableError, WorkerGroup
from rayplex.core.names import PRIMARY
from tests.faults.supervised import PATIENCE_S, insist
from tests.support.deployment import eventually

PROGRAM = Path(__file__).with_name("job.py")
ONE_WORKER = ClusterSpec([WorkerGroup("a", 1, 2)])
RETRIES = 3
OUTCOMES = {"tasks": "SUCCEEDED", "actor": "SUCCEEDED", "group": "SUCCEEDED", "failing": "FAILED", "endless": "STOPPED"}


@dataclass
class Ended:
    """A job or run that was acknowledged, as Rayplex tells of it afterwards."""

    name: str
    kind: str
    virtual_cluster_id: str | None
    """None for a run on a cluster of its own."""
    may_retry: bool
    status: str
    message: str
    attempts: int
    log: str


class User:
    """One user's one errand. `name` is that of whatever it makes, and its idempotency key."""

    def __init__(self, arena, name, chance):
        self.arena, self.client, self.name, self.chance = arena, arena.client, name, chance

    def shared_job(self):
        return self._job(self.chance.choice(["ads", "ads", PRIMARY]))

    def job_cluster(self):
        return self._job(self.chance.choice(["lab", PRIMARY]), replica_sets={"b": 1})

    def stopped_job(self):
        return self._job("lab", "endless", replica_sets={"b": 1})

    def job_with_a_package(self):
        (folder := self.arena.folder / "packages" / self.name).mkdir(parents=True)
        shutil.copy(PROGRAM, folder)
        (folder / "name").write_text(self.name)
        return self._job("ads", program=PROGRAM.name, runtime_env={"working_dir": str(folder)})

    def resize(self):
        wanted = self.chance.choice([{"a": 1}, {"a": 1, "b": 1}])
        insist(self.client.update_virtual_cluster, "ads", wanted, drain=True)
        assert insist(self.client.get_virtual_cluster, "ads").policy["min_replica_sets"] == wanted

    def short_lived_virtual_cluster(self):
        # A repeated request finds the work of the first. The job shows that one of them was carried out.
        with contextlib.suppress(ConflictError):
            insist(self.client.create_virtual_cluster, self.name, {"a": 1}, drain=True)
        ended = self._job(self.name)
        with contextlib.suppress(NotFoundError):
            insist(self.client.remove_virtual_cluster, self.name, despite=(UnavailableError, ConflictError))
        return ended

    def scale(self):
        count = 5 - insist(self.client.get_cluster).spec.worker_groups[1].count
        insist(self.client.scale_cluster, count, group="b", despite=(UnavailableError, ConflictError))

    def bound_run(self):
        return self._run("ads", target=Binding("default", "ads"))

    def managed_run(self):
        config = {"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 0}
        return self._run(None, target=ONE_WORKER, rayjob_config=config)

    def short_lived_cluster(self):
        client = self.client.of_cluster(self.name)
        uid = insist(client.create_cluster, ONE_WORKER, idempotency_key=self.name).uid
        found = eventually(lambda: not (now := insist(client.get_cluster)).in_transition and now, PATIENCE_S)
        assert found.uid == uid, "One request made two clusters."
        eventually(lambda: insist(client.get_cluster).status == "READY" or "No space left" in (found.message or ""))
        insist(client.stop_cluster)
        eventually(lambda: insist(client.get_cluster).status == "SUSPENDED", PATIENCE_S)
        with contextlib.suppress(NotFoundError):
            insist(client.delete_cluster)

    def _entrypoint(self, program, kind):
        seconds = 900 if kind == "endless" else round(self.chance.uniform(0.5, 2.5), 1)
        return shlex.join(["python", str(program), self.name, kind, str(seconds), str(self.arena.ledger)])

    def _job(self, target, kind=None, program=PROGRAM, **options):
        kind = kind or self.chance.choice(["tasks", "tasks", "actor", "group", "failing"])
        retries = self.chance.choice([0, RETRIES])
        options |= {"virtual_cluster_id": None if target == PRIMARY else target, "max_retries": retries}
        submit = partial(self.client.submit_job, self._entrypoint(program, kind), metadata={"name": self.name})
        job_id = insist(submit, idempotency_key=self.name, **options).submission_id
        if kind == "endless":
            time.sleep(self.chance.uniform(0, 3))
            insist(self.client.stop_job, job_id)
        job = insist(self.client.wait_for_job, job_id, PATIENCE_S)
        same = [each for each in insist(self.client.list_jobs) if each.metadata.get("name") == self.name]
        assert len(same) == 1, f"One submission made {len(same)} jobs."
        where = f"{target}##{job_id}" if "replica_sets" in options else target
        log = insist(self.client.get_job_logs, job_id)
        return Ended(self.name, kind, where, bool(retries), job.status, job.message, job.attempts, log)

    def _run(self, where, **options):
        publish = partial(self.client.publish_task, self.name, PROGRAM, entrypoint=self._entrypoint("job.py", "tasks"))
        insist(publish, despite=(UnavailableError, ConflictError), **options)
        # A run is refused while its cluster has no head.
        start = partial(self.client.run_task, self.name, idempotency_key=self.name)
        number = insist(start, despite=(UnavailableError, ConflictError)).number
        run = insist(self.client.wait_for_run, self.name, number, PATIENCE_S)
        assert [each.number for each in insist(self.client.list_runs, self.name)] == [1]
        log = insist(lambda: "".join(self.client.stream_run_logs(self.name, number, follow=False)))
        return Ended(self.name, "tasks", where, False, run.status, run.message, run.attempts, log)


ERRANDS = {
    User.shared_job: 20,
    User.job_cluster: 20,
    User.stopped_job: 10,
    User.job_with_a_package: 8,
    User.resize: 12,
    User.short_lived_virtual_cluster: 8,
    User.bound_run: 8,
    User.scale: 4,
    User.managed_run: 2,
    User.short_lived_cluster: 2,
}
"""With how often each is chosen."""
