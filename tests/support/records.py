"""Records for the store's tests."""

from dataclasses import replace

from rayplex.core.clusters import Cluster, ClusterSpec, ClusterStatus, WorkerGroup
from rayplex.core.jobs import Job, JobRequest, JobStatus, Progress, Terms, start
from rayplex.core.runs import Run
from rayplex.core.tasks import Definition, Task, Version
from rayplex.core.tree import primary_cluster
from rayplex.store import accounts, clusters

NOW_MS = 1_800_000_000_000
CLUSTER = Cluster("c1", "default", "one", ClusterSpec([WorkerGroup("a", 1, 2)]), ClusterStatus.SUSPENDED, NOW_MS)
VERSION = Version(1, Definition("code.zip", "python main.py"), {"code.zip": "digest"}, "admin", NOW_MS)
TASK = Task("default", "nightly", "admin", [VERSION])


def begin(connection):
    accounts.begin_epoch(connection, "token", NOW_MS)
    clusters.add(connection, CLUSTER, primary_cluster(NOW_MS * 10**6))


def job(number, user="admin", **request):
    request = JobRequest(**{"entrypoint": "true", **request})
    return Job(f"{number:08}", f"job{number}", user, request, Terms({}, {}), {}, NOW_MS * 10**6 + number, NOW_MS)


def ended(queued, at_ms=NOW_MS, ray_job_id="01000000"):
    progress = Progress(JobStatus.SUCCEEDED, "Done.", driver_exit_code=0, driver_info={"id": ray_job_id})
    return replace(start(queued, "session", 0, at_ms), progress=progress, ended_ms=at_ms)


def run(number, task="nightly", **fields):
    return replace(Run(f"{task}{number}", "default", task, number, VERSION, "admin", False, NOW_MS + number), **fields)
